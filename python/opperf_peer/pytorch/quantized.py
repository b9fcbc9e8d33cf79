"""Quantised values and products. Laying out a weight for PyTorch's kernels is not timed."""

from functools import partial
from typing import Any

import torch

from ..case import Case
from ..provider import Function, require
from ..torch_tensors import dtype_of
from .table import Call, Tensor, converting, maps

_WHOLE_RANGES = {"int8": (-128, 127), "int4": (-8, 7)}


def _wide(x: Tensor) -> Tensor:
    return x if x.dtype == torch.float64 else x.float()


def _nibbles(pairs: Tensor) -> Tensor:
    return torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2)


@maps("quantize", "dynamic_quantize")
def _quantize(case: Case) -> Function:
    kind, dtype = case["format"], dtype_of(case.outputs[0])
    require(all(case.shape), "empty tensors are not mapped")
    low, high = _WHOLE_RANGES.get(kind) or (torch.finfo(dtype).min, torch.finfo(dtype).max)

    def encode(x: Tensor, scale: Tensor) -> Tensor:
        codes = (_wide(x).reshape(scale.numel(), -1) / scale.reshape(-1, 1)).clamp_(low, high)
        if kind not in _WHOLE_RANGES:
            return codes.to(dtype)
        if kind == "int8":
            return codes.round_().to(dtype)
        pairs = codes.round_().add_(8).to(dtype).view(-1, 2)
        return torch.add(pairs[:, 0], pairs[:, 1], alpha=16)

    def with_scales(x: Tensor) -> list[Tensor]:
        groups = x.reshape(-1, case["group_size"] or case.shape[-1])
        scale = (groups.abs().amax(1).float() / high).clamp_min_(2.0**-126)
        return [encode(x, scale), scale]

    return encode if case.op == "quantize" else with_scales


@maps("dequantize")
def _dequantize(case: Case) -> Function:
    dtype = dtype_of(case.outputs[0])
    wide = torch.promote_types(dtype, torch.float32)
    require(all(case.shape), "empty tensors are not mapped")

    def decode(codes: Tensor, scale: Tensor) -> Tensor:
        values = _nibbles(codes).to(wide).sub_(8) if codes.dtype == torch.uint8 else codes.to(wide)
        return values.view(scale.numel(), -1).mul_(scale.view(-1, 1)).to(dtype)

    return decode


@maps("scaled_mm")
def _scaled_mm(case: Case) -> Call:
    dtype, kinds = dtype_of(case.outputs[0]), {slot.dtype for slot in case.inputs[:2]}
    require(dtype != torch.float64, "PyTorch's scaled products sum in 32 bits")

    def operands(a: Tensor, b: Tensor, of_a: Tensor, of_b: Tensor, *bias: Tensor) -> list[Tensor]:
        scales = [of_a.float().view(-1, 1), of_b.float().view(1, -1)]
        if of_a.numel() > 1 or of_b.numel() > 1:
            scales = [scales[0].expand(len(a), 1), scales[1].expand(1, len(b))]
        return [a, b.t(), *(scale.contiguous() for scale in scales), *bias]

    def scaled(product: Function, a: Tensor, b: Tensor, *rest: Tensor) -> Tensor:
        sums = (product(a, b) * rest[0]).mul_(rest[1])
        return (sums.add_(rest[2]) if len(rest) > 2 else sums).to(dtype)

    widened = partial(scaled, lambda a, b: a.float() @ b.float())
    if kinds == {"int8"}:
        return Call(partial(scaled, torch._int_mm), operands, alternatives=(widened,))
    if "int8" in kinds:
        return Call(widened, operands)
    return Call(partial(torch._scaled_mm, out_dtype=dtype), operands, alternatives=(widened,))


def _rows(x: Tensor) -> Tensor:
    return x.flatten(0, -2) if x.dim() > 1 else x[None]


def _require_own_scales(case: Case) -> None:
    dtype = case.inputs[0].dtype
    require(dtype != "float64", "PyTorch's quantised products have no float64")
    require(all(s.dtype == dtype for s in case.inputs[2:]), "PyTorch's scales have input's dtype")


@maps("weight_int8pack_mm")
def _int8_weight(case: Case) -> Call:
    _require_own_scales(case)
    require(case.inputs[1].dtype == "int8", "PyTorch's weight is int8")

    def widened(x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
        # float16 could not hold the sums before they are scaled.
        wide = x.float() if x.dtype == torch.float16 else x
        return torch.nn.functional.linear(wide, weight.to(wide.dtype)).mul_(scales).to(x.dtype)

    # PyTorch 2.13's kernel gives wrong results or crashes on other rows.
    if case.shape[-1] % 16:
        return Call(widened, converting(_rows))
    return Call(torch._weight_int8pack_mm, converting(_rows), alternatives=(widened,))


@maps("weight_int4pack_mm")
def _int4_weight(case: Case) -> Call:
    _require_own_scales(case)
    group = case["group_size"]
    require(group in (32, 64, 128, 256), "PyTorch's groups have 32, 64, 128 or 256 weights")
    require(case.out_shape[-1] % 16 == 0, "PyTorch packs 16 rows of the weight together")
    on_cpu = case.gpu is None

    def operands(x: Tensor, weight: Tensor, scales: Tensor, zeros: Tensor = None) -> list[Any]:
        if on_cpu:
            packed = torch._convert_weight_to_int4pack_for_cpu(_nibbles(weight).int(), 1)
        else:  # there the first code of a pair is the high one
            packed = torch._convert_weight_to_int4pack(weight << 4 | weight >> 4, 2)
        zeros = torch.zeros_like(scales) if zeros is None else zeros
        return [_rows(x), packed, group, torch.stack([scales.t(), zeros.t()], -1), weight]

    kernel = torch._weight_int4pack_mm_for_cpu if on_cpu else torch._weight_int4pack_mm

    def widened(x: Tensor, _packed: Tensor, _group: int, both: Tensor, weight: Tensor) -> Tensor:
        scales, zeros = both.permute(2, 1, 0).unsqueeze(3)
        codes = _nibbles(weight).view(len(weight), -1, group).to(x.dtype).sub_(8)
        return torch.nn.functional.linear(x, codes.mul_(scales).add_(zeros).flatten(1))

    return Call(lambda *x: kernel(*x[:4]), operands, alternatives=(widened,))
