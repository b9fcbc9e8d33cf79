"""Runs the program on problem files, for their tests."""

import json
import os
import pathlib
import sys
import textwrap

import pytest
from side_runs import opperf

BRIEF = ["-r", "1", "-w", "0", "--threads", "1"]


def torch_python():
    path = os.environ.get("OPPERF_TORCH_PYTHON", "")
    if not pathlib.Path(path).is_file():
        pytest.skip("OPPERF_TORCH_PYTHON names no file; tools/peers sets it up")
    return path


def write(path, *parts):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(map(textwrap.dedent, parts)))
    return path


def providers(*sides):
    return [word for side in sides for word in ("--provider", side)]


def solve(problem, *arguments, python=sys.executable, command="run"):
    options = BRIEF if command == "run" else []
    done = opperf(
        command, "--problem", problem, "--python", python, *options, "-f", "json", *arguments
    )
    assert done.returncode in (0, 3), done.stderr
    return json.loads(done.stdout)


def by_side(run):
    return {result["provider"]: result for result in run["results"]}


def outcomes(run, name="forward", key="provider"):
    return {result[key]: result[name]["status"] for result in run["results"]}
