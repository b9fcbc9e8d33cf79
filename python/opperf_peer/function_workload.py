"""A user's callable on DLPack tensors, as a workload."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import function_tensors, user_files
from .case import Case, Group, Slot
from .provider import (
    BadProvider,
    Bound,
    Function,
    GpuTimer,
    Unsupported,
    Workload,
    Wrong,
    finishing,
    listed,
    require,
)


class Kernel(NamedTuple):
    name: str
    forward: Function
    on_torch: bool
    backward: Function | None = None
    convert: Function | None = None  # from our tensors to its own


def kernel_in(module: Any, name: str, forward: Function, on_torch: bool) -> Kernel:
    others = (getattr(module, other, None) for other in (name + "_backward", "from_dlpack"))
    return Kernel(name, forward, on_torch, *others)


def as_callable(value: Any) -> Any:
    """A subclass of `torch.autograd.Function` is called through `apply`."""
    is_function = isinstance(value, type) and hasattr(value, "_backward_cls")
    return value.apply if is_function else value


def signature_of(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(getattr(function, "forward", function))
    except (TypeError, ValueError):
        return None


def takes(signature: inspect.Signature, count: int, keywords: dict[str, Any]) -> bool:
    try:
        signature.bind(*range(count), **keywords)
    except TypeError:
        return False
    return True


def _convention(function: Function, case: Case, reads: int, writes: int) -> tuple[Any, int]:
    """The parameters that the function takes, and how many of its results."""
    if (signature := signature_of(function)) is None:
        return {}, 0
    own = signature.parameters
    takes_all = any(p.kind is p.VAR_KEYWORD for p in own.values())
    by_name = {n for n, p in own.items() if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    keywords = {k: v for k, v in case.params.items() if k in by_name or takes_all}
    if isinstance(function, np.ufunc) or inspect.ismethod(function) and not by_name:
        keywords = {}
    for count in range(reads, reads + writes + 1):
        if takes(signature, count, keywords):
            return keywords, count - reads
    named = f", and any of the keywords ({', '.join(case.params)})" if case.params else ""
    raise BadProvider(
        f"a function of {signature} does not fit {case.op}, which passes {reads} arguments, or "
        f"{reads + writes} with the results{named}{user_files.place_of(function)}"
    )


class FunctionWorkload(Workload):
    """Every call gets the same tensors, which are the worker's own."""

    may_remember_forward = True

    def __init__(self, case: Case, kernel: Kernel) -> None:
        super().__init__(case)
        require(not case.is_sparse, "DLPack has no sparse tensors")
        self.kernel = kernel
        self.on_torch = case.gpu is not None or kernel.on_torch
        self.kind = function_tensors.kind_for(case, self.on_torch)
        self.own: list[dict[int, Any]] = [{} for _ in Group]
        # What the function gets for each own tensor, or None if it must be converted at each call.
        self.arguments: list[dict[int, Any]] = [{} for _ in Group]
        self.passes: dict[bool, Bound] = {}
        self.output_count = 0
        self._armed_steps: Sequence[Function | None] = []
        self._forward_convention: tuple[Any, int] = ({}, 0)

    def arranged(self, inputs: list[Any]) -> list[Any]:
        """The function's arguments, from a tensor for each input."""
        return inputs

    def convention(self, function: Function, reads: int, writes: int) -> tuple[Any, int]:
        return _convention(function, self.case, reads, writes)

    def leaf(self, slot: Slot) -> Any:
        """The tensor at which the input's gradient is taken."""
        return self.own[Group.INPUTS][slot.position].detach().requires_grad_()

    def wanted(self, results: list[Any]) -> list[Any]:
        """Those of the forward call's results that are outputs."""
        return results

    def forward_steps(self, operands: list[Any], results: list[Any]) -> list[Function | None]:
        return self.kind.steps_for(operands, results)

    def in_slot_order(self, outputs: list[Any]) -> list[Any]:
        return outputs

    def shapes_for(self, group: Group, slot: Slot) -> list[tuple[int, ...]]:
        """Those that a result may have. A full reduction has (1,) here, and no axes elsewhere."""
        return [slot.shape, ()] if slot.shape == (1,) else [slot.shape]

    def load(self, group: Group, slot: Slot, memory: memoryview) -> None:
        if slot.position not in self.own[group]:
            self.own[group][slot.position] = self.kind.new(slot)
        self.tensors[group][slot.position] = self.own[group][slot.position]
        self.kind.copy(self.own[group][slot.position], self.kind.view_of(memory, slot))

    def store(self, tensor: Any, slot: Slot, memory: memoryview) -> None:
        self.kind.copy(self.kind.view_of(memory, slot), tensor)

    def memory(self, group: Group, slot: Slot) -> tuple[int, int] | None:
        tensor = self.tensors[group].get(slot.position)
        return None if tensor is None else self.kind.memory_of(tensor)

    def implementation(self, backward: bool) -> str:
        if backward and self.kernel.backward is None:
            return "autograd"
        return self.kernel.name + "_backward" * backward

    def explained(self, error: BaseException) -> BaseException:
        return user_files.explained(error)

    def gpu_timer(self) -> GpuTimer:
        timer: GpuTimer = function_tensors.torch_tensors().gpu_timer(self.case.gpu)
        return timer

    def bind(self, backward: bool) -> Bound:
        if self.case.is_random and not self.recorded:
            user_files.seed_all(self.seed)
        if backward and self.kernel.backward is None:
            return self._by_autograd()
        if backward not in self.passes:
            self.passes[backward] = self._pass_of(backward)
        if backward:
            if not self.tensors[Group.OUTPUTS]:
                self.passes[False].keep(
                    listed(finishing(self.passes[False].call, self._steps[False])())
                )
            for position, output in self.tensors[Group.OUTPUTS].items():
                if output is not (own := self.own[Group.OUTPUTS][position]):
                    self.kind.copy(own, output)
                    self.tensors[Group.OUTPUTS][position] = own
        return self.passes[backward]

    def arm(self, backward: bool, runs_forward: bool) -> Function:
        self._armed_steps = self._steps[backward]
        return super().arm(backward, runs_forward)

    def collect(self, results: Any) -> None:
        assert self._bound
        steps = self._bound.steps_for(listed(results))
        if any(step and not had for step, had in zip(steps, self._armed_steps)):
            raise Wrong("a call returned a view or a lazy result, where the first call had not")
        super().collect(results)

    def _places(self, group: Group, count: int | None = None) -> list[tuple[Group, Slot]]:
        return [(group, slot) for slot in self.case.slots[group][:count]]

    def _pass_of(self, backward: bool) -> Bound:
        writes = Group.IN_GRADS if backward else Group.OUTPUTS
        function = self.kernel.backward if backward else self.kernel.forward
        assert function
        count = self.output_count if backward else 0
        places = self._places(Group.OUT_GRADS, count)
        first, end = len(places), len(places) + len(self.case.inputs)
        places += self._places(Group.INPUTS) + self._places(Group.OUTPUTS, count)

        def spread(tensors: list[Any]) -> list[Any]:
            return tensors[:first] + self.arranged(tensors[first:end]) + tensors[end:]

        reads = len(spread([self.own[group][slot.position] for group, slot in places]))
        keywords, fills = self.convention(function, reads, len(self.own[writes]))
        if not backward:
            self._forward_convention = keywords, fills
        places += self._places(writes, fills)
        arguments = [self._argument(group, slot) for group, slot in places]
        operands = [self.own[group][slot.position] for group, slot in places]
        if (convert := self.kernel.convert) and any(argument is None for argument in arguments):

            def call() -> Any:
                return function(*spread(list(map(convert, operands))), **keywords)

        else:
            call = functools.partial(function, *spread(arguments), **keywords)

        def keep(results: list[Any]) -> None:
            kept = operands[-fills:] if fills else self._adopted(results, writes)
            self.keep(writes, kept)
            if not backward:
                self.output_count = len(kept)

        if fills:
            return Bound(call, keep)
        steps_for = self.kind.steps_for if backward else self.forward_steps
        return Bound(call, keep, functools.partial(steps_for, operands))

    def _record(self) -> tuple[list[Any], ...]:
        keywords, fills = self._forward_convention
        lack = f"there is no {self.kernel.name}_backward"
        require(self.on_torch and not fills and not self.kernel.convert, lack)
        torch = function_tensors.torch_tensors().torch
        inputs = dict(self.own[Group.INPUTS])
        for slot in self.case.inputs:
            if slot.updated:
                inputs[slot.position] = inputs[slot.position].clone()
        leaves = {slot.position: self.leaf(slot) for slot in self.case.in_grads}
        operands = [tensor for _, tensor in sorted((inputs | leaves).items())]
        with torch.enable_grad():
            try:
                results = listed(self.kernel.forward(*self.arranged(operands), **keywords))
            except RuntimeError as error:
                # The same call has worked without recording.
                reason = f"{lack}, and autograd cannot record it: {user_files.located(error)}"
                raise Unsupported(reason) from None
        if not self.tensors[Group.OUTPUTS]:
            self.keep(Group.OUTPUTS, self._adopted(results, Group.OUTPUTS))
        pairs = zip(self.in_slot_order(self.wanted(results)), self.case.out_grads)
        heads = {slot.position: x for x, slot in pairs if getattr(x, "requires_grad", False)}
        require(heads, f"{lack}, and autograd does not follow {self.kernel.name}")
        gradients = [self.own[Group.OUT_GRADS][i].reshape(x.shape) for i, x in heads.items()]
        return list(heads.values()), gradients, list(leaves.values()), operands

    def _by_autograd(self) -> Bound:
        self.recorded = self.recorded or self._record()
        heads, gradients, leaves, operands = self.recorded
        module = function_tensors.torch_tensors()

        def keep(found: list[Any]) -> None:
            for slot, gradient in zip(self.case.in_grads, found):
                if gradient is None:
                    raise Unsupported(f"autograd gives {self.kernel.name} no {slot.name}")
            self.keep(
                Group.IN_GRADS, [x.reshape(s.shape) for x, s in zip(found, self.case.in_grads)]
            )

        held = [*operands, *heads, *gradients]
        copiers = functools.partial(module.copiers, held, takes_any_order=True)
        return Bound(module.gradient_call(heads, gradients, leaves), keep, copiers)

    def _argument(self, group: Group, slot: Slot) -> Any:
        """The file's `from_dlpack` runs once if its tensor shows its memory, which new values are
        then written to. It never sees the values of a timed call ahead of the clock."""
        own = self.own[group]
        if self.kernel.convert is None:
            return own[slot.position]
        if slot.position not in self.arguments[group]:
            converted = self.kernel.convert(own[slot.position])
            shown = self.kind.shown_by(converted, own[slot.position])
            self.arguments[group][slot.position] = None if shown is None else converted
            if shown is not None:
                if self.tensors[group].get(slot.position) is own[slot.position]:
                    self.tensors[group][slot.position] = shown
                own[slot.position] = shown
        return self.arguments[group][slot.position]

    def _adopted(self, results: list[Any], group: Group) -> list[Any]:
        slots, backward = self.case.slots[group], group == Group.IN_GRADS
        place = user_files.place_of(self.kernel.backward if backward else self.kernel.forward)
        if not backward:
            results = self.wanted(results)
        elif len(results) == len(self.case.inputs):
            results = [results[slot.position] for slot in slots]
        least = len([slot for slot in slots if not slot.is_optional])
        if not least <= len(results) <= len(slots):
            name = self.implementation(backward)
            raise Wrong(f"{name} returned {len(results)} tensors, and not {least}{place}")
        tensors = []
        for slot, result in zip(slots, results if backward else self.in_slot_order(results)):
            if not function_tensors.is_tensor(result):
                kind = type(result).__name__
                raise Wrong(f"{slot.name} is a {kind}, which is no DLPack tensor{place}")
            tensor = self.kind.adopt(result)
            shape, dtype = tuple(tensor.shape), function_tensors.dtype_name(tensor)
            shapes = self.shapes_for(group, slot)
            if shape not in shapes or dtype != slot.dtype:
                wanted = f"{slot.dtype} {shapes[0]}"
                raise Wrong(f"{slot.name} is {dtype} {shape}, and not {wanted}{place}")
            tensors.append(tensor.reshape(slot.shape))
        return tensors
