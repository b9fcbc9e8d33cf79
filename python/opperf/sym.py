"""Every operator of the registry as a function on symbols, and the functions that make symbols."""

import functools
from collections.abc import Callable
from typing import Any

from . import _arithmetic, _random, _registry
from .symbol import Symbol, create, load, load_json, var
from .symbol import group as Group

__all__ = ["Group", "Symbol", "Variable", "load", "load_json", "var"]

Variable = var
_NAME = _registry.Argument("name", "str, optional", "The name of the node.")


@functools.cache
def _operator_function(op: str) -> Callable[..., Symbol]:
    def function(*args: Any, **kwargs: Any) -> Symbol:
        return create(op, *args, **kwargs)

    function.__name__ = function.__qualname__ = op
    function.__doc__ = _registry.operator(op).docstring(_NAME)
    return function


random = _random.Random(_operator_function)
linalg = _registry.Namespace(_operator_function, "linalg_", "_linalg_")
contrib = _registry.Namespace(_operator_function, "_contrib_")


def __getattr__(name: str) -> Callable[..., Symbol]:
    if name in _arithmetic.FORMS:
        return functools.partial(_arithmetic.combine, name)
    if name in ("zeros", "ones", "full", "arange", "eye", "linspace"):
        return _operator_function("_" + name)
    return _registry.find(_operator_function, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_arithmetic.FORMS, *_registry.names()})
