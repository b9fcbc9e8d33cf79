import numpy as np

from operator_cases import Call, cases


def index_dtype(draw):
    return draw.choice("float32", "float64", "int32", "int64")


def coordinates(draw, extents, shape, negative=False):
    rows = [draw.integers(shape, -n if negative else 0, n - 1) for n in extents]
    return np.stack(rows).astype(index_dtype(draw))


@cases("take")
def take(draw):
    data = draw.normal(draw.shape(), draw.choice("float32", "float64"))
    params = draw.some(axis=[draw.axis(data)], mode=["clip", "wrap", "raise"])
    size = data.shape[params.get("axis", 0)]
    beyond = 0 if params.get("mode") == "raise" else 3
    indices = draw.integers(draw.shape(most=2), -beyond, size - 1 + beyond, index_dtype(draw))
    return Call([data, indices], params, wrt=[0])


@cases("Embedding")
def embedding(draw):
    weight = draw.normal(draw.shape(2, 2), draw.choice("float32", "float64"))
    data = draw.uniform(draw.shape(most=3), -2, len(weight) + 1, index_dtype(draw))
    params = {"input_dim": weight.shape[0], "output_dim": weight.shape[1]}
    return Call([data, weight], {**params, **draw.some(dtype=[weight.dtype.name])}, wrt=[1])


@cases("pick", "choose_element_0index")
def pick(draw):
    data = draw.normal(draw.shape())
    params = draw.some(axis=[draw.axis(data)], keepdims=[False, True], mode=["clip", "wrap"])
    lines = data.sum(params.get("axis", -1), keepdims=data.ndim == 1 or draw.choice(False, True))
    return Call([data, draw.integers(lines.shape, -7, 9, index_dtype(draw))], params, wrt=[0])


@cases("batch_take")
def batch_take(draw):
    data = draw.normal(draw.shape(2, 2))
    return Call([data, draw.integers(len(data), -1, 7, "int32")])


@cases("fill_element_0index")
def fill_element(draw):
    rows, columns = draw.shape(2, 2)
    indices = draw.integers(rows, 0, columns - 1)
    return Call([draw.normal((rows, columns)), draw.normal(rows), indices])


@cases("one_hot")
def one_hot(draw):
    params = draw.some(on_value=[2.5], off_value=[-1], dtype=["float64", "int32", "float16"])
    indices = draw.uniform(draw.shape(most=3), -2, 6, index_dtype(draw))
    return Call([indices], {"depth": draw.integer(1, 5), **params}, wrt=[])


@cases("gather_nd")
def gather_nd(draw):
    data = draw.normal(draw.shape())
    extents = data.shape[: draw.integer(1, data.ndim)]
    return Call([data, coordinates(draw, extents, draw.shape(most=2))], wrt=[0])


@cases("gather_nd")
def gather_from_the_end(draw):
    """Forward only, since MXNet's gradient writes outside the array for these."""
    data = draw.normal(draw.shape())
    return Call([data, coordinates(draw, data.shape, draw.shape(most=2), True)], wrt=[])


@cases("scatter_nd")
def scatter_nd(draw):
    shape = draw.shape()
    depth = draw.integer(1, len(shape))
    places = draw.rng.permutation(np.prod(shape[:depth]))[: draw.integer(1, 9)]
    indices = np.stack(np.unravel_index(places, shape[:depth])).astype(index_dtype(draw))
    return Call([draw.normal((len(places), *shape[depth:])), indices], {"shape": shape}, wrt=[0])


@cases("ravel_multi_index", "unravel_index")
def ravel(draw):
    shape, count = draw.shape(), draw.shape(most=1)
    if draw.op == "unravel_index":
        data = draw.integers(count, 0, np.prod(shape) - 1, index_dtype(draw))
    else:
        data = coordinates(draw, shape, count)
    return Call([data], {"shape": draw.choice(shape, (-1, *shape[1:]))}, wrt=[])


@cases("where")
def where(draw):
    shape, dtype = draw.shape(), draw.choice("float32", "float16", "float64")
    condition = draw.integers(draw.choice(shape, shape[:1]), -1, 1, index_dtype(draw))
    return Call([condition, draw.normal(shape, dtype), draw.normal(shape, dtype)])
