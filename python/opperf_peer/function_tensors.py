"""The tensors that a user's function gets and returns: NumPy's or PyTorch's."""

import abc
import ctypes
import functools
import importlib.util
import math
import sys
from types import ModuleType
from typing import Any

import numpy as np

# By name, so that a file which patches NumPy does not reach them.
from numpy import asarray, copyto, from_dlpack, may_share_memory, ndarray

from .case import Case, Slot, in_numpy
from .provider import Function, require

_ALIGNMENT = 64
# Their arrays are written once `block_until_ready`, if they have it, returns.
_EAGER_LIBRARIES = ("jax", "jaxlib", "cupy")
_hidden: dict[str, ModuleType] = {}


def hide_package() -> None:
    """Takes the worker's modules out of `sys.modules`, where a user's file could patch them."""
    for name in list(sys.modules):
        if name.partition(".")[0] == __package__:
            _hidden[name] = sys.modules.pop(name)


@functools.cache
def own_module(name: str) -> Any:
    """One of the worker's modules that is loaded only if it is needed."""
    sys.modules.update(_hidden)
    try:
        return importlib.import_module("." + name, __package__)
    finally:
        hide_package()


def torch_tensors() -> Any:
    return own_module("torch_tensors")


def dtype_name(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def is_tensor(value: Any) -> bool:
    return hasattr(value, "__dlpack__") or isinstance(value, np.generic)


def _waited_for(result: Any) -> Any:
    """JAX returns its results before they are computed."""
    if hasattr(result, "block_until_ready"):
        result.block_until_ready()
    return result


class _Kind(abc.ABC):
    @abc.abstractmethod
    def adopt(self, result: Any) -> Any:
        """As a tensor of this kind, over the same memory."""

    @abc.abstractmethod
    def memory_of(self, tensor: Any) -> tuple[int, int] | None: ...

    @abc.abstractmethod
    def address_of(self, tensor: Any) -> int: ...

    @abc.abstractmethod
    def is_own(self, result: Any) -> bool: ...

    @abc.abstractmethod
    def copiers(self, operands: list[Any], results: list[Any]) -> list[Function | None]: ...

    def steps_for(self, operands: list[Any], results: list[Any]) -> list[Function | None]:
        """What each result needs, inside the timed call, before its values are really written."""
        foreign = [is_tensor(result) and not self.is_own(result) for result in results]
        adopted = [self.adopt(r) if is_foreign else r for r, is_foreign in zip(results, foreign)]
        steps = self.copiers(operands, adopted)
        for i, result in enumerate(results):
            if foreign[i]:
                steps[i] = self._step_for_foreign(result, steps[i])
        return steps

    def _step_for_foreign(self, result: Any, copier: Function | None) -> Function | None:
        if copier is None and type(result).__module__.partition(".")[0] in _EAGER_LIBRARIES:
            return _waited_for if hasattr(result, "block_until_ready") else None

        # Any other object may put off its work until it is exported.
        def step(value: Any) -> Any:
            tensor = self.adopt(_waited_for(value))
            return copier(tensor) if copier else tensor

        return step

    def shown_by(self, converted: Any, own: Any) -> Any:
        """A tensor over the memory of what `own` was converted to, or None if that is hidden."""
        if not is_tensor(converted):
            return None
        try:
            shown, again = self.adopt(converted), self.adopt(converted)
        except (BufferError, RuntimeError, TypeError):
            return None
        is_alike = (shown.shape, shown.dtype) == (own.shape, own.dtype)
        return shown if is_alike and self.address_of(shown) == self.address_of(again) else None


class Arrays(_Kind):
    def __init__(self, case: Case) -> None:
        dtypes = {slot.dtype for group in case.slots for slot in group}
        for dtype in dtypes:
            require(in_numpy(dtype), f"NumPy has no {dtype}; PyTorch's tensors do")

    def new(self, slot: Slot) -> Any:
        width = np.dtype(slot.dtype).itemsize
        last = sum((size - 1) * stride for size, stride in zip(slot.shape, slot.strides))
        block = np.empty(max(math.prod(slot.shape), last + 1) * width + _ALIGNMENT, np.uint8)
        strides = tuple(stride * width for stride in slot.strides) or None
        return ndarray(slot.shape, slot.dtype, block, -block.ctypes.data % _ALIGNMENT, strides)

    def view_of(self, memory: Any, slot: Slot) -> Any:
        return ndarray(slot.shape, slot.dtype, memory)

    def copy(self, target: Any, source: Any) -> None:
        if not target.flags.writeable:
            # JAX exports its memory so. It is compact, and ours in all but name.
            memory = (ctypes.c_ubyte * target.nbytes).from_address(self.address_of(target))
            target = ndarray(target.shape, target.dtype, memoryview(memory))
        copyto(target, source)

    def is_own(self, result: Any) -> bool:
        return isinstance(result, ndarray | np.generic)

    def adopt(self, result: Any) -> Any:
        return asarray(result) if self.is_own(result) else from_dlpack(result)

    def address_of(self, tensor: Any) -> int:
        return int(tensor.__array_interface__["data"][0])

    def memory_of(self, tensor: Any) -> tuple[int, int] | None:
        return (self.address_of(tensor), tensor.nbytes) if tensor.flags.c_contiguous else None

    def copiers(self, operands: list[Any], results: list[Any]) -> list[Function | None]:
        steps: list[Function | None] = []
        taken = list(operands)
        for result in results:
            if not isinstance(result, ndarray):
                steps.append(None)
                continue
            plain = asarray(result)
            is_lazy = not plain.flags.c_contiguous or any(may_share_memory(plain, a) for a in taken)
            steps.append(ndarray.copy if is_lazy else None)
            taken.append(plain)
        return steps


class Tensors(_Kind):
    def __init__(self, case: Case) -> None:
        require(importlib.util.find_spec("torch"), "on a GPU the tensors are PyTorch's; install it")
        self._module = torch_tensors()
        self._torch = self._module.torch
        self.new = functools.partial(self._module.new, device=self._module.device_of(case))
        self.view_of = self._module.view_of

    def copy(self, target: Any, source: Any) -> None:
        target.copy_(source)

    def is_own(self, result: Any) -> bool:
        return isinstance(result, self._torch.Tensor | np.generic)

    def adopt(self, result: Any) -> Any:
        if isinstance(result, self._torch.Tensor):
            return result.detach()
        return self._torch.from_dlpack(asarray(result) if self.is_own(result) else result)

    def address_of(self, tensor: Any) -> int:
        return int(tensor.data_ptr())

    def memory_of(self, tensor: Any) -> tuple[int, int] | None:
        span: tuple[int, int] | None = self._module.memory_of(tensor)
        return span

    def copiers(self, operands: list[Any], results: list[Any]) -> list[Function | None]:
        steps: list[Function | None] = self._module.copiers(operands, results)
        return steps


def kind_for(case: Case, on_torch: bool) -> Arrays | Tensors:
    return Tensors(case) if on_torch else Arrays(case)
