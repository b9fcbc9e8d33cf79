"""Shapes, creation, indices, reductions and products."""

from functools import partial

import jax.numpy as jnp
import numpy as np

from .. import meanings
from ..case import Case
from ..compiled_workload import Array, Conversion, as_index
from ..provider import Function, require
from .table import TABLE, Call, in_float32

TABLE["transpose"] = lambda case: partial(jnp.transpose, axes=meanings.permutation(case))
TABLE["concat"] = lambda case: lambda *parts: jnp.concatenate(parts, case["dim"])


@TABLE.maps(*meanings.RESHAPES)
def _reshape(case: Case) -> Function:
    return lambda x, like=None: x.reshape(case.out_shape)


@TABLE.maps(*meanings.BROADCASTS)
def _broadcast(case: Case) -> Function:
    return in_float32(case, lambda x, like=None: jnp.broadcast_to(x, case.out_shape))


@TABLE.maps("_arange")
def _arange(case: Case) -> Function:
    start, step = meanings.range_of(case)
    dtype = case.outputs[0].dtype
    wide = dtype if dtype.endswith("64") else "float32" if meanings.is_floating(dtype) else "int32"
    return lambda: (start + step * jnp.arange(case.out_shape[0], dtype=wide)).astype(dtype)


@TABLE.maps("Embedding", "take")
def _take(case: Case) -> Call:
    at, axis = int(case.op == "take"), case.params.get("axis", 0)
    size = case.inputs[1 - at].shape[axis]
    require(size, "JAX takes nothing from an empty axis")
    index = as_index("int32" if size < 2**31 else "int64", size, case.params.get("mode", "clip"))
    return Call(lambda *x: jnp.take(x[1 - at], x[at], axis, mode="clip"), {at: index})


@TABLE.maps("SequenceMask")
def _sequence_mask(case: Case) -> Function | Call:
    if not case["use_sequence_length"]:
        return partial(jnp.copy)
    axis, value = case["axis"], meanings.scalar_of(case, "value")

    def mask(x: Array, lengths: Array) -> Array:
        times = jnp.arange(case.shape[axis]).reshape(meanings.along(case, axis))
        return jnp.where(times < lengths.reshape(meanings.along(case, 1 - axis)), x, value)

    return Call(mask, {1: Conversion("int32", np.asarray)})


@TABLE.maps("sum", "mean", "prod", "nansum", "nanprod", "max", "min")
def _reduce(case: Case) -> Function:
    reduce = partial(getattr(jnp, case.op), axis=meanings.reduced_axes(case))
    if case.op in ("max", "min"):
        return reduce
    meanings.require_floating(case)
    return in_float32(case, reduce)


@TABLE.maps("norm")
def _norm(case: Case) -> Function:
    meanings.require_floating(case)
    require(case.outputs[0].dtype == case.inputs[0].dtype, "out_dtype is not mapped")
    axes = meanings.reduced_axes(case)
    return in_float32(case, partial(jnp.linalg.vector_norm, axis=axes, ord=case["ord"]))


@TABLE.maps("argmax", "argmin")
def _arg_extreme(case: Case) -> Function:
    return partial(getattr(jnp, case.op), axis=case["axis"])


@TABLE.maps("dot")
def _dot(case: Case) -> Function:
    axes = [0 if case["transpose_a"] else -1], [-1 if case["transpose_b"] else 0]
    return partial(jnp.tensordot, axes=axes)


@TABLE.maps("batch_dot", "linalg_gemm2")
def _batch_dot(case: Case) -> Function:
    axis, alpha = case.params.get("axis", -2), case.params.get("alpha", 1)

    def product(a: Array, b: Array) -> Array:
        a, b = jnp.moveaxis(a, axis, -2), jnp.moveaxis(b, axis, -2)
        result = (a.mT if case["transpose_a"] else a) @ (b.mT if case["transpose_b"] else b)
        return jnp.moveaxis(result if alpha == 1 else result * alpha, -2, axis)

    return product
