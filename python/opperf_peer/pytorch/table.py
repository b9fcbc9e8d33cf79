"""How an operator is mapped to PyTorch.

A builder gets the case and returns the function to time, or a `Call`. It decides all that it can
beforehand, so that the timed function is what one would write for those very parameters.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import torch

from ..case import Case
from ..provider import Function
from ..torch_tensors import device_of, dtype_of

Tensor = Any


class Call(NamedTuple):
    function: Function
    # Not timed: turns the inputs into the operands as a PyTorch program would hold them, such as
    # int64 indices. Gradients are timed up to those operands.
    operands: Function | None = None
    # Not timed: turns the results into our conventions.
    results: Function | None = None
    # The function works in place, so its results are rightly its operands.
    in_place: bool = False
    # How PyTorch's gradient differs from ours, if it does.
    other_gradient: str = ""
    # Other functions that do the same. The fastest is timed, for each case and pass.
    alternatives: tuple[Function, ...] = ()


Builder = Callable[[Case], Function | Call]
TABLE: dict[str, Builder] = {}
_Builder = TypeVar("_Builder", bound=Builder)


def maps(*names: str) -> Callable[[_Builder], _Builder]:
    def add(builder: _Builder) -> _Builder:
        TABLE.update(dict.fromkeys(names, builder))
        return builder

    return add


def add_plain(functions: dict[str, Function]) -> None:
    """For operators whose call does not depend on the case."""
    for name, function in functions.items():
        TABLE[name] = partial(lambda function, case: function, function)


def same(tensor: Tensor) -> Tensor:
    """The workload copies a result that is an operand."""
    return tensor


def converting(*conversions: Function | None) -> Function:
    """For `Call.operands`: a conversion, or None, for each of the first inputs."""

    def operands(*inputs: Tensor) -> list[Tensor]:
        steps = conversions + (None,) * len(inputs)
        return [step(tensor) if step else tensor for step, tensor in zip(steps, inputs)]

    return operands


def as_index(tensor: Tensor) -> Tensor:
    return tensor.long()


def as_mask(tensor: Tensor) -> Tensor:
    return tensor.bool()


def index_below(size: int, mode: str = "clip") -> Function:
    if mode == "wrap":
        return lambda tensor: tensor.long().remainder(size)
    return lambda tensor: tensor.long().clamp(0, size - 1)


def like_output(case: Case) -> dict[str, Any]:
    """The keywords that create a tensor."""
    return {"dtype": dtype_of(case.outputs[0]), "device": device_of(case)}


def is_integral(case: Case) -> bool:
    return not dtype_of(case.inputs[0]).is_floating_point


def also_channels_last(case: Case, function: Function) -> Call:
    """For a layer on images, which may gain more from that order than the conversion costs."""
    order = {4: torch.channels_last, 5: torch.channels_last_3d}.get(len(case.shape))
    if order is None or case.inputs[0].strides:
        return Call(function)

    def converted(x: Tensor, *rest: Tensor) -> Tensor:
        return function(x.contiguous(memory_format=order), *rest)

    return Call(function, alternatives=(converted,))


def in_float32(case: Case, function: Function) -> Function:
    """For steps that lose too much if each is rounded to 16 bits. The conversions are timed."""
    dtype = dtype_of(case.outputs[0])
    if dtype.itemsize > 2:
        return function
    return lambda *x: function(*(tensor.float() for tensor in x)).to(dtype)


def scaled(function: Function, factor: float) -> Function:
    return function if factor == 1 else lambda *x: torch.mul(function(*x), factor)
