"""Loads an ONNX model, fixes the sizes of its inputs, and finds the shape of every value."""

import contextlib
import math
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy
import onnx
import onnx.inliner
from onnx import TensorProto, helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from .model import BadInput, Shape, Tensor, shape_text
from .onnx_node import Node, Value
from .onnx_shapes import own_outputs

# Constants up to this size keep their values: they may be shapes, axes or bounds.
_SMALL = 1024
_DTYPES = {"float": "float32", "double": "float64"}
_RANDOM = ("Random", "Bernoulli", "Multinomial")


def _dtype(code: int) -> str:
    name = str(TensorProto.DataType.Name(code)).lower()
    return _DTYPES.get(name, name)


def _tensor(proto: Any) -> Tensor | None:
    if proto is None or not proto.tensor_type.HasField("shape"):
        return None
    dims = proto.tensor_type.shape.dim
    if not all(dim.HasField("dim_value") and dim.dim_value >= 0 for dim in dims):
        return None
    return Tensor(tuple(dim.dim_value for dim in dims), _dtype(proto.tensor_type.elem_type))


def _type(tensor: Tensor) -> Any:
    name = {ours: theirs for theirs, ours in _DTYPES.items()}.get(tensor.dtype, tensor.dtype)
    return helper.make_tensor_type_proto(TensorProto.DataType.Value(name.upper()), tensor.shape)


def _stored(proto: Any, folder: Path) -> Value:
    value = Value(Tensor(tuple(proto.dims), _dtype(proto.data_type)), True)
    # A model is often passed on without its external data.
    with contextlib.suppress(OSError, onnx.checker.ValidationError):
        if math.prod(proto.dims) <= _SMALL:
            value.array = numpy_helper.to_array(proto, str(folder))
    return value


def _parse_setting(setting: str) -> tuple[str, Shape]:
    name, _, text = setting.rpartition("=")
    sizes = re.split(r"\s*[x,]\s*", text.strip("()[], "))
    if not name or not all(re.fullmatch(r"0|[1-9][0-9]{0,17}", size) for size in sizes):
        raise BadInput(f'"{setting}" gives no sizes; write NAME=1x3x224x224, or NAME=8')
    return name, tuple(map(int, sizes))


def _dims(info: Any) -> list[Any]:
    return list(info.type.tensor_type.shape.dim)


def _declared(info: Any) -> str:
    sizes = [d.dim_param or (d.dim_value if d.dim_value > 0 else "?") for d in _dims(info)]
    return f"{info.name} ({', '.join(map(str, sizes))})"


def _set_sizes(graph: Any, inputs: dict[str, Any], settings: list[str]) -> None:
    symbols = {dim.dim_param for info in inputs.values() for dim in _dims(info)} - {""}
    bound: dict[str, int] = {}
    is_resized = False

    def bind(symbol: str, size: int) -> None:
        if bound.setdefault(symbol, size) != size:
            raise BadInput(f"{symbol} is set to both {bound[symbol]} and {size}; give it one size")

    for name, shape in dict(map(_parse_setting, settings)).items():
        if name in symbols and len(shape) == 1:
            bind(name, shape[0])
            continue
        if name not in inputs:
            listed = ", ".join(map(_declared, inputs.values()))
            problem = "takes one number" if name in symbols else "is no input or dimension"
            raise BadInput(f'"{name}" {problem}; the inputs are {listed}')
        declared = inputs[name].type.tensor_type
        if not declared.HasField("shape"):
            for _ in shape:
                declared.shape.dim.add()
        if len(declared.shape.dim) != len(shape):
            raise BadInput(
                f"{shape_text(shape)} does not fit {_declared(inputs[name])}; "
                f"give {len(declared.shape.dim)} sizes"
            )
        for dim, size in zip(declared.shape.dim, shape):
            if dim.dim_param:
                bind(dim.dim_param, size)
            is_resized |= dim.dim_value > 0 and dim.dim_value != size
            dim.dim_value = size
    if is_resized:
        # The shapes that the file states are those of another size.
        del graph.value_info[:]
        for info in graph.output:
            info.ClearField("type")
    for info in (*inputs.values(), *graph.value_info, *graph.output):
        for dim in _dims(info):
            if dim.dim_param in bound:
                dim.dim_value = bound[dim.dim_param]
    tensors = [info for info in inputs.values() if info.type.HasField("tensor_type")]
    if unsized := [info for info in tensors if not _tensor(info.type)]:
        example = shape_text([max(dim.dim_value, 1) for dim in _dims(unsized[0])] or [1, 8])
        raise BadInput(
            f"sizes are open in {', '.join(map(_declared, unsized))}; set each input, as in "
            f"--set {unsized[0].name}={example}, or each named dimension to a number"
        )


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


