"""Shapes, creation, indices, reductions and products."""

import math

import numpy as np

from .. import meanings
from ..case import Case
from ..compiled_workload import Conversion, as_index
from ..provider import require
from .graph import TABLE, Graph

_REDUCTIONS = {name: f"Reduce{name.capitalize()}" for name in ("sum", "mean", "prod", "max", "min")}

TABLE["transpose"] = lambda graph, case: graph.node(
    "Transpose", graph.input(0), perm=meanings.permutation(case)
)
TABLE["concat"] = lambda graph, case: graph.node("Concat", *graph.inputs_from(), axis=case["dim"])
TABLE["Embedding"] = lambda graph, case: graph.node(
    "Gather", graph.input(1), graph.input(0, by=as_index("int64", case["input_dim"]))
)


@TABLE.maps(*meanings.RESHAPES, *meanings.BROADCASTS)
def _to_shape(graph: Graph, case: Case) -> str:
    kind = "Reshape" if case.op in meanings.RESHAPES else "Expand"
    return graph.node(kind, graph.input(0), graph.constant(case.out_shape, "int64"))


@TABLE.maps("ones_like", "zeros_like")
def _filled(graph: Graph, case: Case) -> str:
    shape = graph.variable(case.shape, "int64")
    value = graph.tensor([case.op == "ones_like"])
    return graph.node("ConstantOfShape", shape, value=value)


@TABLE.maps("_arange")
def _arange(graph: Graph, case: Case) -> str:
    (start, step), count = meanings.range_of(case), case.out_shape[0]
    last = start + step * count
    is_exact = start % 1 == step % 1 == 0 and max(abs(start), abs(last)) <= 2**24
    reason = "ONNX Runtime's Range adds up its steps, so only whole numbers up to 2^24 are mapped"
    require(is_exact and step, reason)
    return graph.node("Range", *map(graph.variable, (start, last, step)))


@TABLE.maps("take")
def _take(graph: Graph, case: Case) -> str:
    index = as_index("int64", case.shape[case["axis"]], case["mode"])
    return graph.node("Gather", graph.input(0), graph.input(1, by=index), axis=case["axis"])


@TABLE.maps("SequenceMask")
def _sequence_mask(graph: Graph, case: Case) -> str:
    x, axis = graph.input(0), case["axis"]
    if not case["use_sequence_length"]:
        return graph.node("Identity", x)
    times = np.arange(case.shape[axis]).reshape(meanings.along(case, axis))
    lengths = graph.input(1, meanings.along(case, 1 - axis), Conversion("int64", np.asarray))
    is_kept = graph.node("Less", graph.constant(times, "int64"), lengths)
    return graph.node("Where", is_kept, x, graph.constant(meanings.scalar_of(case, "value")))


@TABLE.maps(*_REDUCTIONS, "norm")
def _reduce(graph: Graph, case: Case) -> str:
    if case.op not in ("max", "min"):
        meanings.require_floating(case)
    require(case.outputs[0].dtype == graph.dtype, "out_dtype is not mapped")
    require(axes := meanings.reduced_axes(case), "a reduction over no axis is not mapped")
    kind = _REDUCTIONS.get(case.op) or f"ReduceL{case['ord']}"
    return graph.node(kind, graph.input(0), graph.constant(axes, "int64"))


@TABLE.maps("argmax", "argmin")
def _arg_extreme(graph: Graph, case: Case) -> str:
    x = graph.input(0, (math.prod(case.shape),) if case["axis"] is None else None)
    return graph.node("ArgMax" if case.op == "argmax" else "ArgMin", x, axis=case["axis"] or 0)


def _flips(case: Case) -> dict[str, int]:
    return {"transA": int(case["transpose_a"]), "transB": int(case["transpose_b"])}


@TABLE.maps("dot")
def _dot(graph: Graph, case: Case) -> str:
    def matrix(position: int, contracts_first: bool) -> str:
        shape = case.inputs[position].shape or (1,)
        split = 1 if contracts_first else len(shape) - 1
        return graph.input(position, (math.prod(shape[:split]), math.prod(shape[split:])))

    factors = matrix(0, case["transpose_a"]), matrix(1, not case["transpose_b"])
    return graph.node("Gemm", *factors, **_flips(case))


@TABLE.maps("batch_dot", "linalg_gemm2")
def _batch_dot(graph: Graph, case: Case) -> str:
    rank, alpha = len(case.shape), case.params.get("alpha", 1.0)
    require(case.params.get("axis", -2) % rank == rank - 2, "ONNX multiplies the last two axes")
    if alpha == 1 and not any(_flips(case).values()):
        return graph.node("MatMul", *graph.inputs_from())
    return graph.node("ort.FusedMatMul", *graph.inputs_from(), alpha=alpha, **_flips(case))
