"""Rules for PyTorch's elementwise operators, reductions and copies.

A rule reads an event's arguments by their places in the operator's schema. No cases means no work.
"""

import math
from collections.abc import Callable
from functools import partial

from . import array_cases as arrays
from .model import FLOATS, Cases, Tensor, Unmapped, case
from .trace_events import Event

Rule = Callable[[Event], Cases]

_UNARY = {
    name: name
    for name in """abs ceil cos cosh digamma erf erfinv exp expm1 floor log log10 log1p log2
    logical_not mish reciprocal relu rsqrt sigmoid sign silu sin sinh sqrt square tan tanh trunc
    log_sigmoid""".split()
} | {
    **{f"a{name}": f"arc{name}" for name in "cos cosh sin sinh tan tanh".split()},
    "neg": "negative",
    "round": "rint",
    "lgamma": "gammaln",
    "hardsigmoid": "hard_sigmoid",
}
_BINARY = {name: name for name in "mul maximum minimum logical_and logical_or logical_xor".split()}
_BINARY |= {
    "pow": "power",
    "remainder": "mod",
    "eq": "equal",
    "ne": "not_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "lt": "lesser",
    "le": "lesser_equal",
    "clamp_min": "maximum",
    "clamp_max": "minimum",
}


def _as_stored(*tensors: Tensor) -> list[Tensor]:
    """Elementwise work on tensors that are all dense in one order, such as channels-last, is the
    same as on compact ones."""
    order = tensors[0].memory_order()
    if all(x.shape == tensors[0].shape and x.is_dense(order) for x in tensors):
        if any(x.has_own_strides() for x in tensors):
            return [x.shaped(*(x.shape[axis] for axis in order)) for x in tensors]
    return list(tensors)


def _unary(op: str, e: Event, **params: object) -> Cases:
    [x] = _as_stored(e.tensor(0))
    if x.dtype in FLOATS or op in ("abs", "negative", "sign", "square", "relu", "logical_not"):
        return arrays.unary(op, x, **params)
    return arrays.cast(x, "float32") + arrays.unary(op, x.typed("float32"), **params)


def _binary(kind: str, e: Event, *, is_reversed: bool = False) -> Cases:
    # A Python number arrives as a Scalar, or as a tensor without axes.
    left = e.type(0) == "Scalar" or (not e.rank(0) and e.rank(1) > 0)
    number = 0 if left else 1
    x = e.tensor(1 - number)
    needs_float = kind == "div" or (not e.rank(number) and e.type(number) == "double")
    dtype = "float32" if needs_float and x.dtype not in FLOATS else x.dtype
    casts, x = arrays.cast(x, dtype), x.typed(dtype)
    if e.rank(number):
        return casts + arrays.binary(kind, *_as_stored(x, e.tensor(number)))
    [x] = _as_stored(x)
    if e.type(number) == "Scalar":
        value = e.numbers(number)[0] if kind == "power" else 2
        return casts + arrays.with_scalar(kind, x, value, left=left != is_reversed)
    if kind == "power":
        return casts + arrays.binary(kind, x, e.tensor(number).typed(dtype))
    return casts + arrays.with_scalar(kind, x, left=left != is_reversed)


def _add(kind: str, e: Event, *, is_reversed: bool = False) -> Cases:
    scaled = 0 if is_reversed else 1
    needs_scale = e.rank(scaled) and abs(e.hint(2, 1)) != 1
    scale = arrays.with_scalar("mul", e.tensor(scaled)) if needs_scale else []
    return scale + _binary(kind, e, is_reversed=is_reversed)


def _div(e: Event) -> Cases:
    if e.count > 2 and not e.has(2):
        raise Unmapped("the trace does not say how the quotient is rounded")
    return _binary("div", e)


def _bitwise(kind: str, e: Event) -> Cases:
    if e.type(0) != "bool":
        raise Unmapped("we have no operators on the bits of integers")
    return _unary(kind, e) if kind == "logical_not" else _binary(kind, e)


def _add_product(kind: str, e: Event) -> Cases:
    """addcmul and addcdiv: self + value * (first op second)."""
    x, a, b = e.tensor(0), e.tensor(1), e.tensor(2)
    term = a.shaped(*arrays.broadcast_shape(a.shape, b.shape))
    scale = arrays.with_scalar("mul", term) if e.hint(3, 1) != 1 else []
    return arrays.binary(kind, a, b) + scale + arrays.binary("add", x, term)


def _lerp(e: Event) -> Cases:
    start, end = e.tensor(0), e.tensor(1)
    gap = start.shaped(*arrays.broadcast_shape(start.shape, end.shape))
    scale = arrays.binary("mul", gap, e.tensor(2)) if e.rank(2) else arrays.with_scalar("mul", gap)
    return arrays.binary("sub", end, start) + scale + arrays.binary("add", start, gap)


