"""Runs a reference once, to find what it takes, gives and costs."""

import contextlib
import math
import sys
from typing import Any

import numpy as np

from .. import function_tensors, user_files
from ..case import in_numpy
from ..function_tensors import dtype_name
from ..provider import BadProvider, listed, require
from . import arguments, exact, weights
from .instance import Instance

_DTYPES = (
    "float32 float64 float16 bfloat16 float8_e4m3fn float8_e5m2 int8 uint8 int32 int64 bool"
).split()


def _bytes(tensor: Any) -> int:
    return int(math.prod(tensor.shape) * tensor.dtype.itemsize)


def _copy(tensor: Any, dtype: str, device: Any) -> Any:
    if not arguments.is_torch(tensor):
        return tensor.astype(dtype)
    return arguments.cast(tensor.detach().to(device, copy=True), dtype)


def _state(tensor: Any) -> Any:
    """It changes when the tensor is written to."""
    return tensor._version if arguments.is_torch(tensor) else hash(tensor.tobytes())


def _is_whole(tensor: Any) -> bool:
    """Such as a mask, or labels, for which nobody wants a gradient."""
    return not tensor.is_meta and bool((tensor == tensor.round()).all())


class Rehearsal:
    """Completes the instance's facts. On the device `meta`, PyTorch computes only shapes."""

    def __init__(self, instance: Instance, device: str) -> None:
        self.instance, self.facts, self.device = instance, instance.facts, device
        self.notes: list[str] = []
        self.flops = self.backward_flops = self.largest_bytes = 0
        self.is_random = False
        self.operands: dict[str, Any] = {}
        self.results: list[Any] = []
        self.updated: set[str] = set()
        torch = sys.modules.get("torch")
        with torch.device("meta") if torch and device == "meta" else contextlib.nullcontext():
            self.drawn = instance.draw(0, 0)
        self.own_weights = weights.weights_of(instance.reference(0))
        self.tensors = self.drawn.tensors | self.own_weights
        self._choose_dtype()

    def _choose_dtype(self) -> None:
        if not self.tensors:
            raise BadProvider("its inputs hold no tensor")
        kinds = {arguments.is_torch(tensor) for tensor in self.tensors.values()}
        if len(kinds) > 1:
            raise BadProvider("its inputs mix NumPy's arrays with PyTorch's tensors")
        floating = list(filter(arguments.is_floating, self.tensors.values()))
        own = dtype_name((floating or list(self.tensors.values()))[0])
        dtype = self.facts["asked_dtype"] or own
        self.facts.update(on_torch=kinds.pop(), own_dtype=own, dtype=dtype, tree=self.drawn.tree)
        require(dtype == own or floating and "float" in dtype, f"its inputs are {own}, not {dtype}")
        require(self.facts["on_torch"] or in_numpy(dtype), f"NumPy has no {dtype}")
        require(self.facts["on_torch"] or "cuda" not in self.device, "NumPy has no GPU")

    def _dtype_for(self, name: str, dtype: str) -> str:
        dtype = self.instance.dtypes.get(dtype, dtype)
        require(dtype in _DTYPES, f"{name} is {dtype}, and opperf has {', '.join(_DTYPES)}")
        return dtype

    def _operands(self, dtypes: dict[str, str]) -> tuple[Any, dict[str, Any]]:
        function = self.instance.own_reference(0, dtypes, self.device)
        tensors = {
            name: _copy(tensor, dtypes.get(dtype_name(tensor), dtype_name(tensor)), self.device)
            for name, tensor in self.drawn.tensors.items()
        }
        return function, tensors | weights.weights_of(function)

    def _call(self, function: Any, tensors: dict[str, Any]) -> list[Any]:
        with np.errstate(all="ignore"):
            results = listed(
                function(*arguments.put_together(self.drawn.tree, [*tensors.values()]))
            )
        return arguments.outputs_among(results, self.facts) if "kept" in self.facts else results

    def _keep_outputs(self, function: Any) -> None:
        updated = [self.operands[name] for name in self.updated - self.own_weights.keys()]
        # A definition's solutions are given all the outputs that it declares.
        omitted = [None] if self.instance.problem.declared_outputs() else [None, *updated]
        kept = [i for i, x in enumerate(self.results) if not any(x is y for y in omitted)]
        self.facts.update(kept=kept, result_count=len(self.results))
        self.results = [self.results[index] for index in kept]
        place = user_files.place_of(function)
        for result in self.results or ([] if updated else [None]):
            if not arguments.is_array(result) and not isinstance(result, np.generic):
                kind = type(result).__name__
                raise BadProvider(f"the reference returned a {kind}, and not a tensor{place}")

    def _counting(self) -> Any:
        if not self.facts["on_torch"]:
            return contextlib.nullcontext()
        return function_tensors.own_module("problems.dispatch").Counting()

    def bytes(self) -> int:
        """Of the inputs, and of the largest tensor that is made from them."""
        return self.largest_bytes + sum(_bytes(x) for x in self.operands.values())

    def forward(self) -> None:
        function, self.operands = self._operands(self.instance.dtypes)
        for name, tensor in self.operands.items():
            self._dtype_for(name, dtype_name(tensor))
        before = {name: _state(tensor) for name, tensor in self.operands.items()}
        numpy_state = np.random.get_state()[1:3]  # type: ignore[index]
        with self._counting() as counted:
            self.results = self._call(function, self.operands)
        self.updated = {name for name, x in self.operands.items() if _state(x) != before[name]}
        self._keep_outputs(function)
        self.is_random = str(np.random.get_state()[1:3]) != str(numpy_state)  # type: ignore[index]
        self.largest_bytes = max(map(_bytes, self.results), default=0)
        if counted:
            self.flops, self.is_random = counted.flops, self.is_random or counted.is_random
            self.largest_bytes = max(self.largest_bytes, counted.largest_bytes)

    def _differentiable(self) -> tuple[set[str], set[int]]:
        """The inputs and the results between which autograd finds a way."""
        if not self.facts["on_torch"] or self.updated - self.own_weights.keys():
            return set(), set()
        drawn = {k: x for k, x in self.drawn.tensors.items() if arguments.is_floating(x)}
        drawn = {k: x for k, x in drawn.items() if "float8" not in dtype_name(x)}
        wanted = [k for k, x in drawn.items() if x.requires_grad]
        wanted = wanted or [k for k, x in drawn.items() if not _is_whole(x)]
        wanted += [name for name, tensor in self.own_weights.items() if tensor.requires_grad]
        function, tensors = self._operands(self.instance.dtypes)
        leaves = [tensors[name].requires_grad_() for name in wanted]
        try:
            with sys.modules["torch"].enable_grad():
                results = self._call(function, tensors)
            heads = {i: x for i, x in enumerate(results) if x.requires_grad}
            if not heads or not leaves:
                return set(), set()
            seeds = [x.new_ones(x.shape) for x in heads.values()]
            with self._counting() as counted:
                found = exact.gradients(list(heads.values()), seeds, leaves)
        except RuntimeError as error:
            self.notes.append(f"autograd cannot follow the reference: {user_files.located(error)}")
            return set(), set()
        self.backward_flops = counted.flops
        return {name for name, x in zip(wanted, found) if x is not None}, set(heads)

    def _widens(self) -> bool:
        try:
            function, tensors = self._operands(exact.WIDE)
            with exact.widening(self.instance):
                shapes = [x.shape for x in self._call(function, tensors)]
            reason = "" if shapes == [x.shape for x in self.results] else "it gives other shapes"
        except Exception as error:
            reason = user_files.located(error)
        if reason:
            self.notes.append(f"the reference runs in the case's dtype, as float64 fails: {reason}")
        return not reason

    def _input(self, name: str, has_gradient: bool) -> dict[str, Any]:
        tensor, is_weight = self.tensors[name], name in self.own_weights
        strides = [] if is_weight else arguments.strides_of(tensor)
        if strides is None:
            self.notes.append(f"{name} is made compact, since its strides overlap or run backwards")
        is_kept = name in self.instance.problem.as_drawn
        return {
            "name": name,
            "shape": list(tensor.shape),
            "dtype": dtype_name(self.operands[name]),
            "strides": strides or [],
            "gradient": has_gradient,
            "updated": name in self.updated,
            "role": "weight" if is_weight else "as_drawn" if is_kept else "value",
            "is_stored": name in self.facts["files"],
        }

    def _strides(self, result: Any) -> list[int]:
        """Compact for a view of an input or one with gaps, as a timed call makes those."""
        if not arguments.is_torch(result):
            return []
        is_view = any(x is result or x is result._base for x in self.operands.values())
        has_gaps = result.untyped_storage().nbytes() != _bytes(result)
        return [] if is_view or has_gaps else arguments.strides_of(result) or []

    def describe(self, with_backward: bool) -> None:
        """Follows `forward`."""
        if unknown := set(self.instance.problem.as_drawn) - set(self.tensors):
            raise BadProvider(
                f"as_drawn names {min(unknown)}; the inputs are {', '.join(self.tensors)}"
            )
        leaves, heads = self._differentiable() if with_backward else (set(), set())
        # What a module keeps from call to call is its own affair.
        names = [name for name in self.tensors if name not in self.updated & set(self.own_weights)]
        declared = self.instance.problem.declared_outputs()
        if declared and len(declared) != len(self.results):
            raise BadProvider(
                f"the reference gives {len(self.results)} outputs, not {len(declared)}"
            )
        outputs = []
        for i, result in enumerate(self.results):
            name, dtype = "output" + str(i) * (len(self.results) > 1), dtype_name(result)
            if declared:
                name, dtype = list(declared.items())[i]
                dtype = self._dtype_for(name, dtype)
            require(dtype in _DTYPES, f"{name} is {dtype}, and opperf has {', '.join(_DTYPES)}")
            outputs.append(
                {"name": name, "shape": list(result.shape), "dtype": dtype, "index": i}
                | {"gradient": bool(leaves) and i in heads, "strides": self._strides(result)}
            )
        self.facts.update(
            inputs=[self._input(name, name in leaves) for name in names],
            outputs=sorted(outputs, key=lambda output: not output["gradient"]),
            weights=[name for name in names if name in self.own_weights],
            widens=self._widens(),
            computes=self.flops > 0,
        )
