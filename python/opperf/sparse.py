"""Arrays with `csr` or `row_sparse` storage. See docs/sparse.md."""

from collections.abc import Sequence
from ctypes import c_bool, c_int, c_int64, c_void_p
from typing import Any

import numpy as np

from . import _dtypes
from ._library import c_array, call, get
from .ndarray import STORAGES, NDArray, array, default_kind, invoke


def zeros(stype: str, shape: Sequence[int], dtype: Any = "float32") -> NDArray:
    """An array that stores nothing."""
    if stype not in STORAGES[1:]:
        raise ValueError(f"stype is {stype!r}, not row_sparse or csr")
    parts = 2 if stype == "csr" else 1
    code = _dtypes.CODES[_dtypes.as_dtype(dtype)]
    start = (STORAGES.index(stype), c_array(c_int64, shape), len(shape), 1, 0, 0, code)
    index_types = c_array(c_int, [_dtypes.CODES[np.dtype("int64")]] * parts)
    return default_kind()(
        get(c_void_p, "MXNDArrayCreateSparseEx64", *start, parts, index_types, None, None)
    )


def _from_parts(
    stype: str, data: Any, indices: Sequence[Any], shape: Sequence[int], dtype: Any
) -> NDArray:
    values = array(data, dtype=dtype)
    result = zeros(stype, shape, values.dtype)
    call("MXNDArraySyncCopyFromNDArray", result, values, -1)
    for position, part in enumerate(indices):
        call("MXNDArraySyncCopyFromNDArray", result, array(part, dtype="int64"), position)
    call("MXNDArraySyncCheckFormat", result, c_bool(True))
    return result


def csr_matrix(parts: tuple[Any, Any, Any], shape: Sequence[int], dtype: Any = None) -> NDArray:
    """From `(data, indices, indptr)`, with the columns of each row ascending."""
    data, indices, indptr = parts
    return _from_parts("csr", data, [indptr, indices], shape, dtype)


def row_sparse_array(parts: tuple[Any, Any], shape: Sequence[int], dtype: Any = None) -> NDArray:
    """From `(data, indices)`: the stored rows, and their numbers in ascending order."""
    data, indices = parts
    return _from_parts("row_sparse", data, [indices], shape, dtype)


def retain(data: NDArray, indices: NDArray) -> NDArray:
    """The rows that `indices` names."""
    result: NDArray = invoke("_sparse_retain", data, indices)
    return result
