"""Makes a side's file import the modules of its own repository.

A gate between two revisions runs a checkout of one of them. If that found the project's packages
through PYTHONPATH, an installation or the problem's folder, both sides would run the same code.
"""

import sys
from pathlib import Path

_own: Path | None = None


def _repository_of(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def _with_twin(entry: str) -> list[str]:
    """The entry, after the same folder in the side's repository if the entry is in another."""
    folder = Path(entry).resolve()
    if any(folder.is_relative_to(Path(each).resolve()) for each in (sys.prefix, sys.base_prefix)):
        return [entry]
    other = _repository_of(folder)
    if _own is None or other is None or other == _own:
        return [entry]
    return [str(_own / folder.relative_to(other)), entry]


def prepend(folder: str) -> None:
    sys.path[:0] = _with_twin(folder)


def adopt(path: str) -> None:
    """`path` is the side's file. This must come before any of the user's code is imported."""
    global _own
    folder = Path(path).parent.resolve()
    _own = _repository_of(folder)
    sys.path[:] = [each for entry in sys.path for each in _with_twin(entry)]
    if _own is not None:
        sys.path.append(str(_own))
    above = folder
    while (above / "__init__.py").is_file() and above != above.parent:
        above = above.parent
    if above != folder:
        sys.path.insert(0, str(above))
