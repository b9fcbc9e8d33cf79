"""Linear layers, convolution, pooling, norms and dropout."""

import math

import numpy as np

from .. import meanings
from ..case import Case
from ..provider import require
from .graph import TABLE, Graph


def _require_channels_first(case: Case) -> None:
    require(not meanings.has_channels_last(case), "ONNX has no channels-last layout")


@TABLE.maps("FullyConnected")
def _fully_connected(graph: Graph, case: Case) -> str:
    rows = graph.input(0, meanings.rows_of(case))
    return graph.node("Gemm", rows, *graph.inputs_from(1), transB=1)


@TABLE.maps("Convolution")
def _convolution(graph: Graph, case: Case) -> str:
    _require_channels_first(case)
    kernel, stride, pad, dilate = meanings.window_of(case)
    window = {"kernel_shape": kernel, "strides": stride, "pads": pad * 2, "dilations": dilate}
    return graph.node("Conv", *graph.inputs_from(), group=case["num_group"], **window)


@TABLE.maps("Pooling")
def _pooling(graph: Graph, case: Case) -> str:
    _require_channels_first(case)
    kind = {"max": "MaxPool", "avg": "AveragePool"}.get(case["pool_type"], "")
    require(kind, f"the pool_type {case['pool_type']} is not mapped to ONNX")
    if case["global_pool"]:
        return graph.node(f"Global{kind}", graph.input(0))
    require(case["pooling_convention"] != "same", "ONNX pads otherwise for the convention same")
    kernel, stride, pad, _ = meanings.window_of(case)
    for size, count, k, step, p in zip(case.shape[2:], case.out_shape[2:], kernel, stride, pad):
        require(p < k and (count - 1) * step < size + p, "ONNX has no windows of padding alone")
    options = {"ceil_mode": int(case["pooling_convention"] == "full")}
    if kind == "AveragePool":
        options["count_include_pad"] = int(case["count_include_pad"] is not False)
    x = graph.input(0)
    return graph.node(kind, x, kernel_shape=kernel, strides=stride, pads=pad * 2, **options)


@TABLE.maps("BatchNorm")
def _batch_norm(graph: Graph, case: Case) -> list[str]:
    require(not case["output_mean_var"], "ONNX's BatchNormalization gives no batch statistics")
    axis = case["axis"] % len(case.shape)
    before, channels, after = case.shape[:axis], case.shape[axis], case.shape[axis + 1 :]
    x = graph.input(0, None if axis == 1 else (math.prod(before), channels, math.prod(after)))
    ones = graph.constant(np.ones(channels), case.inputs[1].dtype) if case["fix_gamma"] else ""
    operands = x, ones or graph.input(1), *graph.inputs_from(2)
    if case["use_global_stats"]:
        return [graph.node("BatchNormalization", *operands, epsilon=case["eps"])]
    graph.updated = (3, 4)
    options = {"epsilon": case["eps"], "momentum": case["momentum"], "training_mode": 1}
    return graph.nodes("BatchNormalization", 3, *operands, **options)


@TABLE.maps("LayerNorm")
def _layer_norm(graph: Graph, case: Case) -> str:
    require(not case["output_mean_var"], "ONNX's LayerNormalization gives no deviation")
    is_last = (case["axis"] + 1) % len(case.shape) == 0
    require(is_last, "ONNX's LayerNormalization takes only the last axis alone")
    return graph.node("LayerNormalization", *graph.inputs_from(), epsilon=case["eps"])


@TABLE.maps("Dropout")
def _dropout(graph: Graph, case: Case) -> str:
    require(not case["axes"], "ONNX's Dropout has no axes")
    require(case["p"] < 1, "ONNX's Dropout needs a p below 1")
    rate = graph.constant(case["p"], "float64" if graph.dtype == "float64" else "float32")
    return graph.node("Dropout", graph.input(0), rate, graph.constant(True, "bool"))
