"""Compiles the passes of a case ahead of time."""

from typing import Any

import jax
import jax.numpy as jnp

from ..case import Case
from ..compiled_workload import Array
from ..provider import Function, listed, require
from .table import TABLE, Call

KEY_SHAPE, KEY_DTYPE = (2,), "uint32"


def compiled(function: Function, *arguments: Any) -> Any:
    return jax.jit(function).lower(*arguments).compile()


class Program:
    """The compiled functions take arrays one by one, which is the quickest way to call them."""

    def __init__(self, case: Case) -> None:
        self.case = case
        built = TABLE[case.op](case)
        self.call = built if isinstance(built, Call) else Call(built)
        self.operands = [jax.ShapeDtypeStruct(slot.shape, slot.dtype) for slot in case.inputs]
        for position, conversion in self.call.conversions.items():
            self.operands[position] = self.operands[position].update(dtype=conversion.dtype)
        if self.call.takes_key:
            self.operands.append(jax.ShapeDtypeStruct(KEY_SHAPE, KEY_DTYPE))
        # Each pass, once its first call has compiled it.
        self.forward: Any = None
        self.backward: Backward | None = None

    def results(self, *operands: Array) -> list[Array]:
        if self.call.takes_key:
            operands = (*operands[:-1], jax.random.wrap_key_data(operands[-1], impl="threefry2x32"))
        return listed(self.call.function(*operands))

    def outputs(self, *operands: Array) -> list[Array]:
        """In our shapes, and without the updated inputs."""
        results = self.results(*operands)
        del results[len(results) - len(self.call.updated) :]
        return [result.reshape(slot.shape) for result, slot in zip(results, self.case.outputs)]


class Backward:
    """`jax.vjp`, cut in two: a forward pass that keeps residuals, and the pullback on those."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._wanted = [slot.position for slot in program.case.in_grads]
        self._tree: Any = None
        # For each leaf of the pullback: the position of the operand that it is, or else None.
        self._sources: list[int | None] = []
        self._record = compiled(self._recording, *program.operands)
        outputs, saved = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type),
            self._record.out_info,
        )
        self.pull = compiled(self._pulling, *self._leaves(program.operands, saved), *outputs)

    def _recording(self, *operands: Array) -> tuple[list[Array], list[Array]]:
        def of_wanted(*wanted: Array) -> list[Array]:
            given = dict(zip(self._wanted, wanted))
            return self._program.outputs(*(given.get(i, x) for i, x in enumerate(operands)))

        wanted = [operands[position] for position in self._wanted]
        outputs, pullback = jax.vjp(of_wanted, *wanted)
        for x in (*wanted, *outputs):
            require(jnp.issubdtype(x.dtype, jnp.floating), f"in JAX {x.dtype} has no gradient")
        leaves, self._tree = jax.tree.flatten(pullback)
        # An operand that was returned would be copied, which no model does with its weights.
        positions = {id(x): position for position, x in enumerate(operands)}
        self._sources = [positions.get(id(leaf)) for leaf in leaves]
        return outputs, [leaf for leaf in leaves if id(leaf) not in positions]

    def _pulling(self, *arrays: Array) -> list[Array]:
        count = len(self._sources)
        return list(jax.tree.unflatten(self._tree, arrays[:count])(list(arrays[count:])))

    def _leaves(self, operands: list[Array], saved: list[Array]) -> list[Array]:
        rest = iter(saved)
        return [next(rest) if at is None else operands[at] for at in self._sources]

    def record(self, operands: list[Array]) -> tuple[list[Array], list[Array]]:
        """Runs the forward pass. Gives its outputs, and what `pull` takes before their gradients."""
        outputs, saved = jax.block_until_ready(self._record(*operands))
        return outputs, self._leaves(operands, saved)
