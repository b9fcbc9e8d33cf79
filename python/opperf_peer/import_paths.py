"""Makes each of the user's files import its own modules.

A gate runs two versions of a project. If both found its modules through PYTHONPATH, an installation
or the problem's folder, they would run the same code.
"""

import os
import sys
from collections.abc import Container
from pathlib import Path

_side: Path | None = None
_own: Path | None = None
_entered: set[str] = set()


def _repository_of(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def _above_packages(folder: Path) -> Path:
    while (folder / "__init__.py").is_file() and folder != folder.parent:
        folder = folder.parent
    return folder


def _with_twin(entry: str) -> list[str]:
    """The entry, after the same folder in the side's repository if the entry is in another."""
    folder = Path(entry).resolve()
    if any(folder.is_relative_to(Path(each).resolve()) for each in (sys.prefix, sys.base_prefix)):
        return [entry]
    other = _repository_of(folder)
    if _own is None or other is None or other == _own:
        return [entry]
    return [str(_own / folder.relative_to(other)), entry]


def _has_namesake(name: str, file: str, folders: list[str]) -> bool:
    """Whether the module came from another file's folder, and these have another of that name."""
    for entered in _entered:
        if file.startswith(os.path.join(entered, name.replace(".", os.sep))):
            paths = (os.path.join(folder, os.path.relpath(file, entered)) for folder in folders)
            return next(filter(os.path.exists, paths), file) != file
    return False


def _prepend(folders: list[Path], kept: Container[object]) -> None:
    entries = [entry for folder in folders for entry in _with_twin(str(folder))]
    stale = {
        name.partition(".")[0]
        for name, module in list(sys.modules.items())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        and _has_namesake(name, file, entries)
        and module not in kept
    }
    for name in [name for name in sys.modules if name.partition(".")[0] in stale]:
        del sys.modules[name]
    sys.path[:0] = entries
    _entered.update(entries)


def enter(path: str, is_relative: bool = False, kept: Container[object] = ()) -> str:
    """Lets a file import its neighbours, as a script can, in place of any loaded namesakes.

    The modules in `kept` stay. If the file has relative imports, returns the name of its package.
    """
    folder = Path(path).parent.resolve()
    above = _above_packages(folder)
    _prepend([folder, above] if is_relative or folder == _side else [folder], kept)
    return ".".join(folder.relative_to(above).parts) if is_relative else ""


def adopt(path: str) -> None:
    """`path` is the side's file. This must come before any of the user's code is imported."""
    global _side, _own
    _side = Path(path).parent.resolve()
    _own = _repository_of(_side)
    sys.path[:] = [each for entry in sys.path for each in _with_twin(entry)]
    if _own is not None:
        sys.path.append(str(_own))
    if (above := _above_packages(_side)) != _side:
        sys.path.insert(0, str(above))
