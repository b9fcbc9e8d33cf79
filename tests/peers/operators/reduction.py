import numpy as np

from operator_cases import Call, cases


def some_axes(draw, x):
    return tuple(draw.rng.permutation(x.ndim)[: draw.integer(1, x.ndim)].tolist())


@cases("sum", "mean", "prod", "nansum", "nanprod", "max", "min")
def folds(draw):
    shape, dtype = draw.shape(), draw.choice("float32", "float32", "float64", "int32")
    if draw.op in ("max", "min") or (dtype == "int32" and "prod" not in draw.op):
        x = draw.integers(shape, -5, 5, dtype)
    else:
        x = draw.uniform(shape, 0.9, 1.1, dtype if dtype != "int32" else "float32")
    if draw.op.startswith("nan") and x.dtype.kind == "f":
        x[draw.rng.random(shape) < 0.2] = np.nan
    axes = [draw.axis(x), some_axes(draw, x), some_axes(draw, x), (), None]
    return Call([x], draw.some(axis=axes, keepdims=[True, False], exclude=[True, False]))


@cases("norm")
def norm(draw):
    x = draw.normal(draw.shape(), draw.choice("float32", "float64"))
    axes = [draw.axis(x), some_axes(draw, x), None]
    params = draw.some(ord=[1, 2], axis=axes, keepdims=[True, False])
    return Call([x], params)


@cases("norm")
def norm_in_another_dtype(draw):
    x = draw.normal(draw.shape(least=2))
    params = {"out_dtype": "float64", "axis": draw.axis(x), **draw.some(ord=[1, 2])}
    # By default MXNet fails on this parameter.
    order, axis = params.get("ord", 2), params["axis"]
    return Call([x], params, numpy=lambda x: np.linalg.norm(x.astype("float64"), order, axis))


@cases("moments")
def moments(draw):
    x = draw.normal(draw.shape(), draw.choice("float32", "float64"))
    return Call([x], {"axes": some_axes(draw, x), **draw.some(keepdims=[True, False])})


@cases("cumsum")
def cumsum_from_the_end(draw):
    x = draw.normal(draw.shape())
    axis = draw.integer(-x.ndim, -1)
    return Call([x], {"axis": axis}, mxnet_params={"axis": axis + x.ndim})


@cases("cumsum")
def cumsum(draw):
    x = draw.uniform(draw.shape(), -9, 9, draw.choice("float32", "float64", "int32"))
    params = draw.some(axis=[draw.axis(x) % x.ndim, None], dtype=["float64", "int32", None])
    return Call([x], params, wrt=[] if params.get("dtype") == "int32" else None, tolerance=1e-4)
