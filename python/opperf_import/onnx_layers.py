"""Rules for ONNX's products and layers."""

import math
from collections.abc import Sequence
from functools import partial

from . import array_cases as arrays
from . import layer_cases as layers
from .einsum_cases import einsum
from .model import Cases, Unmapped, float_case
from .onnx_arrays import Rule
from .onnx_node import Node


def _matmul(n: Node) -> Cases:
    a, b = n.tensor(0), n.tensor(1)
    if n.is_constant(1) and b.rank == 2:
        return layers.linear(a, b.shape[1], False)
    return layers.matmul(a, b)


def _gemm(n: Node) -> Cases:
    a, b, output = n.tensor(0), n.tensor(1), n.output()
    alpha, beta = n.get("alpha", 1), n.get("beta", 1)
    bias = n.tensor(2) if n.has(2) and beta else None
    is_row = bias is None or bias.shape in (output.shape[1:], (1, output.shape[1]))
    if is_row and not n.get("transA") and (n.is_constant(1) or (n.get("transB") and alpha == 1)):
        # Factors fold into constant weights.
        if beta == 1 or bias is None or n.is_constant(2):
            return layers.linear(a, output.shape[1], bias is not None)
    cases = layers.matmul(
        layers.transposed(a) if n.get("transA") else a,
        layers.transposed(b) if n.get("transB") else b,
    )
    if alpha != 1:
        cases += arrays.with_scalar("mul", output)
    if bias and beta != 1 and not n.is_constant(2):
        cases += arrays.with_scalar("mul", bias)
    return cases + (arrays.binary("add", output, bias) if bias else [])


def _window(n: Node, kernel: Sequence[int]) -> layers.Window:
    count = len(kernel)
    stride, dilation = n.get("strides", [1] * count), n.get("dilations", [1] * count)
    pads = n.get("pads", [0] * 2 * count)
    if n.get("auto_pad", "").startswith("SAME") or "output_shape" in n.attributes:
        large, small = n.tensor(0).shape[2:], n.output().shape[2:]
        if n.op == "ConvTranspose":
            extra = n.get("output_padding", [0] * count)
            large, small = tuple(size - more for size, more in zip(small, extra)), large
        totals = [
            (windows - 1) * step + (width - 1) * gap + 1 - size
            for size, windows, step, width, gap in zip(large, small, stride, kernel, dilation)
        ]
        if n.op == "ConvTranspose" and min(totals) < 0:
            raise Unmapped("its output is larger than its windows cover")
        totals = [max(total, 0) for total in totals]
        # Which side gets the odd one does not change the work.
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    return layers.Window(kernel, stride, dilation, pads[:count], pads[count:])


def _convolution(n: Node) -> Cases:
    x, weight, groups = n.tensor(0), n.tensor(1), n.get("group", 1)
    window = _window(n, weight.shape[2:])
    if x.shape[1] != (weight.shape[1] * groups if n.op == "Conv" else weight.shape[0]):
        raise Unmapped(f"its weight is not for data of {x.shape[1]} channels")
    if n.op == "Conv":
        return layers.convolution(x, weight.shape[0], window, groups, n.has(2))
    extra = n.get("output_padding", [0] * (x.rank - 2))
    return layers.deconvolution(x, weight.shape[1] * groups, window, groups, n.has(2), extra)


def _pooling(kind: str, n: Node) -> Cases:
    window = _window(n, n.get("kernel_shape"))
    skips_padding = kind == "avg" and any(window.before) and not n.get("count_include_pad")
    params = {"count_include_pad": False} if skips_padding else {}
    return layers.pooling(n.tensor(0), kind, window, n.output().shape[2:], **params)


def _resize(n: Node) -> Cases:
    if n.output().shape == n.tensor(0).shape:
        return []
    transformation = n.get("coordinate_transformation_mode")
    if n.get("antialias") or transformation == "tf_crop_and_resize":
        raise Unmapped("we resize without antialiasing or cropping")
    mode = n.get("mode", "nearest")
    return layers.resize(n.tensor(0), n.output().shape, mode, transformation == "align_corners")


