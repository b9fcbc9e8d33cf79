"""How an operator is mapped to JAX.

A builder gets the case and returns the function to compile, or a `Call`. The results need only
have the right number of elements, and not our shapes.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp

from ..case import Case
from ..compiled_workload import Array, Conversion, Table
from ..provider import Function, listed

TABLE = Table()


class Call(NamedTuple):
    function: Function
    conversions: Mapping[int, Conversion] = {}  # by position
    # The positions of the inputs whose new values are the last results.
    updated: tuple[int, ...] = ()
    takes_key: bool = False  # for its random numbers, after the inputs


def widened(x: Array) -> Array:
    return x.astype(jnp.float32) if x.dtype in (jnp.float16, jnp.bfloat16) else x


def in_float32(case: Case, function: Function) -> Function:
    """For steps that lose too much if each is rounded to 16 bits. The conversions are timed."""

    def wide(*operands: Array) -> list[Array]:
        output, *others = listed(function(*map(widened, operands)))
        return [output.astype(case.outputs[0].dtype), *others]

    return wide