def _clamp(e: Event) -> Cases:
    if e.has(1) or e.has(2):
        bounds = [(kind, i) for kind, i in (("maximum", 1), ("minimum", 2)) if e.has(i)]
        return [c for kind, i in bounds for c in arrays.binary(kind, e.tensor(0), e.tensor(i))]
    low, high = (e.hint(i, i - 1) if e.type(i) else None for i in (1, 2))
    return arrays.clip(e.tensor(0), low, high)


def _masked_fill(e: Event) -> Cases:
    x = e.tensor(0)
    return arrays.where(e.tensor(1), x.shaped(), x)


def _in_dtype(e: Event, position: int) -> tuple[Cases, Tensor]:
    """The first argument, in the dtype that the one at that position names."""
    x = e.tensor(0)
    dtype = e.dtype(position, x.dtype)
    return arrays.cast(x, dtype), x.typed(dtype)


def _cumsum(e: Event) -> Cases:
    casts, x = _in_dtype(e, 2)
    return casts + arrays.unary("cumsum", x, axis=e.integer(1))


def _is_in(e: Event) -> Cases:
    if any(child.name == "aten::sort" for child in e.children):
        raise Unmapped("it sorts")  # and so the calls nested in it count
    x, wanted = e.tensor(0), e.tensor(1)
    pairs = arrays.binary("equal", x.shaped(x.size, 1), wanted.shaped(1, wanted.size))
    return pairs + (
        arrays.reduce("max", x.shaped(x.size, wanted.size), [1]) if wanted.size > 1 else []
    )


def _index(e: Event) -> Cases:
    raise Unmapped("a trace does not have the shapes of its indices")


def _reduce(op: str, e: Event) -> Cases:
    """For an operator that takes axes and keepdim, or neither, and then perhaps a dtype."""
    has_axes = e.count > 2
    casts, x = _in_dtype(e, 3 if has_axes else 1)
    return casts + arrays.reduce(op, x, e.ints(1) if has_axes else None)


def _along(op: str, e: Event) -> Cases:
    """For an operator whose axis is one optional number."""
    axes = e.ints(1) if e.count > 2 else []
    if op in ("argmax", "argmin"):
        return arrays.unary(op, e.tensor(0), axis=axes[0] if axes else None)
    return arrays.reduce(op, e.tensor(0), axes)


def _extreme(op: str, e: Event) -> Cases:
    if e.has(1):
        return _binary(op + "imum", e)
    # Along an axis it gives the indices too.
    return _along(op, e) + (_along("arg" + op, e) if e.count > 2 else [])


def _norm(e: Event) -> Cases:
    order = e.numbers(1)[0]
    if order not in (1, 2):
        raise Unmapped("our norm has the orders 1 and 2")
    casts, x = _in_dtype(e, 4)
    return casts + arrays.reduce("norm", x, e.ints(2), ord=int(order))


def _variance(e: Event, *, root: bool = False) -> Cases:
    x = e.tensor(0)
    axes = [x.axis(axis) for axis in e.ints(1)] if e.count > 2 else []
    kept = x.shaped(*(size for i, size in enumerate(x.shape) if axes and i not in axes))
    moments = arrays.unary("moments", x, axes=axes or None)
    return moments + (arrays.unary("sqrt", kept) if root else [])


def _sort(e: Event) -> Cases:
    # The form with `stable` has it before the axis.
    axis = e.integer(2 if e.type(3) == "Scalar" else 1)
    return arrays.unary("sort", e.tensor(0), axis=axis)


def _topk(e: Event) -> Cases:
    return arrays.unary("topk", e.tensor(0), axis=e.integer(2), k=e.integer(1), ret_typ="both")


def _copy(e: Event) -> Cases:
    if e.is_transfer:
        raise Unmapped("it copies between devices")
    target, source = e.tensor(0), e.tensor(1)
    if not target.size:
        return []
    order, wanted = source.memory_order(), target.memory_order()
    read = source if source.shape == target.shape else target
    if source.strides:
        sizes = (size if step else 1 for size, step in zip(source.shape, source.strides))
        source = source.shaped(*sizes)
    cases = arrays.cast(source, target.dtype)
    source = source.typed(target.dtype)
    if source.size != target.size:
        cases += arrays.stretch(source, target.shape)
    elif source.shape == target.shape:
        stored = source.shaped(*(source.shape[axis] for axis in order))
        cases += arrays.transpose(stored, [order.index(axis) for axis in wanted])
    return cases or case("identity", target.dtype, data=_as_stored(read)[0])


def _fill(e: Event) -> Cases:
    return arrays.fill(e.tensor(0)) if e.tensor(0).size else []


