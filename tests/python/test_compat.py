import json
import subprocess

import pytest
from stored_results import opperf

from opperf import OpperfError
from opperf._program import program_path
from opperf.benchmark import run_category_benchmarks

SMALL = "flatten(data=10x10)/float32"


def test_the_default_file_has_every_alias_and_is_never_replaced(tmp_path):
    finished = opperf(tmp_path, "compat", "flatten", "-w", "1", "-r", "2")
    assert finished.returncode == 0 and b"opperf's own kernels" in finished.stderr
    [path] = tmp_path.iterdir()
    assert path.name == "mxnet_operator_benchmarks.json"
    results = json.loads(path.read_text())
    assert list(results) == ["Flatten", "flatten"]
    for name, rows in results.items():
        assert [row["inputs"]["data"] for row in rows] == [[1024, 1024], [10000, 1], [10000, 100]]
        assert rows[1]["max_storage_mem_alloc_cpu/0"] == 2 * 10000 * 4 / 1000
        assert rows[1][f"avg_time_forward_{name}"] > 0 < rows[1][f"avg_time_backward_{name}"]
    assert opperf(tmp_path, "compat", SMALL).returncode == 2
    assert json.loads(path.read_text()) == results


def test_the_defaults_are_25_and_100_runs(tmp_path):
    # The journal of an unfinished run is the only place that states them.
    command = [program_path(), "compat", SMALL, "--category", "shape", "*"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if line.startswith(b"["))
        process.terminate()
        process.stderr.read()
    journal = (tmp_path / "mxnet_operator_benchmarks.json.partial").read_text().splitlines()
    assert json.loads(journal[0])["settings"]["warmup"].startswith("25 calls")
    assert json.loads(journal[1])["forward"]["samples"] == 100


def test_the_python_profiler_and_markdown(tmp_path):
    assert opperf(tmp_path, "compat", SMALL, "-p", "python", "-o", "a").returncode == 0
    [row] = json.loads((tmp_path / "a").read_text())["Flatten"]
    assert list(row) == ["inputs", *(f"{k}_time_Flatten" for k in ("avg", "p50", "p90", "p99"))]
    assert opperf(tmp_path, "compat", SMALL, "-f", "md", "-o", "b").returncode == 0
    text = (tmp_path / "b").read_text()
    assert "provider : native" in text and "\n| Flatten | {'data': (10, 10)} | 0.8 | " in text


def test_the_flags_that_choose_cases(tmp_path):
    def cases(*options):
        return opperf(tmp_path, *options, "--dry-run", "random_uniform", "relu").stdout

    assert b"/float16" in cases("compat") == cases("compat", "--dtype", "float32")
    assert cases("compat", "--int64-tensor", "on") == cases("--suite", "large") != cases("compat")


@pytest.mark.parametrize(
    "options, cause",
    [(["-f", "csv"], b"json or md"), (["--threads", "1", "--threads", "2"], b"one provider")],
)
def test_what_the_layouts_cannot_hold_is_refused(tmp_path, options, cause):
    finished = opperf(tmp_path, "compat", SMALL, *options)
    assert finished.returncode == 2 and cause in finished.stderr and not list(tmp_path.iterdir())


def test_a_category_runs_in_one_call():
    results = run_category_benchmarks("sparse", warmup=1, runs=2)
    assert list(results) == ["cast_storage"]
    assert all(row["avg_time_forward_cast_storage"] > 0 for row in results["cast_storage"])
    with pytest.raises(OpperfError, match="unary"):
        run_category_benchmarks("unray")


def test_a_fault_in_a_category_is_a_warning(tmp_path, monkeypatch):
    hurried = tmp_path / "opperf"
    hurried.write_text(f'#!/bin/sh\nexec "{program_path()}" "$@" --timeout 0.001\n')
    hurried.chmod(0o755)
    monkeypatch.setenv("OPPERF_PROGRAM", str(hurried))
    with pytest.warns(RuntimeWarning, match="timeout: cast_storage"):
        assert run_category_benchmarks("sparse", runs=1_000_000) == {}
