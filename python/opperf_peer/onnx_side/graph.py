"""How an operator is mapped to ONNX.

A builder gets a `Graph` and its case, adds nodes, and returns the name of the result, or a list.
The results need only have the right number of elements, and not our shapes.
"""

from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..case import Case
from ..compiled_workload import Array, Conversion, Table
from ..provider import require

TABLE = Table()
OPSET = 23  # the first with Attention, RMSNormalization and RotaryEmbedding
# In float64 these run as their definitions in ONNX, whose constants are float32.
_NARROW_CONSTANTS = ("Attention", "Gelu")
_CONTRIB = "com.microsoft"
_IR_VERSION = 11  # that of the opset; the package's newest may be too new for the runtime


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def serialised(graph: Any) -> bytes:
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(_CONTRIB, 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    return bytes(model.SerializeToString())


class Input(NamedTuple):
    name: str
    position: int
    shape: tuple[int, ...]


class Graph:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.dtype = case.outputs[0].dtype if not case.inputs else case.inputs[0].dtype
        self.inputs: list[Input] = []
        self.conversions: dict[int, Conversion] = {}
        self.fed: dict[str, Array] = {}
        # The positions of the inputs whose new values are the last results.
        self.updated: tuple[int, ...] = ()
        self.proto = onnx.GraphProto(name=case.op)
        self._count = 0

    def _name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def _declare(self, dtype: Any, shape: tuple[int, ...]) -> str:
        name = self._name()
        self.proto.input.append(helper.make_tensor_value_info(name, element_type(dtype), shape))
        return name

    def input(
        self, position: int, shape: tuple[int, ...] | None = None, by: Conversion | None = None
    ) -> str:
        """One of the case's inputs. Another shape for the same elements costs nothing."""
        slot = self.case.inputs[position]
        shape = slot.shape if shape is None else shape
        if by:
            self.conversions[position] = by
        name = self._declare(by.dtype if by else slot.dtype, shape)
        self.inputs.append(Input(name, position, shape))
        return name

    def inputs_from(self, first: int = 0) -> list[str]:
        return [self.input(slot.position) for slot in self.case.inputs[first:]]

    def tensor(self, value: Any, dtype: str = "") -> Any:
        return numpy_helper.from_array(np.asarray(value).astype(dtype or self.dtype), self._name())

    def constant(self, value: Any, dtype: str = "") -> str:
        self.proto.initializer.append(tensor := self.tensor(value, dtype))
        return str(tensor.name)

    def variable(self, value: Any, dtype: str = "") -> str:
        """A constant that the optimiser cannot see, or it would compute the result beforehand."""
        array = np.asarray(value).astype(dtype or self.dtype)
        name = self._declare(array.dtype, array.shape)
        self.fed[name] = array
        return name

    def nodes(self, kind: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        """Adds a node with several outputs. A kind of ONNX Runtime's own starts with `ort.`."""
        outputs = [self._name() for _ in range(count)]
        lacks_kernel = kind in _NARROW_CONSTANTS and self.dtype == "float64"
        require(not lacks_kernel, f"ONNX Runtime has no float64 kernel for {kind}")
        for name, value in attributes.items():
            # An epsilon is added to something far larger, so its own rounding matters less.
            if isinstance(value, float) and self.dtype == "float64":
                is_exact = float(np.float32(value)) == value or (name == "epsilon" and value < 1e-7)
                require(is_exact, f"ONNX rounds {name}={value} to float32, too coarse for float64")
        domain = _CONTRIB if kind.startswith("ort.") else ""
        kind = kind.removeprefix("ort.")
        self.proto.node.append(helper.make_node(kind, inputs, outputs, domain=domain, **attributes))
        return outputs

    def node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.nodes(kind, 1, *inputs, **attributes)[0]
