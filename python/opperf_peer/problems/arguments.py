"""Takes a call's arguments apart into tensors and a description of the rest, and back."""

import collections
import sys
from typing import Any

import numpy as np

from ..function_tensors import dtype_name
from ..provider import BadProvider

Tree = list[dict[str, Any]]  # as JSON


def is_torch(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_array(value: Any) -> bool:
    return is_torch(value) or isinstance(value, np.ndarray)


def is_floating(tensor: Any) -> bool:
    return "float" in dtype_name(tensor)


def cast(tensor: Any, dtype: str) -> Any:
    if is_torch(tensor):
        return tensor.to(getattr(sys.modules["torch"], dtype))
    return tensor.astype(dtype, copy=False)


def _strides(tensor: Any) -> list[int]:
    if is_torch(tensor):
        return list(tensor.stride())
    return [stride // tensor.itemsize for stride in tensor.strides]


def strides_of(tensor: Any) -> list[int] | None:
    """In elements, and none for a compact tensor. None if they run backwards or overlap."""
    axes = [axis for axis in zip(_strides(tensor), tensor.shape) if axis[1] > 1]
    span, is_compact = 1, axes == sorted(axes, reverse=True)
    for stride, size in sorted(axes):
        if stride < span:
            return [] if 0 in tensor.shape else None
        is_compact &= stride == span
        span += stride * (size - 1)
    return [] if is_compact else [abs(stride) for stride in _strides(tensor)]


def outputs_among(results: list[Any], facts: dict[str, Any]) -> list[Any]:
    """Without `None`, and the inputs that the reference updates and hands back."""
    if len(results) == facts["result_count"] or not facts["kept"]:
        return [results[index] for index in facts["kept"]]
    return results


def take_apart(arguments: list[Any], names: list[str]) -> tuple[Tree, dict[str, Any]]:
    """A tensor that is given twice is one input. A broadcast one is as large as its memory."""
    tensors: dict[str, Any] = {}
    seen: dict[int, dict[str, Any]] = {}

    def node_of(value: Any, name: str) -> dict[str, Any]:
        if is_array(value):
            if id(value) not in seen:
                seen[id(value)] = tensor_node(value, name)
            return seen[id(value)]
        if isinstance(value, list | tuple):
            members = [node_of(member, f"{name}{i}") for i, member in enumerate(value)]
            if hasattr(value, "_fields"):
                return {"tuple": members, "fields": value._fields}
            return {"tuple" if isinstance(value, tuple) else "list": members}
        if isinstance(value, dict):
            return {
                "dict": {key: node_of(member, f"{name}.{key}") for key, member in value.items()}
            }
        if type(value).__name__ == "dtype" and str(value).startswith("torch."):
            return {"dtype": str(value).removeprefix("torch.")}
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or isinstance(value, int | float | str):
            return {"value": value}
        kind = type(value).__name__
        raise BadProvider(f"the input {name} is a {kind}, and not a tensor, a number or text")

    def tensor_node(value: Any, name: str) -> dict[str, Any]:
        if is_torch(value) and str(value.layout) != "torch.strided":
            raise NotImplementedError(f"{name} is sparse, and a problem's tensors are dense")
        node: dict[str, Any] = {"tensor": len(tensors)}
        repeats = [stride == 0 and size > 1 for stride, size in zip(_strides(value), value.shape)]
        if any(repeats):
            node["broadcast"] = list(value.shape)
            value = value[tuple(slice(1) if repeated else slice(None) for repeated in repeats)]
        tensors[name + "_" * (name in tensors)] = value
        return node

    names = names + [f"input{i}" for i in range(len(names), len(arguments))]
    return [node_of(value, name) for value, name in zip(arguments, names)], tensors


def put_together(tree: Tree, tensors: list[Any]) -> list[Any]:
    def value_of(node: dict[str, Any]) -> Any:
        if "tensor" in node:
            tensor = tensors[node["tensor"]]
            if "broadcast" not in node:
                return tensor
            shape = node["broadcast"]
            return tensor.expand(shape) if is_torch(tensor) else np.broadcast_to(tensor, shape)
        if "dict" in node:
            return {key: value_of(member) for key, member in node["dict"].items()}
        if "dtype" in node:
            return getattr(sys.modules["torch"], node["dtype"])
        if "value" in node:
            return node["value"]
        members = [value_of(member) for member in node["list" if "list" in node else "tuple"]]
        if "fields" in node:
            return collections.namedtuple("Inputs", node["fields"])(*members)
        return members if "list" in node else tuple(members)

    return [value_of(node) for node in tree]
