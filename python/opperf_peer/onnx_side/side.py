"""Runs the graphs of the table as a workload."""

import functools
import math
import os
import re
from typing import Any

import onnx
import onnxruntime as ort

from .. import process
from ..case import Case, Group, Slot
from ..compiled_workload import Array, CompiledWorkload, aligned, once_per_case
from ..provider import (
    Bound,
    Function,
    Provider,
    Unsupported,
    listed,
    overhead_ns,
    reason_of,
    require,
)
from . import arrays, elementwise, layers, transformer  # noqa: F401 (they fill the table)
from .graph import OPSET, TABLE, Graph, element_type, serialised

_NO_KERNEL = ("NOT_IMPLEMENTED", "Type Error")
_FATAL_ONLY = 4  # its log would only repeat the errors that it raises


def _session(model: bytes) -> Any:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = process.thread_count()
    options.log_severity_level = _FATAL_ONLY
    if os.environ.get("OMP_WAIT_POLICY", "").lower() == "passive":
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # That pass is for inference, and would drop a Dropout that is told to train.
    return ort.InferenceSession(
        model, options, ["CPUExecutionProvider"], disabled_optimizers=["EliminateDropout"]
    )


def _bound_call(session: Any, inputs: dict[str, Array], outputs: list[Array]) -> Function:
    """A run on those arrays' memory, which the caller keeps alive."""
    binding = session.io_binding()
    names = [output.name for output in session.get_outputs()]
    for bind, named in (
        (binding.bind_input, inputs.items()),
        (binding.bind_output, zip(names, outputs)),
    ):
        for name, array in named:
            bind(name, "cpu", 0, element_type(array.dtype), array.shape, array.ctypes.data)
    return functools.partial(session.run_with_iobinding, binding)


def _dtype_of(output: Any) -> Any:
    name = output.type.removeprefix("tensor(").removesuffix(")")
    return onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name.upper()))


class _Program:
    """A case's graph, and its session from the first call on."""

    def __init__(self, case: Case) -> None:
        self.graph = Graph(case)
        self.results = listed(TABLE[case.op](self.graph, case))
        self.graph.proto.output.extend(map(onnx.helper.make_empty_tensor_value_info, self.results))
        self.session: Any = None


class _OnnxWorkload(CompiledWorkload):
    def __init__(self, case: Case) -> None:
        super().__init__(case, "onnxruntime", TABLE)
        is_empty = any(not slot.bytes for slot in case.inputs + case.outputs)
        require(not is_empty, "the side onnxruntime takes no empty tensors")
        self.program = once_per_case(case, _Program)
        self.call: Function | None = None
        self.results: list[Array] = []
        count = len(self.program.results) - len(self.program.graph.updated)
        self.outputs = case.outputs[:count]
        self.direct = list(self.outputs)  # those that runs write in our dtype

    def holds(self, group: Group, slot: Slot) -> bool:
        return slot in self.direct if group == Group.OUTPUTS else group == Group.INPUTS

    def _result(self, output: Any, slot: Slot) -> Array:
        """Memory for an output of the session, in the shape and dtype that it infers."""
        shape, dtype = tuple(output.shape), _dtype_of(output)
        is_known = all(isinstance(size, int) for size in shape)
        if not is_known or math.prod(shape) != math.prod(slot.shape):
            shape = slot.shape
        if slot in self.direct:
            if dtype == slot.dtype:
                return self.buffer(Group.OUTPUTS, slot).reshape(shape)
            self.direct.remove(slot)
        return aligned(shape, dtype)

    def bind(self, backward: bool) -> Bound:
        require(not backward, "ONNX Runtime has no backward passes")
        program, graph = self.program, self.program.graph
        if program.session is None:
            with self.compiling():
                program.session = _session(serialised(graph.proto))
        operands = self.operands(graph.conversions)
        if self.call is None:
            slots = self.outputs + [self.case.inputs[position] for position in graph.updated]
            self.results = list(map(self._result, program.session.get_outputs(), slots))
            inputs = {name: operands[at].reshape(shape) for name, at, shape in graph.inputs}
            self.call = _bound_call(program.session, inputs | graph.fed, self.results)
        return Bound(self.call, lambda _: self.keep_forward(self.results, graph.updated))

    def explained(self, error: BaseException) -> BaseException:
        if not any(words in str(error) for words in _NO_KERNEL):
            return error
        words = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : | node with name ''", "", str(error))
        dtypes = "/".join(dict.fromkeys(slot.dtype for slot in self.case.inputs + self.outputs))
        return Unsupported(reason_of(Unsupported(f"ONNX Runtime, in {dtypes}: {words}")))


def _call_overhead_ns() -> float:
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Relu", ["x"], ["y"])], "relu", [x], [y])
    data, result = aligned((1,), "float32"), aligned((1,), "float32")
    return overhead_ns(_bound_call(_session(serialised(graph)), {"x": data}, [result]))


def open_provider() -> Provider:
    process.unpin()  # NumPy's OpenMP may have pinned this thread, and the pool would inherit that
    ort.disable_telemetry_events()
    versions = {"onnxruntime": ort.__version__, "onnx": onnx.__version__, "opset": str(OPSET)}
    return Provider(lambda: versions, lambda: sorted(TABLE), _call_overhead_ns, _OnnxWorkload)
