import numpy as np

from operator_cases import Call, cases


def lines(draw):
    shape = draw.choice(draw.shape(), draw.shape(most=2, smallest=60, largest=200))
    return draw.normal(shape, draw.choice("float32", "float64"))


@cases("argmax", "argmin")
def extreme(draw):
    data = lines(draw).round()
    data[data == 2] = draw.choice(2, np.nan)
    return Call([data], draw.some(axis=[draw.axis(data)], keepdims=[False, True]))


@cases("argmax_channel")
def channel(draw):
    return Call([draw.integers(draw.shape(2), -2, 2)])


@cases("sort", "argsort", "topk")
def order(draw):
    data = lines(draw)
    # MXNet leaves the order of equal values open.
    data = draw.rng.permutation(data.size).reshape(data.shape).astype(data.dtype) - 20
    params = draw.some(axis=[draw.axis(data), draw.axis(data), None], is_ascend=[False, True])
    axis = params.get("axis", -1)
    if draw.op != "sort":
        params |= draw.some(dtype=["int32", "int64", "float64"])
    if draw.op == "topk":
        size = data.size if axis is None else data.shape[axis]
        counts = [draw.integer(0, size), min(size, 5)]
        params |= draw.some(k=counts, ret_typ=["value", "indices", "mask", "both"])
    moves = params.get("ret_typ") in ("value", "both")
    # MXNet's gradient of sort fails unless the axis is spelt out.
    moves |= draw.op == "sort" and "axis" in params
    return Call([data], params, wrt=[0] if moves else [], heads=1)


@cases("argsort")
def stable(draw):
    data = lines(draw).round()
    data[data == 1] = np.nan
    axis = draw.axis(data)
    params = {"axis": axis, "dtype": "int64"}
    return Call([data], params, numpy=lambda x: np.argsort(x, axis, kind="stable"))
