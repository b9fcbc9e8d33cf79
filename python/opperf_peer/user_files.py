"""Imports a user's files, and says where in them an error arose."""

import ast
import functools
import gc
import importlib.util
import os
import random
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from . import import_paths, process
from .provider import BadProvider, Wrong, reason_of

_modules: dict[str, types.ModuleType | BadProvider] = {}
# What messages call each of the user's files, by the name that its code has.
_shown: dict[str, str] = {}


def claim(filename: str, shown: str = "") -> None:
    _shown.setdefault(filename, shown or os.path.basename(filename))


def located(error: BaseException) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in _shown]
    place = f" ({_shown[frames[-1].filename]}, line {frames[-1].lineno})" if frames else ""
    return reason_of(error) + place


def explained(error: BaseException) -> BaseException:
    """What to raise for an error in the user's code."""
    if isinstance(error, NotImplementedError | MemoryError | Wrong | BadProvider):
        return error
    return BadProvider(located(error))


def place_of(function: object) -> str:
    """Such as ` (kernels.py, line 7)`, or nothing if the function is not the user's."""
    owner = getattr(function, "__self__", function)
    code = getattr(getattr(owner, "forward", function), "__code__", None)
    if code is None or code.co_filename not in _shown:
        return ""
    return f" ({_shown[code.co_filename]}, line {code.co_firstlineno})"


def seed_all(seed: int) -> None:
    seed %= 2**32
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(seed)


def syntax_of(path: str) -> ast.Module:
    with open(path, "rb") as file:
        return ast.parse(file.read(), path)


def defined_names(path: str) -> list[str]:
    """Those that the file's top level binds, other than by importing them."""
    names = []
    for statement in syntax_of(path).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names.append(statement.name)
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            nodes = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
            names += [node.id for node in nodes if isinstance(node.ctx, ast.Store)]
    return list(dict.fromkeys(names))


def imported_packages(path: str) -> set[str]:
    names: set[str] = set()
    for node in ast.walk(syntax_of(path)):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.add(node.module)
    return {name.partition(".")[0] for name in names}


def import_file(path: str, package: str = "") -> types.ModuleType:
    """Once. What the file draws at random as it loads is the same in every process."""
    key = os.path.realpath(path)
    if key not in _modules:
        claim(path)
        arguments, sys.argv = sys.argv, [path]
        try:
            _modules[key] = _execute(path, package)
        except (Exception, SystemExit) as error:
            reason = f"{sys.executable} cannot import the file: {located(error)}"
            _modules[key] = BadProvider(reason)
        finally:
            sys.argv = arguments
        gc.freeze()  # or each collection would go through all that it has imported
    if isinstance(module := _modules[key], BadProvider):
        raise module
    return module


def _execute(path: str, package: str) -> types.ModuleType:
    tree = syntax_of(path)
    is_relative = any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(tree))
    found = import_paths.enter(path, is_relative and not package, list(_modules.values()))
    if "torch" in imported_packages(path) and importlib.util.find_spec("torch"):
        importlib.import_module("torch")
    seed_all(0)
    name = os.path.basename(path).removesuffix(".py")
    if package := package or found:
        importlib.import_module(package)
        name = package if name == "__init__" else f"{package}.{name}"
        # The package may have imported the file itself.
        if name in sys.modules and os.path.samefile(
            getattr(sys.modules[name], "__file__", "."), path
        ):
            return sys.modules[name]
    while name in sys.modules:
        name += "_"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if _put_off_sides(tree):
        vars(module)[Later.__name__ + "__"] = Later
    exec(compile(tree, path, "exec"), vars(module))
    return module


class Later:
    """A member of a file's `sides`, which only the process that runs it need make."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self.get = functools.cache(make)


def _put_off_sides(tree: ast.Module) -> bool:
    """If the file ends with them. `torch.compile` alone takes seconds to import its compiler."""
    uses = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == "sides"]
    last = tree.body[-1] if len(uses) == 1 else None
    if not isinstance(last, ast.Assign) or last.targets != uses:
        return False
    if not isinstance(last.value, ast.Dict) or None in last.value.keys:
        return False
    for i, value in enumerate(last.value.values):
        wrapper: Any = ast.parse(f"{Later.__name__}__(lambda: 0)", mode="eval").body
        wrapper.args[0].body = value
        last.value.values[i] = wrapper
    return True


def files_beside(path: str) -> list[str]:
    """The file, and the modules and libraries in its folder that it has loaded."""
    folder = os.path.dirname(os.path.realpath(path)) + os.sep
    loaded = [vars(m).get("__file__") for m in list(sys.modules.values()) if hasattr(m, "__dict__")]
    files = {os.path.realpath(file) for file in loaded if isinstance(file, str)}
    files.update(process.loaded_files(".so"))
    installed = tuple(os.path.realpath(prefix) + os.sep for prefix in (sys.prefix, sys.base_prefix))
    ours = os.path.dirname(os.path.realpath(__file__))
    others = [f for f in files if f.startswith(folder) and not f.startswith((ours, *installed))]
    skipped = (os.path.realpath(path), *process.loaded_libraries("opperf_worker"))
    return [path, *sorted(f for f in others if os.path.isfile(f) and f not in skipped)]
