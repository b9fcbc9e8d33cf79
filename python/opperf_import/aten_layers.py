"""Rules for PyTorch's products, layers and losses."""

import math
from functools import partial

from . import array_cases as arrays
from . import layer_cases as layers
from .aten_arrays import Rule
from .model import Cases, Tensor, Unmapped, float_case
from .trace_events import Event


def _addmm(e: Event) -> Cases:
    bias, a, b = e.tensor(0), e.tensor(1), e.tensor(2)
    product = a.shaped(*a.shape[:-1], b.shape[-1])
    beta, alpha = e.hint(3, 1), e.hint(4, 1)
    if a.rank == 2 and bias.shape == b.shape[-1:] and beta == alpha == 1:
        return layers.linear(a, b.shape[-1], True, b.strides and b.strides[::-1])
    cases = layers.matmul(a, b) + (arrays.with_scalar("mul", product) if alpha != 1 else [])
    if beta == 0:
        return cases
    cases += arrays.with_scalar("mul", bias) if beta != 1 else []
    return cases + arrays.binary("add", product, bias)


def _addmm_activation(e: Event) -> Cases:
    product = e.tensor(1).shaped(e.tensor(1).shape[0], e.tensor(2).shape[1])
    if e.integer(5):
        return _addmm(e) + arrays.unary("gelu", product, approximate="none")
    return _addmm(e) + arrays.unary("relu", product)


def _linear(e: Event) -> Cases:
    weight = e.tensor(1)
    if weight.rank != 2:
        return layers.linear(e.tensor(0), 1, e.has(2))
    return layers.linear(e.tensor(0), weight.shape[0], e.has(2), weight.strides)


def _split_heads(e: Event) -> Cases:
    """The fused attention's own kernel: it adds the bias, lays out the heads, and scales queries."""
    x, heads = e.tensor(0), e.integer(2)
    batch, length, width = x.shape
    depth = width // 3 // heads
    return (
        arrays.binary("add", x, e.tensor(1))
        + arrays.transpose(x.shaped(batch, length, 3, heads, depth), (2, 0, 3, 1, 4))
        + arrays.with_scalar("mul", x.shaped(batch, heads, length, depth))
    )


def _attention(e: Event, *, mask: int, dropout: int) -> Cases:
    if e.numbers(dropout)[0]:
        raise Unmapped("our attention has no dropout")
    is_causal = bool(e.integer(dropout + 1))
    return layers.attention(e.tensor(0), e.tensor(1), e.tensor(2), e.optional(mask), is_causal)


def _softmax(op: str, e: Event) -> Cases:
    x = e.tensor(0)
    # The third argument of the inner forms is half_to_float, and that of the others a dtype.
    if e.name in ("aten::_softmax", "aten::_log_softmax"):
        dtype = "float32" if e.hint(2, 0) else x.dtype
    else:
        dtype = e.dtype(2, x.dtype)
    return arrays.cast(x, dtype) + arrays.softmax(op, x.typed(dtype), e.integer(1))


def _masked_softmax(e: Event) -> Cases:
    x, mask = e.tensor(0), e.tensor(1)
    if x.rank == 4 and mask.rank == 2:
        is_padding = e.ints(3) == [1]
        rows, keys = mask.shape
        mask = mask.shaped(rows, 1, 1, keys) if is_padding else mask.shaped(1, 1, rows, keys)
    return float_case("masked_softmax", x.dtype, data=x, mask=mask, axis=(e.ints(2) or [-1])[0])


def _each_axis(values: list[int], count: int) -> list[int]:
    return values * count if len(values) == 1 else values


def _convolution(e: Event) -> Cases:
    x, weight, groups = e.tensor(0), e.tensor(1), e.integer(8)
    stride, padding, dilation, extra = (_each_axis(e.ints(i), x.rank - 2) for i in (3, 4, 5, 7))
    window = layers.Window(weight.shape[2:], stride, dilation, padding, padding)
    if e.integer(6):
        return layers.deconvolution(x, weight.shape[1] * groups, window, groups, e.has(2), extra)
    return layers.convolution(x, weight.shape[0], window, groups, e.has(2))


def _batched(x: Tensor, spatial: int) -> Tensor:
    return x if x.rank == spatial + 2 else x.shaped(1, *x.shape)


def _pooling(kind: str, spatial: int, e: Event) -> Cases:
    x = _batched(e.tensor(0), spatial)
    kernel, stride, padding = (_each_axis(e.ints(i), spatial) for i in (1, 2, 3))
    dilation = e.ints(4) if kind == "max" else [1]
    window = layers.Window(kernel, stride or kernel, dilation, padding, padding)
    rounded = math.ceil if e.integer(5 if kind == "max" else 4) else math.floor
    # No window may start in the padding behind the data.
    output = tuple(
        min(rounded((size + 2 * both - width) / step) + 1, math.ceil((size + both) / step))
        for size, both, width, step in zip(x.shape[2:], padding, kernel, window.stride)
    )
    params = {"count_include_pad": False} if kind == "avg" and not e.integer(5) else {}
    return layers.pooling(x, kind, window, output, **params)


def _adaptive_pooling(kind: str, spatial: int, e: Event) -> Cases:
    x, output = _batched(e.tensor(0), spatial), _each_axis(e.ints(1), spatial)
    if set(output) == {1}:
        return layers.global_pooling(x, kind)
    if (kind, spatial) != ("avg", 2):
        raise Unmapped("our adaptive pooling averages over two axes")
    return float_case("_contrib_AdaptiveAvgPooling2D", x.dtype, data=x, output_size=output)


