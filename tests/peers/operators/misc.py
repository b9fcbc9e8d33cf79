import numpy as np

from operator_cases import Call, cases


def arrays(draw, most):
    dtype = draw.choice("float16", "float32", "float64")
    return [draw.normal(draw.shape(), dtype) for _ in range(draw.integer(1, most))]


@cases("all_finite", "multi_all_finite")
def finite(draw):
    many = draw.op == "multi_all_finite"
    inputs = arrays(draw, 5 if many else 1)
    spoilt = draw.choice(*inputs)
    spoilt.flat[draw.integer(0, spoilt.size - 1)] = draw.choice(0, 1, np.nan, np.inf, -np.inf)
    count = {"num_arrays": len(inputs)} if many else {}
    return Call(inputs, {**count, **draw.some(init_output=[True])})


@cases("multi_sum_sq", "reset_arrays")
def each_array(draw):
    inputs = arrays(draw, 5)
    return Call(inputs, {"num_arrays": len(inputs)})
