"""What the sides share that compile a case once, and run it on memory that stays in place."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from time import monotonic_ns
from typing import Any, NamedTuple, TypeVar

import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16; both frameworks bring it)
import numpy as np

from .case import Case, Group, Slot
from .provider import Function, Workload, Wrong, require

Array = Any
_ALIGNMENT = 64
_Value = TypeVar("_Value")
_latest: dict[str, Any] = {}


class Conversion(NamedTuple):
    """Not timed: turns an input into the operand that a program would hold, such as a mask."""

    dtype: str
    function: Function


AS_MASK = Conversion("bool", lambda values: values != 0)


def as_index(dtype: str, size: int, mode: str = "clip") -> Conversion:
    if mode == "wrap":
        return Conversion(dtype, lambda values: values.astype(np.int64) % size)
    return Conversion(dtype, lambda values: np.clip(values.astype(np.float64), 0, size - 1))


class Table(dict[str, Function]):
    """The builder of each operator."""

    def maps(self, *names: str) -> Callable[[Function], Function]:
        def add(builder: Function) -> Function:
            self.update(dict.fromkeys(names, builder))
            return builder

        return add


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    block = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, block, -block.ctypes.data % _ALIGNMENT)


def once_per_case(case: Case, build: Callable[[Case], _Value]) -> _Value:
    """For all sets of operands, and for later turns, until another case comes."""
    key = repr((case.op, case.params, case.slots))
    if key not in _latest:
        _latest.clear()
        _latest[key] = build(case)
    value: _Value = _latest[key]
    return value


def _view_of(memory: memoryview, slot: Slot) -> Array:
    return np.ndarray(slot.shape, slot.dtype, memory)


class CompiledWorkload(Workload):
    """The framework reads NumPy's memory, in which the worker renews the values."""

    def __init__(self, case: Case, side: str, table: Table) -> None:
        super().__init__(case)
        require(case.gpu is None, f"the side {side} runs on the CPU only")
        require(case.op in table, f"the side {side} does not map {case.op}")
        require(not case.is_sparse, f"the side {side} has no sparse tensors")
        require(not any(slot.strides for slot in case.inputs), f"the side {side} has no strides")
        self._side = side
        self._buffers: dict[tuple[Group, int], Array] = {}
        self._converted: dict[int, Array] = {}

    def buffer(self, group: Group, slot: Slot) -> Array:
        if (group, slot.position) not in self._buffers:
            self._buffers[group, slot.position] = aligned(slot.shape, slot.dtype)
        return self._buffers[group, slot.position]

    def holds(self, group: Group, slot: Slot) -> bool:
        """Whether calls use the slot's buffer. Other results are the framework's own."""
        return group in (Group.INPUTS, Group.OUT_GRADS)

    def load(self, group: Group, slot: Slot, memory: memoryview) -> None:
        if self.holds(group, slot):
            tensor = self.tensors[group][slot.position] = self.buffer(group, slot)
            np.copyto(tensor, _view_of(memory, slot))
        else:
            self.tensors[group].pop(slot.position, None)

    def memory(self, group: Group, slot: Slot) -> tuple[int, int] | None:
        if not self.holds(group, slot):
            return None
        return self.buffer(group, slot).ctypes.data, slot.bytes

    def store(self, tensor: Any, slot: Slot, memory: memoryview) -> None:
        values = np.asarray(tensor)
        # Masks and indices are timed in the dtypes that the framework has for them.
        fits = values.dtype.name in (slot.dtype, "bool", "int32", "int64")
        if not fits or values.size != math.prod(slot.shape):
            found = f"{values.dtype} {values.shape}"
            raise Wrong(f"{slot.name} is {found}, and not {slot.dtype} {slot.shape}")
        np.copyto(_view_of(memory, slot), values.reshape(slot.shape), casting="unsafe")

    def operands(self, conversions: Mapping[int, Conversion]) -> list[Array]:
        """The inputs with their present values, at the same addresses each time."""
        arrays = self.group(Group.INPUTS)
        for position, (dtype, convert) in conversions.items():
            if position not in self._converted:
                self._converted[position] = aligned(arrays[position].shape, dtype)
            self._converted[position][...] = convert(arrays[position])
            arrays[position] = self._converted[position]
        return arrays

    def keep_forward(self, results: list[Any], updated: tuple[int, ...]) -> None:
        """The last results are the new values of the inputs at those positions."""
        count = len(results) - len(updated)
        self.keep(Group.OUTPUTS, results[:count])
        for position, values in zip(updated, results[count:]):
            np.copyto(self.tensors[Group.INPUTS][position], np.asarray(values))

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        start = monotonic_ns()
        yield
        self.compile_ns += monotonic_ns() - start

    def implementation(self, backward: bool) -> str:
        return self._side
