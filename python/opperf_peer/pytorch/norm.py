import math
from functools import partial

import torch
import torch.nn.functional as F

from ..case import Case
from ..provider import Function, require
from .table import Call, Tensor, maps


def _require_one_output(case: Case) -> None:
    require(not case["output_mean_var"], "PyTorch's norms do not return their statistics")


@maps("BatchNorm", "BatchNorm_v1", "CuDNNBatchNorm")
def _batch_norm(case: Case) -> Call:
    _require_one_output(case)
    axis = case.params.get("axis", 1) % len(case.shape)
    trains, keep, eps = not case["use_global_stats"], case["momentum"], case["eps"]
    count = math.prod(case.shape) // case.shape[axis]
    require(count > 1 or not trains, "PyTorch needs several values in each channel")
    # PyTorch's running variance is unbiased, so it is held in those units.
    bias = (count - 1) / count if trains else 1
    variances: list[Tensor] = []

    def operands(x: Tensor, gamma: Tensor, beta: Tensor, mean: Tensor, var: Tensor) -> list[Tensor]:
        variances[:] = var, var / bias
        return [x.movedim(axis, 1), mean, variances[1], None if case["fix_gamma"] else gamma, beta]

    def results(output: Tensor) -> Tensor:
        torch.mul(variances[1], bias, out=variances[0])
        return output.movedim(1, axis)

    return Call(
        partial(F.batch_norm, training=trains, momentum=1 - keep, eps=eps), operands, results
    )


@maps("LayerNorm")
def _layer_norm(case: Case) -> Function:
    _require_one_output(case)
    axis, eps = case["axis"] % len(case.shape), case["eps"]
    size = (case.shape[axis],)
    if axis == len(case.shape) - 1:
        return lambda x, gamma, beta: torch.layer_norm(x, size, gamma, beta, eps)
    return lambda x, *affine: torch.layer_norm(x.movedim(axis, -1), size, *affine, eps).movedim(
        -1, axis
    )


@maps("GroupNorm")
def _group_norm(case: Case) -> Call:
    _require_one_output(case)
    groups, eps = case["num_groups"], case["eps"]
    # PyTorch scales each channel, and not each group.
    spread = partial(torch.repeat_interleave, repeats=case.shape[1] // groups)
    return Call(
        lambda x, gamma, beta: torch.group_norm(x, groups, gamma, beta, eps),
        lambda x, gamma, beta: (x, spread(gamma), spread(beta)),
    )


@maps("InstanceNorm")
def _instance_norm(case: Case) -> Function:
    eps = case["eps"]
    return lambda x, gamma, beta: F.instance_norm(x, weight=gamma, bias=beta, eps=eps)


@maps("L2Normalization")
def _l2_normalization(case: Case) -> Function:
    require(case["eps"] <= 1e-10, "PyTorch's eps bounds the norm, and is not added to its square")
    rest = tuple(range(2, len(case.shape)))
    axes = {"instance": (1, *rest), "channel": (1,), "spatial": rest}[case["mode"]]
    return partial(F.normalize, dim=axes, eps=math.sqrt(case["eps"]))


@maps("LRN")
def _lrn(case: Case) -> Function:
    return partial(
        F.local_response_norm,
        size=case["nsize"],
        alpha=case["alpha"],
        beta=case["beta"],
        k=case["knorm"],
    )


@maps("rms_norm", "fused_add_rms_norm")
def _rms_norm(case: Case) -> Function:
    shape, eps = case["normalized_shape"] or case.shape[-1:], case["eps"]
    if eps is None:
        eps = torch.finfo(torch.float64 if case.inputs[0].dtype == "float64" else torch.float32).eps
    if case.op == "rms_norm":
        return lambda x, weight=None: F.rms_norm(x, shape, weight, eps)

    def added(x: Tensor, residual: Tensor, weight: Tensor = None) -> list[Tensor]:
        total = x + residual
        return [F.rms_norm(total, shape, weight, eps), total]

    return added
