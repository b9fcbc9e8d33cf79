"""The calls of an ONNX model."""

from pathlib import Path

from . import onnx_arrays, onnx_fused, onnx_layers
from .model import Call, Cases, Model, Unmapped
from .onnx_graph import Graph
from .onnx_node import Node

_RULES = onnx_arrays.RULES | onnx_layers.RULES
_VIEWS = ("Flatten", "Identity", "Reshape", "Shape", "Size", "Squeeze", "Unsqueeze")


def _cases(node: Node) -> Cases:
    if node.op in _VIEWS or all(value.is_constant for value in node.outputs if value):
        return []
    if all(value.tensor and not value.tensor.size for value in node.outputs if value):
        return []
    if node.op in ("If", "Loop", "Scan"):
        raise Unmapped("how often its subgraph runs is not known, so its nodes are not counted")
    if node.op not in _RULES and node.op not in onnx_fused.RULES:
        raise Unmapped("none of our operators does this work")
    try:
        return _RULES[node.op](node) if node.op in _RULES else onnx_fused.RULES[node.op](node).cases
    except (LookupError, TypeError, ValueError, ArithmeticError):
        raise Unmapped("its inputs and attributes are not those of a form that we know") from None


def read_onnx(data: bytes, folder: Path, settings: list[str]) -> Model:
    model = Model("onnx")
    for node in Graph(data, folder, settings).nodes():
        try:
            if cases := _cases(node):
                model.calls.append(Call(node.name, node.op, cases))
            else:
                model.views += 1
        except Unmapped as error:
            model.calls.append(Call(node.name, node.op, [], str(error)))
    model.notes.append("Each node is taken alone; a runtime that fuses nodes does less work.")
    return model
