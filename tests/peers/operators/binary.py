from operator_cases import Call, cases

COMPARISONS = (
    "equal not_equal greater greater_equal lesser lesser_equal logical_and logical_or logical_xor"
).split()
TIED = [*COMPARISONS, "maximum", "minimum"]
BROADCAST = [f"broadcast_{name}" for name in (*TIED, *"add sub mul div mod power hypot".split())]
SAME_SHAPE = [f"elemwise_{name}" for name in ("add", "sub", "mul", "div")] + [
    f"_{name}" for name in (*TIED, "mod", "power", "hypot")
]
SCALAR = [
    f"_{name}_scalar"
    for name in (*TIED, *"plus minus rminus mul div rdiv mod rmod power rpower hypot".split())
]


def operand(draw, shape, dtype):
    if any(name in draw.op for name in TIED):
        return draw.integers(shape, -1, 1, dtype)
    if "power" in draw.op:
        return draw.uniform(shape, 1 if "int" in dtype else 0.5, 4, dtype)
    signs = draw.integers(shape, 0, 1, dtype) * 2 - 1
    return draw.uniform(shape, 1, 9, dtype) * signs


def dtype_of(draw):
    return ("float32", "float64", "float32", "int32", "float32", "int64")[draw.seed % 6]


@cases(*BROADCAST, *SAME_SHAPE)
def two_arrays(draw):
    shapes = [draw.shape()] * 2
    if draw.op in BROADCAST:
        shapes = [tuple(draw.choice(1, size, size) for size in shape) for shape in shapes]
        shorter = draw.integer(0, 1)
        shapes[shorter] = shapes[shorter][draw.integer(0, len(shapes[0]) - 1) :]
    return Call([operand(draw, shape, dtype_of(draw)) for shape in shapes])


@cases(*SCALAR)
def array_and_scalar(draw):
    scalar = operand(draw, (1,), dtype_of(draw)).item()
    if dtype_of(draw) == "float64":
        scalar = round(scalar * 64) / 64
    params = {"scalar": scalar, **draw.some(is_int=[True, False])} if draw.seed else {}
    return Call([operand(draw, draw.shape(), dtype_of(draw))], params)


@cases("_plus_scalar", "_rminus_scalar", "_mul_scalar", "_equal_scalar", "_maximum_scalar")
def booleans_and_scalar(draw):
    params = {"scalar": draw.choice(0, 1, 2.5), **draw.some(is_int=[True, False])}
    return Call([draw.integers(draw.shape(), 0, 1, "bool")], params)


@cases("add_n")
def add_n(draw):
    shape = draw.shape()
    return Call([operand(draw, shape, dtype_of(draw)) for _ in range(draw.integer(1, 7))])
