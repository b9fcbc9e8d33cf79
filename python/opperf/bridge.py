"""Outside functions as asynchronous work of the engine."""

from collections.abc import Iterable
from typing import Any

from .packed import Function, get_global_func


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
    return wrapped
