"""Cases for elementwise work, reductions and data movement, in terms that both formats share."""

import itertools
import math
from collections.abc import Sequence

from .model import DTYPES, FLOATS, Cases, Shape, Tensor, Unmapped, case, float_case

# Our operators for operands of one shape, for a number on the right, and for one on the left.
_BINARY = {
    "add": ("elemwise_add", "_plus_scalar", "_plus_scalar"),
    "sub": ("elemwise_sub", "_minus_scalar", "_rminus_scalar"),
    "mul": ("elemwise_mul", "_mul_scalar", "_mul_scalar"),
    "div": ("elemwise_div", "_div_scalar", "_rdiv_scalar"),
    "mod": ("_mod", "_mod_scalar", "_rmod_scalar"),
    "power": ("_power", "_power_scalar", "_rpower_scalar"),
    "greater": ("_greater", "_greater_scalar", "_lesser_scalar"),
    "lesser": ("_lesser", "_lesser_scalar", "_greater_scalar"),
    "greater_equal": ("_greater_equal", "_greater_equal_scalar", "_lesser_equal_scalar"),
    "lesser_equal": ("_lesser_equal", "_lesser_equal_scalar", "_greater_equal_scalar"),
} | {
    name: (f"_{name}", f"_{name}_scalar", f"_{name}_scalar")
    for name in "maximum minimum equal not_equal logical_and logical_or logical_xor".split()
}
_POWERS = {2.0: "square", 0.5: "sqrt", -0.5: "rsqrt", -1.0: "reciprocal"}


def _numeric(x: Tensor) -> Tensor:
    """Our arithmetic takes no bool, and uint8 moves the same bytes."""
    return x.typed("uint8") if x.dtype == "bool" else x


def unary(op: str, x: Tensor, /, **params: object) -> Cases:
    x = _numeric(x)
    name = {"gelu": "input", "silu": "input", "cumsum": "a"}.get(op, "data")
    return case(op, x.dtype, **{name: x}, **params)


def cast(x: Tensor, dtype: str) -> Cases:
    if dtype not in DTYPES:
        raise Unmapped(f"we have no dtype {dtype}")
    return [] if dtype == x.dtype else case("cast", x.dtype, data=x, dtype=dtype)


def broadcast_shape(*shapes: Shape) -> Shape:
    result = []
    for sizes in itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1):
        stretched = set(sizes) - {1}
        if len(stretched) > 1:
            raise Unmapped("its operands' shapes do not broadcast")
        result.append(stretched.pop() if stretched else 1)
    return tuple(result[::-1])


def with_scalar(kind: str, x: Tensor, value: float = 2, *, left: bool = False) -> Cases:
    """Only an exponent changes the work, so other numbers become 2 and their calls share a case."""
    if kind == "power" and not left and value in _POWERS:
        return unary(_POWERS[value], x)
    return unary(_BINARY[kind][2 if left else 1], x, scalar=value if kind == "power" else 2)


def binary(kind: str, a: Tensor, b: Tensor) -> Cases:
    dtype = max(a.dtype, b.dtype, key=lambda name: DTYPES.index(name) if name in DTYPES else 99)
    casts = cast(a, dtype) + cast(b, dtype)
    a, b = _numeric(a.typed(dtype)), _numeric(b.typed(dtype))
    broadcast_shape(a.shape, b.shape)
    op = _BINARY[kind][0] if a.shape == b.shape else f"broadcast_{kind}"
    return casts + case(op, a.dtype, lhs=a, rhs=b)


def clip(x: Tensor, low: float | None, high: float | None) -> Cases:
    if low is None or high is None:
        return with_scalar("minimum" if low is None else "maximum", x)
    return unary("clip", x, a_min=low, a_max=high)


def hard_swish(x: Tensor) -> Cases:
    return unary("hard_sigmoid", x) + binary("mul", x, x)


def is_nan(x: Tensor) -> Cases:
    return binary("not_equal", x, x)


