"""Writes callables and their arguments as a problem; opperf_peer/problems/plain.py reads it."""

import functools
import inspect
import io
import pickle
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cloudpickle

from ._errors import OpperfError


def name_of(function: Any) -> str:
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, shared: Mapping[int, str]) -> None:
        super().__init__(file)
        self._shared = shared

    def persistent_id(self, value: Any) -> str | None:
        return self._shared.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        """A function from `torch.compile` goes as its original and its options."""
        if inspect.isfunction(value) and value.__code__.co_filename.endswith("eval_frame.py"):
            if hasattr(value, "_torchdynamo_orig_callable"):
                options = inspect.getclosurevars(value).nonlocals["self"]
                return options, (value._torchdynamo_orig_callable,)
        return super().reducer_override(value)


def _own_modules(function: Any) -> list[types.ModuleType]:
    """The one that defines it, unless that is an installed package."""
    while isinstance(function, functools.partial):
        function = function.func
    function = getattr(function, "_orig_mod", function)  # under `torch.compile`
    owner = getattr(function, "__self__", function)
    module = sys.modules.get(getattr(owner, "__module__", None) or "")
    path = Path(getattr(module, "__file__", None) or "")
    is_installed = any(path.is_relative_to(prefix) for prefix in (sys.prefix, sys.base_prefix))
    return [module] if module and path.suffix == ".py" and not is_installed else []


def _parts_of(reference: Any) -> dict[int, str]:
    """A module's layers and weights, by their identity, each with the attributes that lead to it."""
    if not hasattr(reference, "named_modules"):
        return {}
    parts = [*reference.named_modules(), *reference.named_parameters(), *reference.named_buffers()]
    return {id(part): f"reference.{name}".rstrip(".") for name, part in parts}


def _dumped(value: Any, modules: Sequence[types.ModuleType], shared: Mapping[int, str]) -> bytes:
    registered = cloudpickle.list_registry_pickle_by_value()
    added = [module for module in modules if module.__name__ not in registered]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(buffer := io.BytesIO(), shared).dump(value)
        return buffer.getvalue()
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


def _pickled(
    value: Any, what: str, modules: Sequence[types.ModuleType], shared: Mapping[int, str]
) -> bytes:
    """The user's own module goes by value: its file may no longer say what it holds now."""
    try:
        return _dumped(value, modules, shared)
    except Exception as error:
        if modules:
            return _pickled(value, what, [], shared)
        raise OpperfError(
            f"{what} cannot be sent to the process that measures it: {error}; "
            "define it in a module that can be imported, or in a problem file"
        ) from error


def _sizes(reference: Any, arguments: Sequence[Any]) -> dict[str, Any]:
    """For the case's id."""
    try:
        parameters = inspect.signature(getattr(reference, "forward", reference)).parameters.values()
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    except (TypeError, ValueError):
        names = []
    names += [f"input{i}" for i in range(len(names), len(arguments))]
    return {
        name: "x".join(map(str, value.shape)) if getattr(value, "shape", ()) else value
        for name, value in zip(names, arguments)
        if getattr(value, "shape", ()) or isinstance(value, int | float)
    }


def _plain(value: Any) -> Any:
    """A tensor that is part of a graph cannot be pickled."""
    if getattr(value, "grad_fn", None) is not None:
        return value.detach().requires_grad_()
    return value


def write_problem(
    path: Path,
    sides: Mapping[str, Callable[..., Any]],
    arguments: Sequence[Any],
    as_drawn: Sequence[str],
) -> None:
    files = [
        getattr(getattr(getattr(side, "forward", side), "__code__", None), "co_filename", "")
        for side in sides.values()
    ]
    reference = next(iter(sides.values()))
    parts = {
        "path": [str(Path(entry).absolute()) for entry in sys.path],
        "sides": {
            name: _pickled(
                side, name_of(side), _own_modules(side), _parts_of(reference) if i else {}
            )
            for i, (name, side) in enumerate(sides.items())
        },
        "arguments": _pickled([_plain(value) for value in arguments], "an argument", [], {}),
        "sizes": _sizes(reference, arguments),
        "as_drawn": list(as_drawn),
        "files": [file for file in files if file and not file.startswith(sys.prefix)],
        "uses_torch": any(type(value).__module__.startswith("torch") for value in arguments),
    }
    path.write_bytes(pickle.dumps(parts))
