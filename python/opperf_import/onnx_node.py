"""A node of an ONNX model, with what is known of its inputs and outputs."""

from dataclasses import dataclass, field
from typing import Any

from .model import Tensor, Unmapped


@dataclass
class Value:
    tensor: Tensor | None  # None if its shape is unknown
    is_constant: bool = False  # given the sizes of the model's inputs
    array: Any = None  # its elements, if they are known


@dataclass
class Node:
    name: str
    op: str  # with its domain, unless that is the default
    opset: int
    inputs: list[Value | None]
    outputs: list[Value | None]
    attributes: dict[str, Any] = field(default_factory=dict)

    def _value(self, i: int) -> Value | None:
        return self.inputs[i] if i < len(self.inputs) else None

    def has(self, i: int) -> bool:
        return self._value(i) is not None

    def is_constant(self, i: int) -> bool:
        value = self._value(i)
        return value is not None and value.is_constant

    def tensor(self, i: int) -> Tensor:
        value = self._value(i)
        if value is None or value.tensor is None:
            raise Unmapped(f"the shape of input {i} follows from data, or from an unknown operator")
        return value.tensor

    def output(self, i: int = 0) -> Tensor:
        value = self.outputs[i]
        if value is None or value.tensor is None:
            raise Unmapped("the shape of its output is not known before it runs")
        return value.tensor

    def scalar(self, i: int) -> float | None:
        value = self._value(i)
        if value is None or value.array is None or value.array.size != 1:
            return None
        return float(value.array.item())

    def ints(self, i: int, attribute: str) -> list[int]:
        """What older operator sets have as an attribute, and newer ones as an input."""
        value = self._value(i)
        if value is None:
            return list(self.attributes.get(attribute, ()))
        if value.array is None:
            raise Unmapped(f"its {attribute} are not known before it runs")
        return [int(number) for number in value.array.flat]

    def get(self, attribute: str, default: Any = None) -> Any:
        value = self.attributes.get(attribute, default)
        return value.decode(errors="replace") if isinstance(value, bytes) else value
