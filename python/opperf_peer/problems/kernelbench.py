"""KernelBench's problems: `Model`, `get_inputs` and `get_init_inputs`, with sizes at the top level."""

import ast
import re
import sys
import types
from typing import Any

from .. import import_paths, user_files
from .problem import Problem, Variant, like


def _is_size(value: Any) -> bool:
    members = value if isinstance(value, tuple | list) else [value]
    return all(isinstance(member, int | float) for member in members)


def answer_name(path: str) -> str | None:
    """What KernelBench's own scripts call the first sample for the problem in that file."""
    match = re.search(r"level(\d+)/(\d+)_[^/]*$", path)
    return match and f"level_{match[1]}_problem_{match[2]}_sample_0_kernel.py"


class KernelBenchProblem(Problem):
    forward_only = is_large = rebuilds = True

    def __init__(self, path: str, name: str) -> None:
        super().__init__(path, name)
        user_files.claim(path)
        statements = user_files.syntax_of(path).body
        self._code = [compile(ast.Module([each], []), path, "exec") for each in statements]
        # A size that is computed from others follows them.
        self._stated: list[str] = []
        for statement in statements:
            if isinstance(statement, ast.Assign | ast.AnnAssign):
                names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
                if all(isinstance(node.ctx, ast.Store) for node in names):
                    self._stated += [node.id for node in names]
        self._latest: tuple[Any, Any] = (None, None)
        import_paths.enter(path)
        own = vars(self._module({}))
        self._defaults = {k: own[k] for k in user_files.defined_names(path) if _is_size(own.get(k))}

    def _module(self, sizes: dict[str, Any]) -> Any:
        """The file as it would be with those sizes written into it."""
        if self._latest[0] != sizes:
            module = sys.modules["kernelbench_problem"] = types.ModuleType("kernelbench_problem")
            names = vars(module)
            for code in self._code:
                exec(code, names)
                names.update({k: like(names[k], v) for k, v in sizes.items() if k in names})
            self._latest = dict(sizes), module
        return self._latest[1]

    def size_names(self) -> list[str]:
        return list(self._defaults)

    def variants(self, sizes: dict[str, Any], workloads: str) -> list[Variant]:
        self.refuse_workloads(workloads)
        return [{"sizes": sizes}]

    def shrinkable(self, variant: Variant) -> dict[str, Any]:
        stated = {k: v for k, v in self._defaults.items() if k in self._stated}
        return stated | dict(variant["sizes"])

    def draw(self, variant: Variant, dtype: str | None) -> list[Any]:
        return list(self._module(variant["sizes"]).get_inputs())

    def reference(self, variant: Variant) -> Any:
        module = self._module(variant["sizes"])
        return module.Model(*module.get_init_inputs())

    def build(self, answer: type, variant: Variant) -> Any:
        module = self._module(variant["sizes"])
        # An answer often starts as a copy of the problem, sizes and all.
        own = vars(sys.modules[answer.__module__])
        own.update({name: getattr(module, name) for name in self._defaults if name in own})
        return answer(*module.get_init_inputs())
