"""The routing and the grouped product of a mixture of experts."""

import torch

from ..case import Case
from ..provider import Function
from .table import Call, Tensor, maps


@maps("grouped_mm")
def _grouped_mm(case: Case) -> Call:
    def operands(a: Tensor, b: Tensor, ends: Tensor) -> list[Tensor]:
        return [a, b.mT if case["transpose_b"] else b, ends]

    def by_groups(a: Tensor, b: Tensor, ends: Tensor) -> Tensor:
        *groups, rest = a.tensor_split(ends.tolist())
        products = [rows @ matrix for rows, matrix in zip(groups, b.unbind())]
        return torch.cat([*products, rest.new_zeros(len(rest), b.shape[2])])

    # PyTorch's own takes rows of whole 16-byte words.
    sizes = case.inputs[1].shape[1:]
    if case.inputs[0].dtype == "float64" or any(size % 8 or not size for size in sizes):
        return Call(by_groups, operands)
    return Call(torch._grouped_mm, operands, alternatives=(by_groups,))


@maps("moe_route")
def _route(case: Case) -> Function:
    k, renormalize, count = case["k"], case["renormalize"], case.shape[1]

    def route(logits: Tensor) -> list[Tensor]:
        top, experts = logits.topk(k)
        weights = top.softmax(1) if renormalize else logits.softmax(1).gather(1, experts)
        flat = experts.view(-1)
        return [
            weights,
            experts,
            flat.argsort(stable=True),
            flat.bincount(minlength=count).cumsum(0),
        ]

    return route