def _softmax(op: str, n: Node) -> Cases:
    x = n.tensor(0)
    if n.opset >= 13:
        return arrays.softmax(op, x, n.get("axis", -1))
    # Before that, it spans all axes from `axis` on.
    axis = x.axis(n.get("axis", 1))
    return arrays.softmax(op, x.shaped(*x.shape[:axis], math.prod(x.shape[axis:])), -1)


def _last_axes_norm(op: str, n: Node) -> Cases:
    x = n.tensor(0)
    return layers.last_axes_norm(op, x, x.rank - x.axis(n.get("axis", -1)))


def _prelu(n: Node) -> Cases:
    x, slope = n.tensor(0), n.tensor(1)
    if slope.size == 1:
        return layers.prelu(x, slope)
    aligned = (1,) * (x.rank - slope.rank) + slope.shape
    if slope.size not in aligned:
        raise Unmapped("our prelu has slopes along one axis")
    axis = aligned.index(slope.size)
    return layers.prelu(x.shaped(math.prod(x.shape[:axis]), *x.shape[axis:]), slope)


def _dropout(n: Node) -> Cases:
    if not n.has(2) or n.scalar(2) == 0 or n.scalar(1) == 0:
        return []
    if n.scalar(2) is None:
        raise Unmapped("whether it trains is not known before it runs")
    return float_case("Dropout", n.tensor(0).dtype, data=n.tensor(0), p=n.scalar(1) or 0.5)


def _attention(n: Node) -> Cases:
    has_window = max(n.get("left_window_size", -1), n.get("right_window_size", -1)) >= 0
    if n.has(6) or n.get("softcap") or has_window:
        raise Unmapped("our attention has no lengths, sliding window or cap on its scores")
    q = layers.by_head(n.tensor(0), n.get("q_num_heads"))
    k, v = (layers.by_head(n.tensor(i), n.get("kv_num_heads")) for i in (1, 2))
    past = n.tensor(4).shape[2] if n.has(4) else 0
    mask = n.tensor(3) if n.has(3) else None
    if mask:  # a short one is padded
        mask = mask.shaped(*mask.shape[:-1], past + k.shape[2])
    return layers.cached_attention(q, k, v, past, mask, bool(n.get("is_causal")))


