"""Operators written in Python, which `nd.Custom` and `sym.Custom` run."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from . import _dtypes, autograd
from .context import Context
from .ndarray import NDArray
from .packed import register_func

Arrays = list[NDArray]
Shape = Sequence[int]


class CustomOp:
    """One call's work. `forward` may keep values in `self` for `backward`."""

    def forward(
        self, is_train: bool, req: list[str], in_data: Arrays, out_data: Arrays, aux: Arrays
    ) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no forward")

    def backward(
        self,
        req: list[str],
        out_grad: Arrays,
        in_data: Arrays,
        out_data: Arrays,
        in_grad: Arrays,
        aux: Arrays,
    ) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no backward")

    def assign(self, dst: NDArray, req: str, src: Any) -> None:
        if req == "add":
            dst[:] = dst + src
        elif req != "null":
            dst[:] = src


class CustomOpProp:
    """Describes an operator. It is made with the call's parameters, as strings."""

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def list_arguments(self) -> list[str]:
        return ["data"]

    def list_outputs(self) -> list[str]:
        return ["output"]

    def list_auxiliary_states(self) -> list[str]:
        return []

    def infer_shape(self, in_shape: list[Shape]) -> Sequence[Sequence[Shape]]:
        """The shapes of the arguments, outputs and auxiliary states. An unknown one comes as []."""
        filled = [shape or in_shape[0] for shape in in_shape]
        return filled, [in_shape[0]] * len(self.list_outputs()), []

    def infer_type(self, in_type: list[Any]) -> Sequence[Sequence[Any]]:
        first = in_type[:1]
        return in_type, first * len(self.list_outputs()), first * len(self.list_auxiliary_states())

    def create_operator(
        self, ctx: Context, in_shapes: list[Shape], in_dtypes: list[Any]
    ) -> CustomOp:
        raise NotImplementedError(f"{type(self).__name__} has no create_operator")


P = TypeVar("P", bound=type[CustomOpProp])
_registered: dict[str, Callable[..., CustomOpProp]] = {}


def _in_order(groups: Sequence[Sequence[Any]]) -> list[Any]:
    """From arguments, outputs and states, to the library's arguments, states and outputs."""
    arguments, outputs, *states = groups
    return [*arguments, *(states[0] if states else []), *outputs]


def _describe(prop: CustomOpProp) -> dict[str, Any]:
    def infer(shapes: list[Shape | None], dtypes: list[np.dtype[Any]]) -> list[Any]:
        all_shapes = _in_order(prop.infer_shape([shape or [] for shape in shapes]))
        all_dtypes = _in_order(prop.infer_type(list(dtypes)))
        return [
            (tuple(s), _dtypes.as_dtype(d)) for s, d in zip(all_shapes, all_dtypes, strict=True)
        ]

    def create(ctx: Context, shapes: list[Shape], dtypes: list[Any]) -> dict[str, Any]:
        op = prop.create_operator(ctx, shapes, dtypes)

        def forward(is_train: bool, inputs: Arrays, outputs: Arrays, aux: Arrays) -> None:
            with autograd.pause(is_train):
                op.forward(is_train, ["write"] * len(outputs), inputs, outputs, aux)

        def backward(
            out_grad: Arrays, inputs: Arrays, outputs: Arrays, in_grad: Arrays, aux: Arrays
        ) -> None:
            op.backward(["write"] * len(in_grad), out_grad, inputs, outputs, in_grad, aux)

        return {"forward": forward, "backward": backward}

    return {
        "arguments": prop.list_arguments(),
        "outputs": prop.list_outputs(),
        "auxiliary_states": prop.list_auxiliary_states(),
        "infer": infer,
        "create": create,
    }


def register(op_type: str) -> Callable[[P], P]:
    """A decorator for a CustomOpProp. A later one of the same name replaces it."""

    def add(prop_class: P) -> P:
        _registered[op_type] = prop_class
        register_func(f"custom_op.{op_type}", override=True)(
            lambda params: _describe(prop_class(**params))
        )
        return prop_class

    return add


def inputs_by_position(
    args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Moves the inputs of a Custom call that are given by their names to their positions."""
    named = {
        key: value for key, value in kwargs.items() if isinstance(value, NDArray) and key != "out"
    }
    rest = {key: value for key, value in kwargs.items() if key not in named}
    if not named:
        return args, kwargs
    names = ["data"]
    if prop_class := _registered.get(rest.get("op_type", "")):
        own = rest.keys() - {"op_type", "out", "name"}
        prop = prop_class(**{key: str(rest[key]) for key in own})
        names = prop.list_arguments() + prop.list_auxiliary_states()
    expected = names[len(args) : len(args) + len(named)]
    if set(expected) != named.keys():
        raise TypeError(
            f"Custom: got inputs {', '.join(named)}, but the next ones are {', '.join(expected)}"
        )
    return (*args, *map(named.get, expected)), rest
