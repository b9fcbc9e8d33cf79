import os
import pathlib
import subprocess
import sys

import pytest

from opperf import OpperfError, UnsupportedError, nd, run_performance_test

BRIEF = {"warmup": 1, "runs": 3}


def test_results_have_mxnets_layout():
    inputs = [{"lhs": (100, 50), "rhs": (100, 50)}, {"lhs": nd.zeros((8, 5)), "rhs": (1, 5)}]
    add, multiply = run_performance_test([nd.add, "multiply"], inputs, **BRIEF)
    first, second = add["add"]
    assert list(first) == [
        "inputs",
        "max_storage_mem_alloc_cpu/0",
        "avg_time_forward_add",
        "avg_time_backward_add",
    ]
    assert first["inputs"] == inputs[0] and second["inputs"]["lhs"] == (8, 5)
    assert first["max_storage_mem_alloc_cpu/0"] == 3 * 100 * 50 * 4 / 1000
    assert first["avg_time_forward_add"] > 0 and len(multiply["multiply"]) == 2


def test_parameters_lists_of_inputs_and_the_python_profiler():
    layer = {"data": (1, 2, 8, 8), "kernel": (3, 3), "num_filter": 4, "layout": "NCHW"}
    [result] = run_performance_test(nd.Convolution, layer, run_backward=False, **BRIEF)
    assert "avg_time_backward_Convolution" not in result["Convolution"][0]
    [result] = run_performance_test(
        nd.concat, [{"args": [(4, 4), (4, 2)]}], profiler="python", **BRIEF
    )
    row = result["concat"][0]
    assert 0 < row["p50_time_concat"] <= row["p90_time_concat"] <= row["p99_time_concat"]


def test_what_cannot_be_measured_is_an_error():
    with pytest.raises(OpperfError, match="axsi"):
        run_performance_test(nd.sum, [{"data": (4, 4), "axsi": 0}])
    with pytest.raises(UnsupportedError, match="int32"):
        run_performance_test(nd.softmax, [{"data": (4, 4)}], dtype="int32")
    with pytest.raises(TypeError, match="not an operator"):
        run_performance_test(print, [{}])


def test_the_example_runs():
    root = pathlib.Path(__file__).parents[2]
    environment = {**os.environ, "PYTHONPATH": str(root / "python")}
    printed = subprocess.check_output(
        [sys.executable, root / "examples/python_tour.py"], env=environment, text=True
    )
    assert printed.startswith("37.0 [ 3. 12. 27.]") and printed.endswith(" ms\n")
