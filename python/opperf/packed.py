"""Packed functions: calls between Python, C and TVM whose arguments carry their types."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from ctypes import POINTER, byref, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from typing import Any, TypeVar

import numpy as np

from . import _dtypes, _tvm, ndarray
from ._errors import OpperfError
from ._library import Handle, c_array, c_text, call, get, get_names, report
from .context import Context
from .symbol import Symbol

F = TypeVar("F", bound=Callable[..., Any])

_NONE, _INT, _BOOL, _FLOAT, _HANDLE, _DTYPE, _DEVICE, _, _STRING_VIEW = range(9)
_OBJECT, _STRING, _BYTES, _, _FUNCTION, _, _ARRAY, _LIST, _MAP, _MODULE = range(64, 74)
_PYTHON_OBJECT = b"python.object"


class _DLDataType(ctypes.Structure):
    _fields_ = [("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16)]


class _Payload(ctypes.Union):
    _fields_ = [
        ("i", c_int64),
        ("f", ctypes.c_double),
        ("p", c_void_p),
        ("s", c_char_p),
        ("dtype", _DLDataType),
        ("device", c_int32 * 2),
    ]


class _Value(ctypes.Structure):
    _fields_ = [("tag", c_int32), ("zero", ctypes.c_uint32), ("v", _Payload)]


class _Bytes(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("size", c_size_t)]


class Object(Handle):
    """A counted object of the library, or of other code."""

    __slots__ = ()
    _free = "OpperfObjectRelease"


class Function(Object):
    __slots__ = ()

    def __call__(self, *args: Any) -> Any:
        result = _Value()
        with contextlib.ExitStack() as kept:
            call("OpperfFunctionCall", self, _pack_all(args, kept), len(args), byref(result))
        return _unpack(result)


class Module(Object):
    """The functions of a shared library. Calling it calls its entry function, `main`."""

    __slots__ = ()

    def __getitem__(self, name: str) -> Function:
        handle = get(c_void_p, "OpperfModuleGetFunction", self, c_text(name))
        if not handle:
            raise KeyError(f"the module has no function named {name!r}")
        return Function(handle)

    def __call__(self, *args: Any) -> Any:
        return self["main"](*args)


# What the library holds of Python's, by the number that it was given as `self`.
_lent: dict[int, Any] = {}
_numbers = itertools.count(1)


@ctypes.CFUNCTYPE(None, c_void_p)  # type: ignore[untyped-decorator,unused-ignore]
def _finalize(number: int) -> None:
    del _lent[number]


@ctypes.CFUNCTYPE(c_int, c_void_p, POINTER(_Value), c_int32, POINTER(_Value))  # type: ignore[untyped-decorator,unused-ignore]
def _run(number: int, args: Any, count: int, result: Any) -> int:
    try:
        returned = _lent[number](*(_unpack(_retained(args[i])) for i in range(count)))
        with contextlib.ExitStack() as kept:
            result[0] = _retained(_pack(returned, kept))
    except BaseException as error:
        return report(error)
    return 0


def _lend(function: str, first: object, content: object) -> int:
    number = next(_numbers)
    _lent[number] = content
    handle: int = get(c_void_p, function, first, c_void_p(number), _finalize)
    return handle


def _retained(value: _Value) -> _Value:
    if value.tag >= _OBJECT:
        call("OpperfObjectRetain", c_void_p(value.v.p))
    return value


def _pack_all(items: Iterable[Any], kept: contextlib.ExitStack) -> Any:
    return c_array(_Value, [_pack(item, kept) for item in items])


def _pack(item: Any, kept: contextlib.ExitStack) -> _Value:
    """An object that is made for it lasts until `kept` closes."""
    if item is None:
        return _Value(_NONE)
    if isinstance(item, bool | np.bool_):
        return _Value(_BOOL, v=_Payload(i=int(item)))
    if isinstance(item, numbers.Integral):
        if not -(2**63) <= int(item) < 2**63:
            raise OverflowError(f"{item} does not fit 64 bits")
        return _Value(_INT, v=_Payload(i=int(item)))
    if isinstance(item, numbers.Real):
        return _Value(_FLOAT, v=_Payload(f=float(item)))
    if isinstance(item, c_void_p):
        return _Value(_HANDLE, v=_Payload(p=item))
    if isinstance(item, np.dtype):
        return _Value(_DTYPE, v=_Payload(dtype=_dtypes.to_dlpack(item)))
    if isinstance(item, Context):
        return _Value(_DEVICE, v=_Payload(device=item.codes))
    tag, held = _object_for(item, kept)
    kept.callback(lambda: held)
    return _Value(tag, v=_Payload(p=held._as_parameter_))


def _object_for(item: Any, kept: contextlib.ExitStack) -> tuple[int, Object]:
    def made(tag: int, function: str, *arguments: object) -> tuple[int, Object]:
        return tag, Object(get(c_void_p, function, *arguments))

    if isinstance(item, Object):
        return _OBJECT, item  # the general tag serves any object
    if isinstance(item, str | bytes | bytearray):
        tag, data = (_STRING, item.encode()) if isinstance(item, str) else (_BYTES, bytes(item))
        return made(tag, "OpperfBytesCreate", tag, data, c_size_t(len(data)))
    if isinstance(item, ndarray.NDArray):
        return made(_ARRAY, "OpperfObjectFromNDArray", item)
    if isinstance(item, Symbol):
        return made(_OBJECT, "OpperfObjectFromSymbol", item)
    if isinstance(item, list | tuple | Mapping):
        tag = _MAP if isinstance(item, Mapping) else _LIST
        members = (
            [part for pair in item.items() for part in pair] if isinstance(item, Mapping) else item
        )
        return made(
            tag, "OpperfContainerCreate", tag, _pack_all(members, kept), c_int64(len(members))
        )
    if hasattr(item, "__dlpack__"):
        return _object_for(ndarray.from_dlpack(item), kept)
    if _tvm.is_function_or_module(item):
        return _object_for(get_global_func("tvm.adopt")(c_void_p(item.__chandle__())), kept)
    if callable(item):
        return _FUNCTION, Object(_lend("OpperfFunctionCreate", _run, item))
    return _OBJECT, Object(_lend("OpperfObjectCreate", _PYTHON_OBJECT, item))


def _unpack(value: _Value) -> Any:
    """Takes over the reference of an object."""
    if value.tag >= _OBJECT:
        kind = {_FUNCTION: Function, _MODULE: Module}.get(value.tag, Object)
        return _content_of(value.tag, kind(value.v.p))
    readers: dict[int, Callable[[Any], Any]] = {
        _NONE: lambda v: None,
        _INT: lambda v: v.i,
        _BOOL: lambda v: bool(v.i),
        _FLOAT: lambda v: v.f,
        _HANDLE: lambda v: c_void_p(v.p),
        _DTYPE: lambda v: _dtypes.from_dlpack(v.dtype.code, v.dtype.bits, v.dtype.lanes),
        _DEVICE: lambda v: Context.from_codes(*v.device),
        _STRING_VIEW: lambda v: v.s.decode(),
    }
    return readers[value.tag](value.v)


def _content_of(tag: int, held: Object) -> Any:
    if tag in (_STRING, _BYTES):
        view = _Bytes()
        call("OpperfBytesGet", held, byref(view))
        data = ctypes.string_at(view.data, view.size)
        return data.decode() if tag == _STRING else data
    if tag == _ARRAY:
        return ndarray.default_kind()(get(c_void_p, "OpperfObjectToNDArray", held))
    if tag in (_LIST, _MAP):
        items = []
        for index in range(get(c_int64, "OpperfContainerGetSize", held)):
            item = _Value()
            call("OpperfContainerGetItem", held, c_int64(index), byref(item))
            items.append(_unpack(item))
        keys = (tuple(key) if isinstance(key, list) else key for key in items[::2])
        return items if tag == _LIST else dict(zip(keys, items[1::2]))
    kind = get(c_char_p, "OpperfObjectGetType", held) if tag == _OBJECT else None
    if kind == _PYTHON_OBJECT:
        return _lent[get(c_void_p, "OpperfObjectGet", held, kind)]
    return Symbol(get(c_void_p, "OpperfObjectToSymbol", held)) if kind == b"opperf.Symbol" else held


def convert(function: Callable[..., Any]) -> Function:
    """A packed function that calls a Python one, and keeps it alive as long as anyone holds it."""
    if not callable(function):
        raise TypeError(f"{type(function).__name__} is not callable")
    if isinstance(function, Function):
        return function
    return Function(_lend("OpperfFunctionCreate", _run, function))


def get_global_func(name: str) -> Function:
    handle = get(c_void_p, "OpperfFunctionGetGlobal", c_text(name))
    if not handle:
        raise OpperfError(f"there is no global function named {name!r}")
    return Function(handle)


def list_global_func_names() -> list[str]:
    return get_names("OpperfFunctionListGlobalNames")


def register_func(name: str, override: bool = False) -> Callable[[F], F]:
    """A decorator that puts a function in the global table."""

    def register(function: F) -> F:
        call("OpperfFunctionSetGlobal", c_text(name), convert(function), int(override))
        return function

    return register


def remove_global_func(name: str) -> None:
    call("OpperfFunctionSetGlobal", c_text(name), None, 1)


def load_module(path: str | os.PathLike[str]) -> Module:
    """A shared library that exports `opperf_<name>` functions, or one that TVM compiled."""
    if folders := _tvm.library_folders():
        get_global_func("tvm.add_folders")(folders)
    return Module(get(c_void_p, "OpperfModuleLoad", os.fsencode(path)))
