"""Runs the calls of the table as a workload."""

import functools
import importlib
import warnings
from typing import Any

import torch

from .. import torch_tensors
from ..case import Case, Group, Slot
from ..provider import (
    Bound,
    Function,
    GpuTimer,
    Provider,
    Unsupported,
    Workload,
    Wrong,
    fastest_of,
    listed,
    overhead_ns,
    reason_of,
    require,
)
from .sparse import CONVERSIONS
from .table import TABLE, Call, Tensor

_FAMILIES = """activation attention elementwise experts indexing layers linalg loss norm optimizer quantized
reduction sampling sequence shape vision"""
for _family in _FAMILIES.split():
    importlib.import_module("." + _family, __package__)

_NO_KERNEL = ("not implemented", "not supported", "only support", "does not support")


# The index of the fastest way to write a call, by the case and the pass.
_choices: dict[str, int] = {}


def _copiers(operands: list[Any]) -> Function:
    """A fresh result may have its axes in any order in memory."""
    return functools.partial(torch_tensors.copiers, operands, takes_any_order=True)


def _needs_gradient(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


def _cut(values: list[Any]) -> list[Any]:
    """The same values, at which a new graph starts."""
    return [x.detach().requires_grad_() if _needs_gradient(x) else x for x in values]


def _carried(tensors: list[Any], gradients: Any, to: list[Any]) -> list[tuple[Tensor, Tensor]]:
    """Takes gradients back through an untimed conversion. Pairs each of `to` that has one."""
    pairs = [
        (tensor, gradient.reshape(tensor.shape) if gradient.shape != tensor.shape else gradient)
        for tensor, gradient in zip(tensors, gradients)
        if _needs_gradient(tensor) and gradient is not None
    ]
    require(pairs, "in PyTorch the result has no gradient")
    sources = list(filter(_needs_gradient, to))
    found = torch_tensors.gradient_call([x for x, _ in pairs], [g for _, g in pairs], sources)()
    return [(x, gradient) for x, gradient in zip(sources, found) if gradient is not None]


class TorchWorkload(Workload):
    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self.device = torch_tensors.device_of(case)
        builder = TABLE.get(f"sparse {case.op}" if case.is_sparse else case.op)
        if builder is None:
            raise Unsupported(f"no PyTorch call stands for {'sparse ' * case.is_sparse}{case.op}")
        call = builder(case)
        self.call = call if isinstance(call, Call) else Call(call)

    def load(self, group: Group, slot: Slot, memory: memoryview) -> None:
        tensors = self.tensors[group]
        if group in (Group.OUTPUTS, Group.IN_GRADS):
            tensors.pop(slot.position, None)
            return
        if slot.storage != "default":
            dense = torch_tensors.view_of(memory, slot).to(self.device, copy=True)
            tensors[slot.position] = CONVERSIONS[slot.storage](dense)
            return
        if slot.position not in tensors:
            tensors[slot.position] = torch_tensors.new(slot, self.device)
        tensors[slot.position].copy_(torch_tensors.view_of(memory, slot))

    def memory(self, group: Group, slot: Slot) -> tuple[int, int] | None:
        if group in (Group.OUTPUTS, Group.IN_GRADS):
            return None
        tensor = self.tensors[group][slot.position]
        return torch_tensors.memory_of(tensor if slot.storage == "default" else tensor.values())

    def store(self, tensor: Tensor, slot: Slot, memory: memoryview) -> None:
        target = torch_tensors.view_of(memory, slot)
        # Masks and indices are timed in the dtypes that PyTorch has for them.
        fits = tensor.dtype in (target.dtype, torch.bool, torch.int64)
        if not fits or tensor.numel() != target.numel():
            found = f"{tensor.dtype} {tuple(tensor.shape)}"
            raise Wrong(f"{slot.name} is {found}, and not {slot.dtype} {slot.shape}")
        target.copy_(tensor.to_dense().reshape(slot.shape))

    def stored_elements(self, tensor: Tensor) -> int:
        if tensor.layout == torch.sparse_coo:
            return int(tensor.coalesce().values().numel())
        if tensor.layout == torch.sparse_csr:
            return int(tensor.values().numel())
        return int(tensor.count_nonzero())  # the gradient of an input that is dense here

    def _operands(self, inputs: list[Tensor]) -> list[Any]:
        operands = self.call.operands(*inputs) if self.call.operands else inputs
        return list(operands) if isinstance(operands, list | tuple) else [operands]

    def _ours(self, results: list[Tensor]) -> list[Tensor]:
        return listed(self.call.results(*results)) if self.call.results else results

    def bind(self, backward: bool) -> Bound:
        if backward:
            return self._bind_backward()
        return self._bind_forward(self._fastest(backward))

    def _fastest(self, backward: bool) -> Function:
        """Of the ways to write the call. The choice is made once for a case and a pass."""
        ways = (self.call.function, *self.call.alternatives)
        key = repr((self.case.op, self.case.params, self.case.inputs, self.case.gpu, backward))
        if len(ways) > 1 and key not in _choices:
            calls = [
                (
                    self._bind_gradient(self._record(way)) if backward else self._bind_forward(way)
                ).call
                for way in ways
            ]
            _choices[key] = fastest_of(
                calls, self.gpu_timer() if self.device.type != "cpu" else None
            )
        return ways[_choices.get(key, 0)]

    def _bind_forward(self, function: Function) -> Bound:
        operands = self._operands(self.group(Group.INPUTS))
        _seed(self.case, self.seed)
        return Bound(
            functools.partial(function, *operands),
            lambda results: self.keep(Group.OUTPUTS, self._ours(results)),
            _copiers([] if self.call.in_place else operands),
        )

    def _record(self, function: Function) -> tuple[list[Any], ...]:
        case = self.case
        require(not self.call.other_gradient, self.call.other_gradient)
        inputs = [
            tensor.clone() if slot.updated else tensor.detach().to_dense()
            for slot, tensor in zip(case.inputs, self.group(Group.INPUTS))
        ]
        wanted = [inputs[slot.position] for slot in case.in_grads]
        for tensor in wanted:
            tensor.requires_grad_(tensor.is_floating_point())
        with torch.enable_grad():
            held = self._operands(inputs)
            operands = _cut(held)
            _seed(case, self.seed)  # for the mask that the forward pass drew
            results = listed(function(*operands))
            ends = _cut(results)
            ours = self._ours(ends)
        return wanted, held, operands, results, ends, ours

    def _bind_backward(self) -> Bound:
        self.recorded = self.recorded or self._record(self._fastest(backward=True))
        if not self.tensors[Group.OUTPUTS]:
            self.keep(Group.OUTPUTS, [tensor.detach() for tensor in self.recorded[-1]])
        return self._bind_gradient(self.recorded)

    def _bind_gradient(self, recorded: Any) -> Bound:
        wanted, held, operands, results, ends, ours = recorded
        given = dict(_carried(ours, self.group(Group.OUT_GRADS), ends))
        heads = [result for result, end in zip(results, ends) if end in given]
        gradients = [given[end] for end in ends if end in given]

        def keep(found: list[Any]) -> None:
            known = dict(_carried(list(filter(_needs_gradient, held)), found, wanted))
            # An input that PyTorch's call does not use has a gradient of zeros.
            self.keep(
                Group.IN_GRADS, [known[x] if x in known else torch.zeros_like(x) for x in wanted]
            )

        return Bound(
            torch_tensors.gradient_call(heads, gradients, filter(_needs_gradient, operands)),
            keep,
            _copiers([*operands, *results, *gradients]),
        )

    def implementation(self, backward: bool) -> str:
        return "torch"

    def explained(self, error: BaseException) -> BaseException:
        """PyTorch often says only in words that it lacks a dtype or a derivative."""
        words = str(error).lower()
        if isinstance(error, RuntimeError) and any(phrase in words for phrase in _NO_KERNEL):
            return Unsupported(reason_of(Unsupported(f"PyTorch: {error}")))
        return error

    def gpu_timer(self) -> GpuTimer:
        return torch_tensors.gpu_timer(self.case.gpu)


def _seed(case: Case, seed: int) -> None:
    if not case.is_random:
        return
    torch.default_generator.manual_seed(seed)
    if case.gpu is not None:
        torch.cuda.manual_seed(seed)


def open_provider() -> Provider:
    torch_tensors.set_up()
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    warnings.simplefilter("ignore")
    return Provider(
        torch_tensors.libraries,
        lambda: sorted({name.removeprefix("sparse ") for name in TABLE}),
        lambda: overhead_ns(functools.partial(torch.relu, torch.ones(1))),
        TorchWorkload,
    )
