"""A case as the harness describes it: the mirror of `CaseSpec` in bench/worker/protocol.h."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple


class Group(enum.IntEnum):
    INPUTS = 0
    OUTPUTS = 1
    OUT_GRADS = 2
    IN_GRADS = 3


class Slot(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str
    bytes: int
    position: int
    updated: bool
    storage: str
    strides: tuple[int, ...]  # in elements; none means compact
    is_optional: bool  # a hidden output, or its gradient


def in_numpy(dtype: str) -> bool:
    return not dtype.startswith(("bfloat", "float8"))


def _typed(kind: str, text: str) -> Any:
    if text == "None" and kind.endswith("or None"):
        return None
    if kind.startswith("tuple"):
        number = float if "float" in kind else int
        members = filter(None, text.strip("()").split(","))
        return tuple(None if member == "None" else number(member) for member in members)
    readers: dict[str, Callable[[str], Any]] = {"int": int, "float": float, "bool": "true".__eq__}
    return readers.get(kind.removesuffix(" or None"), str)(text)


def _slot(fields: dict[str, Any]) -> Slot:
    slot = Slot(*(fields[name] for name in Slot._fields))
    return slot._replace(shape=tuple(slot.shape), strides=tuple(slot.strides))


class Case:
    """`case["axis"]` is a parameter's value, or else its default."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self.op: str = spec["op"]
        self.aliases: list[str] = spec["aliases"]
        self.problem: str = spec["problem"]
        self.quantity: str = spec["quantity"]
        self.weights_seed: int = spec["weights_seed"]
        self.is_random: bool = spec["is_random"]
        self.given_params: dict[str, str] = dict(spec["params"])
        self.params = {p["name"]: _typed(p["type"], p["value"]) for p in spec["all_params"]}
        self.slots = [[_slot(fields) for fields in group] for group in spec["slots"]]
        self.inputs, self.outputs, self.out_grads, self.in_grads = self.slots
        device, _, index = spec["ctx"].rstrip(")").partition("(")
        self.gpu = int(index or 0) if device == "gpu" else None

    def __getitem__(self, name: str) -> Any:
        return self.params[name]

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the first input."""
        return self.inputs[0].shape

    @property
    def out_shape(self) -> tuple[int, ...]:
        return self.outputs[0].shape

    @property
    def is_sparse(self) -> bool:
        return any(slot.storage != "default" for group in self.slots for slot in group)
