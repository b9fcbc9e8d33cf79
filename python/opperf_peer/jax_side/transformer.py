"""The operators of language models."""

import jax.numpy as jnp
from jax import lax, nn

from .. import meanings
from ..case import Case
from ..compiled_workload import Array
from ..provider import Function
from .table import TABLE, in_float32


@TABLE.maps("rms_norm")
def _rms_norm(case: Case) -> Function:
    rank, eps = meanings.rms_rank_and_eps(case)

    def norm(x: Array, weight: Array = 1) -> Array:
        squares = jnp.square(x).mean(tuple(range(-rank, 0)), keepdims=True)
        return x * lax.rsqrt(squares + eps) * weight

    return in_float32(case, norm)


@TABLE.maps("rope")
def _rope(case: Case) -> Function:
    pairs, rows = case.inputs[1].shape[-1], case.shape[:-1]
    axis, halves = (-1, (pairs, 2)) if case["interleaved"] else (-2, (2, pairs))

    def rotate(x: Array, cos: Array, sin: Array) -> Array:
        turned, rest = jnp.split(x, [2 * pairs], -1)
        a, b = jnp.unstack(turned.reshape(*rows, *halves), axis=axis)
        y = jnp.stack([a * cos - b * sin, b * cos + a * sin], axis).reshape(turned.shape)
        return jnp.concatenate([y, rest], -1) if rest.size else y

    return in_float32(case, rotate)


@TABLE.maps("scaled_dot_product_attention")
def _attention(case: Case) -> Function:
    """The steps of `jax.nn.dot_product_attention` on a CPU, but with the heads before the length.

    That function also narrows float64, and gives a mean to a query that sees no key.
    """
    scale = meanings.attention_scale(case)

    def attend(query: Array, key: Array, value: Array, mask: Array | None = None) -> Array:
        # The queries that share a key head become more rows of one product.
        grouped = query.reshape(*key.shape[:-2], -1, query.shape[-1])
        products = grouped @ key.mT
        scores = products.reshape(*query.shape[:-1], -1) * scale
        seen = jnp.tri(*scores.shape[-2:], dtype=bool) if case["is_causal"] else None
        if mask is not None and mask.dtype == bool:
            seen = mask
        elif mask is not None:
            scores = scores + mask
        return nn.softmax(scores, where=seen).reshape(products.shape) @ value

    return in_float32(case, attend)
