"""Sparse arrays through the C API. These functions run in the process of either library."""

from ctypes import c_bool, c_int, c_uint, c_void_p
from typing import NamedTuple

import numpy as np

from driver import DTYPES, array_of, handles

STORAGES = ["default", "row_sparse", "csr"]


class Parts(NamedTuple):
    storage: str
    shape: tuple
    data: np.ndarray
    aux: tuple = ()  # indptr and indices, or indices alone

    def dense(self):
        if self.storage == "default":
            return self.data
        values = np.zeros(self.shape, self.data.dtype)
        if self.storage == "csr":
            rows = np.repeat(np.arange(self.shape[0]), np.diff(self.aux[0]))
            values[rows, self.aux[1][: len(rows)]] = self.data[: len(rows)]
        else:
            values[self.aux[0]] = self.data
        return values


def parts_of(values, storage):
    if storage == "csr":
        indptr = np.cumsum([0, *np.count_nonzero(values, axis=1)])
        return Parts(storage, values.shape, values[values != 0], (indptr, values.nonzero()[1]))
    if storage == "row_sparse":
        rows = np.flatnonzero(values.reshape(len(values), -1).any(axis=1))
        return Parts(storage, values.shape, values[rows], (rows,))
    return Parts(storage, values.shape, values)


def create(library, parts):
    if parts.storage == "default":
        return library.array(parts.data)
    count = len(parts.aux)
    layout = (STORAGES.index(parts.storage), array_of(c_uint, parts.shape), len(parts.shape))
    sizes = [len(aux) if parts.data.size else 0 for aux in parts.aux]
    aux = (
        count,
        array_of(c_int, [6] * count),
        array_of(c_uint, [1] * count),
        array_of(c_uint, sizes),
    )
    rest = (1, 0, int(not parts.data.size), DTYPES.index(parts.data.dtype.name), *aux)
    array = library.owned(library.get(c_void_p, "MXNDArrayCreateSparseEx", *layout, *rest))
    if parts.data.size:
        for i, part in enumerate([parts.data, *parts.aux], -1):
            library.call("MXNDArraySyncCopyFromNDArray", array, library.array(part), i)
    return array


def read(library, array):
    library.call("MXNDArrayWaitToRead", array)
    code = library.get(c_int, "MXNDArrayGetStorageType", array)
    if code == 0:
        return parts_of(library.values(array), "default")

    def part(name, *position):
        with library.setting("MXSetIsNumpyShape", 1):
            return library.values(library.owned(library.get(c_void_p, name, array, *position)))

    assert [library.get(c_int, "MXNDArrayGetAuxType", array, i) for i in range(code)] == [6] * code
    aux = tuple(part("MXNDArrayGetAuxNDArray", i) for i in range(code))
    return Parts(STORAGES[code], library.shape(array), part("MXNDArrayGetDataNDArray"), aux)


def forward(library, op, inputs, params):
    return read(library, library.invoke(op, [create(library, p) for p in inputs], params)[0])


def update(library, op, inputs, gradients, params):
    """The weight and the states after a step in place with each gradient."""
    weight, *states = (create(library, parts) for parts in inputs)
    for gradient in gradients:
        library.invoke(op, [weight, create(library, gradient), *states], params, [weight])
    return [read(library, array) for array in (weight, *states)]


def marked(library, variable, shape, storage):
    """Makes a float32 array a variable, and returns its gradient array."""
    result = create(library, parts_of(np.zeros(shape, "float32"), storage))
    requests = array_of(c_uint, [1])
    library.call("MXAutogradMarkVariables", 1, handles([variable]), requests, handles([result]))
    return result


def gradient(library, op, inputs, params, position, storage, head):
    arrays = [create(library, parts) for parts in inputs]
    result = marked(library, arrays[position], inputs[position].shape, storage)
    with library.mode(True, True):
        output = library.invoke(op, arrays, params)[0]
    library.backward([output], [library.array(head)])
    return read(library, result)


def sparse_model(library, inputs, head):
    """The output and the weight's gradient of a graph with a csr input."""
    graph = library.node("dot", "product", library.variable("x"), library.variable("w"))
    op = library.cached_op(library.node("tanh", "activation", graph))
    arrays = [create(library, parts) for parts in inputs]
    result = marked(library, arrays[1], inputs[1].shape, "row_sparse")
    with library.mode(True, True):
        output = library.invoke_cached(op, arrays)[0]
    library.backward([output], [library.array(head)])
    return read(library, output), read(library, result)


def check_format(library, parts, in_full):
    library.call("MXNDArraySyncCheckFormat", create(library, parts), c_bool(in_full))