def _like(op: str, e: Event) -> Cases:
    x = e.tensor(0).typed(e.dtype(1, e.tensor(0).dtype))
    return case(op, x.dtype, data=x)


def _random(op: str, e: Event) -> Cases:
    return case(op, e.tensor(0).dtype, shape=e.tensor(0).shape or (1,))


def _arange(e: Event) -> Cases:
    # The outer call fills a tensor through the form with `out`, which has all that is needed.
    inner = [e, *(child for child in e.descendants() if child.name == e.name)][-1]
    start, stop, step = (inner.numbers(i)[0] for i in range(3))
    count = math.ceil((stop - start) / step)
    return case("_arange", inner.tensor(3).dtype, start=0, stop=count) if count > 0 else []


def _pad(mode: str, e: Event) -> Cases:
    x, flat = e.tensor(0), e.ints(1)
    widths = list(zip(flat[::2], flat[1::2]))[::-1]
    return arrays.pad(x, widths, mode) or case("identity", x.dtype, data=x)


RULES: dict[str, Rule] = {
    **{name: partial(_unary, op) for name, op in _UNARY.items()},
    **{name: partial(_binary, kind) for name, kind in _BINARY.items()},
    **{
        prefix + name: partial(_bitwise, f"logical_{name}")
        for name in ("and", "or", "xor", "not")
        for prefix in ("", "bitwise_")
    },
    **{name: partial(_unary, "LeakyReLU", act_type=name) for name in ("elu", "selu")},
    **{
        f"{name}_pad{rank}d": partial(_pad, mode)
        for name, mode in (("reflection", "reflect"), ("replication", "edge"))
        for rank in (1, 2, 3)
    },
    "gelu": partial(_unary, "gelu", approximate="none"),
    "leaky_relu": partial(_unary, "LeakyReLU", act_type="leaky"),
    "softplus": partial(_unary, "Activation", act_type="softrelu"),
    "hardswish": lambda e: arrays.hard_swish(e.tensor(0)),
    "add": partial(_add, "add"),
    "sub": partial(_add, "sub"),
    "rsub": partial(_add, "sub", is_reversed=True),
    "div": _div,
    "true_divide": _div,
    "addcmul": partial(_add_product, "mul"),
    "addcdiv": partial(_add_product, "div"),
    "lerp": _lerp,
    "clamp": _clamp,
    "clip": _clamp,
    "hardtanh": _clamp,
    "where": lambda e: arrays.where(e.tensor(0), e.tensor(1), e.tensor(2)),
    "masked_fill": _masked_fill,
    "sum": partial(_reduce, "sum"),
    "mean": partial(_reduce, "mean"),
    "amax": partial(_reduce, "max"),
    "amin": partial(_reduce, "min"),
    "any": partial(_along, "max"),
    "all": partial(_along, "min"),
    "prod": partial(_reduce, "prod"),
    "argmax": partial(_along, "argmax"),
    "argmin": partial(_along, "argmin"),
    "max": partial(_extreme, "max"),
    "min": partial(_extreme, "min"),
    "linalg_vector_norm": _norm,
    "var": _variance,
    "var_mean": _variance,
    "std": partial(_variance, root=True),
    "cumsum": _cumsum,
    "tril": lambda e: arrays.triangle(e.tensor(0)),
    "triu": lambda e: arrays.triangle(e.tensor(0)),
    "isnan": lambda e: arrays.is_nan(e.tensor(0)),
    "isinf": lambda e: arrays.is_infinite(e.tensor(0)),
    "index": _index,
    "isin": _is_in,
    "sort": _sort,
    "topk": _topk,
    "copy": _copy,
    "fill": _fill,
    "zero": _fill,
    "zeros_like": partial(_like, "zeros_like"),
    "ones_like": partial(_like, "ones_like"),
    "normal": partial(_random, "random_normal"),
    "uniform": partial(_random, "random_uniform"),
    "arange": _arange,
    "cat": lambda e: arrays.join("concat", e.tensors(0), e.integer(1)),
    "stack": lambda e: arrays.join("stack", e.tensors(0), e.integer(1)),
    "repeat": lambda e: case("tile", e.tensor(0).dtype, data=e.tensor(0), reps=e.ints(1)),
    "flip": lambda e: case("reverse", e.tensor(0).dtype, data=e.tensor(0), axis=e.ints(1)),
    "embedding": lambda e: arrays.take(e.tensor(0), e.tensor(1), 0),
    "index_select": lambda e: arrays.take(e.tensor(0), e.tensor(2), e.integer(1)),
    "gather": lambda e: arrays.pick(e.tensor(0), e.tensor(2), e.integer(1)),
    "constant_pad_nd": partial(_pad, "constant"),
}
