"""Finds the library and the command line, and runs the latter. It loads neither."""

import os
import subprocess
from collections.abc import Container
from pathlib import Path

from ._errors import OpperfError


def library_path() -> Path:
    """OPPERF_LIBRARY, or that of pip's package, of an installed tree, or of the checkout's build."""
    package = Path(__file__).resolve().parent
    places = [package / "lib" / "libopperf.so", package.parents[1] / "build/lib/libopperf.so"]
    if package.match("share/opperf/python/opperf"):
        places = [package.parents[3] / "lib" / "libopperf.so"]
    if os.environ.get("OPPERF_LIBRARY"):
        places = [Path(os.environ["OPPERF_LIBRARY"]).absolute()]
    for place in places:
        if place.is_file():
            return place
    raise ImportError(
        f"there is no {places[-1]}; build it with tools/opperf, or set OPPERF_LIBRARY to its path"
    )


def program_path() -> Path:
    program = Path(os.environ.get("OPPERF_PROGRAM") or library_path().parents[1] / "bin" / "opperf")
    if not program.is_file():
        raise OpperfError(
            f"there is no {program}; build it with tools/opperf, or set OPPERF_PROGRAM"
        )
    return program


def run(arguments: list[str], statuses: Container[int] = (0,)) -> subprocess.CompletedProcess[str]:
    """Raises the command's message if it ends with any other status."""
    finished = subprocess.run(
        [str(program_path()), *arguments], capture_output=True, text=True, errors="replace"
    )
    if finished.returncode not in statuses:
        raise OpperfError(finished.stderr.rpartition("opperf: ")[2].strip())
    return finished
