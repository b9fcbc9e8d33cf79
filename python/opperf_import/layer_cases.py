"""Cases for products and the layers of networks, in terms that both formats share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .array_cases import binary, broadcast_shape, join, pad, pick, reduce, stretch, take
from .model import Cases, Shape, Tensor, Unmapped, float_case


def linear(x: Tensor, outputs: int, has_bias: bool, strides: Shape | None = None) -> Cases:
    """`strides` are those of the weight, as outputs by inputs."""
    data = x if x.rank == 2 else x.shaped(math.prod(x.shape[:-1]), x.shape[-1])
    weight = Tensor((outputs, x.shape[-1]), x.dtype, strides)
    given = {"weight": weight} if weight.has_own_strides() else {}
    return float_case(
        "FullyConnected", x.dtype, data=data, **given, num_hidden=outputs, no_bias=not has_bias
    )


def _stored(x: Tensor, shape: Shape) -> tuple[Tensor, bool]:
    """A factor of that shape as it lies in memory, and whether it is read transposed."""
    if x.strides and x.rank > 1 and x.strides[-2] == 1 and x.strides[-1] > 1:
        return x.shaped(*shape[:-2], shape[-1], shape[-2]), True
    return x.shaped(*shape), False


def transposed(x: Tensor) -> Tensor:
    """The transposed view of a compact matrix, or of a batch of them."""
    *batch, rows, columns = x.shape
    strides = (math.prod(x.shape[axis + 1 :]) for axis in range(len(batch)))
    return Tensor((*batch, columns, rows), x.dtype, (*strides, 1, columns))


def matmul(a: Tensor, b: Tensor) -> Cases:
    """NumPy's matmul."""
    a = a.shaped(1, a.size) if a.rank == 1 else a
    b = b.shaped(b.size, 1) if b.rank == 1 else b
    (rows, inner), columns = a.shape[-2:], b.shape[-1]
    if inner != b.shape[-2]:
        raise Unmapped("the shapes of its factors do not fit")
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    count = math.prod(batch)
    if math.prod(b.shape[:-2]) == 1:
        op, cases = "dot", []
        lhs, flip_a = _stored(a, (rows * count, inner))
        rhs, flip_b = _stored(b, (inner, columns))
    else:
        op, cases = "batch_dot", stretch(a, batch + a.shape[-2:]) + stretch(b, batch + b.shape[-2:])
        lhs, flip_a = _stored(a, (count, rows, inner))
        rhs, flip_b = _stored(b, (count, inner, columns))
    return cases + float_case(op, a.dtype, lhs=lhs, rhs=rhs, transpose_a=flip_a, transpose_b=flip_b)


@dataclass
class Window:
    """A value for each spatial axis."""

    kernel: Sequence[int]
    stride: Sequence[int]
    dilation: Sequence[int]
    before: Sequence[int]
    after: Sequence[int]


def _is_channels_last(x: Tensor) -> bool:
    if not x.strides or x.rank < 4:
        return False
    return x.strides[1] == 1 and x.shape[1] > 1 and math.prod(x.shape[2:]) > 1


def _images(x: Tensor) -> dict[str, object]:
    if not 3 <= x.rank <= 5:
        raise Unmapped("our windows have 1 to 3 spatial axes")
    if not _is_channels_last(x):
        return {"data": x}
    data = x.shaped(x.shape[0], *x.shape[2:], x.shape[1])
    return {"data": data, "layout": "NHWC" if x.rank == 4 else "NDHWC"}


def _pad_evenly(x: Tensor, window: Window) -> tuple[Cases, Tensor, list[int]]:
    """Our windows pad both sides alike, so what one side has over the other is a pad of its own."""
    even = [min(pair) for pair in zip(window.before, window.after)]
    over = [(low - both, high - both) for low, high, both in zip(window.before, window.after, even)]
    cases = pad(x, over, "constant")
    sizes = (size + sum(pair) for size, pair in zip(x.shape[2:], over))
    return cases, x.shaped(*x.shape[:2], *sizes) if cases else x, even


def convolution(x: Tensor, filters: int, window: Window, groups: int, has_bias: bool) -> Cases:
    cases, x, padding = _pad_evenly(x, window)
    return cases + float_case(
        "Convolution",
        x.dtype,
        **_images(x),
        kernel=window.kernel,
        stride=window.stride,
        dilate=window.dilation,
        pad=padding,
        num_filter=filters,
        num_group=groups,
        no_bias=not has_bias,
    )


def deconvolution(
    x: Tensor, filters: int, window: Window, groups: int, has_bias: bool, extra: Sequence[int]
) -> Cases:
    cut = [max(pair) for pair in zip(window.before, window.after)]
    adj = [more + abs(low - high) for more, low, high in zip(extra, window.before, window.after)]
    if any(more >= step for more, step in zip(adj, window.stride)):
        raise Unmapped("our Deconvolution adds less than a stride to one side of its output")
    return float_case(
        "Deconvolution",
        x.dtype,
        **_images(x),
        kernel=window.kernel,
        stride=window.stride,
        dilate=window.dilation,
        pad=cut,
        adj=adj,
        num_filter=filters,
        num_group=groups,
        no_bias=not has_bias,
    )


