"""Reductions, sorting, and the checks over lists of tensors."""

from functools import partial

import torch

from ..case import Case
from ..provider import Function, require
from ..torch_tensors import dtype_of
from .table import TABLE, Call, Tensor, is_integral, maps, same


def _axes(case: Case, name: str = "axis") -> tuple[int, ...]:
    rank = len(case.shape)
    named = {axis % rank for axis in case[name] or ()}
    if named and case.params.get("exclude"):
        return tuple(axis for axis in range(rank) if axis not in named)
    return tuple(sorted(named or range(rank)))


@maps("sum", "mean", "nansum", "max", "min")
def _reduce(case: Case) -> Function | Call:
    require(case.op != "mean" or not is_integral(case), "PyTorch has no mean of integers")
    function = getattr(torch, {"max": "amax", "min": "amin"}.get(case.op, case.op))
    axes = _axes(case)
    if case.op not in ("max", "min") or len(axes) != 1:
        return partial(function, dim=axes) if axes else same
    # This one also finds the indices, which make its backward pass cheap.
    indexed = partial(getattr(torch, case.op), dim=axes[0])
    return Call(partial(function, dim=axes), alternatives=(lambda x: indexed(x)[0],))


@maps("prod", "nanprod")
def _prod(case: Case) -> Function:
    axes = _axes(case)
    whole = len(axes) == len(case.shape)
    require(whole or len(axes) == 1, "PyTorch multiplies along one axis or all")
    product: Function = torch.prod if whole else partial(torch.prod, dim=axes[0])
    if case.op == "prod":
        return product
    return lambda x: product(torch.nan_to_num(x, 1.0, torch.inf, -torch.inf))


@maps("norm")
def _norm(case: Case) -> Function:
    require(not is_integral(case), "PyTorch has no norm of integers")
    require(case.outputs[0].dtype == case.inputs[0].dtype, "out_dtype is not mapped")
    return partial(torch.linalg.vector_norm, ord=case["ord"], dim=_axes(case))


@maps("moments")
def _moments(case: Case) -> Function:
    axes = _axes(case, "axes")
    return lambda x: torch.var_mean(x, axes, correction=0)[::-1]


def _along(case: Case, function: Function) -> Function:
    """An axis of None stands for the flattened data."""
    if case["axis"] is None:
        return lambda x: function(x.view(-1), dim=0)
    return partial(function, dim=case["axis"])


TABLE["cumsum"] = lambda case: _along(case, partial(torch.cumsum, dtype=dtype_of(case.outputs[0])))
TABLE["argmax"] = lambda case: partial(torch.argmax, dim=case["axis"])
TABLE["argmin"] = lambda case: partial(torch.argmin, dim=case["axis"])
TABLE["argmax_channel"] = lambda case: partial(torch.argmax, dim=1)


@maps("sort", "argsort")
def _sort(case: Case) -> Function:
    function = getattr(torch, case.op)
    return _along(case, partial(function, stable=True, descending=not case["is_ascend"]))


@maps("topk")
def _topk(case: Case) -> Function:
    require(case["axis"] is not None and case["k"] > 0, "PyTorch's topk needs an axis and a count")
    axis, kind = case["axis"], case["ret_typ"]
    topk = partial(torch.topk, k=case["k"], dim=axis, largest=not case["is_ascend"])
    if kind == "mask":
        return lambda x: torch.zeros_like(x).scatter_(axis, topk(x, sorted=False)[1], 1)
    return (lambda x: topk(x)[1]) if kind == "indices" else topk


@maps("all_finite", "multi_all_finite")
def _all_finite(case: Case) -> Function:
    def extremes_are_finite(*arrays: Tensor) -> Tensor:
        return torch.stack([end for x in arrays for end in torch.aminmax(x)]).isfinite().all()

    return extremes_are_finite


@maps("multi_sum_sq")
def _sums_of_squares(case: Case) -> Function:
    require(case.inputs[0].dtype == "float32", "only float32 is mapped")
    return lambda *arrays: torch.stack([torch.dot(x.view(-1), x.view(-1)) for x in arrays])


@maps("reset_arrays")
def _reset(case: Case) -> Call:
    return Call(lambda *arrays: torch._foreach_zero_(arrays), in_place=True)