def is_infinite(x: Tensor) -> Cases:
    return unary("abs", x) + with_scalar("equal", x)


def triangle(x: Tensor) -> Cases:
    """Keeps one of each matrix, by a mask."""
    return binary("mul", x, x.shaped(*x.shape[-2:]))


def stretch(x: Tensor, shape: Shape) -> Cases:
    if x.size == math.prod(shape):
        return []
    padded = x.shaped(*(1,) * (len(shape) - x.rank), *x.shape)
    return case("broadcast_to", x.dtype, data=padded, shape=shape)


def where(condition: Tensor, x: Tensor, y: Tensor) -> Cases:
    shape = broadcast_shape(condition.shape, x.shape, y.shape)
    full = Tensor(shape, (x if x.rank else y).dtype)
    cases = stretch(condition, shape)
    for operand in (x, y):
        cases += stretch(operand.typed(full.dtype), shape)
    return cases + case("where", full.dtype, condition=condition.shaped(*shape), x=full, y=full)


def fill(x: Tensor) -> Cases:
    return case("_full", x.dtype, shape=x.shape or (1,), value=1)


def reduce(op: str, x: Tensor, axes: Sequence[int] | None, **params: object) -> Cases:
    """No axes means all of them."""
    if axes and x.rank:
        params["axis"] = sorted(x.axis(axis) for axis in axes)
    else:
        params["axis"] = None
    return unary(op, x, **params)


def softmax(op: str, x: Tensor, axis: int) -> Cases:
    return float_case(op, x.dtype, data=x, axis=-1 if x.axis(axis) == x.rank - 1 else x.axis(axis))


def transpose(x: Tensor, axes: Sequence[int]) -> Cases:
    """Nothing, if only axes of size 1 move."""
    moved = [axis for axis in axes if x.shape[axis] != 1]
    return [] if moved == sorted(moved) else case("transpose", x.dtype, data=x, axes=list(axes))


def join(op: str, parts: Sequence[Tensor], axis: int) -> Cases:
    parts = [part for part in parts if part.size]
    if not parts:
        return []
    inputs = {f"arg{i}": part for i, part in enumerate(parts)}
    place = {"dim" if op == "concat" else "axis": axis}
    return case(op, parts[0].dtype, **inputs, num_args=len(parts), **place)


def take(x: Tensor, indices: Tensor, axis: int) -> Cases:
    if x.rank == 2 and x.axis(axis) == 0 and x.dtype in FLOATS and indices.rank:
        rows, width = x.shape
        return case("Embedding", x.dtype, data=indices, weight=x, input_dim=rows, output_dim=width)
    return case("take", x.dtype, a=x, indices=indices.shaped(*indices.shape or (1,)), axis=axis)


def pick(x: Tensor, indices: Tensor, axis: int) -> Cases:
    axis = x.axis(axis)
    if indices.shape != (*x.shape[:axis], 1, *x.shape[axis + 1 :]):
        raise Unmapped("our pick takes exactly one element of each line")
    return case("pick", x.dtype, data=x, index=indices, axis=axis, keepdims=True)


def pad(x: Tensor, widths: Sequence[tuple[int, int]], mode: str) -> Cases:
    """`widths` are those of the last axes. Ours pads 2 or 3 axes behind a batch and channels."""
    widths = list(itertools.dropwhile(lambda pair: not any(pair), widths))
    if not widths:
        return []
    if len(widths) > 3 or min(map(min, widths)) < 0:
        raise Unmapped("our pad adds to the last three axes at most, and does not crop")
    count = max(len(widths), 2)
    shape = (1, 1, *x.shape)
    data = x.shaped(1, math.prod(shape[:-count]), *shape[-count:])
    flat = [0] * 2 * (data.rank - len(widths)) + [width for pair in widths for width in pair]
    return case("pad", x.dtype, data=data, mode=mode, pad_width=flat)
