import math

import numpy as np

from operator_cases import Call, cases


def data(draw, shape, dtypes=("float32", "float32", "float64", "float16", "int32", "int64")):
    dtype = draw.choice(*dtypes)
    return draw.normal(shape, dtype) if "float" in dtype else draw.integers(shape, 0, 99, dtype)


def floats(draw, shape):
    return data(draw, shape, ("float32", "float64"))


def axes_of(draw, rank):
    return tuple(draw.rng.permutation(rank)[: draw.integer(1, rank)].tolist())


def replaced(shape, axis, size):
    sizes = list(shape)
    sizes[axis] = size
    return tuple(sizes)


@cases("reshape")
def reshape(draw):
    a, b, c, d = draw.shape(4, 4)
    forms = [
        {"shape": (a * b, 2 * c, d)},
        {"shape": (0, -1, d)},
        {"shape": (a, 0, -2, 1)},
        {"shape": (-3, -3)},
        {"shape": (-3, -4, 2, -1, -2)},
        {"shape": (0, 0, -4, -1, c, 0)},
        {"shape": (-1, 0), "reverse": True},
        {"shape": (-2, -3), "reverse": True},
        {"shape": (-2, c, -1, -4, 0), "reverse": True},
        {"target_shape": (0, 2)},
        {"target_shape": (9, 0, 2), "keep_highest": True},
    ]
    return Call([data(draw, (a, b, 2 * c, d))], forms[draw.seed % len(forms)])


@cases("reshape_like")
def reshape_like(draw):
    a, b, c, d = draw.shape(4, 4)
    lhs, rhs, params = draw.choice(
        ((a * b, c), (c, b, a), {}),
        ((a * b, c), (b, a, d), {"lhs_begin": 0, "lhs_end": 1, "rhs_begin": 0, "rhs_end": -1}),
        ((c, a, b), (d, a * b), {"lhs_begin": -2, "lhs_end": None, "rhs_begin": 1}),
    )
    return Call([data(draw, lhs), draw.normal(rhs)], params)


@cases("flatten", "shape_array", "size_array")
def without_parameters(draw):
    return Call([data(draw, draw.shape())], wrt=None if draw.op == "flatten" else [])


@cases("expand_dims")
def expand_dims(draw):
    x = data(draw, draw.shape())
    return Call([x], {"axis": draw.integer(-x.ndim - 1, x.ndim)})


@cases("squeeze")
def squeeze(draw):
    shape = (1, *draw.shape(largest=2), 1)
    return Call([data(draw, shape)], draw.some(axis=[0, -1, (0, -1), None]))


@cases("transpose")
def transpose(draw):
    x = data(draw, draw.shape(most=5, largest=9))
    return Call([x], draw.some(axes=[tuple(draw.rng.permutation(x.ndim).tolist())]))


@cases("quantized_reshape", "quantized_transpose")
def quantized(draw):
    x = draw.integers(draw.shape(3, 3), 0, 127, draw.choice("int8", "uint8"))
    inputs = [x, draw.uniform((1,), -2, -1), draw.uniform((1,), 1, 2)]
    if draw.op == "quantized_reshape":
        params, moved = {"shape": (0, -1)}, x.reshape(len(x), -1)
    else:
        params, moved = {"axes": (2, 0, 1)}, x.transpose(2, 0, 1)
    return Call(inputs, params, numpy=lambda _, low, high: [moved, low, high])


@cases("swapaxes")
def swapaxes(draw):
    x = data(draw, draw.shape(most=5))
    return Call([x], draw.some(dim1=[draw.axis(x)], dim2=[draw.axis(x)]))


@cases("reverse")
def reverse(draw):
    x = data(draw, draw.shape())
    return Call([x], {"axis": axes_of(draw, x.ndim)})


@cases("depth_to_space", "space_to_depth")
def blocks(draw):
    n, c, h, w = draw.shape(4, 4)
    side = draw.integer(1, 4)
    deep = draw.op == "depth_to_space"
    shape = (n, c * side * side, h, w) if deep else (n, c, h * side, w * side)
    return Call([data(draw, shape)], {"block_size": side})


