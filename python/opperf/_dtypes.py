"""Dtypes in NumPy's, the C API's and DLPack's terms."""

from typing import Any

import numpy as np

from ._errors import UnsupportedError

DType = np.dtype[Any]

# NumPy has no such dtype, so this one stands for it, as in MXNet.
BFLOAT16: DType = np.dtype([("bfloat16", np.uint16)])

_NAMES = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"]
BY_CODE: dict[int, DType] = {**{i: np.dtype(name) for i, name in enumerate(_NAMES)}, 12: BFLOAT16}
CODES = {dtype: code for code, dtype in BY_CODE.items()}
_DLPACK_KINDS = {"i": 0, "u": 1, "f": 2, "V": 4, "c": 5, "b": 6}


def as_dtype(dtype: Any) -> DType:
    """One that arrays can have, from anything that NumPy takes for a dtype, or "bfloat16"."""
    if "bfloat16" in str(dtype):
        return BFLOAT16
    result: DType = np.dtype(dtype).newbyteorder("=")
    if result not in CODES:
        raise UnsupportedError(f"dtype {result} is not one of {', '.join(_NAMES)}, bfloat16")
    return result


def name_of(dtype: Any) -> str:
    known = as_dtype(dtype)
    return "bfloat16" if known == BFLOAT16 else known.name


def to_dlpack(dtype: DType) -> tuple[int, int, int]:
    if dtype.kind not in _DLPACK_KINDS or (dtype.kind == "V" and dtype != BFLOAT16):
        raise UnsupportedError(f"DLPack has no dtype for {dtype}")
    return _DLPACK_KINDS[dtype.kind], 8 * dtype.itemsize, 1


def from_dlpack(code: int, bits: int, lanes: int) -> DType:
    kinds = [kind for kind, known in _DLPACK_KINDS.items() if known == code]
    if not kinds or lanes != 1 or bits % 8:
        raise UnsupportedError(f"NumPy has no dtype for DLPack's ({code}, {bits}, {lanes})")
    return BFLOAT16 if kinds == ["V"] else np.dtype(f"{kinds[0]}{bits // 8}")
