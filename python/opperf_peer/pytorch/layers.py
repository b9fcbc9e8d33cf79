"""Convolution, pooling, linear layers and dropout."""

import math
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from ..case import Case
from ..provider import Function, require
from .activation import ACTIVATIONS
from .table import TABLE, Builder, Call, Tensor, also_channels_last, maps


def _window(case: Case) -> dict[str, Any]:
    rank = len(case["kernel"])
    return {
        "stride": case["stride"] or (1,) * rank,
        "padding": case["pad"] or (0,) * rank,
        "dilation": case.params.get("dilate") or (1,) * rank,
    }


def _in_layout(case: Case, function: Function) -> Call:
    """PyTorch takes channels-last tensors as permuted views."""
    if not (case.params.get("layout") or "").endswith("C"):
        return also_channels_last(case, function)
    return Call(
        lambda *operands: function(
            *(x.movedim(-1, 1) if x.dim() > 1 else x for x in operands)
        ).movedim(1, -1)
    )


@maps("Convolution", "Convolution_v1")
def _convolution(case: Case) -> Call:
    function = getattr(torch, f"conv{len(case['kernel'])}d")
    return _in_layout(case, partial(function, groups=case["num_group"], **_window(case)))


@maps("Deconvolution")
def _deconvolution(case: Case) -> Call:
    require(not any(case["target_shape"]), "PyTorch's transposed convolution has no target_shape")
    function = getattr(torch, f"conv_transpose{len(case['kernel'])}d")
    more = {"groups": case["num_group"], "output_padding": case["adj"] or 0}
    return _in_layout(case, partial(function, **more, **_window(case)))


@maps("im2col", "col2im")
def _columns(case: Case) -> Function:
    require(len(case["kernel"]) == 2, "PyTorch folds and unfolds only two spatial axes")
    fold = partial(F.fold, output_size=case["output_size"]) if case.op == "col2im" else F.unfold
    return partial(fold, kernel_size=case["kernel"], **_window(case))


@maps("FullyConnected")
def _fully_connected(case: Case) -> Function | Call:
    if not case["flatten"] or len(case.shape) == 2:
        return partial(F.linear)
    return Call(F.linear, lambda x, *weights: (x.view(len(x), -1), *weights))


def _fused(layer: Builder, name: str, case: Case) -> Call:
    built = layer(case)
    call = built if isinstance(built, Call) else Call(built)
    activate = getattr(torch, name + "_", ACTIVATIONS[name])

    def activated(function: Function) -> Function:
        return lambda *operands: activate(function(*operands))

    return call._replace(
        function=activated(call.function), alternatives=tuple(map(activated, call.alternatives))
    )


for _layer in ("Convolution", "FullyConnected"):
    for _name in ("relu", "sigmoid", "softrelu", "tanh"):
        TABLE[f"_fused_{_layer}_{_name}"] = partial(_fused, TABLE[_layer], _name)


def _global_pooling(case: Case, kind: str) -> Function:
    axes = tuple(range(2, len(case.shape)))
    if kind == "max":  # amax would share the gradient among ties
        return partial(getattr(F, f"adaptive_max_pool{len(axes)}d"), output_size=1)
    return partial(torch.mean if kind == "avg" else torch.sum, dim=axes, keepdim=True)


@maps("Pooling", "Pooling_v1")
def _pooling(case: Case) -> Call:
    kind, kernel, convention = case["pool_type"], case["kernel"], case["pooling_convention"]
    require(kind != "lp", "PyTorch's lp pooling neither pads nor takes magnitudes")
    require(kind != "max" or case.op == "Pooling", "PyTorch's max pooling does not pad with zeros")
    if case["global_pool"]:
        return _in_layout(case, _global_pooling(case, kind))
    require(convention != "same", "PyTorch's pooling has no convention same")
    window = _window(case)
    require(all(2 * p <= k for p, k in zip(window["padding"], kernel)), "PyTorch pads less")
    rank = len(kernel)
    options = {"stride": window["stride"], "padding": window["padding"], "kernel_size": kernel}
    options["ceil_mode"] = convention == "full"
    if kind == "max":
        return _in_layout(case, partial(getattr(torch, f"max_pool{rank}d"), **options))
    if kind == "avg":
        options["count_include_pad"] = case.params.get("count_include_pad") is not False
    elif rank > 1:
        options["divisor_override"] = 1
    else:  # avg_pool1d has no such divisor
        flat = {k: (int(k != "padding"), *v) for k, v in options.items() if k != "ceil_mode"}
        pool = partial(F.avg_pool2d, divisor_override=1, **options | flat)
        return _in_layout(case, lambda x: pool(x.unsqueeze(2)).squeeze(2))
    return _in_layout(case, partial(getattr(F, f"avg_pool{rank}d"), **options))


TABLE["_contrib_AdaptiveAvgPooling2D"] = lambda case: also_channels_last(
    case, partial(F.adaptive_avg_pool2d, output_size=case.out_shape[2:])
)


@maps("Dropout")
def _dropout(case: Case) -> Function:
    rate, shared = case["p"], {axis % len(case.shape) for axis in case["axes"]}
    if not shared:
        return partial(torch.dropout, p=rate, train=True)
    shape = [1 if axis in shared else size for axis, size in enumerate(case.shape)]

    def by_lines(x: Tensor) -> Tensor:
        return x * torch.dropout(x.new_ones(shape), rate, True)

    return by_lines


@maps("_contrib_div_sqrt_dim")
def _div_sqrt_dim(case: Case) -> Function:
    return partial(torch.div, other=math.sqrt(case.shape[-1]))
