"""Graphs of operator calls."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from . import _dtypes, _registry
from ._arithmetic import Arithmetic
from ._library import Handle, c_array, c_handles, c_text, c_texts, call, get, get_names
from .settings import is_np_shape, np_shape

Shapes = list[tuple[int, ...] | None]


class Symbol(Handle, Arithmetic):
    """Some outputs, and all that they are computed from.

    `is_numpy` says whether it was built under `np_shape()`, and so which kind of array it gives.
    """

    __slots__ = ("is_numpy",)
    _free = "MXSymbolFree"

    def __init__(self, handle: int, is_numpy: bool | None = None) -> None:
        super().__init__(handle)
        self.is_numpy = is_np_shape() if is_numpy is None else is_numpy

    @property
    def _broadcasts(self) -> bool:
        return self.is_numpy

    def _derived(self, function: str, *arguments: object) -> Symbol:
        return Symbol(get(c_void_p, function, self, *arguments), self.is_numpy)

    def _text(self, function: str, *arguments: object) -> str | None:
        text = c_char_p()
        call(function, self, *arguments, byref(text), byref(c_int()))
        return None if text.value is None else text.value.decode()

    @property
    def name(self) -> str | None:
        """None for a group."""
        return self._text("MXSymbolGetName")

    def attr(self, key: str) -> str | None:
        return self._text("MXSymbolGetAttr", c_text(key))

    def list_inputs(self) -> list[str]:
        """The arguments and auxiliary states, in the order that a CachedOp takes them."""
        return get_names("NNSymbolListInputNames", self, 0)

    def list_arguments(self) -> list[str]:
        return get_names("MXSymbolListArguments", self)

    def list_auxiliary_states(self) -> list[str]:
        return get_names("MXSymbolListAuxiliaryStates", self)

    def list_outputs(self) -> list[str]:
        return get_names("MXSymbolListOutputs", self)

    def get_internals(self) -> Symbol:
        return self._derived("MXSymbolGetInternals")

    def _as_kind(self, is_numpy: bool) -> Symbol:
        """Another handle to the same nodes."""
        return Symbol(get(c_void_p, "MXSymbolCreateGroup", 1, c_handles([self])), is_numpy)

    def as_np_ndarray(self) -> Symbol:
        return self._as_kind(True)

    def as_nd_ndarray(self) -> Symbol:
        return self._as_kind(False)

    def infer_shape(self, **known: Sequence[int]) -> tuple[Shapes, Shapes, Shapes]:
        """Those of the arguments, the outputs and the auxiliary states; None where one stays unknown."""
        starts = c_array(c_int64, itertools.accumulate(map(len, known.values()), initial=0))
        sizes = c_array(c_int64, itertools.chain.from_iterable(known.values()))
        groups: list[Any] = [
            (c_size_t(), POINTER(c_int)(), POINTER(POINTER(c_int64))()) for _ in range(3)
        ]
        results = [byref(member) for group in groups for member in group]
        with np_shape(self.is_numpy):
            get(
                c_int,
                "MXSymbolInferShapeEx64",
                self,
                len(known),
                c_texts(known),
                starts,
                sizes,
                *results,
            )
        unknown = -1 if self.is_numpy else 0
        arguments, outputs, states = (
            [
                None if ranks[i] == unknown else tuple(data[i][: ranks[i]])
                for i in range(count.value)
            ]
            for count, ranks, data in groups
        )
        return arguments, outputs, states

    def tojson(self) -> str:
        with np_shape(self.is_numpy):
            return str(get(c_char_p, "MXSymbolSaveToJSON", self).decode())

    def save(self, path: str | os.PathLike[str]) -> None:
        with np_shape(self.is_numpy):
            call("MXSymbolSaveToFile", self, os.fsencode(path))

    def _compose(
        self, name: str | None, inputs: Sequence[Symbol], named: dict[str, Symbol]
    ) -> Symbol:
        if inputs and named:
            raise TypeError("inputs must be given all by position or all by name")
        given = list(inputs or named.values())
        if not all(isinstance(member, Symbol) for member in given):
            raise TypeError("inputs must be Symbols")
        keys = c_texts(named) if named else None
        call("MXSymbolCompose", self, c_text(name or ""), len(given), keys, c_handles(given))
        self.is_numpy |= any(member.is_numpy for member in given)
        return self

    def __call__(self, *inputs: Symbol, name: str | None = None, **named: Symbol) -> Symbol:
        """A copy in which these stand for its variables."""
        return self._as_kind(self.is_numpy)._compose(name, inputs, named)

    def _apply(self, op: str, *args: Any, **kwargs: Any) -> Any:
        return create(op, self, *args, **kwargs)

    def __getitem__(self, index: int | str) -> Symbol:
        names = self.list_outputs()
        if isinstance(index, str) and names.count(index) != 1:
            raise KeyError(f"{names.count(index)} outputs are named {index!r}")
        position = names.index(index) if isinstance(index, str) else range(len(names))[index]
        return self._derived("MXSymbolGetOutput", position)

    def __len__(self) -> int:
        return len(self.list_outputs())

    def __iter__(self) -> Iterator[Symbol]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        raise TypeError("a Symbol has no value yet, so it is neither true nor false")

    def __repr__(self) -> str:
        return f"<Symbol {', '.join(self.list_outputs())}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.tojson(), self.is_numpy)


def _restore(text: str, is_numpy: bool) -> Symbol:
    return Symbol(get(c_void_p, "MXSymbolCreateFromJSON", c_text(text)), is_numpy)


def create(op: str, /, *args: Any, name: str | None = None, **kwargs: Any) -> Symbol:
    """A call of an operator. Inputs that are left out become variables named `<name>_<input>`."""
    operator = _registry.operator(op)
    inputs, named, params = operator.sort_arguments(Symbol, args, kwargs)
    if not operator.is_variadic and (named or any(member is None for member in inputs)):
        by_name = dict(zip((argument.name for argument in operator.inputs), inputs))
        if len(by_name) < len(inputs) or by_name.keys() & named.keys():
            raise TypeError(f"{operator.name}: an input is given twice, or there are too many")
        named |= {key: member for key, member in by_name.items() if member is not None}
        inputs = []
    handle = get(
        c_void_p, "MXSymbolCreateAtomicSymbol", operator.handle, *operator.c_params(params)
    )
    return Symbol(handle)._compose(name, inputs, named)


def var(name: str, shape: Sequence[int] | None = None, dtype: Any = None) -> Symbol:
    """A variable. Its shape and dtype serve shape inference."""
    variable = Symbol(get(c_void_p, "MXSymbolCreateVariable", c_text(name)))
    if shape is not None:
        call("MXSymbolSetAttr", variable, b"__shape__", c_text(_registry.spell(shape)))
    if dtype is not None:
        call(
            "MXSymbolSetAttr",
            variable,
            b"__dtype__",
            b"%d" % _dtypes.CODES[_dtypes.as_dtype(dtype)],
        )
    return variable


def group(symbols: Iterable[Symbol]) -> Symbol:
    members = list(symbols)
    if not all(isinstance(member, Symbol) for member in members):
        raise TypeError("a group is made of Symbols")
    handle = get(c_void_p, "MXSymbolCreateGroup", len(members), c_handles(members))
    return Symbol(handle, any(member.is_numpy for member in members))


def _was_saved_as_numpy(text: bytes) -> bool:
    attributes = json.loads(text).get("attrs")
    return isinstance(attributes, dict) and attributes.get("is_np_shape") == ["int", 1]


def load_json(text: str) -> Symbol:
    symbol = _restore(text, is_np_shape())
    symbol.is_numpy |= _was_saved_as_numpy(text.encode())
    return symbol


def load(path: str | os.PathLike[str]) -> Symbol:
    symbol = Symbol(get(c_void_p, "MXSymbolCreateFromFile", os.fsencode(path)))
    symbol.is_numpy |= _was_saved_as_numpy(Path(path).read_bytes())
    return symbol
