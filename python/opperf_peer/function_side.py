"""The side `FILE.py:FUNCTION`: any callable on DLPack tensors, as an operator."""

import functools
import importlib.util
import inspect
import os
import sys
import traceback
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import function_tensors, process
from .case import Case, Group, Slot
from .provider import (
    BadProvider,
    Bound,
    Function,
    GpuTimer,
    Provider,
    Unsupported,
    Workload,
    Wrong,
    finishing,
    listed,
    overhead_ns,
    reason_of,
    require,
)

_FRAMEWORKS = ("torch", "triton", "jax", "cupy", "numba", "scipy")


def _import(path: str) -> types.ModuleType:
    # As for a script, the file can import its neighbours.
    sys.path.insert(0, os.path.dirname(path))
    name = os.path.basename(path).removesuffix(".py")
    spec = importlib.util.spec_from_file_location(f"{name}_" if name in sys.modules else name, path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.argv, arguments = [path], sys.argv
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise BadProvider(
            f"{sys.executable} cannot import the file: {_located(error, path)}"
        ) from error
    finally:
        sys.argv = arguments
    return module


def _located(error: BaseException, path: str) -> str:
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
    return reason_of(error) + (f" ({os.path.basename(path)}, line {lines[-1]})" if lines else "")


def _convention(function: Function, case: Case, reads: int, writes: int) -> tuple[Any, int]:
    """The parameters that the function takes, and how many of its results."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return {}, 0
    own = signature.parameters
    takes_all = any(p.kind is p.VAR_KEYWORD for p in own.values())
    by_name = {n for n, p in own.items() if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    keywords = {k: v for k, v in case.params.items() if k in by_name or takes_all}
    if isinstance(function, np.ufunc):
        keywords = {}
    for count in range(reads, reads + writes + 1):
        try:
            signature.bind(*range(count), **keywords)
        except TypeError:
            continue
        return keywords, count - reads
    raise BadProvider(
        f"a function of {signature} does not fit {case.op}, which passes {reads} tensors, or "
        f"{reads + writes} with the results, and any of the keywords ({', '.join(case.params)})"
    )


class _FunctionWorkload(Workload):
    """Every call gets the same tensors, which are the worker's own."""

    may_remember_forward = True

    def __init__(self, case: Case, module: types.ModuleType, name: str) -> None:
        super().__init__(case)
        require(not case.is_sparse, "DLPack has no sparse tensors")
        self.module, self.name = module, name
        on_torch = case.gpu is not None or _uses_torch(module)
        self.kind = function_tensors.Tensors(case) if on_torch else function_tensors.Arrays(case)
        self.convert: Function | None = getattr(module, "from_dlpack", None)
        self.own: list[dict[int, Any]] = [{} for _ in Group]
        # What the function gets for each own tensor, or None if it must be converted at each call.
        self.arguments: list[dict[int, Any]] = [{} for _ in Group]
        self.passes: dict[bool, Bound] = {}
        self.output_count = 0
        self._armed_steps: Sequence[Function | None] = []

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
        return self.name + "_backward" * backward

    def explained(self, error: BaseException) -> BaseException:
        if isinstance(error, NotImplementedError | MemoryError | Wrong | BadProvider):
            return error
        return BadProvider(_located(error, str(self.module.__file__)))

    def gpu_timer(self) -> GpuTimer:
        timer: GpuTimer = function_tensors.torch_tensors().gpu_timer(self.case.gpu)
        return timer

    def bind(self, backward: bool) -> Bound:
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
        name, writes = self.implementation(backward), Group.IN_GRADS if backward else Group.OUTPUTS
        function = getattr(self.module, name, None)
        if function is None:
            raise Unsupported(f"the file has no {name}")
        places = self._places(Group.INPUTS)
        if backward:
            places = self._places(Group.OUT_GRADS, self.output_count) + places
            places += self._places(Group.OUTPUTS, self.output_count)
        keywords, fills = _convention(function, self.case, len(places), len(self.own[writes]))
        places += self._places(writes, fills)
        arguments = [self._argument(group, slot) for group, slot in places]
        operands = [self.own[group][slot.position] for group, slot in places]
        call: Function = functools.partial(function, *arguments, **keywords)
        if (convert := self.convert) and any(argument is None for argument in arguments):

            def call() -> Any:
                return function(*map(convert, operands), **keywords)

        def keep(results: list[Any]) -> None:
            kept = operands[-fills:] if fills else self._adopted(name, results, writes)
            self.keep(writes, kept)
            if not backward:
                self.output_count = len(kept)

        if fills:
            return Bound(call, keep)
        return Bound(call, keep, functools.partial(self.kind.steps_for, operands))

    def _argument(self, group: Group, slot: Slot) -> Any:
        """The file's `from_dlpack` runs once if its tensor shows its memory, which new values are
        then written to. It never sees the values of a timed call ahead of the clock."""
        own = self.own[group]
        if self.convert is None:
            return own[slot.position]
        if slot.position not in self.arguments[group]:
            converted = self.convert(own[slot.position])
            shown = self.kind.shown_by(converted, own[slot.position])
            self.arguments[group][slot.position] = None if shown is None else converted
            if shown is not None:
                if self.tensors[group].get(slot.position) is own[slot.position]:
                    self.tensors[group][slot.position] = shown
                own[slot.position] = shown
        return self.arguments[group][slot.position]

    def _adopted(self, name: str, results: list[Any], group: Group) -> list[Any]:
        slots = self.case.slots[group]
        if group == Group.IN_GRADS and len(results) == len(self.case.inputs):
            results = [results[slot.position] for slot in slots]
        # The harness knows which outputs are hidden, and objects if another is left out.
        least = min(len(slots), 1) if group == Group.OUTPUTS else len(slots)
        if not least <= len(results) <= len(slots):
            raise Wrong(f"{name} returned {len(results)} tensors, and not {len(slots)}")
        tensors = []
        for slot, result in zip(slots, results):
            if not function_tensors.is_tensor(result):
                raise Wrong(f"{slot.name} is a {type(result).__name__}, which is no DLPack tensor")
            tensor = self.kind.adopt(result)
            # A full reduction has shape (1,) here, and no axes elsewhere.
            shape = tuple(tensor.shape) or ((1,) if slot.shape else ())
            dtype = str(tensor.dtype).removeprefix("torch.")
            if (shape, dtype) != (slot.shape, slot.dtype):
                raise Wrong(f"{slot.name} is {dtype} {shape}, and not {slot.dtype} {slot.shape}")
            tensors.append(tensor.reshape(slot.shape))
        return tensors


def _uses_torch(module: types.ModuleType) -> bool:
    """Whether the file itself imports from PyTorch or Triton."""

    def origin(value: Any) -> str:
        name = "__name__" if isinstance(value, types.ModuleType) else "__module__"
        return str(getattr(value, name, "")).partition(".")[0]

    return any(origin(value) in ("torch", "triton") for value in vars(module).values())


def _files_beside(path: str) -> list[str]:
    """The file, and the modules and libraries in its folder that it has loaded."""
    folder = os.path.dirname(os.path.realpath(path)) + os.sep
    loaded = [vars(m).get("__file__") for m in list(sys.modules.values()) if hasattr(m, "__dict__")]
    files = {os.path.realpath(file) for file in loaded if isinstance(file, str)}
    files.update(process.loaded_files(".so"))
    installed = tuple(os.path.realpath(prefix) + os.sep for prefix in (sys.prefix, sys.base_prefix))
    ours = os.path.dirname(os.path.realpath(__file__))
    others = [f for f in files if f.startswith(folder) and not f.startswith((ours, *installed))]
    skipped = (os.path.realpath(path), *process.loaded_libraries("opperf_worker"))
    return [path, *sorted(f for f in others if os.path.isfile(f) and f not in skipped)]


def open_provider(path: str, name: str, operator: str) -> Provider:
    """`operator` is the one that the function's name stands for, or empty."""
    function_tensors.hide_package()
    module = _import(path)
    if not callable(getattr(module, name, None)):
        own = [k for k, v in vars(module).items() if inspect.isfunction(v) and k[0] != "_"]
        raise BadProvider(f"the file has no function {name}; it has {', '.join(own) or 'none'}")
    if "torch" in sys.modules:
        function_tensors.torch_tensors().set_up()

    def prepare(case: Case) -> Workload:
        require(name != operator or case.op == operator, f"the function implements {operator}")
        return _FunctionWorkload(case, module, name)

    def libraries() -> dict[str, str]:
        versions = {k: getattr(sys.modules.get(k), "__version__", None) for k in _FRAMEWORKS}
        return {k: str(version) for k, version in versions.items() if version}

    return Provider(
        libraries,
        lambda: [operator] if operator else [],
        lambda: overhead_ns(functools.partial(lambda tensor: tensor, None)),
        prepare,
        functools.partial(_files_beside, path),
    )
