"""Dtypes in NumPy's, the C API's and DLPack's terms."""

import re
from typing import Any

import numpy as np

from ._errors import UnsupportedError

DType = np.dtype[Any]

# NumPy lacks these, so a structure stands for each, as for bfloat16 in MXNet. With the C API's
# code and DLPack's.
_SHORT_FLOATS = {
    np.dtype([("bfloat16", np.uint16)]): (12, 4),
    np.dtype([("float8_e4m3fn", np.uint8)]): (13, 10),
    np.dtype([("float8_e5m2", np.uint8)]): (14, 12),
}
_NAMES = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"]
BY_CODE: dict[int, DType] = {
    **{i: np.dtype(name) for i, name in enumerate(_NAMES)},
    **{code: dtype for dtype, (code, _) in _SHORT_FLOATS.items()},
}
CODES = {dtype: code for code, dtype in BY_CODE.items()}
_DLPACK_KINDS = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}


def _name(dtype: DType) -> str:
    return dtype.names[0] if dtype.names else dtype.name


def is_in_numpy(dtype: DType) -> bool:
    return dtype not in _SHORT_FLOATS


def as_dtype(dtype: Any) -> DType:
    """One that arrays can have, from anything that NumPy takes for a dtype, or from its name."""
    for short in _SHORT_FLOATS:
        if re.search(rf"\b{_name(short)}\b", str(dtype)):
            return short
    result: DType = np.dtype(dtype).newbyteorder("=")
    if result not in CODES:
        raise UnsupportedError(f"dtype {result} is not one of {', '.join(map(_name, CODES))}")
    return result


def name_of(dtype: Any) -> str:
    return _name(as_dtype(dtype))


def to_dlpack(dtype: DType) -> tuple[int, int, int]:
    if dtype in _SHORT_FLOATS:
        return _SHORT_FLOATS[dtype][1], 8 * dtype.itemsize, 1
    if dtype.kind not in _DLPACK_KINDS:
        raise UnsupportedError(f"DLPack has no dtype for {dtype}")
    return _DLPACK_KINDS[dtype.kind], 8 * dtype.itemsize, 1


def from_dlpack(code: int, bits: int, lanes: int) -> DType:
    for short in _SHORT_FLOATS:
        if to_dlpack(short) == (code, bits, lanes):
            return short
    kinds = [kind for kind, known in _DLPACK_KINDS.items() if known == code]
    if not kinds or lanes != 1 or bits % 8:
        raise UnsupportedError(f"NumPy has no dtype for DLPack's ({code}, {bits}, {lanes})")
    return np.dtype(f"{kinds[0]}{bits // 8}")
