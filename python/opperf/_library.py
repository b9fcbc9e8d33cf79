"""Loads libopperf.so, and turns its codes and handles into exceptions and objects."""

import atexit
import builtins
import ctypes
import functools
import os
import threading
import traceback
from collections.abc import Iterable
from ctypes import POINTER, byref, c_char_p, c_uint, c_void_p
from typing import Any, ClassVar

from ._errors import OpperfError, UnsupportedError
from ._program import library_path

_PROCESS = os.getpid()
LIBRARY = ctypes.CDLL(str(library_path()))
for _name in ("MXGetLastError", "OpperfGetLastErrorKind", "OpperfGetLastErrorTraceback"):
    getattr(LIBRARY, _name).restype = c_char_p


class CallbackTraceback(Exception):
    """The cause of an error that came from a callback, so that its traceback is printed too."""


@functools.cache
def _error_class(kind: str) -> type[OpperfError]:
    if kind == "Unsupported":
        return UnsupportedError
    built_in = MemoryError if kind == "OutOfMemory" else getattr(builtins, kind, None)
    if not (isinstance(built_in, type) and issubclass(built_in, Exception)):
        return OpperfError
    try:
        both = type(kind, (OpperfError, built_in), {"__module__": "opperf"})
        both("a message")
    except TypeError:  # such as UnicodeError, which needs more than a message
        return OpperfError
    return both


def _last_error() -> BaseException:
    kind, message, frames = (
        text.decode(errors="replace")
        for text in (
            LIBRARY.OpperfGetLastErrorKind(),
            LIBRARY.MXGetLastError(),
            LIBRARY.OpperfGetLastErrorTraceback(),
        )
    )
    if kind == "KeyboardInterrupt":
        return KeyboardInterrupt()
    error = _error_class(kind)(message)
    error.kind, error.traceback = kind, frames
    if frames:
        error.__cause__ = CallbackTraceback("\n" + frames.rstrip())
    return error


def report(error: BaseException) -> int:
    """Makes an exception the library's last error, for a callback to return the result."""
    kind = error.kind if isinstance(error, OpperfError) else type(error).__name__
    texts = (kind, str(error) or kind, "".join(traceback.format_exception(error)))
    LIBRARY.OpperfSetLastError(*(text.encode(errors="backslashreplace") for text in texts))
    return -1


def call(function: str, *arguments: object) -> None:
    if getattr(LIBRARY, function)(*arguments) != 0:
        raise _last_error()
    if Handle._is_ending and threading.current_thread() is threading.main_thread():
        # For exit handlers that run after ours: nothing else would wait for their work.
        LIBRARY.MXNotifyShutdown()


def get(kind: Any, function: str, *arguments: object) -> Any:
    """Calls a function whose last argument is its result, of the ctypes type `kind`."""
    result = kind()
    call(function, *arguments, byref(result))
    return result.value


def get_names(function: str, *arguments: object) -> list[str]:
    count, names = c_uint(), POINTER(c_char_p)()
    call(function, *arguments, byref(count), byref(names))
    return [names[i].decode() for i in range(count.value)]


def c_array(kind: Any, items: Iterable[object]) -> Any:
    members = list(items)
    return (kind * len(members))(*members)


def c_text(text: str) -> bytes:
    if "\0" in text:
        raise ValueError(f"{text!r} has a zero character, where C would end it")
    return text.encode()


def c_texts(texts: Iterable[str]) -> Any:
    return c_array(c_char_p, map(c_text, texts))


class Handle:
    """Owns a handle of the C API. ctypes passes it as that handle."""

    __slots__ = ("_as_parameter_", "__weakref__")
    _free: ClassVar[str]
    # Once the interpreter is ending, freeing could run callbacks that are already gone.
    _is_ending: ClassVar[bool] = False

    def __init__(self, handle: int) -> None:
        if not isinstance(handle, int):
            raise TypeError(f"{type(self).__name__} is made by the package's functions, not called")
        self._as_parameter_ = c_void_p(handle)

    def __del__(self) -> None:
        if not self._is_ending and hasattr(self, "_as_parameter_"):
            getattr(LIBRARY, self._free)(self._as_parameter_)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(f"a {type(self).__name__} cannot be pickled or copied")


def c_handles(items: Iterable[Handle | None]) -> Any:
    return c_array(c_void_p, (None if item is None else item._as_parameter_ for item in items))


@atexit.register
def _finish() -> None:
    # Queued work may call Python, which must still be there.
    if os.getpid() == _PROCESS:
        LIBRARY.MXNotifyShutdown()
    Handle._is_ending = True


# Loaded by an exit handler, which is too late to register another.
if threading.current_thread() is threading.main_thread() and not threading.main_thread().is_alive():
    _finish()
