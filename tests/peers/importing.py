"""Runs the model importer, and opperf on the cases that it names."""

import json
import os
import pathlib
import subprocess
import sys

import pytest

from opperf._program import program_path

IMPORTER = pathlib.Path(__file__).parents[2] / "python" / "opperf_import" / "__main__.py"


def start(path, *settings, options=()):
    command = [sys.executable, *options, IMPORTER, path, *settings]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def imported(path, *settings):
    done = start(path, *settings)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def refusal(path, *settings, options=()):
    done = start(path, *settings, options=options)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    return done.stderr


def cases_of(model):
    return [case for call in model["calls"] for case in call["count"] * call["cases"]]


def _opperf(*arguments):
    done = subprocess.run([program_path(), *arguments], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def results(cases):
    """The result of one run of each case, by the id that the importer gave it."""
    full = {case: _opperf("--dry-run", case).strip() for case in set(cases)}
    quick = ("-f", "json", "-r", "1", "-w", "0", "--check", "off", "--threads", "1")
    found = {r["id"]: r for r in json.loads(_opperf(*set(full.values()), *quick))["results"]}
    for result in found.values():
        assert result["forward"]["status"] == "ok", result
    return {case: found[name] for case, name in full.items()}


def output_shape(result):
    return next(iter(result["outputs"].values()))["shape"]


def written_by(script, tmp_path_factory):
    """The folder that one of the scripts beside this file has filled, under PyTorch."""
    python = os.environ.get("OPPERF_TORCH_PYTHON", "")
    if not os.path.exists(python):
        pytest.skip("OPPERF_TORCH_PYTHON names no file; tools/peers sets it up")
    folder = tmp_path_factory.mktemp("models")
    subprocess.run([python, pathlib.Path(__file__).with_name(script), folder], check=True)
    return folder
