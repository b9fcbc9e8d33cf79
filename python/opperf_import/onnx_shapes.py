"""The outputs of nodes for which onnx infers nothing, or not what runtimes give."""

import math
from collections.abc import Callable

from . import onnx_fused
from .model import Tensor, Unmapped
from .onnx_node import Node

Outputs = list[Tensor | None]


def _pooled(n: Node) -> Outputs:
    """No window starts in the padding behind the data, whatever older operator sets imply."""
    if not n.get("ceil_mode") or n.get("auto_pad", "NOTSET") != "NOTSET":
        return []
    x, kernel = n.tensor(0), n.get("kernel_shape")
    ones, pads = [1] * len(kernel), n.get("pads", [0] * 2 * len(kernel))
    sizes = []
    for i, size in enumerate(x.shape[2:]):
        step, reach = n.get("strides", ones)[i], n.get("dilations", ones)[i] * (kernel[i] - 1) + 1
        count = math.ceil((size + pads[i] + pads[i + len(kernel)] - reach) / step) + 1
        sizes.append(min(count, math.ceil((size + pads[i]) / step)))
    output = x.shaped(*x.shape[:2], *sizes)
    return [output, output.typed("int64")]


_RULES: dict[str, Callable[[Node], Outputs]] = {
    "MaxPool": _pooled,
    "AveragePool": _pooled,
    "SimplifiedLayerNormalization": lambda n: [n.tensor(0)],
    # ONNX Runtime writes it into models of operator sets that lack it.
    "LayerNormalization": lambda n: [n.tensor(0)],
}


def own_outputs(node: Node) -> Outputs:
    try:
        if node.op in onnx_fused.RULES:
            return onnx_fused.RULES[node.op](node).outputs
        return _RULES[node.op](node) if node.op in _RULES else []
    except (Unmapped, LookupError, TypeError, ValueError, ArithmeticError):
        return []  # the node's rule says why
