"""Runs the functions of the table as a workload."""

import functools
import os
from typing import Any

import jax
import jax.numpy as jnp
import jaxlib

from .. import process
from ..case import Case, Group
from ..compiled_workload import Array, CompiledWorkload, aligned, once_per_case
from ..provider import Bound, Function, Provider, Unsupported, overhead_ns, reason_of, require
from . import arrays, elementwise, layers, transformer  # noqa: F401 (they fill the table)
from .program import KEY_DTYPE, KEY_SHAPE, Backward, Program, compiled
from .table import TABLE


def _waiting(function: Function, arguments: list[Array]) -> Function:
    def call() -> Any:
        results = function(*arguments)
        for result in results:
            result.block_until_ready()
        return results

    return call


def _copy(result: Array) -> Array:
    return jnp.copy(result).block_until_ready()


def _copiers(arguments: list[Array], results: list[Array]) -> list[Function | None]:
    """XLA writes each result anew, but JAX is free to hand back an argument in its place."""
    taken = {x.unsafe_buffer_pointer() for x in arguments}
    steps: list[Function | None] = []
    for result in results:
        steps.append(_copy if result.size and result.unsafe_buffer_pointer() in taken else None)
        taken.add(result.unsafe_buffer_pointer())
    return steps


def _bound(function: Function, arguments: list[Array], keep: Function) -> Bound:
    return Bound(_waiting(function, arguments), keep, functools.partial(_copiers, arguments))


class _JaxWorkload(CompiledWorkload):
    def __init__(self, case: Case) -> None:
        super().__init__(case, "jax", TABLE)
        # Only where needed, since it also widens indices and random numbers.
        is_wide = any(slot.dtype.endswith("64") for slot in case.inputs + case.outputs)
        jax.config.update("jax_enable_x64", is_wide)
        self.program = once_per_case(case, Program)
        self.key = aligned(KEY_SHAPE, KEY_DTYPE)
        self.shared: dict[int, Array] = {}

    def _shared(self, array: Array) -> Array:
        """A JAX array over the memory of one that lasts as long as the workload."""
        if id(array) not in self.shared:
            shared = jax.device_put(array, may_alias=True).block_until_ready()
            is_shared = not array.size or shared.unsafe_buffer_pointer() == array.ctypes.data
            require(is_shared, f"JAX {jax.__version__} does not share {array.dtype} with NumPy")
            self.shared[id(array)] = shared
        return self.shared[id(array)]

    def _arguments(self) -> list[Array]:
        self.key[-1] = self.seed
        call = self.program.call
        operands = self.operands(call.conversions) + [self.key] * call.takes_key
        return list(map(self._shared, operands))

    def bind(self, backward: bool) -> Bound:
        return self._bind_backward() if backward else self._bind_forward()

    def _bind_forward(self) -> Bound:
        program = self.program
        if program.forward is None:
            with self.compiling():
                program.forward = compiled(program.results, *program.operands)
        keep = functools.partial(self.keep_forward, updated=program.call.updated)
        return _bound(program.forward, self._arguments(), keep)

    def _bind_backward(self) -> Bound:
        if self.program.backward is None:
            with self.compiling():
                self.program.backward = Backward(self.program)
        passes = self.program.backward
        outputs, leaves = self.recorded = self.recorded or passes.record(self._arguments())
        if not self.tensors[Group.OUTPUTS]:
            self.keep(Group.OUTPUTS, outputs)
        gradients = list(map(self._shared, self.group(Group.OUT_GRADS)[: len(outputs)]))
        return _bound(passes.pull, leaves + gradients, functools.partial(self.keep, Group.IN_GRADS))

    def explained(self, error: BaseException) -> BaseException:
        if "does not accept dtype" in str(error) or "UNIMPLEMENTED" in str(error):
            return Unsupported(reason_of(Unsupported(f"JAX: {error}")))
        return error


def _call_overhead_ns() -> float:
    one = jax.device_put(aligned((1,), "float32"))
    return overhead_ns(_waiting(compiled(lambda x: [jax.nn.relu(x)], one), [one]))


def open_provider() -> Provider:
    process.unpin()  # NumPy's OpenMP may have pinned this thread, and the pools would inherit that
    os.environ["PJRT_NPROC"] = str(process.thread_count())  # XLA sizes its pools by it
    jax.config.update("jax_platforms", "cpu")
    # Each call is waited for, so handing it to another thread would only add two wake-ups.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.config.update("jax_enable_compilation_cache", False)  # or compile times would be false
    versions = {"jax": jax.__version__, "jaxlib": jaxlib.__version__}
    return Provider(lambda: versions, lambda: sorted(TABLE), _call_overhead_ns, _JaxWorkload)
