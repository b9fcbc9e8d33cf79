"""Finds the callable with which a side answers a problem."""

import functools
import hashlib
import json
import os
import pathlib
import sys
import types
from typing import Any, NamedTuple

from .. import user_files
from ..function_side import function_in, uses_torch
from ..provider import BadProvider, Unsupported, require
from . import kernelbench
from .definition import by_names, field, read_json
from .formats import name_of
from .problem import Problem

_PYTHON_LANGUAGES = {"python", "pytorch", "triton", "cute_dsl", "cutile", "tilelang"}


class Answer(NamedTuple):
    name: str
    value: Any  # a callable, or a class to build one from
    module: Any = None  # where its companions are
    on_torch: bool | None = None  # unless it takes what the problem gives
    fills: bool = False  # it is given its outputs, whatever its signature allows


def files_in(folder: str) -> list[str]:
    paths = pathlib.Path(folder).rglob("*")
    return sorted(str(path) for path in paths if path.suffix in (".py", ".json") and path.is_file())


def from_file(problem: Problem, path: str, name: str = "") -> Answer:
    if path.endswith(".json"):
        return _from_solution(problem, path)
    module = user_files.import_file(path)
    names = [name] if name else [problem.name, "ModelNew", "run"]
    if not name and not any(hasattr(module, each) for each in names):
        raise Unsupported(f"{os.path.basename(path)} has no {problem.name}, ModelNew or run")
    chosen = next((each for each in names if hasattr(module, each)), name)
    on_torch: bool | None = uses_torch(module)
    if module is problem.module or not (
        on_torch or user_files.imported_packages(path) & {"numpy", "jax"}
    ):
        on_torch = None
    return Answer(chosen, function_in(module, chosen), module, on_torch)


@functools.cache
def _solutions_in(folder: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for path in files_in(folder):
        try:
            record = read_json(path) if path.endswith(".json") else None
        except BadProvider:
            continue
        if isinstance(record, dict) and "sources" in record:
            found.setdefault(str(record.get("definition")), []).append(path)
    return found


def from_folder(problem: Problem, folder: str) -> Answer:
    own = os.path.realpath(problem.path)
    names = (name_of(own) + ".py", kernelbench.answer_name(own))
    paths = [path for path in files_in(folder) if os.path.basename(path) in names]
    if own.endswith(".json"):
        paths = _solutions_in(folder).get(problem.name) or [
            path for path in files_in(folder) if os.path.basename(path) == problem.name + ".py"
        ]
    # Two levels of a set may each have a file of that name.
    level = os.path.basename(os.path.dirname(own))
    paths = [path for path in paths if pathlib.Path(path).parent.name == level] or paths
    require(paths, "the folder has no answer to it")
    if len(paths) > 1:
        several = ", ".join(os.path.relpath(path, folder) for path in paths)
        raise BadProvider(f"the folder has several answers to it: {several}")
    return from_file(problem, paths[0])


def _unpacked(sources: list[Any], whose: str) -> pathlib.Path:
    """Triton reads a kernel's source from its file, so the files must be there."""
    digest = hashlib.sha256(json.dumps(sources).encode()).hexdigest()[:16]
    cache = pathlib.Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    folder = cache / "opperf" / "solutions" / f"solution_{digest}"
    for source in sources:
        relative = pathlib.PurePath(field(source, "path", f"a source of {whose}"))
        if relative.is_absolute() or ".." in relative.parts:
            raise BadProvider(f"{whose} has a source outside its own folder: {relative}")
        path = folder / relative
        user_files.claim(str(path), f"{relative} in {whose}")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f"{path.name}.{os.getpid()}")
            draft.write_text(field(source, "content", f"{relative} in {whose}"), encoding="utf-8")
            draft.replace(path)
    return folder


def _from_solution(problem: Problem, path: str) -> Answer:
    record, whose = read_json(path), os.path.basename(path)
    spec, solved = field(record, "spec", whose), record.get("definition", problem.name)
    require(solved == problem.name, f"{whose} solves {solved}")
    languages = spec.get("languages") or [spec.get("language", "python")]
    require(
        {language.lower() for language in languages} <= _PYTHON_LANGUAGES,
        f"{whose} is in {', '.join(languages)}, and only solutions in Python or Triton are built; "
        "a plug-in can answer in C or CUDA",
    )
    folder = _unpacked(field(record, "sources", whose), whose)
    file, _, name = field(spec, "entry_point", f"the spec of {whose}").partition("::")
    entry = folder / file
    # Its files may import one another by relative names or by absolute ones.
    sys.path.insert(0, str(folder))
    sys.modules.setdefault(folder.name, types.ModuleType(folder.name)).__path__ = [str(folder)]
    package = ".".join(entry.parent.relative_to(folder.parent).parts)
    function = function_in(user_files.import_file(str(entry), package), name)
    if spec.get("destination_passing_style", True):
        return Answer(name, function, fills=True)
    return Answer(name, by_names(function, list(problem.declared_outputs()) or ["output"]))