def _upsample(mode: str, e: Event) -> Cases:
    x = e.tensor(0)
    align_corners = mode == "linear" and bool(e.integer(2))
    return layers.resize(x, (*x.shape[:2], *e.ints(1)), mode, align_corners)


def _instance_norm(e: Event) -> Cases:
    if not e.integer(5):
        return layers.batch_norm(e.tensor(0), False)
    return float_case("InstanceNorm", e.tensor(0).dtype, data=e.tensor(0))


def _last_axes_norm(op: str, e: Event) -> Cases:
    params = {"no_weight": not e.has(2)} if op == "rms_norm" else {}
    return layers.last_axes_norm(op, e.tensor(0), e.rank(2) or len(e.ints(1)), **params)


def _dropout(e: Event) -> Cases:
    # Without the values, it is known to be active by the calls that it made.
    is_active = e.hint(2, bool(e.children)) and e.hint(1, 0.5)
    x = e.tensor(0)
    return float_case("Dropout", x.dtype, data=x, p=e.hint(1, 0.5)) if is_active else []


def _recurrent(mode: str, e: Event) -> Cases:
    if e.type(2) != "TensorList":
        raise Unmapped("the trace does not have the lengths of a packed sequence")
    x = e.tensor(0)
    # Autocast acts on the calls nested in it.
    if inner := next(filter(None, (event.recast() for event in e.descendants())), None):
        x = x.typed(inner.tensor_dtype(0))
    states = e.tensors(1) if mode == "lstm" else [e.tensor(1)]
    if e.integer(8):
        x = x.shaped(x.shape[1], x.shape[0], x.shape[2])
    width, units = states[0].shape[-1], states[-1].shape[-1]
    params: dict[str, object] = {"projection_size": width} if width != units else {}
    if e.integer(6) and e.hint(5, 0):
        params["p"] = e.hint(5, 0)
    return layers.recurrent(mode, x, units, e.integer(4), bool(e.integer(7)), **params)


def _reduction(e: Event, i: int) -> str:
    return ("none", "mean", "sum")[int(e.hint(i, 1))]


def _cross_entropy(e: Event) -> Cases:
    x, target = e.tensor(0), e.tensor(1)
    if x.rank != 2 or target.rank != 1 or e.has(2):
        raise Unmapped("our cross-entropy takes rows and their classes, without weights")
    return float_case(
        "cross_entropy",
        x.dtype,
        input=x,
        target=target,
        reduction=_reduction(e, 3),
        label_smoothing=e.hint(5, 0),
    )


def _nll_loss(e: Event) -> Cases:
    return layers.class_loss(e.tensor(0), e.tensor(1), e.optional(2), _reduction(e, 3))


def _distance_loss(op: str, e: Event) -> Cases:
    x = e.tensor(0)
    losses = arrays.binary("sub", x, e.tensor(1)) + arrays.unary(op, x)
    return losses + layers.reduced(x, _reduction(e, 2))


RULES: dict[str, Rule] = {
    **dict.fromkeys(
        ("matmul", "mm", "bmm", "mv", "dot"), lambda e: layers.matmul(e.tensor(0), e.tensor(1))
    ),
    **{
        f"{kind}_pool{rank}d{suffix}": partial(_pooling, kind, rank)
        for kind, suffix in (("avg", ""), ("max", ""), ("max", "_with_indices"))
        for rank in (1, 2, 3)
    },
    **{
        f"adaptive_{kind}_pool{rank}d": partial(_adaptive_pooling, kind, rank)
        for kind in ("avg", "max")
        for rank in (1, 2, 3)
    },
    **{mode: partial(_recurrent, mode) for mode in ("lstm", "gru", "rnn_relu", "rnn_tanh")},
    **dict.fromkeys(
        ("batch_norm", "native_batch_norm", "cudnn_batch_norm"),
        lambda e: layers.batch_norm(e.tensor(0), bool(e.integer(5))),
    ),
    **dict.fromkeys(("softmax", "_softmax", "_safe_softmax"), partial(_softmax, "softmax")),
    **dict.fromkeys(("log_softmax", "_log_softmax"), partial(_softmax, "log_softmax")),
    **dict.fromkeys(("layer_norm", "native_layer_norm"), partial(_last_axes_norm, "LayerNorm")),
    **dict.fromkeys(("nll_loss", "nll_loss_nd", "nll_loss2d", "nll_loss_forward"), _nll_loss),
    "linear": _linear,
    "addmm": _addmm,
    "baddbmm": _addmm,
    "_addmm_activation": _addmm_activation,
    "_transform_bias_rescale_qkv": _split_heads,
    "scaled_dot_product_attention": partial(_attention, mask=3, dropout=4),
    "_scaled_dot_product_flash_attention_for_cpu": partial(_attention, mask=5, dropout=3),
    "_masked_softmax": _masked_softmax,
    "convolution": _convolution,
    "_convolution": _convolution,
    "upsample_nearest2d": partial(_upsample, "nearest"),
    "upsample_bilinear2d": partial(_upsample, "linear"),
    "instance_norm": _instance_norm,
    "group_norm": lambda e: layers.group_norm(e.tensor(0), e.integer(1)),
    "rms_norm": partial(_last_axes_norm, "rms_norm"),
    "prelu": lambda e: layers.prelu(e.tensor(0), e.tensor(1)),
    "dropout": _dropout,
    "native_dropout": _dropout,
    "cross_entropy_loss": _cross_entropy,
    "mse_loss": partial(_distance_loss, "square"),
    "l1_loss": partial(_distance_loss, "abs"),
    "smooth_l1_loss": partial(_distance_loss, "smooth_l1"),
}
