"""`opperf explain`, on a plug-in with planted causes."""

import json
import os
import pathlib
import platform
import shlex
import shutil
import subprocess
import sys

import pytest
from side_runs import opperf, refusal
from test_schemas import errors

SOURCE = pathlib.Path(__file__).parents[2] / "benchmarks" / "planted_kernel.c"
CASE = "softsign(data=200x1024)/float32"
BYTES = 200 * 1024 * 4


def can_sample():
    command = ["perf", "record", "-N", "-e", "cpu-clock", "-o", "-", "true"]
    return shutil.which("perf") and subprocess.run(command, capture_output=True).returncode == 0


needs_perf = pytest.mark.skipif(not can_sample(), reason="perf is missing, or may not sample here")


@pytest.fixture
def sides(tmp_path):
    def build(*options, common=()):
        for name, own in (("old.so", ()), ("new.so", options)):
            flags = ["-shared", "-fPIC", "-fopenmp", "-O3", *common, *own]
            subprocess.check_call(["cc", *flags, SOURCE, "-o", tmp_path / name])
        return ["--baseline", tmp_path / "old.so", "--candidate", tmp_path / "new.so"]

    return build


def explain(*arguments, threads=1, **variables):
    done = opperf("explain", *arguments, "--threads", threads, "-f", "json", **variables)
    assert done.returncode == 0, done.stderr
    run = json.loads(done.stdout)
    assert errors("result", run) == []
    found = run["explanation"]
    counts = {row["name"]: (row["baseline"], row["candidate"]) for row in found["counts"]}
    return found, counts


def test_counts_are_those_of_the_timed_calls_and_need_no_perf(sides):
    found, counts = explain(*sides("-DCOPIES", "-DALLOCATES"), CASE, PATH="/nonexistent")
    assert counts["bytes copied by memcpy and memmove"] == (0, BYTES)
    before, after = counts["allocations"]
    assert after - before == pytest.approx(1)
    assert "In each call the candidate copies 800 KiB, and the baseline 0 B" in found["findings"]
    assert any("linux-perf" in note for note in found["notes"]) and found["functions"] == []


@needs_perf
def test_unoptimised_code_is_named_with_its_function(sides):
    found, _ = explain(*sides("-O1", common=["-g"]), CASE)
    assert "built with -O1, and the baseline with -O3" in found["findings"][1]
    assert "softsign_row uses no vector instructions" in found["findings"][2]
    assert "softsign_row" in [row["name"] for row in found["functions"][:2]]
    assert any("opperf_softsign" in row["name"] for row in found["stacks"])


@needs_perf
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_a_lost_thread_comes_first(sides):
    found, counts = explain(*sides("-DUSES_THREADS=0"), CASE, threads=2)
    assert counts["threads used"] == (2, 1)
    assert found["findings"][1] == "The candidate works on 1 thread, and the baseline on 2"


@needs_perf
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the option is x86's")
def test_other_events_are_counted(sides):
    _, counts = explain(*sides("-mno-avx"), CASE, "--event", "task-clock")
    [times] = [both for name, both in counts.items() if name.startswith("task-clock")]
    assert min(times) > 0
    assert "no-such" in refusal("explain", *sides(), CASE, "--event", "no-such")


@needs_perf
def test_a_profiler_sees_only_the_timed_calls(sides, tmp_path):
    output = f"{shlex.quote(str(tmp_path))}/$OPPERF_SIDE.csv"
    command = f"perf stat -x, -e page-faults -D -1 --control $OPPERF_CONTROL -o {output}"
    explain(*sides(), CASE, "-r", "20", "--under", command)
    for side in ("baseline", "candidate"):
        [line] = [x for x in (tmp_path / f"{side}.csv").read_text().splitlines() if "faults" in x]
        assert int(line.split(",")[0]) < 50, "starting a worker takes thousands"


def test_a_profiler_that_fails_is_named(sides):
    done = opperf("explain", *sides(), CASE, "--threads", 1, "--under", "no-such-profiler")
    assert done.returncode == 2 and "no-such-profiler: not found" in done.stderr


def test_a_regression_comes_with_the_command_that_explains_it(sides):
    done = opperf("gate", *sides("-DEXTRA_PERCENT=900"), CASE, "--threads", 1, "-f", "json")
    [slower] = [c for c in json.loads(done.stdout)["comparisons"] if c["verdict"] == "regressed"]
    shown = subprocess.check_output(slower["explain"], shell=True, text=True)
    assert shown.startswith(f"{CASE}, forward: the candidate takes")


def test_python_functions_are_watched_too(tmp_path):
    path = tmp_path / "kernels.py"
    path.write_text(
        "import numpy as np\n"
        "def old(x): return np.maximum(x, 0)\n"
        "def new(x): return np.maximum(x.copy(), 0)\n"
    )
    old, new = (f"{path}:{name}:{sys.executable}" for name in ("old", "new"))
    _, counts = explain("--baseline", old, "--candidate", new, "relu(data=200x1024)/float32")
    before, after = counts["bytes allocated"]
    assert after - before == pytest.approx(BYTES, rel=0.01)


def test_it_takes_one_case():
    message = refusal("explain", "--baseline", "native", "--candidate", "native", "softmax")
    assert "takes one case" in message and "softmax(data=" in message