def _rotary(n: Node) -> Cases:
    x, table = n.tensor(0), n.tensor(1)
    lookups = 2 * arrays.take(table, n.tensor(3), 0) if n.has(3) else []
    positions_axis = 2 if x.rank == 4 else 1
    if x.rank == 3:
        x = x.shaped(*x.shape[:2], n.get("num_heads"), x.shape[2] // n.get("num_heads"))
    return lookups + layers.rotary(x, positions_axis, table.shape[-1], bool(n.get("interleaved")))


def _roi_align(n: Node) -> Cases:
    if n.get("mode", "avg") != "avg":
        raise Unmapped("our ROIAlign averages its samples")
    x, usual = n.tensor(0), "half_pixel" if n.opset >= 16 else ""
    return float_case(
        "_contrib_ROIAlign",
        x.dtype,
        data=x,
        rois=x.shaped(n.tensor(1).shape[0], 5),
        pooled_size=n.output().shape[2:],
        spatial_scale=n.get("spatial_scale", 1.0),
        sample_ratio=n.get("sampling_ratio") or -1,
        aligned=n.get("coordinate_transformation_mode", usual) == "half_pixel",
    )


def _grid_sample(n: Node) -> Cases:
    x, grid = n.tensor(0), n.tensor(1)
    is_linear = n.get("mode", "linear") in ("linear", "bilinear")
    if x.rank != 4 or not is_linear or n.get("padding_mode", "zeros") != "zeros":
        raise Unmapped("we sample images bilinearly, with zeros beyond their edges")
    planes = x.shaped(grid.shape[0], 2, *grid.shape[1:3])
    sample = float_case("BilinearSampler", x.dtype, data=x, grid=planes)
    return arrays.transpose(grid, (0, 3, 1, 2)) + sample


def _class_loss(n: Node) -> Cases:
    weights = n.tensor(2) if n.has(2) else None
    return layers.class_loss(n.tensor(0), n.tensor(1), weights, n.get("reduction", "mean"))


def _cross_entropy(n: Node) -> Cases:
    x = n.tensor(0)
    if x.rank != 2 or n.has(2) or n.get("reduction") == "none" or any(n.outputs[1:]):
        return arrays.softmax("log_softmax", x, 1) + _class_loss(n)
    return float_case("softmax_cross_entropy", x.dtype, data=x, label=n.tensor(1))


def _recurrent(n: Node) -> Cases:
    x, directions = n.tensor(0), n.tensor(1).shape[0]
    named = [name.decode().lower() for name in n.get("activations", ())]
    usual = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"], "RNN": ["tanh"]}[n.op]
    mode = "rnn_tanh" if n.op == "RNN" else n.op.lower()
    if n.op == "RNN" and set(named) == {"relu"}:
        mode = "rnn_relu"
    elif named and named[: len(usual) * directions] != usual * directions:
        raise Unmapped("our RNN has only the usual activations")
    if n.has(7) or n.get("input_forget") or "clip" in n.attributes:
        raise Unmapped("our RNN has no peepholes, coupled gates or clipped gates")
    if n.get("layout"):
        x = x.shaped(x.shape[1], x.shape[0], x.shape[2])
    return layers.recurrent(mode, x, n.tensor(2).shape[-1], 1, directions == 2)


def _lrn(n: Node) -> Cases:
    if n.tensor(0).rank != 4 or n.get("size") % 2 == 0:
        raise Unmapped("our LRN takes images, and an odd number of channels in a window")
    x = n.tensor(0)
    return float_case("LRN", x.dtype, data=x, beta=n.get("beta", 0.75), nsize=n.get("size"))


RULES: dict[str, Rule] = {
    "MatMul": _matmul,
    "Gemm": _gemm,
    "Conv": _convolution,
    "ConvTranspose": _convolution,
    "MaxPool": partial(_pooling, "max"),
    "AveragePool": partial(_pooling, "avg"),
    "GlobalMaxPool": lambda n: layers.global_pooling(n.tensor(0), "max"),
    "GlobalAveragePool": lambda n: layers.global_pooling(n.tensor(0), "avg"),
    "Resize": _resize,
    "Upsample": _resize,
    "Softmax": partial(_softmax, "softmax"),
    "LogSoftmax": partial(_softmax, "log_softmax"),
    "BatchNormalization": lambda n: layers.batch_norm(n.tensor(0), sum(map(bool, n.outputs)) > 1),
    "InstanceNormalization": lambda n: float_case(
        "InstanceNorm", n.tensor(0).dtype, data=n.tensor(0)
    ),
    "GroupNormalization": lambda n: layers.group_norm(n.tensor(0), n.get("num_groups")),
    "LayerNormalization": partial(_last_axes_norm, "LayerNorm"),
    "RMSNormalization": partial(_last_axes_norm, "rms_norm"),
    "SimplifiedLayerNormalization": partial(_last_axes_norm, "rms_norm"),
    "LRN": _lrn,
    "PRelu": _prelu,
    "Dropout": _dropout,
    "Attention": _attention,
    "RotaryEmbedding": _rotary,
    "Einsum": lambda n: einsum(
        n.get("equation"), [n.tensor(i) for i in range(len(n.inputs))], n.output().rank
    ),
    "RoiAlign": _roi_align,
    "GridSample": _grid_sample,
    "NegativeLogLikelihoodLoss": _class_loss,
    "SoftmaxCrossEntropyLoss": _cross_entropy,
    "LSTM": _recurrent,
    "GRU": _recurrent,
    "RNN": _recurrent,
}
