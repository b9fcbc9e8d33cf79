"""Rules for ONNX's elementwise operators, reductions and data movement. No cases means no work."""

import itertools
from collections.abc import Callable
from functools import partial

from . import array_cases as arrays
from .model import Cases, Unmapped, case
from .onnx_node import Node

Rule = Callable[[Node], Cases]

_UNARY = {
    name: name.lower()
    for name in """Abs Ceil Cos Cosh Erf Exp Expm1 Floor Log Log1p Mish Reciprocal Relu Sigmoid Sign Sin Sinh
    Softsign Sqrt Tan Tanh""".split()
} | {
    **{f"A{name}": f"arc{name}" for name in "cos cosh sin sinh tan tanh".split()},
    "Neg": "negative",
    "Not": "logical_not",
    "Round": "rint",
    "HardSigmoid": "hard_sigmoid",
    "Swish": "silu",
}
_BINARY = {name: name.lower() for name in "Add Sub Mul Div Mod Equal Greater".split()} | {
    "Pow": "power",
    "Less": "lesser",
    "GreaterOrEqual": "greater_equal",
    "LessOrEqual": "lesser_equal",
    "And": "logical_and",
    "Or": "logical_or",
    "Xor": "logical_xor",
}


def _unary(op: str, n: Node, **params: object) -> Cases:
    return arrays.unary(op, n.tensor(0), **params)


def _binary(kind: str, n: Node) -> Cases:
    for number in (1, 0):
        value = n.scalar(number)
        if value is not None:
            return arrays.with_scalar(kind, n.tensor(1 - number), value, left=number == 0)
    return arrays.binary(kind, n.tensor(0), n.tensor(1))


def _variadic(kind: str, n: Node) -> Cases:
    if len(n.inputs) == 2:
        return _binary(kind, n)
    total, cases = n.tensor(0), []
    for i in range(1, len(n.inputs)):
        cases += arrays.binary(kind, total, n.tensor(i))
        total = total.shaped(*arrays.broadcast_shape(total.shape, n.tensor(i).shape))
    return cases


def _clip(n: Node) -> Cases:
    def bound(i: int, attribute: str) -> float | None:
        if not n.has(i):
            return float(n.get(attribute)) if attribute in n.attributes else None
        return n.scalar(i)

    low, high = bound(1, "min"), bound(2, "max")
    if n.has(1) and n.has(2) and None in (low, high):
        # The work does not depend on bounds that only the data tells.
        low, high = 0, 1
    if low is None and high is None and not (n.has(1) or n.has(2)):
        return []
    return arrays.clip(n.tensor(0), 0 if low is None and n.has(1) else low, high)


def _reduce(op: str, n: Node, **params: object) -> Cases:
    axes = n.ints(1, "axes")
    if not axes and n.get("noop_with_empty_axes"):
        return []
    return arrays.reduce(op, n.tensor(0), axes, **params)


def _topk(n: Node) -> Cases:
    axis = n.get("axis", -1)
    return _unary("topk", n, axis=axis, k=n.output().shape[axis], ret_typ="both")


def _transpose(n: Node) -> Cases:
    return arrays.transpose(n.tensor(0), n.get("perm") or range(n.tensor(0).rank)[::-1])


def _slice(n: Node) -> Cases:
    x, output = n.tensor(0), n.output()
    starts = n.ints(1, "starts")
    axes = n.ints(3, "axes") or range(len(starts))
    begin, step = [0] * x.rank, [1] * x.rank
    for axis, start, stride in zip(axes, starts, n.ints(4, "steps") or [1] * len(starts)):
        size = x.shape[axis]
        begin[axis] = max(0, min(start + size if start < 0 else start, size - 1))
        step[axis] = stride if output.shape[axis] > 1 else 1
    if not output.size or (output.shape == x.shape and set(step) == {1}):
        return []
    stops = (first + count * stride for first, count, stride in zip(begin, output.shape, step))
    end = [min(stop, size) if stop >= 0 else None for stop, size in zip(stops, x.shape)]
    return case("slice", x.dtype, data=x, begin=begin, end=end, step=step)


def _split(n: Node) -> Cases:
    x, axis = n.tensor(0), n.get("axis", 0)
    sizes = [n.output(i).shape[axis] for i in range(len(n.outputs))]
    if len(sizes) == 1:
        return []
    if len(set(sizes)) == 1:
        return case("split", x.dtype, data=x, num_outputs=len(sizes), axis=axis)
    firsts = [0, *itertools.accumulate(sizes[:-1])]
    return case("_split_v2", x.dtype, data=x, indices=firsts, axis=axis)


def _concat(n: Node) -> Cases:
    parts = [n.tensor(i) for i in range(len(n.inputs))]
    return arrays.join("concat", parts, n.get("axis")) if len(parts) > 1 else []


def _gather(n: Node) -> Cases:
    x, axis, index = n.tensor(0), n.get("axis", 0), n.scalar(1)
    if index is None:
        return arrays.take(x, n.tensor(1), axis)
    first = int(index) % x.shape[axis]
    return case("slice_axis", x.dtype, data=x, axis=axis, begin=first, end=first + 1)


