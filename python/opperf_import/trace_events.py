"""The events of a PyTorch profiler trace, nested by thread, with their arguments and kernels."""

import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .model import BadInput, Shape, Tensor, Unmapped

_DTYPES = {
    "float": "float32",
    "double": "float64",
    "c10::Half": "float16",
    "c10::BFloat16": "bfloat16",
    "c10::Float8_e4m3fn": "float8_e4m3fn",
    "c10::Float8_e5m2": "float8_e5m2",
    "signed char": "int8",
    "unsigned char": "uint8",
    "int": "int32",
    "long": "int64",
    "long int": "int64",
    "long long": "int64",
    "__int64": "int64",
}
# By the codes of c10::ScalarType.
_SCALAR_TYPES = (
    "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool "
    "qint8 quint8 qint32 bfloat16 quint4x2 quint2x4 bits1x8 bits2x4 bits4x2 bits8 bits16 "
    "float8_e5m2 float8_e4m3fn"
).split()
# Older versions of PyTorch name the types of these.
_OLD_TYPES = {"Bool": "Scalar", "Int": "Scalar", "Double": "Scalar", "Device": "", "String": ""}
_NOT_TENSORS = ("", "Scalar", "ScalarList", "TensorList", "GenericList")
# Categories in lower case. Older versions of PyTorch write the later names.
_OPERATORS = ("cpu_op", "operator")
_LAUNCHES = ("cuda_runtime", "cuda_driver", "xpu_runtime", "runtime")
_KERNELS = ("kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset")
MODULE = "nn.Module: "
_BACKWARD = re.compile(r"autograd::engine::|torch::autograd::|\w+Backward\d*$")
_ARGUMENTS = ("Input Dims", "Input type", "Input Strides", "Concrete Inputs")


def _number(text: str) -> float:
    text = text.strip()
    return float({"True": "1", "False": "0"}.get(text, text))


def _sizes(entries: Any) -> Shape:
    """A size may have become 1024.0 or "1024" on its way through another program."""
    sizes = [float(entry) for entry in entries] if isinstance(entries, list) else [math.nan]
    if not all(size.is_integer() for size in sizes):
        raise Unmapped(f"{entries} is not a list of sizes")
    return tuple(map(int, sizes))


