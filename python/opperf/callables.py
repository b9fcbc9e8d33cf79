"""Times and checks Python callables, by handing them to the command line as a problem."""

import json
import re
import sys
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _program
from .result import Result

Function = Callable[..., Any]

_FAULTS = ("wrong", "crashed", "timeout", "error")


def _named(functions: Mapping[str, Function] | Sequence[Function] | Function) -> dict[str, Any]:
    from ._pickling import name_of

    if isinstance(functions, Mapping):
        return {str(name): function for name, function in functions.items()}
    named: dict[str, Any] = {}
    for i, function in enumerate([functions] if callable(functions) else functions, 1):
        name = name_of(function)
        named[f"{name}_{i}" if name in named else name] = function
    return named


def _spelled(options: Mapping[str, Any]) -> list[str]:
    """As the command line's: a list repeats one, and `passes` is `--pass`."""
    words = []
    for key, given in options.items():
        option = "--pass" if key == "passes" else "--" + key.replace("_", "-")
        for value in given if isinstance(given, list | tuple) else [given]:
            text = getattr(value, "__name__", None) or str(value).removeprefix("torch.")
            words += [] if value is None else [option, text]
    return words


def _measure(
    command: str, sides: dict[str, Any], arguments: Sequence[Any], options: dict[str, Any]
) -> Result:
    from ._pickling import name_of, write_problem  # only here is cloudpickle needed

    if not sides:
        raise ValueError("there is no function to measure")
    for label, function in sides.items():
        if not callable(function):
            raise TypeError(f"the side {label} is a {type(function).__name__}, not a callable")
        if not label or re.search(r"[=/:]", label):
            raise ValueError(f"a side's name cannot be empty or hold =, / or :, as {label!r} does")
    devices = [getattr(value, "device", None) for value in arguments]
    gpus = [f"gpu({d.index})" for d in devices if d and getattr(d, "type", "") == "cuda"]
    options = {"ctx": next(iter(gpus), None), "python": sys.executable, "shard": "off"} | options
    name = re.sub(r"\W", "_", options.pop("name", "") or name_of(next(iter(sides.values()))))
    kept = options.pop("as_drawn", ())
    flags = ["--baseline", "--candidate"] if command == "gate" else ["--provider"] * len(sides)
    with tempfile.TemporaryDirectory() as folder:
        problem, stored = Path(folder, name + ".pickle"), Path(folder, "result.json")
        # A label such as `torch` must not be taken for that side.
        numbered = {f"side_{i}": function for i, function in enumerate(sides.values())}
        write_problem(problem, numbered, arguments, kept.split() if isinstance(kept, str) else kept)
        words = [command, "--problem", str(problem), "-o", str(stored), *_spelled(options)]
        for flag, label, side in zip(flags, sides, numbered):
            words += [flag, f"{label}={side}"]
        _program.run(words, (0, 1, 3, 4))
        data = json.loads(stored.read_text())
    # They name the problem's file, which is gone.
    for case in data["results"]:
        case["problem"] = name
    for comparison in data.get("comparisons") or []:
        comparison["reproduce"] = comparison["explain"] = None
    for side in data["sides"]:
        side["source"] = None
    return Result(data)


def bench(
    functions: Mapping[str, Function] | Sequence[Function] | Function,
    *arguments: Any,
    **options: Any,
) -> Result:
    """Times and checks each function on the arguments. The first is the reference.

    The options are those of `opperf run`, such as `dtype="bfloat16"` or `threads=[1, 2]`; see
    docs/problems.md. A side that fails has no time, and gives a `RuntimeWarning`.
    """
    result = _measure("run", _named(functions), arguments, options)
    for row in result.rows():
        if row["status"] in _FAULTS:
            message = f"{row['provider']}, {row['pass']}: {row['status']}: {row['reason']}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
    return result


def gate(baseline: Function, candidate: Function, *arguments: Any, **options: Any) -> Result:
    """As `opperf gate`, with the baseline as the reference. Raises `AssertionError` unless it passes."""
    __tracebackhide__ = True  # for pytest
    result = _measure("gate", _named([baseline, candidate]), arguments, options)
    if result.data["decision"]["exit_code"] != 0:
        raise AssertionError(f"{result.data['decision']['summary']}\n\n{result!r}")
    return result