@cases("broadcast_to", "broadcast_axis", "broadcast_like")
def broadcast(draw):
    shape = draw.shape()
    axes = axes_of(draw, len(shape))
    x = floats(draw, tuple(1 if i in axes else size for i, size in enumerate(shape)))
    sizes = tuple(shape[i] for i in axes)
    if draw.op == "broadcast_axis":
        return Call([x], {"axis": axes, "size": sizes} if draw.seed else {})
    if draw.op == "broadcast_to":
        sizes = tuple(n if i in axes else draw.choice(0, n) for i, n in enumerate(shape))
        return Call([x], {"shape": sizes})
    if draw.seed % 2 == 0:
        return Call([x, draw.normal(shape, x.dtype)])
    params = {"lhs_axes": axes, "rhs_axes": tuple(range(-len(axes), 0))}
    return Call([x, draw.normal((2, *sizes), x.dtype)], params)


@cases("tile")
def tile(draw):
    return Call([floats(draw, draw.shape(most=2))], {"reps": draw.shape(most=2, largest=5)})


@cases("tile")
def tile_many_axes(draw):
    reps = draw.shape(largest=3)  # MXNet refuses some of these
    return Call([floats(draw, draw.shape())], {"reps": reps}, torch=lambda _, x: x.tile(reps))


@cases("repeat")
def repeat(draw):
    x = floats(draw, draw.shape())
    return Call([x], {"repeats": draw.choice(1, 2, 3, 20), **draw.some(axis=[draw.axis(x), None])})


@cases("diag")
def diag(draw):
    x = data(draw, draw.shape(smallest=3))
    params = draw.some(k=[-2, -1, 1, 2])
    if x.ndim > 1 and draw.seed % 2:
        first, second = draw.rng.permutation(x.ndim)[:2].tolist()
        params |= {"axis1": first, "axis2": second - x.ndim}
    return Call([x], params)


@cases("pad")
def pad(draw):
    shape = draw.shape(4, 5, smallest=2)
    mode = ("constant", "edge", "reflect")[draw.seed % 3]
    widths = [draw.integer(0, size - 1) for size in shape[2:] for _ in range(2)]
    params = {"mode": mode, "pad_width": (0, 0, 0, 0, *widths), **draw.some(constant_value=[1.5])}
    return Call([floats(draw, shape)], params)


@cases("concat", "_rnn_param_concat")
def concat(draw):
    x = data(draw, draw.shape(least=2))
    params = draw.some(dim=[draw.axis(x)])
    shapes = [replaced(x.shape, params.get("dim", 1), size) for size in draw.shape(least=0)]
    return Call([x, *(data(draw, shape, [x.dtype.name]) for shape in shapes)], params)


@cases("stack")
def stack(draw):
    x = data(draw, draw.shape())
    others = [data(draw, x.shape, [x.dtype.name]) for _ in range(draw.integer(0, 4))]
    return Call([x, *others], draw.some(axis=[draw.integer(-x.ndim - 1, x.ndim)]))


@cases("split", "_split_v2")
def split(draw):
    shape = draw.shape(least=2)
    params = draw.some(axis=[draw.integer(-len(shape), len(shape) - 1)], squeeze_axis=[True, False])
    count = draw.integer(1, 4)
    sizes = [1] * count if params.get("squeeze_axis") else list(draw.shape(count, count))
    if draw.op == "split":
        sizes = sizes[:1] * count
        params["num_outputs"] = count
    elif draw.seed % 3 == 2:
        params |= {"indices": (), "sections": count}
    else:
        params["indices"] = tuple(sum(sizes[:i]) for i in range(count))
    return Call([data(draw, replaced(shape, params.get("axis", 1), sum(sizes)))], params)


def window(draw, shape):
    """The parameters of a slice that is not empty, and its shape."""
    slices = []
    for size in shape[: draw.integer(1, len(shape))]:
        step = draw.choice(None, 1, 2, -1, -3) if draw.seed % 2 else None
        ends = sorted(draw.integer(0, size - 1) for _ in range(2))
        first, last = (ends[1], ends[0] - 1) if step and step < 0 else (ends[0], ends[1] + 1)
        begin = draw.choice(None, first, first - size)
        end = draw.choice(None, last, last - size) if 0 <= last < size else None
        slices.append(slice(begin, end, step))
    params = {"begin": tuple(s.start for s in slices), "end": tuple(s.stop for s in slices)}
    if draw.seed % 2:
        params["step"] = tuple(s.step for s in slices)
    return params, np.empty(shape)[tuple(slices)].shape


