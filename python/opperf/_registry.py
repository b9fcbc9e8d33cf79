"""What the library says of its operators, and how Python's arguments map to theirs."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_uint, c_void_p
from typing import Any, TypeVar

import numpy as np

from . import _dtypes
from ._errors import OpperfError
from ._library import c_text, c_texts, call, get, get_names

F = TypeVar("F")


@dataclasses.dataclass(frozen=True)
class Argument:
    name: str
    type: str
    help: str


@dataclasses.dataclass(frozen=True)
class Operator:
    name: str
    handle: c_void_p
    help: str
    inputs: list[Argument]
    params: list[Argument]
    counter: str

    @property
    def is_variadic(self) -> bool:
        return any(argument.type.endswith("[]") for argument in self.inputs)

    def docstring(self, extra: Argument) -> str:
        lines = [self.help, "", "Parameters", "----------"]
        for argument in (*self.inputs, *self.params, extra):
            lines += [f"{argument.name} : {argument.type}", f"    {argument.help}"]
        return "\n".join(lines)

    def sort_arguments(
        self, tensor: type, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[list[Any], dict[str, Any], dict[str, Any]]:
        """The inputs by position, the inputs by name, and the parameters.

        Positional arguments after the inputs are parameters, in the order of the declaration.
        """
        if self.is_variadic and len(args) == 1 and isinstance(args[0], list | tuple):
            args = args[0]
        count = 0
        while count < len(args) and (
            isinstance(args[count], tensor) or (args[count] is None and count < len(self.inputs))
        ):
            count += 1
        names = [param.name for param in self.params if param.name != self.counter]
        if count < len(args) and (
            len(args) - count > len(names)
            or (self.inputs and hasattr(args[count], "ndim") and args[count].ndim)
        ):
            raise TypeError(
                f"{self.name}: argument {count} must be a {tensor.__name__}, "
                f"but is of type {type(args[count]).__name__}"
            )
        params = dict(zip(names, args[count:]))
        named = {}
        for key, value in kwargs.items():
            if key in params:
                raise TypeError(f"{self.name}: {key} is given twice")
            if isinstance(value, tensor):
                named[key] = value
            elif all(key != argument.name for argument in self.inputs):
                params[key] = value
            elif value is not None:
                raise TypeError(f"{self.name}: {key} must be a {tensor.__name__}")
        return list(args[:count]), named, params

    def c_params(self, params: Mapping[str, Any]) -> tuple[int, Any, Any]:
        """The count, keys and values. None is the default for a parameter that cannot be None."""
        defaulted = {param.name for param in self.params if "None" not in param.type}
        declared = {param.name for param in self.params}
        texts = {
            # Any other goes to a custom operator, which expects Python's own spelling.
            key: spell_param(value) if key in declared else str(value)
            for key, value in params.items()
            if value is not None or key not in defaulted
        }
        return len(texts), c_texts(texts), c_texts(texts.values())


def spell_param(value: object) -> str:
    return _dtypes.name_of(value) if isinstance(value, np.dtype | type) else spell(value)


def spell(value: object) -> str:
    """As `str`, but also for NumPy's numbers inside tuples."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return "(" + ", ".join(map(spell, value)) + (",)" if len(value) == 1 else ")")
    return str(value)


@functools.cache
def names() -> frozenset[str]:
    return frozenset(get_names("MXListAllOpNames"))


@functools.cache
def operator(name: str) -> Operator:
    handle = c_void_p(get(c_void_p, "NNGetOpHandle", c_text(name)))
    texts = [c_char_p() for _ in range(3)]
    lists = [POINTER(c_char_p)() for _ in range(3)]
    count = c_uint()
    results: list[Any] = [texts[0], texts[1], count, *lists, texts[2]]
    call("MXSymbolGetAtomicSymbolInfo", handle, *map(byref, results), None)
    arguments = [Argument(*(part[i].decode() for part in lists)) for i in range(count.value)]
    inputs = [argument for argument in arguments if argument.type.startswith("NDArray")]
    own_name, help, counter = ((text.value or b"").decode() for text in texts)
    return Operator(own_name, handle, help, inputs, arguments[len(inputs) :], counter)


def find(function: Callable[[str], F], name: str) -> F:
    """For a module's `__getattr__`. The error suggests a close name."""
    try:
        return function(name)
    except OpperfError as error:
        raise AttributeError(str(error)) from None


class Namespace:
    """The operators whose names start with one of some prefixes, such as `nd.linalg.gemm`."""

    def __init__(self, function: Callable[[str], Callable[..., Any]], *prefixes: str) -> None:
        self._function = function
        self._prefixes = prefixes

    def __getattr__(self, name: str) -> Callable[..., Any]:
        for prefix in () if name.startswith("__") else self._prefixes:
            if prefix + name in names():
                return self._function(prefix + name)
        raise AttributeError(f"no operator is named {name!r} here")

    def __dir__(self) -> list[str]:
        return sorted(
            {n.removeprefix(p) for p in self._prefixes for n in names() if n.startswith(p)}
        )
