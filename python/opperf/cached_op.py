"""Graphs that are planned once and replayed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from . import _registry
from .ndarray import NDArray, NumpyArray
from .packed import get_global_func
from .settings import np_shape
from .symbol import Symbol

_create, _invoke, _optimized, _register_hook = (
    get_global_func(f"cached_op.{name}")
    for name in ("create", "invoke", "get_optimized_symbol", "register_op_hook")
)


def _as_kind(array: NDArray, is_numpy: bool) -> NDArray:
    if isinstance(array, NumpyArray) == is_numpy:
        return array
    return array.as_np_ndarray() if is_numpy else array.as_nd_ndarray()


class CachedOp:
    """Runs a symbol on arrays, also under autograd and from many threads. docs/graphs.md has the flags."""

    def __init__(
        self,
        sym: Symbol,
        flags: Mapping[str, Any] | Iterable[tuple[str, Any]] = (),
        thread_safe: bool = False,
    ) -> None:
        if not isinstance(sym, Symbol):
            raise TypeError(f"a CachedOp needs a Symbol, but got {type(sym).__name__}")
        self._is_numpy = sym.is_numpy
        spelt = {key: _registry.spell(value) for key, value in dict(flags).items()}
        with np_shape(self._is_numpy):
            self._op = _create(sym, spelt, bool(thread_safe))

    def __call__(self, *inputs: NDArray, out: NDArray | Sequence[NDArray] | None = None) -> Any:
        """Takes arrays of either kind in the order of `list_inputs`, and returns the symbol's kind."""
        given = [out] if isinstance(out, NDArray) else out
        results = [_as_kind(result, self._is_numpy) for result in _invoke(self._op, inputs, given)]
        if out is not None:
            return out
        return results[0] if len(results) == 1 else results

    def get_optimized_symbol(self) -> Symbol:
        symbol: Symbol = _optimized(self._op)
        symbol.is_numpy = self._is_numpy
        return symbol

    def register_op_hook(
        self, callback: Callable[[str, str, NDArray], object] | None, monitor_all: bool = False
    ) -> None:
        """Calls `callback("<node>_<output>", operator, array)`, with `monitor_all` for inputs too."""
        is_numpy = self._is_numpy

        def hook(name: str, op: str, array: NDArray) -> None:
            if callback is not None:
                callback(name, op, _as_kind(array, is_numpy))

        _register_hook(self._op, None if callback is None else hook, bool(monitor_all))

    # MXNet's name for it.
    _register_op_hook = register_op_hook
