"""Switches of the runtime."""

import contextlib
from collections.abc import Iterator
from ctypes import c_int

from ._library import call, get


def is_np_shape() -> bool:
    """Whether this thread reads shapes as NumPy does, where 0 is a size and () has one element."""
    return bool(get(c_int, "MXIsNumpyShape"))


def set_np_shape(active: bool) -> bool:
    """Returns the earlier setting."""
    return bool(get(c_int, "MXSetIsNumpyShape", int(bool(active))))


@contextlib.contextmanager
def np_shape(active: bool = True) -> Iterator[None]:
    earlier = get(c_int, "MXSetIsNumpyShape", int(bool(active)))
    try:
        yield
    finally:
        call("MXSetIsNumpyShape", earlier, None)


def seed(value: int) -> None:
    """Restarts the random numbers of all operators."""
    call("MXRandomSeed", c_int(value))
