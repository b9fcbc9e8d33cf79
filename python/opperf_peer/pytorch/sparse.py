"""Cases with a sparse operand. csr is PyTorch's CSR, and row_sparse its COO with one sparse axis."""

from functools import partial

import torch
import torch.nn.functional as F

from ..case import Case
from ..provider import Function, require
from .table import Call, Tensor, converting, index_below, maps

CONVERSIONS: dict[str, Function] = {
    "default": torch.Tensor.to_dense,
    "csr": torch.Tensor.to_sparse_csr,
    "row_sparse": partial(torch.Tensor.to_sparse, sparse_dim=1),
}


def _stored(case: Case) -> Function:
    """For the backward pass, which starts from dense copies of the inputs."""
    return converting(*(CONVERSIONS[slot.storage] for slot in case.inputs))


def _storages(case: Case) -> tuple[str, ...]:
    return tuple(slot.storage for slot in case.inputs + case.outputs)


@maps("sparse dot")
def _dot(case: Case) -> Call:
    is_plain = _storages(case) == ("csr", "default", "default") and not case["transpose_b"]
    require(is_plain, "only the dense product of a csr and a dense factor is mapped")

    def transposed(a: Tensor, b: Tensor) -> Tensor:
        return a.t() @ b

    return Call(transposed if case["transpose_a"] else torch.matmul, _stored(case))


@maps("sparse elemwise_add")
def _add(case: Case) -> Call:
    first, second, _ = _storages(case)
    require(first == second or "default" in (first, second), "PyTorch adds only one sparse layout")
    # Only the second operand may be sparse where the other is dense.
    add: Function = (lambda a, b: b + a) if second == "default" else torch.add
    return Call(add, _stored(case), other_gradient="PyTorch's gradient of a sparse sum is sparse")


@maps("sparse Embedding")
def _embedding(case: Case) -> Call:
    require(case.inputs[1].storage == "default", "PyTorch's embedding takes a dense weight")
    return Call(partial(F.embedding, sparse=True), converting(index_below(case["input_dim"])))


@maps("sparse cast_storage", "cast_storage")
def _cast_storage(case: Case) -> Call:
    require("default" in _storages(case), "only conversions from and to dense are mapped")
    reason = "PyTorch gives a gradient only to what is stored"
    return Call(CONVERSIONS[case["stype"]], _stored(case), other_gradient=reason)