def _gather_nd(n: Node) -> Cases:
    x, indices = n.tensor(0), n.tensor(1)
    if n.get("batch_dims"):
        raise Unmapped("our gather_nd has no batch axes")
    depth = indices.shape[-1]
    return case("gather_nd", x.dtype, data=x, indices=indices.shaped(depth, indices.size // depth))


def _scatter_nd(n: Node) -> Cases:
    """Ours scatters into zeros, which are then combined with the data."""
    x, indices = n.tensor(0), n.tensor(1)
    depth = indices.shape[-1]
    count = indices.size // depth
    updates, coordinates = x.shaped(count, *x.shape[depth:]), indices.shaped(depth, count)
    scatter = case("scatter_nd", x.dtype, data=updates, indices=coordinates, shape=x.shape)
    return scatter + arrays.binary("add", x, x)


def _one_hot(n: Node) -> Cases:
    indices, output = n.tensor(0), n.output()
    axis = output.axis(n.get("axis", -1))
    depth = output.shape[axis]
    order = [*range(axis), indices.rank, *range(axis, indices.rank)]
    return case(
        "one_hot", indices.dtype, indices=indices, depth=depth, dtype=output.dtype
    ) + arrays.transpose(output.shaped(*indices.shape, depth), order)


def _pad(n: Node) -> Cases:
    x, flat, mode = n.tensor(0), n.ints(1, "pads"), n.get("mode", "constant")
    if mode not in ("constant", "edge", "reflect"):
        raise Unmapped(f"our pad has no mode {mode}")
    widths = [(0, 0)] * x.rank
    for axis, low, high in zip(n.ints(3, "axes") or range(x.rank), flat, flat[len(flat) // 2 :]):
        widths[axis] = (low, high)
    return arrays.pad(x, widths, mode)


def _blocks(op: str, n: Node) -> Cases:
    x, block = n.tensor(0), n.get("blocksize")
    if n.get("mode") != "CRD" or op != "depth_to_space":
        return case(op, x.dtype, data=x, block_size=block)
    batch, channels, height, width = x.shape
    cut = x.shaped(batch, channels // block**2, block, block, height, width)
    return arrays.transpose(cut, (0, 1, 4, 2, 5, 3))


def _random(op: str, n: Node) -> Cases:
    return case(op, n.output().dtype, shape=n.output().shape or (1,))


RULES: dict[str, Rule] = {
    **{name: partial(_unary, op) for name, op in _UNARY.items()},
    **{name: partial(_binary, kind) for name, kind in _BINARY.items()},
    **{f"Reduce{op}": partial(_reduce, op.lower()) for op in "Sum Mean Max Min Prod".split()},
    **{
        f"Random{name}{suffix}": partial(_random, f"random_{name.lower()}")
        for name in ("Normal", "Uniform")
        for suffix in ("", "Like")
    },
    "LeakyRelu": partial(_unary, "LeakyReLU", act_type="leaky"),
    "Elu": partial(_unary, "LeakyReLU", act_type="elu"),
    "Selu": partial(_unary, "LeakyReLU", act_type="selu"),
    "Softplus": partial(_unary, "Activation", act_type="softrelu"),
    "Gelu": lambda n: _unary("gelu", n, approximate=n.get("approximate", "none")),
    "Celu": partial(_unary, "LeakyReLU", act_type="elu"),
    "IsNaN": lambda n: arrays.is_nan(n.tensor(0)),
    "IsInf": lambda n: arrays.is_infinite(n.tensor(0)),
    "Trilu": lambda n: arrays.triangle(n.tensor(0)),
    "Mean": lambda n: _variadic("add", n) + arrays.with_scalar("mul", n.output()),
    "ReduceLogSum": lambda n: _reduce("sum", n) + arrays.unary("log", n.output()),
    "ScatterND": _scatter_nd,
    "OneHot": _one_hot,
    "HardSwish": lambda n: arrays.hard_swish(n.tensor(0)),
    "Sum": partial(_variadic, "add"),
    "Max": partial(_variadic, "maximum"),
    "Min": partial(_variadic, "minimum"),
    "Clip": _clip,
    "Where": lambda n: arrays.where(n.tensor(0), n.tensor(1), n.tensor(2)),
    "Cast": lambda n: arrays.cast(n.tensor(0), n.output().dtype),
    "CastLike": lambda n: arrays.cast(n.tensor(0), n.tensor(1).dtype),
    "ReduceL1": partial(_reduce, "norm", ord=1),
    "ReduceL2": partial(_reduce, "norm", ord=2),
    "ReduceSumSquare": lambda n: _unary("square", n) + _reduce("sum", n),
    "ArgMax": lambda n: _unary("argmax", n, axis=n.get("axis", 0)),
    "ArgMin": lambda n: _unary("argmin", n, axis=n.get("axis", 0)),
    "CumSum": lambda n: _unary("cumsum", n, axis=n.ints(1, "axes")[0]),
    "TopK": _topk,
    "Transpose": _transpose,
    "Slice": _slice,
    "Split": _split,
    "Concat": _concat,
    "Expand": lambda n: arrays.stretch(n.tensor(0), n.output().shape),
    "Tile": lambda n: case("tile", n.tensor(0).dtype, data=n.tensor(0), reps=n.ints(1, "repeats")),
    "Gather": _gather,
    "GatherElements": lambda n: arrays.pick(n.tensor(0), n.tensor(1), n.get("axis", 0)),
    "GatherND": _gather_nd,
    "Pad": _pad,
    "DepthToSpace": partial(_blocks, "depth_to_space"),
    "SpaceToDepth": partial(_blocks, "space_to_depth"),
}
