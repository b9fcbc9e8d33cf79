"""The unary, binary and activation families."""

import math
from functools import partial
from typing import Any

from ..case import Case
from ..compiled_workload import AS_MASK
from ..meanings import binary_forms, condition_shape, require_floating, scalar_of
from ..provider import require
from .graph import TABLE, Graph, element_type

_CAPITALISED = "abs ceil cos cosh erf exp floor identity log reciprocal relu sigmoid sign sin sinh"
_UNARY = {name: name.capitalize() for name in f"{_CAPITALISED} softsign sqrt tan tanh".split()}
_UNARY |= {f"arc{name}": f"A{name}" for name in "cos cosh sin sinh tan tanh".split()}
_UNARY |= {"negative": "Neg", "BlockGrad": "Identity"}
_ACTIVATIONS = _UNARY | {"softrelu": "Softplus", "mish": "Mish"}
_BINARY = {
    "add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "div": "Div",
    "power": "Pow",
    "maximum": "Max",
    "minimum": "Min",
    "equal": "Equal",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "lesser": "Less",
    "lesser_equal": "LessOrEqual",
}


def _plain(kind: str, graph: Graph, case: Case, **attributes: Any) -> str:
    return graph.node(kind, *graph.inputs_from(), **attributes)


def _binary(kind: str, scalar_at: int | None, graph: Graph, case: Case) -> str:
    if kind in ("Div", "Pow"):
        require_floating(case)  # an integer division by zero would end the process
    operands = graph.inputs_from()
    if scalar_at is not None:
        operands.insert(scalar_at, graph.constant(scalar_of(case)))
    return graph.node(kind, *operands)


for _name, _kind in (_UNARY | {"mish": "Mish", "add_n": "Sum"}).items():
    TABLE[_name] = partial(_plain, _kind)
for _name, _kind in _BINARY.items():
    TABLE.update({op: partial(_binary, _kind, at) for op, at in binary_forms(_name)})
TABLE["square"] = lambda graph, case: graph.node("Mul", *[graph.input(0)] * 2)
TABLE["rsqrt"] = lambda graph, case: graph.node("Reciprocal", _plain("Sqrt", graph, case))
TABLE["gelu"] = lambda graph, case: _plain("Gelu", graph, case, approximate=case["approximate"])
TABLE["hard_sigmoid"] = lambda graph, case: _plain(
    "HardSigmoid", graph, case, alpha=case["alpha"], beta=case["beta"]
)
TABLE["clip"] = lambda graph, case: graph.node(
    "Clip", graph.input(0), *(graph.constant(scalar_of(case, end)) for end in ("a_min", "a_max"))
)
TABLE["_contrib_div_sqrt_dim"] = lambda graph, case: graph.node(
    "Div", graph.input(0), graph.constant(math.sqrt(case.shape[-1]))
)
TABLE["where"] = lambda graph, case: graph.node(
    "Where", graph.input(0, condition_shape(case), AS_MASK), *graph.inputs_from(1)
)


@TABLE.maps("cast", "amp_cast")
def _cast(graph: Graph, case: Case) -> str:
    return _plain("Cast", graph, case, to=element_type(case.outputs[0].dtype))


@TABLE.maps("Activation")
def _activation(graph: Graph, case: Case) -> str:
    require(case["act_type"] in _ACTIVATIONS, f"ONNX has no {case['act_type']}")
    return _plain(_ACTIVATIONS[case["act_type"]], graph, case)


@TABLE.maps("LeakyReLU")
def _leaky_relu(graph: Graph, case: Case) -> str:
    kind = {"leaky": "LeakyRelu", "elu": "Elu", "selu": "Selu", "gelu": "Gelu"}.get(
        case["act_type"]
    )
    require(kind, f"the act_type {case['act_type']} is not mapped to ONNX")
    slope = {"alpha": case["slope"]} if kind in ("LeakyRelu", "Elu") else {}
    return _plain(str(kind), graph, case, **slope)


@TABLE.maps("silu", "swiglu")
def _silu(graph: Graph, case: Case) -> str:
    x, *up = graph.inputs_from()
    gate = graph.node("Mul", x, graph.node("Sigmoid", x))  # the optimiser makes it a QuickGelu
    return graph.node("Mul", gate, *up) if up else gate


@TABLE.maps("softmax", "log_softmax")
def _softmax(graph: Graph, case: Case) -> str:
    require(not case["use_length"], "ONNX's softmax takes no lengths")
    x = graph.input(0)
    if case.outputs[0].dtype != graph.dtype:
        require(case.outputs[0].bytes > case.inputs[0].bytes, "a narrower dtype is not mapped")
        x = graph.node("Cast", x, to=element_type(case.outputs[0].dtype))
    if case["temperature"] not in (None, 1):
        x = graph.node("Div", x, graph.constant(case["temperature"], case.outputs[0].dtype))
    return graph.node("Softmax" if case.op == "softmax" else "LogSoftmax", x, axis=case["axis"])
