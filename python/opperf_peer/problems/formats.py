"""Tells the formats of problem files apart."""

import functools
import os

from .. import user_files
from ..provider import BadProvider
from .definition import Definition, read_json
from .kernelbench import KernelBenchProblem
from .plain import PickledProblem, PlainProblem
from .problem import Problem


class NoProblem(BadProvider):
    """The file is something else, as are many in a folder of problems."""


def name_of(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _open(path: str) -> Problem:
    if path.endswith(".pickle"):
        return PickledProblem(path, name_of(path))
    if path.endswith(".json"):
        record = read_json(path)
        if not isinstance(record, dict) or not {"axes", "reference"} & set(record):
            raise NoProblem('it is no definition, which has "axes", "inputs" and a "reference"')
        return Definition(path, record)
    # Nothing is run to find that out.
    names = set(user_files.defined_names(path))
    if {"Model", "get_inputs", "get_init_inputs"} <= names:
        return KernelBenchProblem(path, name_of(path))
    if {"inputs", "reference"} & names:
        module = user_files.import_file(path)
        if all(callable(getattr(module, name, None)) for name in ("inputs", "reference")):
            return PlainProblem(path, name_of(path))
    raise NoProblem(
        "a problem defines the functions inputs and reference, or as in KernelBench, Model, "
        "get_inputs and get_init_inputs"
    )


@functools.cache
def open_problem(path: str) -> Problem:
    try:
        return _open(path)
    except (Exception, SystemExit) as error:
        raise user_files.explained(error) from None
