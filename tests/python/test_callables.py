"""opperf.bench and the fixture opperf_gate, on NumPy's arrays."""

import json
import os
import pathlib
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from problem_runs import write

import opperf

PACKAGES = {**os.environ, "PYTHONPATH": str(pathlib.Path(opperf.__file__).parents[1])}
X = np.random.default_rng(0).standard_normal((32, 8), np.float32)
FACTOR = 2


def doubled(x):
    return FACTOR * x


@pytest.fixture(scope="module")
def result():
    one = 1.0
    return opperf.bench({"torch": doubled, "a <b>": lambda x: x + one * x}, X, threads=1)


def test_closures_are_checked_and_timed_under_any_name(result):
    first, second = result.rows()
    assert (first["provider"], second["provider"]) == ("torch", "a <b>")
    assert first["id"] == "doubled(x=32x8)/float32" and first["ratio"] is None
    assert second["check"] == "passed" and second["median_ns"] > 0
    assert second["ratio_low"] <= second["ratio"] <= second["ratio_high"]


def test_a_result_draws_itself_and_saves_as_any_other(result, tmp_path):
    assert "a <b>" in repr(result)
    assert result._repr_html_().count("<") == 2
    result.save(tmp_path / "r.json")
    result.save(tmp_path / "r.csv")
    assert json.loads((tmp_path / "r.json").read_text())["results"] == result.data["results"]
    assert "doubled" in (tmp_path / "r.csv").read_text()
    with pytest.raises(opperf.OpperfError, match="r.json"):
        result.save(tmp_path / "r.json")
    result.save(tmp_path / "r.json", force=True)


def test_a_function_is_measured_with_its_globals_as_they_are_now(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "FACTOR", 3)
    rows = opperf.bench([doubled, lambda x: x + x + x], X, runs=1).rows()
    assert [(row["provider"], row["status"]) for row in rows] == [
        ("doubled", "ok"),
        ("lambda", "ok"),
    ]


def test_a_wrong_side_warns_and_has_no_time():
    with pytest.warns(RuntimeWarning, match="sin, forward: wrong"):
        rows = opperf.bench([np.tanh, np.sin], X, dtype=np.float16, runs=1).rows()
    assert (rows[0]["dtype"], rows[1]["median_ns"]) == ("float16", None)


def test_bad_input_is_named():
    lock = threading.Lock()
    with pytest.raises(opperf.OpperfError, match="cannot be sent.*lock"):
        opperf.bench(lambda x: lock and x, X)
    with pytest.raises(opperf.OpperfError, match="--colour"):
        opperf.bench(doubled, X, colour="red")
    with pytest.raises(TypeError, match="not a callable"):
        opperf.bench({"a": doubled(X)}, X)


def test_the_runtime_stays_out_of_the_users_process():
    script = """
import numpy, opperf
opperf.bench(lambda x: -x, numpy.random.rand(4), runs=1)
assert "libopperf" not in open("/proc/self/maps").read()
assert opperf.nd.ones(1).asnumpy() == 1 and "libopperf" in open("/proc/self/maps").read()
"""
    subprocess.run([sys.executable, "-c", script], env=PACKAGES, check=True)


def test_a_gate_fails_a_much_slower_candidate():
    with pytest.raises(AssertionError, match="regressed"):
        opperf.gate(doubled, lambda x: time.sleep(0.002) or doubled(x), X, threads=1)


def test_the_fixture_passes_a_faster_candidate_and_fails_a_wrong_one(tmp_path):
    tests = """
        import time, numpy as np
        X = np.random.randn(50)
        def slow(x): return time.sleep(0.002) or abs(x)
        def test_faster(opperf_gate): opperf_gate(slow, np.abs, X, threads=1)
        def test_wrong(opperf_gate): opperf_gate(slow, np.square, X, threads=1)
    """
    command = [sys.executable, "-m", "pytest", "-p", "opperf.pytest_plugin", "-rA"]
    command.append(write(tmp_path / "test_mine.py", tests))
    output = subprocess.run(command, env=PACKAGES, cwd=tmp_path, capture_output=True, text=True)
    assert "PASSED test_mine.py::test_faster" in output.stdout
    assert "FAILED test_mine.py::test_wrong - Assert" in output.stdout
