"""Every operator of the registry as a function on arrays, and the functions that make arrays."""

import functools
from collections.abc import Callable
from typing import Any

from . import _arithmetic, _random, _registry, sparse
from . import operator as _operator
from .context import Context as _Context
from .ndarray import NDArray, Shape, array, empty, from_dlpack, invoke, waitall

__all__ = ["NDArray", "array", "empty", "from_dlpack", "invoke", "sparse", "waitall"]

_OUT = _registry.Argument("out", "NDArray or list, optional", "Where the results are written.")


def _named(function: Callable[..., Any], name: str, op: str, doc: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    function.__dict__["operator"] = op
    return function


@functools.cache
def _operator_function(op: str) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        if op == "Custom":
            args, kwargs = _operator.inputs_by_position(args, kwargs)
        return invoke(op, *args, **kwargs)

    return _named(function, op, op, _registry.operator(op).docstring(_OUT))


@functools.cache
def _arithmetic_function(name: str) -> Callable[..., Any]:
    def function(lhs: NDArray | float, rhs: NDArray | float, out: NDArray | None = None) -> Any:
        if _arithmetic.is_number(lhs) and _arithmetic.is_number(rhs):
            return function(array(lhs, dtype="float64"), rhs).asscalar()
        result = _arithmetic.combine(name, lhs, rhs, out=out)
        if result is NotImplemented:
            kinds = f"{type(lhs).__name__} and {type(rhs).__name__}"
            raise TypeError(f"{name} takes NDArrays and numbers, but got {kinds}")
        return result

    op = _arithmetic.FORMS[name].tensors
    doc = f"{_registry.operator(op).help} Arrays are broadcast, and either side may be a number."
    return _named(function, name, op, doc)


def full(shape: Shape, value: float, ctx: _Context | None = None, dtype: Any = None) -> NDArray:
    result = empty(shape, ctx, dtype)
    if value == 0 or value == 1:
        # These also run on a GPU.
        invoke("ones_like" if value else "zeros_like", result, out=result)
    else:
        invoke("_full", value=value, dtype=result.dtype, out=result)
    return result


def zeros(shape: Shape, ctx: _Context | None = None, dtype: Any = None) -> NDArray:
    return full(shape, 0, ctx, dtype)


def ones(shape: Shape, ctx: _Context | None = None, dtype: Any = None) -> NDArray:
    return full(shape, 1, ctx, dtype)


def arange(start: float, stop: float | None = None, step: float = 1, **params: Any) -> NDArray:
    result: NDArray = invoke("_arange", start=start, stop=stop, step=step, **params)
    return result


for _function in (full, zeros, ones, arange):
    _function.__dict__["operator"] = "_" + _function.__name__

random = _random.Random(_operator_function)
linalg = _registry.Namespace(_operator_function, "linalg_", "_linalg_")
contrib = _registry.Namespace(_operator_function, "_contrib_")


def __getattr__(name: str) -> Callable[..., Any]:
    if name in _arithmetic.FORMS:
        return _arithmetic_function(name)
    if name in ("eye", "linspace"):
        return _operator_function("_" + name)
    return _registry.find(_operator_function, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_arithmetic.FORMS, *_registry.names()})