@dataclass(slots=True, eq=False)
class Event:
    name: str
    kind: str  # "operator", "scope" or "launch"
    start: int  # in nanoseconds
    duration: int
    args: dict[str, Any]  # equal ones are shared
    external_id: int | None
    correlation: int | None
    # That of the next node that autograd records, or of the node that a backward event runs.
    sequence: int | None
    children: list["Event"] = field(default_factory=list)
    device_ns: int = 0  # with that of its children
    is_transfer: bool = False
    # A trace has no dtype for a list of tensors. This is that of the last tensor before it.
    list_dtype: str = "float32"
    # What the nodes took that it and its children recorded, if any of them ran.
    backward_ns: float | None = None

    @property
    def time(self) -> float:
        return float(self.device_ns or self.duration)

    @property
    def is_backward(self) -> bool:
        return self.kind == "operator" and bool(_BACKWARD.match(self.name))

    def _entry(self, key: str, i: int) -> Any:
        entries = self.args.get(key)
        return entries[i] if isinstance(entries, list) and i < len(entries) else None

    @property
    def count(self) -> int:
        types = self.args.get("Input type")
        return len(types) if isinstance(types, list) else 0

    def type(self, i: int) -> str:
        name = str(self._entry("Input type", i) or "")
        return _OLD_TYPES.get(name, name)

    def has(self, i: int) -> bool:
        """Whether the argument is a tensor."""
        return self.type(i) not in _NOT_TENSORS

    def tensor_dtype(self, i: int) -> str:
        return _DTYPES.get(self.type(i), self.type(i))

    def rank(self, i: int) -> int:
        dims = self._entry("Input Dims", i)
        return len(dims) if self.has(i) and isinstance(dims, list) else 0

    def tensor(self, i: int) -> Tensor:
        dims, strides = self._entry("Input Dims", i), self._entry("Input Strides", i)
        if not self.has(i) or dims is None:
            raise Unmapped(f"the trace has no shape for argument {i}, as for a nested tensor")
        if strides is not None and len(strides) != len(dims):
            raise Unmapped(f"argument {i} is not a dense tensor")
        return Tensor(_sizes(dims), self.tensor_dtype(i), strides and _sizes(strides))

    def optional(self, i: int) -> Tensor | None:
        return self.tensor(i) if self.has(i) else None

    def tensors(self, i: int) -> list[Tensor]:
        if self.type(i) != "TensorList" or not self._entry("Input Dims", i):
            raise Unmapped("the trace has no shapes for its list of tensors, as for a long one")
        dims = self._entry("Input Dims", i)
        return [
            Tensor(_sizes(shape), self.list_dtype, _sizes(strides) if strides else None)
            for shape, strides in zip(dims, self._entry("Input Strides", i) or [None] * len(dims))
        ]

    def numbers(self, i: int) -> list[float]:
        """The value of an argument on which the work depends; empty for None."""
        # A trace without values has no type for some lists either, so they look like None.
        if self.type(i) == "" and ("Concrete Inputs" in self.args or i >= self.count):
            return []
        text = self._entry("Concrete Inputs", i)
        if not text:
            raise Unmapped(f'the trace\'s "Concrete Inputs" have no value for argument {i}')
        return [_number(word) for word in text.strip("[]").split(",") if word.strip()]

    def ints(self, i: int) -> list[int]:
        return [int(number) for number in self.numbers(i)]

    def integer(self, i: int) -> int:
        return self.ints(i)[0]

    def hint(self, i: int, default: float) -> float:
        """The value of an argument that can be done without."""
        text = self._entry("Concrete Inputs", i)
        return _number(text) if text else default

    def dtype(self, i: int, default: str) -> str:
        codes = self.ints(i) if self.type(i) == "Scalar" else []
        if not codes:
            return default
        return _SCALAR_TYPES[codes[0]] if codes[0] < len(_SCALAR_TYPES) else f"of code {codes[0]}"

    def descendants(self) -> Iterator["Event"]:
        for child in self.children:
            yield child
            yield from child.descendants()

    def recast(self) -> "Event | None":
        """Under autocast an operator calls itself, on cast inputs or with a dtype. That call."""
        for child in self.children:
            for i in range(self.count if child.name == self.name else 0):
                is_cast = self.rank(i) and child.rank(i) and self.type(i) != child.type(i)
                is_last = i + 1 == self.count == child.count
                if is_cast or (is_last and (self.type(i), child.type(i)) == ("", "Scalar")):
                    return child
        return None


@dataclass
class Trace:
    roots: list[Event]  # of all threads, by their start
    device_ns: int
    backward_ns: float  # all that the autograd engine took
    # Whether the events tell which calls a gradient went through.
    links_passes: bool


def _kind(category: str, name: str) -> str | None:
    if category == "user_annotation" or name.startswith((MODULE, "ProfilerStep#", "Optimizer.")):
        return "scope" if category != "gpu_user_annotation" else None
    if category in _OPERATORS:
        return "operator"
    return "launch" if category in _LAUNCHES else "kernel" if category in _KERNELS else None


def _id(args: dict[str, Any], key: str) -> int | None:
    value = args.get(key, args.get(key.lower()))
    return value if isinstance(value, int) else None


def _event(entry: dict[str, Any], kind: str, shared: dict[str, dict[str, Any]]) -> Event:
    name = sys.intern(str(entry.get("name")))
    try:
        args = dict(entry.get("args") or {})
        start, duration = float(entry["ts"]), float(entry["dur"])
        # The whole microseconds apart, because their product with 1000 can exceed a double's digits.
        start_ns = math.floor(start) * 1000 + round(start % 1 * 1000)
        duration_ns = max(0, round(duration * 1000))
    except (KeyError, TypeError, ValueError, OverflowError):
        raise BadInput(f"the event {name} has no valid ts, dur or args; export it again") from None
    if "Input dims" in args:
        args["Input Dims"] = args["Input dims"]
    kept = {key: args[key] for key in _ARGUMENTS if key in args}
    ids = _id(args, "External id"), _id(args, "correlation"), _id(args, "Sequence number")
    return Event(name, kind, start_ns, duration_ns, shared.setdefault(repr(kept), kept), *ids)


