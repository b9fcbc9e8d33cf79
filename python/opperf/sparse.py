"""Arrays with `csr` or `row_sparse` storage. See docs/sparse.md."""

from collections.abc import Sequence
from ctypes import c_bool
from typing import Any

from ._library import call
from .ndarray import NDArray, array, invoke
from .ndarray import sparse_zeros as zeros

__all__ = ["csr_matrix", "retain", "row_sparse_array", "zeros"]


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
