"""What both readers produce, and how a case's id is spelt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

Shape = tuple[int, ...]
Cases = list[str]

FLOATS = ("bfloat16", "float16", "float32", "float64")
FLOAT8S = ("float8_e4m3fn", "float8_e5m2")
# From narrow to wide, which is the order of promotion.
DTYPES = ("bool", "uint8", "int8", "int32", "int64", *FLOAT8S, *FLOATS)
_WITH_FLOAT8 = ("cast", "identity", "transpose", "concat", "slice", "scaled_mm")


class BadInput(Exception):
    """The file or an argument cannot be used. The message gives the cause and the remedy."""


class Unmapped(Exception):
    """No case does the work of this call. The message says why."""


@dataclass(frozen=True)
class Tensor:
    shape: Shape
    dtype: str
    strides: Shape | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def shaped(self, *shape: int) -> "Tensor":
        return Tensor(shape, self.dtype)

    def typed(self, dtype: str) -> "Tensor":
        return Tensor(self.shape, dtype, self.strides)

    def memory_order(self) -> list[int]:
        """Its axes, from the one with the longest stride."""
        strides, axes = self.strides, range(self.rank)
        return sorted(axes, key=lambda axis: -strides[axis]) if strides else list(axes)

    def _steps(self) -> list[tuple[int, int]]:
        """The stride and the size of each axis that has more than one element."""
        return [(step, size) for step, size in zip(self.strides or (), self.shape) if size > 1]

    def is_dense(self, order: Sequence[int]) -> bool:
        """Whether it is compact, with its axes in that order."""
        span = 1
        for axis in reversed(order):
            if self.strides and self.shape[axis] > 1 and self.strides[axis] != span:
                return False
            span *= self.shape[axis]
        return True

    def has_own_strides(self) -> bool:
        """False if it is compact, and also if elements share memory, which no case can state."""
        span = 1
        for step, size in sorted(self._steps()):
            if step < span:
                return False
            span += step * (size - 1)
        return self.size > 0 and not self.is_dense(range(self.rank))

    def axis(self, axis: int) -> int:
        """The same axis, counted from the front."""
        if not -self.rank <= axis < self.rank:
            raise Unmapped(f"a tensor of {self.rank} axes has no axis {axis}")
        return axis % self.rank


@dataclass
class Call:
    node: str
    source: str
    cases: Cases
    reason: str | None = None
    count: int = 1
    # A trace's times, for all of those calls.
    recorded_ns: float | None = None
    recorded_backward_ns: float | None = None
    # Whether the model took a gradient through the call.
    backward: bool = False
    # False if training would take none either, as in an optimizer.
    trains: bool = True


@dataclass
class Model:
    format: str
    views: int = 0
    notes: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)


def shape_text(shape: Sequence[object]) -> str:
    return "x".join(map(str, shape)) or "()"


def _text(value: object, dtype: str) -> str:
    if isinstance(value, Tensor):
        if value.dtype not in DTYPES:
            raise Unmapped(f"we have no dtype {value.dtype}")
        text = shape_text(value.shape) + ("" if value.dtype == dtype else f":{value.dtype}")
        return f"{text}:strides{_text(value.strides, dtype)}" if value.has_own_strides() else text
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return "(" + ",".join(_text(member, dtype) for member in value) + ")"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def case(op: str, dtype: str, /, **arguments: object) -> Cases:
    """One case's id, in a list so that cases join with +."""
    if dtype not in DTYPES:
        raise Unmapped(f"we have no dtype {dtype}")
    dtypes = [dtype, *(x.dtype for x in arguments.values() if isinstance(x, Tensor))]
    if op not in _WITH_FLOAT8 and any(each in FLOAT8S for each in dtypes):
        raise Unmapped(f"our {op} is not mapped for float8")
    words = ",".join(f"{key}={_text(value, dtype)}" for key, value in arguments.items())
    return [f"{op}({words})/{dtype}"]


def float_case(op: str, dtype: str, /, **arguments: object) -> Cases:
    if dtype not in FLOATS:
        raise Unmapped(f"our {op} does not take {dtype}")
    return case(op, dtype, **arguments)