def _nest(events: list[Event]) -> list[Event]:
    # Of two events with the same span, the outer one got its id first.
    events.sort(key=lambda e: (e.start, -e.duration, e.external_id or 0))
    roots: list[Event] = []
    stack: list[Event] = []
    dtype = "float32"
    for event in events:
        # By its middle, since rounding can move either end of an event across its neighbour's.
        half = event.duration / 2
        while stack and (
            event.start - stack[-1].start + half > stack[-1].duration or not stack[-1].duration
        ):
            stack.pop()
        (stack[-1].children if stack else roots).append(event)
        stack.append(event)
        event.list_dtype = dtype
        if event.rank(0):
            dtype = event.tensor_dtype(0)
    return roots


def _attach(kernels: list[Event], threads: list[list[Event]]) -> None:
    """Gives each kernel's time to its launch, or else to the operator with its external id."""
    launches, operators = {}, {}
    for events in threads:
        if any(event.kind == "operator" for event in events):
            launches.update({e.correlation: e for e in events if e.kind == "launch"})
            operators.update({e.external_id: e for e in events if e.kind == "operator"})
    launches.pop(None, None)
    operators.pop(None, None)
    for kernel in kernels:
        owner = launches.get(kernel.correlation) or operators.get(kernel.external_id)
        if owner:
            owner.device_ns += kernel.duration
            owner.is_transfer |= any(way in kernel.name for way in ("HtoD", "DtoH", "PtoP"))
    for events in threads:
        for event in reversed(events):
            event.device_ns += sum(child.device_ns for child in event.children)
            event.is_transfer |= any(child.is_transfer for child in event.children)


def _backward_events(roots: list[Event]) -> list[Event]:
    """The outermost of them."""
    found, pending = [], list(roots)
    while pending:
        event = pending.pop()
        if event.is_backward:
            found.append(event)
        else:
            pending += event.children
    return found


def _link_passes(backward: list[Event], threads: list[list[Event]]) -> bool:
    """Gives each node's time to the call that recorded it: the last one with its number."""
    times: defaultdict[int | None, float] = defaultdict(float)
    for event in backward:
        times[event.sequence] += event.time
    times.pop(None, None)
    owners = [
        owner
        for events in threads
        for owner in {
            e.sequence: e for e in events if e.sequence in times and not e.is_backward
        }.values()
    ]
    # Each thread numbers its own nodes.
    claims = Counter(owner.sequence for owner in owners)
    for owner in owners:
        owner.backward_ns = times[owner.sequence] / claims[owner.sequence]
    for events in threads if owners else ():
        for event in reversed(events):
            parts = [e.backward_ns for e in (event, *event.children) if e.backward_ns is not None]
            event.backward_ns = sum(parts) if parts else None
    return bool(owners)


def parse(entries: Iterable[Any]) -> Trace:
    shared: dict[str, dict[str, Any]] = {}
    by_thread: dict[str, list[Event]] = defaultdict(list)
    kernels = []
    for entry in entries:
        if not isinstance(entry, dict) or entry.get("ph") != "X":
            continue
        kind = _kind(str(entry.get("cat")).lower(), str(entry.get("name")))
        if kind == "kernel":
            kernels.append(_event(entry, kind, shared))
        elif kind:
            by_thread[f"{entry.get('pid')} {entry.get('tid')}"].append(_event(entry, kind, shared))
    threads = list(by_thread.values())
    operators = [event for events in threads for event in events if event.kind == "operator"]
    if not operators:
        raise BadInput(
            "the trace has no PyTorch operators; record it with ProfilerActivity.CPU as an activity"
        )
    if not any("Input Dims" in event.args for event in operators):
        raise BadInput("the trace has no shapes; record it with profile(record_shapes=True)")
    roots = sorted((root for events in threads for root in _nest(events)), key=lambda e: e.start)
    _attach(kernels, threads)
    backward = _backward_events(roots)
    return Trace(
        roots,
        sum(kernel.duration for kernel in kernels),
        sum(event.time for event in backward),
        _link_passes(backward, threads),
    )