def pooling(x: Tensor, kind: str, window: Window, output: Shape, **params: object) -> Cases:
    """`output` is the spatial size of the result, which decides how the windows are counted."""
    if any(step != 1 for step in window.dilation):
        raise Unmapped("our Pooling has no dilation")
    for cases, data, padding in (([], x, list(window.before)), _pad_evenly(x, window)):
        axes = zip(data.shape[2:], padding, window.kernel, window.stride)
        steps = [(size + 2 * both - kernel) / stride for size, both, kernel, stride in axes]
        for convention, rounded in (("valid", math.floor), ("full", math.ceil)):
            if tuple(rounded(count) + 1 for count in steps) == output:
                return cases + float_case(
                    "Pooling",
                    x.dtype,
                    **_images(data),
                    kernel=window.kernel,
                    pool_type=kind,
                    pooling_convention=convention,
                    stride=window.stride,
                    pad=padding,
                    **params,
                )
    raise Unmapped("our Pooling rounds the number of windows the same way on every axis")


def global_pooling(x: Tensor, kind: str) -> Cases:
    return float_case("Pooling", x.dtype, **_images(x), pool_type=kind, global_pool=True)


def resize(x: Tensor, output: Shape, mode: str, align_corners: bool = False) -> Cases:
    if x.rank != 4 or output[:2] != x.shape[:2]:
        raise Unmapped("we resize only the height and width of images")
    height, width = output[2:]
    if mode == "linear":
        return float_case(
            "_contrib_BilinearResize2D",
            x.dtype,
            data=x,
            height=height,
            width=width,
            align_corners=align_corners,
        )
    scale = height // x.shape[2]
    if mode != "nearest" or (height, width) != (scale * x.shape[2], scale * x.shape[3]):
        raise Unmapped("we resize bilinearly, or to the nearest pixel by one whole factor")
    return float_case("UpSampling", x.dtype, arg0=x, scale=scale, sample_type="nearest")


def batch_norm(x: Tensor, training: bool) -> Cases:
    data, axis = (_images(x)["data"], x.rank - 1) if _is_channels_last(x) else (x, 1)
    return float_case(
        "BatchNorm", x.dtype, data=data, fix_gamma=False, use_global_stats=not training, axis=axis
    )


def last_axes_norm(op: str, x: Tensor, count: int, **params: object) -> Cases:
    data = x.shaped(*x.shape[:-count], math.prod(x.shape[-count:]))
    return float_case(op, x.dtype, **{"input" if op == "rms_norm" else "data": data}, **params)


def group_norm(x: Tensor, groups: int) -> Cases:
    data = x if x.rank > 2 else x.shaped(*x.shape, 1)
    return float_case("GroupNorm", x.dtype, data=data, num_groups=groups)


def prelu(x: Tensor, slope: Tensor) -> Cases:
    return float_case(
        "LeakyReLU", x.dtype, data=x, gamma=slope.shaped(slope.size), act_type="prelu"
    )


def attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, is_causal: bool) -> Cases:
    if q.rank == 2:
        q, k, v = (x.shaped(1, *x.shape) for x in (q, k, v))
    if q.shape[:-3] != k.shape[:-3] or k.shape[:-1] != v.shape[:-1] or q.rank != k.rank:
        raise Unmapped("our attention does not broadcast its batch")
    if mask and is_causal:
        raise Unmapped("our attention takes a mask or is causal, and not both")
    return float_case(
        "scaled_dot_product_attention",
        q.dtype,
        query=q,
        key=k,
        value=v,
        **({"attn_mask": mask, "use_attn_mask": True} if mask else {}),
        is_causal=is_causal,
        enable_gqa=q.shape[-3] != k.shape[-3],
    )


def by_head(x: Tensor, heads: int) -> Tensor:
    """From batch by positions by features, unless it has heads already."""
    return x if x.rank == 4 else x.shaped(x.shape[0], heads, x.shape[1], x.shape[2] // heads)


def cached_attention(
    q: Tensor, k: Tensor, v: Tensor, past: int, mask: Tensor | None, is_causal: bool
) -> Cases:
    """The keys and values follow `past` earlier ones, which every query sees."""
    cases: Cases = []
    whole = []
    for x in (k, v):
        batch, heads, length, depth = x.shape
        cases += join("concat", [x.shaped(batch, heads, past, depth), x], 2) if past else []
        whole.append(x.shaped(batch, heads, past + length, depth))
    queries, keys = q.shape[2], whole[0].shape[2]
    is_causal = is_causal and queries > 1
    if is_causal and (past or mask):
        # Ours is causal from the first key on, and then takes no mask.
        shape = broadcast_shape((queries, keys), mask.shape if mask else ())
        mask, is_causal = Tensor(shape, mask.dtype if mask else "bool"), False
    return cases + attention(q, whole[0], whole[1], mask, is_causal)


def rotary(x: Tensor, positions_axis: int, angles: int, is_interleaved: bool) -> Cases:
    """`x` is batch by heads and positions, in either order, by depth."""
    rows = [size if axis in (0, positions_axis) else 1 for axis, size in enumerate(x.shape[:3])]
    table = x.shaped(*rows, angles)
    return float_case("rope", x.dtype, input=x, cos=table, sin=table, interleaved=is_interleaved)


def reduced(losses: Tensor, reduction: str) -> Cases:
    return [] if reduction == "none" else reduce(reduction, losses, None)


def class_loss(x: Tensor, target: Tensor, weights: Tensor | None, reduction: str) -> Cases:
    """Picks each target's element from the classes on the second axis."""
    losses = target.typed(x.dtype)
    cases = pick(x, target.shaped(target.shape[0], 1, *target.shape[1:]), 1)
    if weights:
        cases += take(weights, target, 0) + binary("mul", losses, losses)
    return cases + reduced(losses, reduction)


def recurrent(
    mode: str, x: Tensor, units: int, layers: int, bidirectional: bool, **params: object
) -> Cases:
    """`x` is steps by batch by features."""
    return float_case(
        "RNN",
        x.dtype,
        data=x,
        state_size=units,
        num_layers=layers,
        bidirectional=bidirectional,
        mode=mode,
        **params,
    )
