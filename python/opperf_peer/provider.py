"""What a Python provider implements: the mirror of bench/worker/provider.h."""

import abc
import re
import sys
import timeit
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from .case import Case, Group, Slot

Function = Callable[..., Any]


class Unsupported(NotImplementedError):
    """The provider cannot run this case."""


class BadProvider(Exception):
    """A mistake of the user's, whose message is complete."""


class Wrong(Exception):
    """A result that is wrong before its values are looked at."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


def reason_of(error: BaseException) -> str:
    """In one line, without the stack traces that frameworks add."""
    text = " ".join(re.split(r"Stack trace:|\nException raised from", str(error))[0].split())
    if not isinstance(error, NotImplementedError | BadProvider | Wrong) or not text:
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return text if len(text) <= 400 else text[:400] + "..."


def listed(results: Any) -> list[Any]:
    """Flat, with the values of a dictionary in the order of their keys."""
    if isinstance(results, dict):
        results = [results[key] for key in sorted(results)]
    if not isinstance(results, list | tuple):
        return [] if results is None else [results]
    return [
        leaf for member in results for leaf in (listed(member) if member is not None else [None])
    ]


def overhead_ns(call: Function) -> float:
    """The time of a call that has next to nothing to do."""
    return min(timeit.repeat(call, number=20, repeat=15)) / 20 * 1e9


def finishing(call: Function, steps: Sequence[Function | None]) -> Function:
    """The call, followed by the step, if any, that each result needs to be really written."""
    if not any(steps):
        return call
    if len(steps) == 1 and (only := steps[0]):
        return lambda: only(listed(call())[0])
    return lambda: finished(listed(call()), steps)


def finished(results: list[Any], steps: Sequence[Function | None]) -> list[Any]:
    return [step(result) if step else result for step, result in zip(steps, results)]


class Bound(NamedTuple):
    """A pass, on the values that the operands have now."""

    call: Function
    # Takes what the call returned as the pass's results.
    keep: Callable[[list[Any]], None]
    # Gives a step for each of those results that is not really written yet, such as a view.
    steps_for: Callable[[list[Any]], Sequence[Function | None]] = lambda results: []


class GpuTimer(Protocol):
    def start(self, hold_ns: float) -> None: ...
    def stop(self) -> tuple[float, bool]: ...
    def synchronize(self) -> None: ...
    def empty_cache(self) -> None: ...


def fastest_of(calls: Sequence[Function], gpu: GpuTimer | None) -> int:
    """The index of the call with the least time, over a few turns."""

    def seconds(call: Function) -> float:
        start = timeit.default_timer()
        call()
        if gpu:
            gpu.synchronize()
        return timeit.default_timer() - start

    turns = [[seconds(call) for call in calls] for _ in range(7)]
    times = [min(each) for each in zip(*turns)]
    return times.index(min(times))


class Workload(abc.ABC):
    """One set of a case's tensors."""

    may_remember_forward = False

    def __init__(self, case: Case) -> None:
        self.case = case
        self.tensors: list[dict[int, Any]] = [{} for _ in Group]  # by position
        self.seed = 0
        self.compile_ns = 0.0  # the time that compiling took since the last `evaluate` ended
        self.recorded: Any = None  # the forward pass that backward calls start from
        # By whether it is the backward pass. The steps are found once, so that a call which needs
        # none is timed as it is.
        self._steps: dict[bool, Sequence[Function | None]] = {}
        self._bound: Bound | None = None

    def group(self, group: Group) -> list[Any]:
        return [tensor for _, tensor in sorted(self.tensors[group].items())]

    def keep(self, group: Group, results: Sequence[Any]) -> None:
        """Hidden outputs come last, and may be left out."""
        self.tensors[group] = {s.position: r for s, r in zip(self.case.slots[group], results)}

    @abc.abstractmethod
    def load(self, group: Group, slot: Slot, memory: memoryview) -> None:
        """Into the tensor that is there, if any, whose memory the worker may know."""

    @abc.abstractmethod
    def store(self, tensor: Any, slot: Slot, memory: memoryview) -> None: ...

    def stored_elements(self, tensor: Any) -> int:
        raise Unsupported("the provider has no sparse tensors")

    @abc.abstractmethod
    def memory(self, group: Group, slot: Slot) -> tuple[int, int] | None:
        """The address and bytes of the values that the next call reads, or the last one wrote."""

    @abc.abstractmethod
    def bind(self, backward: bool) -> Bound:
        """For the backward pass, this runs the forward one, unless that is `recorded`."""

    @abc.abstractmethod
    def implementation(self, backward: bool) -> str: ...

    def explained(self, error: BaseException) -> BaseException:
        """What to raise for an error in a call."""
        return error

    def gpu_timer(self) -> GpuTimer:
        raise Unsupported("the provider has no GPU")

    def evaluate(self, backward: bool) -> str:
        """Runs the pass, keeps its results, and names the implementation."""
        self.recorded = None
        try:
            bound = self.bind(backward)
            results = listed(bound.call())
            steps = self._steps[backward] = bound.steps_for(results)
            bound.keep(finished(results, steps) if any(steps) else results)
        except Exception as error:
            raise self.explained(error) from None
        if self.case.gpu is not None:
            self.gpu_timer().synchronize()
        return self.implementation(backward)

    def arm(self, backward: bool, runs_forward: bool) -> Function:
        """The call to time. The earlier results are let go, so that it can reuse their memory."""
        self._bound = None
        self.tensors[Group.IN_GRADS] = {}
        if runs_forward or not backward:
            self.tensors[Group.OUTPUTS], self.recorded = {}, None
        self._bound = self.bind(backward)
        return finishing(self._bound.call, self._steps[backward])

    def collect(self, results: Any) -> None:
        """Takes what that call returned."""
        assert self._bound
        self._bound.keep(listed(results))


class Provider(NamedTuple):
    libraries: Callable[[], dict[str, str]]
    operators: Callable[[], list[str]]
    call_overhead_ns: Callable[[], float]
    prepare: Callable[[Case], Workload]
    files: Callable[[], list[str]] = list  # those that hold the kernels, if versions do not tell
    survey: Callable[[dict[str, Any]], Any] | None = None  # of a problem file

    def description(self) -> dict[str, Any]:
        common = {"python": sys.version.split()[0], "numpy": sys.modules["numpy"].__version__}
        return {
            "libraries": common | self.libraries(),
            "operators": self.operators(),
            "call_overhead_ns": self.call_overhead_ns(),
            "files": self.files(),
        }
