"""Runs the program with a side, for the tests of the Python providers."""

import json
import os
import pathlib
import subprocess

from opperf._program import library_path

EXAMPLES = pathlib.Path(__file__).parents[2] / "examples"
PROGRAM = os.environ.get("OPPERF_PROGRAM") or library_path().parents[1] / "bin" / "opperf"
BRIEF = ["--suite", "smoke", "-r", "1", "-w", "0"]


def opperf(*arguments, **variables):
    # Threads that spin would slow whatever else shares the machine.
    variables = {**os.environ, "OMP_WAIT_POLICY": "passive", **variables}
    command = [PROGRAM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=variables)


def run(side, *arguments, **variables):
    done = opperf("--provider", side, *BRIEF, "-f", "json", *arguments, **variables)
    assert done.returncode in (0, 3), done.stderr
    return json.loads(done.stdout)


def statuses(result):
    return result["forward"]["status"], result["backward"]["status"]


def refusal(*arguments, **variables):
    done = opperf(*arguments, **variables)
    assert done.returncode == 2 and done.stderr.count("\n") == 1, done.stderr
    return done.stderr
