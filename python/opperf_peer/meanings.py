"""What our operators' names and parameters mean, in the terms of no framework."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .case import Case
from .provider import require

RESHAPES = ("reshape", "reshape_like", "flatten", "expand_dims", "squeeze")
BROADCASTS = ("broadcast_to", "broadcast_axis", "broadcast_like")
_ARITHMETIC = {"add": "plus", "sub": "minus", "mul": "mul", "div": "div"}


def is_floating(dtype: str) -> bool:
    return "float" in dtype


def require_floating(case: Case) -> None:
    dtype = case.inputs[0].dtype
    require(is_floating(dtype), f"{case.op} is mapped for floating dtypes, and not for {dtype}")


def binary_forms(name: str) -> Iterator[tuple[str, int | None]]:
    """The operators that apply a binary function, each with the place of its scalar, if any."""
    yield f"broadcast_{name}", None
    yield f"elemwise_{name}" if name in _ARITHMETIC else f"_{name}", None
    yield f"_{_ARITHMETIC.get(name, name)}_scalar", 1
    if name in ("sub", "div", "mod", "power"):
        yield f"_r{_ARITHMETIC.get(name, name)}_scalar", 0


def scalar_of(case: Case, name: str = "scalar") -> float:
    """A parameter that takes the first input's dtype."""
    value: float = case[name]
    dtype = case.inputs[0].dtype
    if is_floating(dtype):
        return value
    fits = dtype != "bool" and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
    require(fits and value % 1 == 0, f"{name} is no {dtype}")
    return int(value)


def reduced_axes(case: Case) -> tuple[int, ...]:
    rank = len(case.shape)
    named = {axis % rank for axis in case["axis"] or ()}
    if named and case.params.get("exclude"):
        return tuple(axis for axis in range(rank) if axis not in named)
    return tuple(sorted(named or range(rank)))


def permutation(case: Case) -> list[int]:
    rank = len(case.shape)
    return [axis % rank for axis in case["axes"] or reversed(range(rank))]


def along(case: Case, axis: int) -> tuple[int, ...]:
    """The shape in which a vector broadcasts along that axis of the first input."""
    axis %= len(case.shape)
    return tuple(size if i == axis else 1 for i, size in enumerate(case.shape))


def condition_shape(case: Case) -> tuple[int, ...]:
    """`where` also takes one condition for each row."""
    return case.shape + (1,) * (len(case.out_shape) - len(case.shape))


def rows_of(case: Case) -> tuple[int, int]:
    """The data of `FullyConnected` as a matrix."""
    first = 1 if case["flatten"] else len(case.shape) - 1
    return math.prod(case.shape[:first]), math.prod(case.shape[first:])


def rms_rank_and_eps(case: Case) -> tuple[int, float]:
    default = np.finfo("float64" if case.inputs[0].dtype == "float64" else "float32").eps
    eps = float(default) if case["eps"] is None else case["eps"]
    return len(case["normalized_shape"] or case.shape[-1:]), eps


def attention_scale(case: Case) -> float:
    return 1 / math.sqrt(max(case.shape[-1], 1)) if case["scale"] is None else float(case["scale"])


def range_of(case: Case) -> tuple[float, float]:
    """The first value and the step of `_arange`."""
    require(case["repeat"] == 1, "a range that repeats its values is not mapped")
    start = 0 if case["stop"] is None and not case["infer_range"] else case["start"]
    if is_floating(case.outputs[0].dtype):
        return start, case["step"]
    return int(start), int(case["step"])


def has_channels_last(case: Case) -> bool:
    return str(case["layout"]).endswith("C")


class Window(NamedTuple):
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    pad: tuple[int, ...]
    dilate: tuple[int, ...]


def window_of(case: Case) -> Window:
    ones, zeros = (1,) * len(case["kernel"]), (0,) * len(case["kernel"])
    dilate = case.params.get("dilate") or ones
    return Window(case["kernel"], case["stride"] or ones, case["pad"] or zeros, dilate)
