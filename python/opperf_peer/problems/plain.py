"""opperf's own problem files, and those that `opperf.bench` pickles."""

import functools
import inspect
import io
import os
import pickle
import sys
from typing import Any

import numpy as np

from .. import user_files
from ..provider import BadProvider
from .problem import Problem, Variant, like


def _made(name: str, side: Any) -> Any:
    if not callable(side := side.get() if isinstance(side, user_files.Later) else side):
        raise BadProvider(f"the side {name} is a {type(side).__name__}, which cannot be called")
    return side


def _in_order(signature: inspect.Signature) -> list[str]:
    return [p.name for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]


class PlainProblem(Problem):
    def __init__(self, path: str, name: str) -> None:
        super().__init__(path, name)
        self.module = user_files.import_file(path)
        sides = getattr(self.module, "sides", {})
        if not isinstance(sides, dict):
            raise BadProvider("sides must be a dictionary from names to functions")
        if "reference" in sides:
            raise BadProvider("sides cannot have the name reference, which the reference has")
        self.sides = {str(name): functools.partial(_made, name, sides[name]) for name in sides}
        operator, kept = (getattr(self.module, key, "") for key in ("operator", "as_drawn"))
        self.operator = operator if isinstance(operator, str) else ""  # and not Python's module
        self.as_drawn = kept.split() if isinstance(kept, str) else list(kept)
        parameters = inspect.signature(self.module.inputs).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self._defaults = {p.name: p.default for p in named if p.name != "dtype"}
        self._takes_dtype = len(named) > len(self._defaults)

    def size_names(self) -> list[str]:
        return list(self._defaults)

    def variants(self, sizes: dict[str, Any], workloads: str) -> list[Variant]:
        self.refuse_workloads(workloads)
        sizes = self._defaults | sizes
        for name, value in sizes.items():
            if value is inspect.Parameter.empty:
                place = user_files.place_of(self.module.inputs)
                raise BadProvider(f"inputs has no default for {name}{place}; give --set {name}=...")
        # Any other default, such as a device, is the function's own affair.
        plain = (int, float, str, tuple, list)
        return [{"sizes": {k: v for k, v in sizes.items() if isinstance(v, plain)}}]

    def draw(self, variant: Variant, dtype: str | None) -> list[Any]:
        keywords = {k: like(self._defaults[k], v) for k, v in variant["sizes"].items()}
        if dtype and self._takes_dtype:
            framework = sys.modules.get("torch") if hasattr(self.module, "torch") else np
            keywords["dtype"] = getattr(framework, dtype)
        drawn = self.module.inputs(**keywords)
        if isinstance(drawn, dict):
            bound = inspect.signature(
                getattr(self.module.reference, "forward", self.module.reference)
            )
            call = bound.bind(**drawn)
            if others := drawn.keys() - _in_order(bound):
                raise BadProvider(
                    f"the reference takes {min(others)} by keyword only, and sides get all "
                    "their arguments by position"
                )
            call.apply_defaults()
            return list(call.args)
        return list(drawn) if isinstance(drawn, list | tuple) else [drawn]

    def reference(self, variant: Variant) -> Any:
        return self.module.reference


class PickledProblem(Problem):
    """Each callable is pickled by itself, so that a process loads only the one that it needs."""

    def __init__(self, path: str, name: str) -> None:
        super().__init__(path, name)
        with open(path, "rb") as file:
            self._parts = pickle.load(file)
        sys.path[:0] = [entry for entry in self._parts["path"] if entry not in sys.path]
        self.sides = {name: functools.partial(self._loaded, name) for name in self._parts["sides"]}
        self.as_drawn = self._parts["as_drawn"]
        self._functions: dict[str, Any] = {}
        for filename in self._parts["files"]:
            user_files.claim(filename, os.path.basename(filename))
        if self._parts["uses_torch"]:
            __import__("torch")

    def _loaded(self, name: str) -> Any:
        if name not in self._functions:
            reader = pickle.Unpickler(io.BytesIO(self._parts["sides"][name]))
            reader.persistent_load = self._part_of_reference  # type: ignore[method-assign]
            self._functions[name] = reader.load()
        return self._functions[name]

    def _part_of_reference(self, name: str) -> Any:
        """A side that calls the reference's layers must see the weights that they are given."""
        return functools.reduce(getattr, name.split(".")[1:], self.reference({}))

    def size_names(self) -> list[str]:
        return []

    def variants(self, sizes: dict[str, Any], workloads: str) -> list[Variant]:
        return [{"sizes": self._parts["sizes"]}]

    def draw(self, variant: Variant, dtype: str | None) -> list[Any]:
        return list(pickle.loads(self._parts["arguments"]))

    def reference(self, variant: Variant) -> Any:
        return self._loaded(next(iter(self.sides)))
