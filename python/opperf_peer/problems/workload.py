"""A side's answer to a problem, as a workload."""

import functools
from typing import Any

from .. import compiling, function_tensors, user_files
from ..case import Case, Group, Slot
from ..function_workload import (
    FunctionWorkload,
    Kernel,
    as_callable,
    kernel_in,
    signature_of,
    takes,
)
from ..provider import Function, require
from . import arguments, weights
from .answers import Answer
from .instance import Instance

# For modules that last as long as the process, whose values as they were built are soon gone.
_matches: dict[tuple[str, int], dict[str, str]] = {}
_own_dtypes: dict[int, str] = {}


class Built:
    """An answer that is ready for a case. All of the case's sets of operands share it."""

    def __init__(self, instance: Instance, answer: Answer, case: Case, compiles: bool) -> None:
        self.facts, self.answer = instance.facts, answer
        problem, function = instance.problem, as_callable(answer.value)
        is_fresh = isinstance(function, type) or function is None and problem.rebuilds
        user_files.seed_all(case.weights_seed)
        if function is None:
            function = as_callable(problem.reference(instance.variant))
        elif isinstance(function, type):
            function = problem.build(function, instance.variant)
        count, names = len(self.facts["tree"]), self.facts["weights"]
        signature = signature_of(function)
        self.takes_weights = (
            bool(names)
            and not weights.is_module(function)
            and (signature is not None and not takes(signature, count, {}))
        )
        # A plain function that is not given them must reach the reference's own.
        holder = function
        if names and not self.takes_weights and not weights.is_module(function):
            holder = instance.reference(case.weights_seed)
        self.seed = (
            case.weights_seed if is_fresh or problem.rebuilds else None
        )  # that it was built from
        self.weights = self._place(instance, holder, is_fresh, case)
        self._unreachable = self._unreachable_weights(instance, holder, case)
        on_torch = self.facts["on_torch"] if answer.on_torch is None else answer.on_torch
        require(on_torch or not compiles, "torch.compile is for a reference in PyTorch")
        function = compiling.compiled(function) if compiles else function
        self.kernel: Kernel = kernel_in(answer.module, answer.name, function, on_torch)

    def _unreachable_weights(self, instance: Instance, holder: Any, case: Case) -> list[str]:
        """Those that it may hold in a form of its own, such as transposed or folded."""
        held = [value for value in weights.tensors_in(holder) if arguments.is_floating(value)]
        if all(any(x is matched for matched in self.weights.values()) for x in held):
            return []
        theirs = weights.weights_of(instance.reference(case.weights_seed))
        # An answer that is built anew from the same seed gets the random ones that way.
        return [
            name
            for name in self.facts["weights"]
            if name not in self.weights
            and (not instance.problem.rebuilds or weights.is_constant(theirs[name]))
        ]

    def require_other_weights(self) -> None:
        names = ", ".join(self._unreachable)
        require(not names, f"other weights were not tried, as it has no plain copy of {names}")

    def _place(self, instance: Instance, holder: Any, is_fresh: bool, case: Case) -> dict[str, Any]:
        """Gives the module the case's dtype and device, and finds its tensor for each weight."""
        if not weights.is_module(holder):
            return {}
        key = instance.problem.path, id(holder)
        if is_fresh or key not in _matches:
            theirs = weights.weights_of(instance.reference(case.weights_seed))
            found = weights.match(theirs, weights.weights_of(holder), not instance.problem.rebuilds)
            _matches[key], _own_dtypes[id(holder)] = found, self.facts["own_dtype"]
        device = function_tensors.torch_tensors().device_of(case)
        weights.convert(holder, {_own_dtypes[id(holder)]: self.facts["dtype"]}, device)
        _own_dtypes[id(holder)] = self.facts["dtype"]
        own = weights.weights_of(holder)
        return {name: own[other] for name, other in _matches[key].items()}


class AnswerWorkload(FunctionWorkload):
    def __init__(self, case: Case, built: Built) -> None:
        super().__init__(case, built.kernel)
        self.built, self.facts = built, built.facts
        for slot in case.inputs:
            if slot.name in built.weights and slot.name in self.facts["weights"]:
                self.own[Group.INPUTS][slot.position] = (
                    built.weights[slot.name].detach().view(slot.shape)
                )

    def arranged(self, inputs: list[Any]) -> list[Any]:
        given = (
            inputs[len(inputs) - len(self.facts["weights"]) :] if self.built.takes_weights else []
        )
        return arguments.put_together(self.facts["tree"], inputs) + given

    def convention(self, function: Function, reads: int, writes: int) -> tuple[Any, int]:
        if self.built.answer.fills:
            return {}, len(self.facts["outputs"])
        return super().convention(function, reads, writes)

    def leaf(self, slot: Slot) -> Any:
        name = self.case.inputs[slot.position].name
        if name not in self.facts["weights"] or self.built.takes_weights:
            return super().leaf(slot)
        require(name in self.built.weights, f"it has no parameter that holds {name}")
        return self.built.weights[name].requires_grad_()

    def wanted(self, results: list[Any]) -> list[Any]:
        return arguments.outputs_among(results, self.facts)

    def forward_steps(self, operands: list[Any], results: list[Any]) -> list[Function | None]:
        """A result has the reference's layout. It may also be compact, unless all that the
        reference does is to change a layout."""
        steps: list[Function | None] = [None] * len(results)
        places, outputs = self.wanted(list(range(len(results)))), self.wanted(results)
        for place, step in zip(places, self.kind.steps_for(operands, outputs)):
            steps[place] = step
        if not self.on_torch or len(places) != len(self.facts["outputs"]):
            return steps
        tensors = function_tensors.torch_tensors()
        lazy = tensors.copiers(operands, outputs, takes_any_order=True)
        for output in self.facts["outputs"]:
            index, strides = output["index"], output["strides"]
            result = outputs[index]
            if lazy[index] or not arguments.is_torch(result) or [*result.shape] != output["shape"]:
                continue
            own = arguments.strides_of(result)
            axes = zip(result.stride(), strides, result.shape)
            fits = (strides or not own) and all(a == b or size == 1 for a, b, size in axes)
            fits = fits or (not own and self.facts["computes"])
            steps[places[index]] = None if fits else functools.partial(tensors.laid_out, strides)
        return steps

    def in_slot_order(self, outputs: list[Any]) -> list[Any]:
        facts = self.facts["outputs"]
        ordered = [outputs[output["index"]] for output in facts]
        if self.built.answer.value is not None or not self.on_torch:
            return ordered
        # A definition's reference need not round to the dtype that the definition states.
        return [arguments.cast(tensor, output["dtype"]) for tensor, output in zip(ordered, facts)]

    def shapes_for(self, group: Group, slot: Slot) -> list[tuple[int, ...]]:
        if group == Group.OUTPUTS:
            return [tuple(self.facts["outputs"][slot.position]["shape"])]
        return [slot.shape]
