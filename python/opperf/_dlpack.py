"""Array handles as DLPack capsules, and back."""

from ctypes import PYFUNCTYPE, c_char_p, c_int, c_void_p, cast, py_object, pythonapi
from typing import Any

from ._library import LIBRARY, Handle, get

# A capsule keeps a pointer to its name, so these must stay alive.
_PLAIN = (b"dltensor", b"used_dltensor")
_VERSIONED = (b"dltensor_versioned", b"used_dltensor_versioned")

_new = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", pythonapi))
_is_valid = PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_IsValid", pythonapi))
_pointer = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))
_rename = PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_SetName", pythonapi))
for _names in (_PLAIN, _VERSIONED):
    pythonapi.Py_IncRef(py_object(_names))


def to_capsule(array: Handle, versioned: bool) -> object:
    function = "OpperfNDArrayToDLPackVersioned" if versioned else "MXNDArrayToDLPack"
    name = (_VERSIONED if versioned else _PLAIN)[0]
    destructor = cast(LIBRARY.OpperfDLPackCapsuleDestructor, c_void_p)
    return _new(get(c_void_p, function, array), name, destructor)


def import_handle(source: Any) -> int:
    """From a capsule, or from an object that has `__dlpack__`."""
    capsule = source
    if hasattr(source, "__dlpack__"):
        try:
            capsule = source.__dlpack__(max_version=(1, 0))
        except TypeError:
            capsule = source.__dlpack__()
    for (name, used), function in (
        (_VERSIONED, "OpperfNDArrayFromDLPackVersioned"),
        (_PLAIN, "MXNDArrayFromDLPack"),
    ):
        if _is_valid(capsule, name):
            handle: int = get(c_void_p, function, c_void_p(_pointer(capsule, name)))
            _rename(capsule, used)
            return handle
    raise TypeError(f"{type(source).__name__} has no __dlpack__, and is no unused DLPack capsule")
