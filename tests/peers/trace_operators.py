"""Run by PyTorch's interpreter: traces single calls, each in a scope that is named for its code.

Writes the trace to operators.json, and the shape of each call's result to shapes.json.
"""

import json
import pathlib
import sys

import torch
from torch.nn import functional

# Each call, and the operators that it must become.
CALLS = {
    "x.reshape(-1).view(4, 6, 8).contiguous().to(torch.float32).permute(2, 0, 1)[1:]": "",
    "F.dropout(x, 0.5, training=False)": "",
    "x.permute(2, 0, 1).contiguous()": "transpose",
    "x[:, :1].expand(4, 6, 8).contiguous()": "broadcast_to",
    "x.clone()": "identity",
    "x.half()": "cast",
    "x + m[0]": "broadcast_add",
    "1 - x": "_rminus_scalar",
    "2 ** x": "_rpower_scalar",
    "x ** 3": "_power_scalar",
    "x ** 2": "square",
    "x > 0": "_greater_scalar",
    "ids / 2": "cast _div_scalar",
    "x * mask": "cast broadcast_mul",
    "~mask & mask": "logical_not _logical_and",
    "torch.add(x, x, alpha=3)": "_mul_scalar elemwise_add",
    "torch.where(mask, x, x)": "broadcast_to where",
    "x.masked_fill(mask, 0)": "broadcast_to broadcast_to where",
    "x.clamp(min=0)": "_maximum_scalar",
    "x.sum((0, -1))": "sum",
    "x.mean()": "mean",
    "x.max(1).values": "max argmax",
    "x.argmax(-1)": "argmax",
    "mask.any(1)": "max",
    "x.var(1)": "moments",
    "x.norm(dim=1)": "norm",
    "x.cumsum(1)": "cumsum",
    "x.topk(3, dim=1).values": "topk",
    "x.sort(dim=1, stable=True).values": "sort",
    "torch.stack([x, x, x], 1)": "stack",
    "x.repeat(3, 1, 2, 1)": "tile",
    "x.flip(1)": "reverse",
    "torch.arange(3, 20, 2)": "_arange",
    "torch.zeros(3, 5)": "_full",
    "torch.randn(3, 5)": "random_normal",
    "x.index_select(1, ids)": "take",
    "m.T.gather(0, ids[None, :1].expand(1, 8))": "pick",
    "F.pad(x, (1, 2))": "pad",
    "F.pad(image, (1, 2, 3, 0), mode='reflect')": "pad",
    "x @ m": "dot",
    "m.T @ m[:, 0]": "dot",
    "torch.einsum('bik,bjk->bij', x, x)": "batch_dot",
    "torch.baddbmm(x[:, :, :6], x, x.mT)": "batch_dot elemwise_add",
    "autocast(lambda: F.linear(m.T, m.T))": "cast cast FullyConnected",
    "F.scaled_dot_product_attention(image, image, image, is_causal=True)": (
        "scaled_dot_product_attention"
    ),
    "F.scaled_dot_product_attention(x, x, x, mask[:, :6])": "scaled_dot_product_attention",
    "F.softmax(x, 1)": "softmax",
    "F.silu(x)": "silu",
    "F.conv1d(x, x[:2, :, :3], stride=2)": "Convolution",
    "F.conv2d(last, image[:, :, :3, :2], padding=(1, 0))": "Convolution",
    "F.max_pool2d(last, 2, ceil_mode=True)": "Pooling",
    "F.avg_pool2d(image, 2, 2, 1, ceil_mode=True)": "Pooling",
    "F.max_pool1d(x, 3)": "Pooling",
    "F.adaptive_avg_pool2d(image, (3, 2))": "_contrib_AdaptiveAvgPooling2D",
    "F.interpolate(image, size=(5, 20), mode='bilinear')": "_contrib_BilinearResize2D",
    "F.batch_norm(last, None, None, training=True)": "BatchNorm",
    "F.group_norm(image, 2)": "GroupNorm",
    "F.instance_norm(image)": "InstanceNorm",
    "F.rms_norm(x, (8,))": "rms_norm",
    "F.nll_loss(m[:3], ids)": "pick mean",
    "F.cross_entropy(m[:3], ids, reduction='none', label_smoothing=0.1)": "cross_entropy",
    "m.to(torch.float8_e5m2)": "cast",
    "torch._scaled_mm(f8, f8.T, one, one, out_dtype=torch.bfloat16)": "scaled_mm",
    "torch._int_mm(i8, i8.T)": "scaled_mm",
    "torch._weight_int8pack_mm(wide, i8, wide[0, :16])": "weight_int8pack_mm",
    "torch._weight_int4pack_mm_for_cpu(wide, i4, 32, groups)": "weight_int4pack_mm",
    "torch._grouped_mm(m, experts.mT, ends)": "grouped_mm",
    "adamw(m)": "adamw_update",
    "F.max_pool2d(image, 2, dilation=2)": "?",
    "F.interpolate(image, scale_factor=1.5)": "?",
    "torch.div(x, x, rounding_mode='floor')": "?",
    "x.tril()": "broadcast_mul",
    "x.atan2(x)": "?",
}


def autocast(work):
    with torch.autocast("cpu", torch.bfloat16):
        return work()


STATES = [[torch.ones(8, 8)] for _ in range(3)] + [[], [torch.ones(())]]


def adamw(weight):
    rule = {"lr": 0.1, "beta1": 0.9, "beta2": 0.9, "weight_decay": 0.1, "eps": 1e-8}
    torch._fused_adamw_([weight], *STATES, **rule, amsgrad=False, maximize=False)
    return weight


def main(folder):
    torch.set_num_threads(1)
    image = torch.randn(2, 4, 9, 7)
    names = {
        "torch": torch,
        "F": functional,
        "autocast": autocast,
        "x": torch.randn(4, 6, 8),
        "m": torch.randn(8, 8),
        "mask": torch.randn(6, 8) > 0,
        "ids": torch.tensor([0, 2, 1]),
        "wide": torch.randn(3, 64),
        "f8": torch.randn(16, 64).to(torch.float8_e4m3fn),
        "i8": torch.ones(16, 64, dtype=torch.int8),
        "i4": torch.ones(16, 32, dtype=torch.uint8),
        "one": torch.ones(()),
        "groups": torch.ones(2, 16, 2),
        "experts": torch.randn(2, 16, 8),
        "ends": torch.tensor([3, 8], dtype=torch.int32),
        "adamw": adamw,
        "image": image,
        "last": image.contiguous(memory_format=torch.channels_last),
    }
    shapes = {}
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True
    ) as profile:
        for i, (code, operators) in enumerate(CALLS.items()):
            with torch.profiler.record_function(str(i)):
                shapes[code] = [i, operators, eval(code, names).shape]
    profile.export_chrome_trace(str(folder / "operators.json"))
    (folder / "shapes.json").write_text(json.dumps(shapes))


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
