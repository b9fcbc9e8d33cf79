"""The sides of a run on problem files, and the process of their float64 reference."""

import contextlib
import functools
import importlib
import sys
import warnings
from typing import Any

from .. import function_side, function_tensors, import_paths, user_files
from ..case import Case
from ..provider import Provider, Workload, require
from . import answers
from .answers import Answer
from .exact import ExactWorkload
from .formats import open_problem
from .instance import instance_of
from .problem import Problem
from .survey import survey
from .workload import AnswerWorkload, Built


def _set_up_torch() -> None:
    if "torch" in sys.modules:
        function_tensors.torch_tensors().set_up()
        sys.modules["torch"].set_grad_enabled(False)


def _leave_uncompiled(path: str) -> None:
    """The float64 reference runs eagerly, and then need not wait for the compiler's import."""

    def unchanged(function: Any = None, **options: Any) -> Any:
        return unchanged if function is None else function

    with contextlib.suppress(Exception):
        if path.endswith(".py") and "torch" in user_files.imported_packages(path):
            importlib.import_module("torch")
    if torch := sys.modules.get("torch"):
        torch.compile = unchanged  # type: ignore[attr-defined]


class _Side:
    """`kind` is exact, reference, compiled, named, file or folder."""

    def __init__(self, kind: str, target: str, name: str) -> None:
        self.kind, self.target, self.name = kind, target, name
        self._latest: tuple[Any, Built] | None = None

    def answer_to(self, problem: Problem) -> Answer:
        if self.kind == "file":
            return answers.from_file(problem, self.target, self.name)
        if self.kind == "folder":
            return answers.from_folder(problem, self.target)
        if self.kind != "named":
            return Answer("inductor" if self.kind == "compiled" else "reference", None)
        require(self.name in problem.sides, f"the problem has no side {self.name}")
        function = problem.sides[self.name]()
        name = getattr(function, "__name__", type(function).__name__)
        is_own = problem.module is None or getattr(problem.module, name, None) is function
        return Answer(name if is_own else self.name, function, problem.module)

    def prepare(self, case: Case) -> Workload:
        try:
            instance = instance_of(case.problem)
            key, (known, built) = (case.problem, case.gpu), self._latest or (None, None)
            if known != key or built is None or built.seed not in (None, case.weights_seed):
                self._latest = built = None
                answer = self.answer_to(instance.problem)
                _set_up_torch()
                built = Built(instance, answer, case, self.kind == "compiled")
                self._latest = key, built
            if case.quantity == "other weights":
                built.require_other_weights()
            return AnswerWorkload(case, built)
        except (Exception, SystemExit) as error:
            raise user_files.explained(error) from None

    def files(self, first: str) -> list[str]:
        if self.kind == "folder":
            return answers.files_in(self.target)
        path = self.target or first
        return user_files.files_beside(path) if path.endswith(".py") else [path]


def _surveyed(question: dict[str, Any]) -> Any:
    _leave_uncompiled(question["path"])
    with contextlib.suppress(Exception):
        open_problem(question["path"])
    _set_up_torch()
    return survey(question)


def _libraries() -> dict[str, str]:
    found = function_side.frameworks()
    return found | function_tensors.torch_tensors().libraries() if "torch" in found else found


def open_provider(kind: str, target: str, name: str, first: str) -> Provider:
    """`first` is a problem that will be asked for. What is wrong with a file costs its cases."""
    function_tensors.hide_package()
    warnings.simplefilter("ignore")
    side = _Side(kind, target, name)
    if kind == "file":
        import_paths.adopt(target)
    if kind == "exact":
        _leave_uncompiled(first)
    # Sides start at the same time, so their imports are best done now.
    with contextlib.suppress(Exception):
        if kind != "folder":
            side.answer_to(open_problem(first))
    _set_up_torch()
    return Provider(
        _libraries,
        list,
        function_side.call_overhead_ns,
        ExactWorkload if kind == "exact" else side.prepare,
        functools.partial(side.files, first),
        _surveyed,
    )