class Graph:
    def __init__(self, data: bytes, folder: Path, settings: list[str]) -> None:
        self._folder = folder
        # onnx raises errors of protobuf, of its C++ library and of NumPy, with no common base.
        try:
            model = onnx.load_model_from_string(data)
            if model.functions:
                model = onnx.inliner.inline_local_functions(model)
            self._values = {proto.name: _stored(proto, folder) for proto in model.graph.initializer}
        except Exception as error:
            raise BadInput(
                f"the ONNX file is cut short or damaged ({_first_line(error)}); export it again"
            ) from None
        if not model.graph.node or not model.opset_import:
            raise BadInput("the ONNX file has no nodes or no operator set; export it again")
        self._model, graph = model, model.graph
        self._opsets = {
            "" if entry.domain == "ai.onnx" else entry.domain: entry.version
            for entry in model.opset_import
        }
        for sparse in graph.sparse_initializer:
            tensor = Tensor(tuple(sparse.dims), _dtype(sparse.values.data_type))
            self._values[sparse.values.name] = Value(tensor, True)
        inputs = {info.name: info for info in graph.input if info.name not in self._values}
        _set_sizes(graph, inputs, settings)
        self._values |= {name: Value(_tensor(info.type)) for name, info in inputs.items()}
        self._stated = self._infer_whole()

    def _infer_whole(self) -> dict[str, Any]:
        """What the file states and onnx infers. It serves where a node alone tells nothing."""
        for proto in self._model.graph.initializer:
            if math.prod(proto.dims) > _SMALL:
                proto.ClearField("raw_data")
        try:
            graph = shape_inference.infer_shapes(self._model, data_prop=True).graph
        except Exception:
            # The pass over single nodes finds the culprit, if there is one.
            graph = self._model.graph
        return {info.name: info.type for info in (*graph.value_info, *graph.output)}

    def _infer(self, proto: Any, node: Node) -> dict[str, Any]:
        given = {name: self._values[name] for name in proto.input if name}
        types = {name: _type(value.tensor) for name, value in given.items() if value.tensor}
        if len(types) < len(given) or not onnx.defs.has(proto.op_type, node.opset, proto.domain):
            return {}
        data = {
            name: numpy_helper.from_array(value.array, name)
            for name, value in given.items()
            if value.array is not None
        }
        schema = onnx.defs.get_schema(proto.op_type, node.opset, proto.domain)
        try:
            return dict(
                shape_inference.infer_node_outputs(
                    schema,
                    proto,
                    types,
                    data,
                    opset_imports=list(self._model.opset_import),
                    ir_version=self._model.ir_version,
                )
            )
        except shape_inference.InferenceError as error:
            raise self._misfit(node, _first_line(error)) from None
        except (onnx.checker.ValidationError, ValueError):
            # Runtimes accept some nodes that the schema does not, such as those of other dtypes.
            return {}

    @staticmethod
    def _misfit(node: Node, detail: str) -> BadInput:
        shapes = ", ".join(shape_text(v.tensor.shape) for v in node.inputs if v and v.tensor)
        return BadInput(
            f"{node.op} node {node.name} does not take inputs of {shapes} ({detail}); "
            "set sizes that the model was exported for"
        )

    def _fold(self, proto: Any, node: Node) -> list[Any]:
        """The elements of a constant node's outputs, or nothing if they are not to be had."""
        if node.op in ("Shape", "Size"):
            shape = node.tensor(0).shape[node.get("start") : node.get("end")]
            return [numpy.array(shape if node.op == "Shape" else math.prod(shape), numpy.int64)]
        if node.op == "Constant" and "value" in node.attributes:
            return [_stored(node.get("value"), self._folder).array]
        feeds = {name: self._values[name].array for name in proto.input if name}
        if any(array is None for array in feeds.values()) or not all(
            value and value.tensor and value.tensor.size <= _SMALL for value in node.outputs
        ):
            return []
        # Only as a graph does the evaluator take the node in the model's operator set.
        inputs, outputs = (
            [helper.make_empty_tensor_value_info(name) for name in names]
            for names in (feeds, proto.output)
        )
        graph = helper.make_graph([proto], "fold", inputs, outputs)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                results = ReferenceEvaluator(graph, opsets=self._opsets).run(None, feeds)
            return [
                numpy.asarray(result).astype(node.output(i).dtype).reshape(node.output(i).shape)
                for i, result in enumerate(results)
            ]
        except Exception:
            # What needs the value is reported as unmapped.
            return []

    def _resolve(self, proto: Any, index: int) -> Node:
        if proto.domain == "ai.onnx":
            proto.domain = ""
        if missing := [name for name in proto.input if name and name not in self._values]:
            raise BadInput(f"no earlier node makes {missing[0]}; sort the nodes, or export again")
        node = Node(
            proto.name or f"{proto.op_type}#{index}",
            f"{proto.domain}.{proto.op_type}".lstrip("."),
            self._opsets.get(proto.domain, 1),
            [self._values[name] if name else None for name in proto.input],
            [],
            {entry.name: helper.get_attribute_value(entry) for entry in proto.attribute},
        )
        # A subgraph reads values that are not among its node's inputs.
        has_subgraph = any(entry.HasField("g") for entry in proto.attribute)
        inferred = {} if has_subgraph else self._infer(proto, node)
        given = [value for value in node.inputs if value]
        is_constant = all(value.is_constant for value in given) and not has_subgraph
        is_constant &= not node.op.startswith(_RANDOM)
        if node.op in ("Shape", "Size"):
            is_constant = given[0].tensor is not None
        own = dict(enumerate(own_outputs(node)))
        for i, name in enumerate(proto.output):
            tensor = own.get(i) or _tensor(inferred.get(name)) or _tensor(self._stated.get(name))
            self._values[name] = Value(tensor, is_constant)
            node.outputs.append(self._values[name] if name else None)
        if is_constant:
            for name, array in zip(proto.output, self._fold(proto, node)):
                self._values[name].array = array
        if node.op == "Reshape":
            before, after = given[0].tensor, self._values[proto.output[0]].tensor
            if before and after and before.size != after.size:
                raise self._misfit(node, f"it makes {shape_text(after.shape)}")
        return node

    def nodes(self) -> Iterator[Node]:
        for index, proto in enumerate(self._model.graph.node):
            yield self._resolve(proto, index)
