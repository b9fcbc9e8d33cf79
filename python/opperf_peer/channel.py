"""Serves a provider through the C interface of bench/worker/peer.h."""

import ctypes
import gc
import json
import traceback
from ctypes import POINTER, PYFUNCTYPE, c_char_p, c_double, c_int, c_int64, c_uint64, c_void_p
from typing import Any

from . import compiling, process
from .case import Case, Group, Slot
from .provider import Function, GpuTimer, Provider, Workload, Wrong, reason_of

_OK, _UNSUPPORTED, _OUT_OF_MEMORY, _ERROR, _WRONG = range(5)
_CALLBACKS: dict[str, tuple[Any, ...]] = {
    "describe": (),
    "survey": (c_char_p,),
    "prepare": (c_int, c_char_p),
    "release": (c_int,),
    "load": (c_int, c_int, c_int64, c_void_p),
    "store": (c_int, c_int, c_int64, c_void_p),
    "memory": (c_int, c_int, c_int64, POINTER(c_int64)),
    "stored_elements": (c_int, c_int, c_int64, POINTER(c_int64)),
    "reseed": (c_int, c_uint64),
    "evaluate": (c_int, c_int, POINTER(c_double)),
    "begin_timing": (c_int, c_int),
    "arm": (c_int, c_int, c_int, POINTER(c_void_p)),
    "collect": (c_int, ctypes.py_object),
    "raised": (ctypes.py_object,),
    "gpu_start": (c_double,),
    "gpu_stop": (POINTER(c_double),),
    "gpu_synchronize": (),
    "gpu_empty_cache": (),
}
_NO_MEMORY = ("out of memory", "can't allocate memory", "Failed to allocate", "bad_alloc")


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or any(words in str(error) for words in _NO_MEMORY)


def _status_of(error: BaseException) -> int:
    if isinstance(error, NotImplementedError):
        return _UNSUPPORTED
    if is_out_of_memory(error):
        return _OUT_OF_MEMORY
    return _WRONG if isinstance(error, Wrong) else _ERROR


def _bytes_at(address: int, slot: Slot) -> memoryview:
    return memoryview((ctypes.c_ubyte * slot.bytes).from_address(address)).cast("B")


class _Callbacks:
    """Each returns its text, if it has one."""

    def __init__(self, provider: Provider | BaseException) -> None:
        self._provider = provider
        self.slots: dict[tuple[int, int], Slot] = {}
        self.sets: dict[int, Workload] = {}
        self.armed: dict[int, Function] = {}

    def provider(self) -> Provider:
        if isinstance(self._provider, BaseException):
            raise self._provider
        return self._provider

    def describe(self) -> str:
        return json.dumps({"status": _OK, "description": self.provider().description()})

    def survey(self, question: bytes) -> str:
        answer = self.provider().survey
        assert answer
        return json.dumps(answer(json.loads(question)))

    def prepare(self, number: int, request: bytes) -> str:
        case = Case(json.loads(request)["spec"])
        self.slots = {(group, slot.position): slot for group in Group for slot in case.slots[group]}
        self.sets[number] = self.provider().prepare(case)
        return "remembers" if self.sets[number].may_remember_forward else ""

    def release(self, number: int) -> None:
        self.armed.pop(number, None)
        del self.sets[number]
        if not self.sets:
            process.release_memory(sum(slot.bytes for slot in self.slots.values()))

    def load(self, number: int, group: int, position: int, address: int) -> None:
        slot = self.slots[group, position]
        self.sets[number].load(Group(group), slot, _bytes_at(address, slot))

    def store(self, number: int, group: int, position: int, address: int) -> None:
        if (tensor := self.sets[number].tensors[group].get(position)) is not None:
            slot = self.slots[group, position]
            self.sets[number].store(tensor, slot, _bytes_at(address, slot))

    def memory(self, number: int, group: int, position: int, span: Any) -> None:
        slot = self.slots[group, position]
        if slot.bytes and not slot.strides:
            span[0], span[1] = self.sets[number].memory(Group(group), slot) or (0, 0)

    def stored_elements(self, number: int, group: int, position: int, count: Any) -> None:
        tensor = self.sets[number].tensors[group].get(position)
        count[0] = 0 if tensor is None else self.sets[number].stored_elements(tensor)

    def reseed(self, number: int, seed: int) -> None:
        self.sets[number].seed = seed % 2**31

    def evaluate(self, number: int, backward: int, compile_ns: Any) -> str:
        workload = self.sets[number]
        compiling.configure()
        before = compiling.spent_ns()
        implementation = workload.evaluate(bool(backward))
        in_torch = compiling.spent_ns() - before
        compile_ns[0], workload.compile_ns = workload.compile_ns + in_torch, 0.0
        if in_torch:
            gc.freeze()  # or each collection would go through the compiler's modules
        remark = compiling.remark() if in_torch and workload.case.gpu is None else ""
        return f"{implementation}\n{remark}"

    def begin_timing(self, number: int, backward: int) -> None:
        if number == min(self.sets):
            process.settle_heap(self.sets[number].arm(bool(backward), True))
            process.free_inherited_threads()

    def arm(self, number: int, backward: int, runs_forward: int, call: Any) -> None:
        gc.disable()  # the user's code may have turned it on
        # Only calls that leave cycles behind get here, and those may hold whole tensors.
        if gc.get_count()[0] > 700:
            gc.collect()
        self.armed.pop(number, None)
        self.armed[number] = self.sets[number].arm(bool(backward), bool(runs_forward))
        call[0] = id(self.armed[number])

    def collect(self, number: int, results: Any) -> None:
        self.sets[number].collect(results)

    def raised(self, error: BaseException) -> None:
        explained = next(iter(self.sets.values())).explained(error)
        # Giving up on a case that it had taken is a fault.
        raise RuntimeError(error) if isinstance(error, NotImplementedError) else explained

    def gpu(self) -> GpuTimer:
        return next(iter(self.sets.values())).gpu_timer()

    def gpu_start(self, hold_ns: float) -> None:
        self.gpu().start(hold_ns)

    def gpu_stop(self, span: Any) -> None:
        span[0], span[1] = self.gpu().stop()

    def gpu_synchronize(self) -> None:
        self.gpu().synchronize()

    def gpu_empty_cache(self) -> None:
        self.gpu().empty_cache()


def serve(library: ctypes.CDLL, provider: Provider | BaseException) -> int:
    """An error in place of the provider becomes the answer to each request."""

    def guarded(method: Function) -> Function:
        def callback(*arguments: Any) -> int:
            try:
                status, text = _OK, method(*arguments)
            except BaseException as error:  # ctypes would print it and carry on
                status, text = _status_of(error), reason_of(error)
                traceback.clear_frames(error.__traceback__)
            if text:
                library.opperf_peer_say(text.encode(errors="replace"))
            return status

        return callback

    methods = _Callbacks(provider)
    callbacks = [
        PYFUNCTYPE(c_int, *types)(guarded(getattr(methods, name)))
        for name, types in _CALLBACKS.items()
    ]
    table = (c_void_p * len(callbacks))(*(ctypes.cast(each, c_void_p) for each in callbacks))
    return int(library.opperf_peer_serve(table, c_int64(ctypes.sizeof(table))))
