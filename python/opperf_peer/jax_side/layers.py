"""Linear layers, convolution, pooling, norms and dropout, as Flax writes them."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .. import meanings
from ..case import Case
from ..compiled_workload import Array
from ..provider import Function, require
from .table import TABLE, Call, in_float32, widened


def _biased(y: Array, bias: Array | None, shape: tuple[int, ...] = (-1,)) -> Array:
    """In float32 at least, since the bias's gradient is a long sum."""
    return y if bias is None else (widened(y) + widened(bias).reshape(shape)).astype(y.dtype)


@TABLE.maps("FullyConnected")
def _fully_connected(case: Case) -> Function:
    rows = meanings.rows_of(case)
    if rows[0] == 1:  # XLA is up to four times as fast with the matrix first
        return lambda x, weight, bias=None: _biased(weight @ x.reshape(-1), bias)
    return lambda x, weight, bias=None: _biased(jnp.inner(x.reshape(rows), weight), bias)


@TABLE.maps("Convolution")
def _convolution(case: Case) -> Function:
    kernel, stride, pad, dilate = meanings.window_of(case)
    space, is_last = "DHW"[-len(kernel) :], meanings.has_channels_last(case)
    data, filters = (f"N{space}C", f"O{space}I") if is_last else (f"NC{space}", f"OI{space}")
    convolve = functools.partial(
        lax.conv_general_dilated,
        window_strides=stride,
        padding=[(p, p) for p in pad],
        rhs_dilation=dilate,
        dimension_numbers=(data, filters, data),
        feature_group_count=case["num_group"],
    )
    channels = (-1,) if is_last else (-1, *(1 for _ in kernel))
    return lambda x, weight, bias=None: _biased(convolve(x, weight), bias, channels)


def _windowed(case: Case, axes: range) -> Function:
    kernel, stride, pad, _ = meanings.window_of(case)
    rank = len(case.shape)
    sizes, steps, padding = [1] * rank, [1] * rank, [(0, 0)] * rank
    counts: Any = np.ones((1,) * rank, np.float32)
    for axis, k, step, p in zip(axes, kernel, stride, pad):
        size, starts = case.shape[axis], np.arange(case.out_shape[axis]) * step - p
        require(p < k and starts[-1] < size, "windows of padding alone are not mapped")
        sizes[axis], steps[axis] = k, step
        padding[axis] = (p, max(int(starts[-1]) + k - size, 0))
        edge = 0 if case["count_include_pad"] is False else p
        covered = np.minimum(starts + k, size + edge) - np.maximum(starts, -edge)
        counts = counts * covered.reshape(-1, *(1,) * (rank - 1 - axis))
    first, combine = (-np.inf, lax.max) if case["pool_type"] == "max" else (0.0, lax.add)

    def pool(x: Array) -> Array:
        y = lax.reduce_window(x, first, combine, sizes, steps, padding)
        return y / counts.astype(y.dtype) if case["pool_type"] == "avg" else y

    return pool


@TABLE.maps("Pooling")
def _pooling(case: Case) -> Function:
    require(case["pool_type"] != "lp", "JAX has no lp pooling")
    first = 1 if meanings.has_channels_last(case) else 2
    axes = range(first, first + len(case.shape) - 2)
    if not case["global_pool"]:
        return in_float32(case, _windowed(case, axes))
    reduce = {"max": jnp.max, "avg": jnp.mean, "sum": jnp.sum}[case["pool_type"]]
    return in_float32(case, functools.partial(reduce, axis=tuple(axes)))


def _normalised(case: Case, x: Array, mean: Array, var: Array, gamma: Array, beta: Array) -> Array:
    shape = meanings.along(case, case["axis"])
    scale = lax.rsqrt(var + case["eps"])
    if not case.params.get("fix_gamma"):
        scale = scale * gamma.reshape(shape)
    return (x - mean) * scale + beta.reshape(shape)


def _moments(x: Array, axes: Any) -> tuple[Array, Array]:
    return x.mean(axes, keepdims=True), x.var(axes, keepdims=True)


@TABLE.maps("BatchNorm")
def _batch_norm(case: Case) -> Function | Call:
    require(not case["output_mean_var"], "output_mean_var is not mapped")
    shape, keep = meanings.along(case, case["axis"]), case["momentum"]
    others = tuple(axis for axis in range(len(shape)) if axis != case["axis"] % len(shape))

    def infer(x: Array, gamma: Array, beta: Array, mean: Array, var: Array) -> Array:
        return _normalised(case, x, mean.reshape(shape), var.reshape(shape), gamma, beta)

    def train(x: Array, gamma: Array, beta: Array, *moving: Array) -> list[Array]:
        moments = _moments(x, others)
        moved = [
            (old * keep + new.reshape(-1) * (1 - keep)).astype(slot.dtype)
            for old, new, slot in zip(moving, moments, case.inputs[3:])
        ]
        return [_normalised(case, x, *moments, gamma, beta), *moved]

    if case["use_global_stats"]:
        return in_float32(case, infer)
    return Call(in_float32(case, train), updated=(3, 4))


@TABLE.maps("LayerNorm")
def _layer_norm(case: Case) -> Function:
    require(not case["output_mean_var"], "output_mean_var is not mapped")
    return in_float32(
        case, lambda x, gamma, beta: _normalised(case, x, *_moments(x, case["axis"]), gamma, beta)
    )


@TABLE.maps("Dropout")
def _dropout(case: Case) -> Call:
    keep, shared = 1 - case["p"], {axis % len(case.shape) for axis in case["axes"]}
    shape = tuple(1 if axis in shared else size for axis, size in enumerate(case.shape))
    factor = 1 / keep if keep else 0

    def drop(x: Array, key: Array) -> Array:
        return jnp.where(jax.random.bernoulli(key, keep, shape), x * factor, 0)

    return Call(in_float32(case, drop), takes_key=True)