@cases("slice", "_slice_assign", "_slice_assign_scalar")
def slices(draw):
    x = data(draw, draw.shape(largest=9))
    params, shape = window(draw, x.shape)
    if draw.op == "_slice_assign":
        return Call([x, data(draw, shape, [x.dtype.name])], params)
    return Call([x], params | ({} if draw.op == "slice" else draw.some(scalar=[2.7, -3])))


@cases("slice_axis")
def slice_axis(draw):
    x = data(draw, draw.shape(smallest=2))
    axis = draw.axis(x)
    size = x.shape[axis]
    begin = draw.integer(0, size - 2)
    end = draw.choice(None, -1, draw.integer(begin + 1, size))
    return Call([x], {"axis": axis, "begin": draw.choice(begin, begin - size), "end": end})


@cases("slice_like")
def slice_like(draw):
    x = data(draw, draw.shape())
    like = draw.normal(tuple(draw.integer(1, size) for size in x.shape), x.dtype)
    return Call([x, like], draw.some(axes=[axes_of(draw, x.ndim), (-1,)]))


@cases("Crop")
def crop(draw):
    x = draw.normal(draw.shape(4, 4, smallest=4, largest=8))
    size = draw.shape(2, 2, largest=3)
    params = draw.some(offset=[(1, 0), (0, 1)], center_crop=[True, False])
    if draw.seed % 2:
        return Call([x, draw.normal((1, 2, *size))], params, wrt=[0])
    return Call([x], {"h_w": size, **params})


@cases("SequenceLast", "SequenceMask", "SequenceReverse")
def sequences(draw):
    x = data(draw, draw.shape(least=2))
    params = draw.some(use_sequence_length=[True, True, False])
    if draw.op != "SequenceReverse":
        params |= draw.some(axis=[0, 1])
    if draw.op == "SequenceMask":
        params |= draw.some(value=[-2.5, 3])
    axis = params.get("axis", 0)
    if not params.get("use_sequence_length"):
        if draw.op == "SequenceLast":  # MXNet's gradient corrupts memory without lengths
            return Call([x], params, torch=lambda _, x: x.select(axis, -1))
        return Call([x], params)
    lengths = draw.integers((x.shape[1 - axis],), 1, x.shape[axis], draw.choice(x.dtype, "int32"))
    return Call([x, lengths], params, wrt=[0] if x.dtype.kind == "f" else [])


def placed(draw, **params):
    dtypes = ["float32", "float64", "int32", "int64", "uint8"]
    if draw.op != "_arange":  # MXNet truncates its float16 steps
        dtypes.append("float16")
    return Call([], {**params, **draw.some(dtype=dtypes, ctx=["cpu(0)"])})


@cases("_zeros", "_ones", "_full")
def constants(draw):
    value = {"value": draw.real(0, 9)} if draw.op == "_full" else {}
    return placed(draw, shape=draw.shape(), **value)


@cases("_zeros_without_dtype")
def zeros_by_code(draw):
    return Call([], {"shape": draw.shape(), "dtype": draw.integer(0, 6)})


@cases("_arange")
def arange(draw):
    low, high, step = draw.real(1, 5), draw.real(20, 40), draw.real(0.3, 3)
    params = draw.choice(
        {"start": high},
        {"start": math.floor(low), "stop": high},
        {"start": low, "stop": high, "step": step},
        {"start": high + 9, "stop": low + 9, "step": -step},
    )
    return placed(draw, **params, **draw.some(repeat=[2, 3], infer_range=[False]))


@cases("_linspace")
def linspace(draw):
    ends = {"start": draw.real(0, 50), "stop": draw.real(0, 50)}
    return placed(draw, **ends, num=draw.integer(1, 20), **draw.some(endpoint=[True, False]))


@cases("_eye")
def eye(draw):
    return placed(draw, N=draw.integer(1, 6), **draw.some(M=[0, 2, 7], k=[-9, -2, 1, 3]))
