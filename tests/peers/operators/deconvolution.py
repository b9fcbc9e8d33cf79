import itertools
import math

from operator_cases import Call, cases


def draw_window(draw, rank):
    """A kernel with some of stride, dilate and pad, and the span of each axis."""
    params = {"kernel": draw.shape(rank, rank, 1, 3)}
    params |= draw.some(
        stride=[draw.shape(rank, rank, 1, 3)],
        dilate=[draw.shape(rank, rank, 1, 2)],
        pad=[draw.shape(rank, rank, 0, 1)],
    )
    dilate = params.get("dilate", (1,) * rank)
    return params, [(k - 1) * d + 1 for k, d in zip(params["kernel"], dilate)]


def draw_deconvolution(draw, rank):
    params, _ = draw_window(draw, rank)
    params |= draw.some(num_group=[2, 3], no_bias=[False, True], workspace=[64], cudnn_off=[True])
    if "stride" in params:
        params["adj"] = tuple(draw.integer(0, stride - 1) for stride in params["stride"])
    groups, channels, filters = params.get("num_group", 1), draw.integer(1, 5), draw.integer(1, 6)
    params["num_filter"] = groups * filters
    inputs = [
        draw.normal((draw.integer(1, 3), groups * channels, *draw.shape(rank, rank, 3, 8))),
        draw.normal((groups * channels, filters, *params["kernel"])),
    ]
    if not params.get("no_bias", True):
        inputs.append(draw.normal(groups * filters))
    return inputs, params


@cases("Deconvolution")
def deconvolution(draw):
    # In float64 MXNet runs its own kernel, which lacks 3-D and is wrong if strided and dilated.
    inputs, params = draw_deconvolution(draw, draw.integer(1, 2))
    if "stride" in params:
        params.pop("dilate", None)
    return Call([x.astype("float64") for x in inputs], params)


@cases("Deconvolution")
def target_shape(draw):
    size = draw.shape(2, 2, 3, 6)
    target = tuple(2 * n + 1 - draw.integer(0, 3) for n in size)
    inputs = [draw.normal((2, 3, *size), "float64"), draw.normal((3, 2, 3, 3), "float64")]
    params = {"kernel": (3, 3), "stride": (2, 2), "num_filter": 2, "target_shape": target}
    return Call(inputs, params | draw.some(pad=[(5, 5)], adj=[(1, 0)]))


@cases("Deconvolution")
def every_rank_and_layout(draw):
    rank, last = draw.seed % 3 + 1, draw.seed % 2 == 1
    inputs, params = draw_deconvolution(draw, rank)
    axes = "DHW"[-rank:]
    params["layout"] = f"N{axes}C" if last else f"NC{axes}"
    if last:
        inputs[:2] = [x.transpose(0, *range(2, rank + 2), 1).copy() for x in inputs[:2]]

    def reference(torch, data, weight, bias=None):
        data, weight = (x.movedim(-1 if last else 1, 1) for x in (data, weight))
        defaults = {"stride": 1, "pad": 0, "adj": 0, "num_group": 1, "dilate": 1}
        function = getattr(torch.nn.functional, f"conv_transpose{rank}d")
        result = function(data, weight, bias, *(params.get(k, v) for k, v in defaults.items()))
        return result.movedim(1, -1 if last else 1)

    return Call(inputs, params, torch=reference)


def columns_by_slicing(torch, images, params):
    rank = images.ndim - 2
    strides, dilates = (params.get(key, (1,) * rank) for key in ("stride", "dilate"))
    pads = [pad for pad in reversed(params.get("pad", ())) for _ in range(2)]
    images = torch.nn.functional.pad(images, pads)
    axes = [
        [slice(tap * d, n - (k - 1 - tap) * d, stride) for tap in range(k)]
        for n, k, stride, d in zip(images.shape[2:], params["kernel"], strides, dilates)
    ]
    taps = [images[(..., *slices)].flatten(2) for slices in itertools.product(*axes)]
    return torch.stack(taps, 2).flatten(1, 2)


@cases("im2col", "col2im")
def columns(draw):
    rank = (2, 1, 2, 3)[draw.seed % 4]
    params, spans = draw_window(draw, rank)
    size = tuple(span + draw.integer(0, 4) for span in spans)
    shape = (*draw.shape(2, 2, 1, 3), *size)

    def reference(torch, data):
        if draw.op == "im2col":
            return columns_by_slicing(torch, data, params)
        images = torch.zeros(shape, requires_grad=True)
        unfolded = columns_by_slicing(torch, images, params)
        return torch.autograd.grad(unfolded, images, data, create_graph=True)

    peer = None if rank == 2 else reference  # MXNet fails at the other ranks
    if draw.op == "im2col":
        return Call([draw.normal(shape)], params, torch=peer)
    axes = zip(size, spans, params.get("stride", (1,) * rank), params.get("pad", (0,) * rank))
    windows = math.prod((n + 2 * pad - span) // stride + 1 for n, span, stride, pad in axes)
    data = draw.normal((shape[0], shape[1] * math.prod(params["kernel"]), windows))
    return Call([data], params | {"output_size": size}, torch=peer)
