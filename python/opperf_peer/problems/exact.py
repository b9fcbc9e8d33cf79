"""A problem's reference as the harness consults it: it draws inputs, and gives the right results."""

import contextlib
from typing import Any

import numpy as np

from .. import function_tensors, user_files
from ..case import Case, Group, Slot
from ..provider import BadProvider, Bound, Workload, listed
from . import arguments, weights
from .instance import Instance, instance_of

WIDE = dict.fromkeys(("float32", "float16", "bfloat16"), "float64")


def widening(instance: Instance) -> Any:
    if not instance.facts["on_torch"]:
        return contextlib.nullcontext()
    return function_tensors.own_module("problems.dispatch").Widening(instance.facts["dtype"])


def gradients(heads: list[Any], seeds: list[Any], leaves: list[Any]) -> list[Any]:
    return list(function_tensors.torch_tensors().gradient_call(heads, seeds, leaves)())


class ExactWorkload(Workload):
    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self.instance = instance_of(case.problem)
        self.facts = self.instance.facts
        self.kind = function_tensors.kind_for(case, self.facts["on_torch"])
        self.is_wide = case.quantity == "values" and self.facts["widens"]
        self._graph: tuple[list[Any], list[Any]] = ([], [])

    def load(self, group: Group, slot: Slot, memory: memoryview) -> None:
        if group not in (Group.INPUTS, Group.OUT_GRADS) or slot.is_optional:
            return
        if group == Group.INPUTS:
            fact = self.facts["inputs"][slot.position]
            slot = slot._replace(strides=tuple(fact["strides"]))
        else:
            fact = self.facts["outputs"][slot.position]
        dtype = WIDE.get(fact["dtype"], fact["dtype"]) if self.is_wide else fact["dtype"]
        tensor = self.tensors[group][slot.position] = self.kind.new(slot._replace(dtype=dtype))
        self.kind.copy(tensor, self.kind.view_of(memory, slot))

    def store(self, tensor: Any, slot: Slot, memory: memoryview) -> None:
        tensor = self.kind.adopt(tensor).reshape(slot.shape)
        self.kind.copy(self.kind.view_of(memory, slot), arguments.cast(tensor, slot.dtype))

    def memory(self, group: Group, slot: Slot) -> tuple[int, int] | None:
        return None

    def implementation(self, backward: bool) -> str:
        return "reference"

    def explained(self, error: BaseException) -> BaseException:
        return user_files.explained(error)

    def gpu_timer(self) -> Any:
        return function_tensors.torch_tensors().gpu_timer(self.case.gpu)

    def bind(self, backward: bool) -> Bound:
        group = Group.IN_GRADS if backward else Group.OUTPUTS
        draws = self.case.quantity.startswith("inputs")
        call = self._draw if draws else self._backward if backward else self._forward
        return Bound(call, lambda results: self.keep(group, results))

    def _draw(self) -> list[Any]:
        instance, seed = self.instance, self.case.weights_seed
        tensors = list(instance.draw(self.seed, seed).tensors.values())
        own = weights.weights_of(instance.reference(seed))
        for name in self.facts["weights"]:
            if name in self.facts["files"]:
                tensors.append(instance.stored(name, own[name]))
            elif self.case.quantity == "inputs":
                tensors.append(own[name])
            else:
                tensors.append(weights.other_than(own[name], instance.problem.rebuilds))
        self._require_shapes("inputs", tensors)
        return tensors

    def _require_shapes(self, kind: str, tensors: list[Any]) -> None:
        found, known = [list(x.shape) for x in tensors], [x["shape"] for x in self.facts[kind]]
        if found != known:
            raise BadProvider(
                f"its {kind} have the shapes {found} now, and had {known} on other values; "
                "they must depend on the sizes alone"
            )

    def _computing(self) -> contextlib.ExitStack:
        stack = contextlib.ExitStack()
        stack.enter_context(np.errstate(all="ignore"))
        if self.facts["on_torch"]:
            torch = function_tensors.torch_tensors().torch
            stack.enter_context(torch.set_grad_enabled(bool(self.case.in_grads)))
        if self.is_wide:
            stack.enter_context(widening(self.instance))
        return stack

    def _forward(self) -> list[Any]:
        inputs, names = self.group(Group.INPUTS), self.facts["weights"]
        device = inputs[0].device if inputs and self.facts["on_torch"] else None
        dtypes = WIDE if self.is_wide else self.instance.dtypes
        function = self.instance.own_reference(self.case.weights_seed, dtypes, device)
        own = weights.weights_of(function)
        for i, name in enumerate(names, len(inputs) - len(names)):
            own[name].data = inputs[i]
            inputs[i] = own[name]
        for slot in self.case.in_grads:
            inputs[slot.position].requires_grad_()
        user_files.seed_all(self.seed)
        with self._computing():
            results = listed(function(*arguments.put_together(self.facts["tree"], inputs)))
        results = arguments.outputs_among(results, self.facts)
        if len(results) == len(self.facts["outputs"]):
            results = [results[output["index"]] for output in self.facts["outputs"]]
        self._require_shapes("outputs", results)
        self._graph = results, [inputs[slot.position] for slot in self.case.in_grads]
        return results

    def _backward(self) -> list[Any]:
        results, leaves = self._graph
        pairs = [
            pair for pair in zip(results, self.group(Group.OUT_GRADS)) if pair[0].requires_grad
        ]
        seeds = [seed.reshape(head.shape).to(head.dtype) for head, seed in pairs]
        with self._computing():
            found = gradients([head for head, _ in pairs], seeds, leaves)
        return [x.new_zeros(x.shape) if g is None else g.to_dense() for g, x in zip(found, leaves)]
