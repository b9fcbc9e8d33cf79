"""Outside functions as asynchronous work of the engine."""

from collections.abc import Iterable
from typing import Any

from ._library import call
from .ndarray import NDArray
from .packed import Function, get_global_func


class _AsyncFunction(Function):
    __slots__ = ()

    def __call__(self, *args: Any) -> None:
        _require_own_arrays(args)
        super().__call__(*args)


def _require_own_arrays(value: Any) -> None:
    if isinstance(value, list | tuple | dict):
        for member in value.values() if isinstance(value, dict) else value:
            _require_own_arrays(member)
    elif hasattr(value, "__dlpack__") and not isinstance(value, NDArray):
        raise TypeError(
            f"the engine cannot order the uses of a {type(value).__name__}; "
            "share it once with nd.from_dlpack, and pass that array to every call"
        )


def to_async(func: Any, const_loc: Iterable[int] | None = None) -> Function:
    """Wraps a function so that calling it queues the call, in order with operators, and returns None.

    `func` is a Python function, a packed function or module, or what `tvm.compile` returns. The arrays
    at the positions in `const_loc` are read, and all others written. An error is raised by the next
    wait on those.
    """
    if hasattr(func, "jit") and hasattr(func, "export_library"):
        func = func.jit()
    positions = [] if const_loc is None else list(const_loc)
    wrapped: Function = get_global_func("WrapAsyncCall")(func, positions)
    call("OpperfObjectRetain", wrapped)
    return _AsyncFunction(wrapped._as_parameter_.value or 0)
