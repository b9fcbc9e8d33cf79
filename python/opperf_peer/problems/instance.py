"""A problem at one size and in one dtype: what its arguments and its reference are."""

import copy
import functools
import json
from typing import Any, NamedTuple

from .. import user_files
from ..function_tensors import dtype_name
from ..function_workload import as_callable, signature_of
from . import arguments, stored_values, weights
from .formats import open_problem
from .problem import Variant


class Drawn(NamedTuple):
    tree: arguments.Tree
    tensors: dict[str, Any]  # as the problem made them, in its own dtype
    names: list[str]  # of the arguments


class Instance:
    """`facts` are those that its survey has found so far. The harness hands them to every side."""

    def __init__(self, facts: dict[str, Any]) -> None:
        self.facts = facts
        self.problem = open_problem(facts["path"])
        self.variant: Variant = facts["variant"]
        self._built: tuple[int, Any] | None = None

    @property
    def dtypes(self) -> dict[str, str]:
        """What `--dtype` makes of the problem's own."""
        return {self.facts["own_dtype"]: self.facts["dtype"]}

    def reference(self, seed: int) -> Any:
        """As the problem makes it. It is not to be changed."""
        if self._built is None or self._built[0] != seed:
            user_files.seed_all(seed)
            self._built = seed, as_callable(self.problem.reference(self.variant))
        return self._built[1]

    def own_reference(self, seed: int, dtypes: dict[str, str], device: Any = None) -> Any:
        function = self.reference(seed)
        if weights.is_module(function):
            function = copy.deepcopy(function)
            weights.convert(function, dtypes, device)
        return function

    def draw(self, seed: int, weights_seed: int) -> Drawn:
        signature = signature_of(self.reference(weights_seed))
        parameters = signature.parameters.values() if signature else []
        named = [
            p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        ]
        names = self.problem.argument_names() or named
        user_files.seed_all(seed)
        drawn = self.problem.draw(self.variant, self.facts["asked_dtype"])
        tree, tensors = arguments.take_apart(drawn, names)
        for name in tensors.keys() & self.facts["files"].keys():
            tensors[name] = self.stored(name, tensors[name])
        return Drawn(tree, tensors, names)

    def stored(self, name: str, like: Any) -> Any:
        tensor = stored_values.read(self.facts["files"][name], arguments.is_torch(like))
        is_floating = arguments.is_floating(like) and arguments.is_floating(tensor)
        return arguments.cast(tensor, dtype_name(like)) if is_floating else tensor


@functools.lru_cache(maxsize=1)
def instance_of(facts: str) -> Instance:
    return Instance(json.loads(facts))
