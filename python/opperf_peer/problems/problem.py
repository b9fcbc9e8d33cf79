"""What every format of problem file comes down to."""

import abc
import ast
import re
from collections.abc import Callable
from typing import Any

from ..provider import BadProvider

# One of a problem's cases, as JSON: its `sizes`, and whatever else its format needs.
Variant = dict[str, Any]


def size_from(text: str) -> Any:
    """The value of `--set`."""
    if re.fullmatch(r"\d+(x\d+)+", text):
        return [int(size) for size in text.split("x")]
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text


def like(default: Any, value: Any) -> Any:
    """JSON has no tuples, and a shape may be given as one number."""
    if not isinstance(default, tuple):
        return value
    return tuple(value) if isinstance(value, list | tuple) else (value,)


class Problem(abc.ABC):
    """Its methods draw from the frameworks' own generators, which the caller seeds."""

    forward_only = False  # unless `--pass` says otherwise
    is_large = False  # its sizes may be meant for a larger machine
    rebuilds = False  # its modules get their weights as they are built, from the seed

    def __init__(self, path: str, name: str) -> None:
        self.path, self.name = path, name
        self.sides: dict[str, Callable[[], Any]] = {}  # each gives its callable
        self.module: Any = None  # where its sides' companions are, such as `fused_backward`
        self.operator = ""
        self.as_drawn: list[str] = []

    @abc.abstractmethod
    def size_names(self) -> list[str]: ...

    @abc.abstractmethod
    def variants(self, sizes: dict[str, Any], workloads: str) -> list[Variant]: ...

    def shrinkable(self, variant: Variant) -> dict[str, Any]:
        """The sizes that `--shrink` may cut, with their values."""
        return dict(variant["sizes"])

    @abc.abstractmethod
    def draw(self, variant: Variant, dtype: str | None) -> list[Any]:
        """The arguments of one call."""

    @abc.abstractmethod
    def reference(self, variant: Variant) -> Any: ...

    def argument_names(self) -> list[str]:
        """If the reference's signature does not give them."""
        return []

    def build(self, answer: type, variant: Variant) -> Any:
        """An instance of a class that answers it."""
        return answer()

    def declared_outputs(self) -> dict[str, str]:
        """The name and the dtype of each, if the file states them."""
        return {}

    def refuse_workloads(self, workloads: str) -> None:
        if workloads:
            raise BadProvider("--workloads is for a definition in JSON; --set gives these sizes")
