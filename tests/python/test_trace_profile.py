"""`opperf profile` on made-up traces, and the passes, caches and strides that it replays."""

import json
import sys

import pytest
from side_runs import opperf, refusal, statuses
from test_import_trace import op, span, text

QUICK = ["--threads", 1, "-r", 3, "-f", "json"]


def outcome(*arguments, **variables):
    done = opperf(*arguments, *QUICK, **variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def trace(tmp_path):
    """Inference through an embedding, and two layers that are alike."""
    lookup = op("embedding", 0, 10, [300, 64], [32])
    lookup["args"]["Input type"][1] = "long int"
    events = [lookup, op("my::fused", 90, 10, [4])]
    for i in range(2):
        events.append(span(f"nn.Module: Linear_{i}", 20 + 30 * i, 25, "python_function"))
        events.append(op("linear", 21 + 30 * i, 20, [32, 64], [64, 64]))
    (tmp_path / "trace.json").write_bytes(text(*events))
    return tmp_path / "trace.json"


def test_a_profile_and_its_suite_have_the_passes_that_the_model_ran(trace, tmp_path):
    suite = tmp_path / "suite.json"
    profiled = outcome("profile", trace, "--emit-suite", suite)
    assert profiled["profile"]["backward_ns"] is None
    for run in (profiled, outcome("--suite", suite)):
        assert set(map(statuses, run["results"])) == {("ok", "not_asked")}
    assert "not mapped, such as my::fused" in opperf("profile", trace, "--dry-run").stderr
    assert outcome("profile", trace, "--pass", "both")["profile"]["backward_ns"] > 0


def test_equal_calls_share_a_row_with_their_recorded_time(trace):
    profile = outcome("profile", trace)["profile"]
    assert [(row["name"], row["calls"], row["recorded_ns"]) for row in profile["nodes"]] == [
        ("/embedding", 1, 10_000),
        ("/Linear_*/linear", 2, 40_000),
    ]
    assert (profile["calls"], profile["mapped_calls"], profile["recorded_ns"]) == (4, 3, 60_000)
    assert "opperf's own kernels (" in profile["findings"][0]
    assert profile["findings"][1].endswith("; that leaves out calls of my::fused")
    assert any("50.0 us for those calls, which is 83.3%" in line for line in profile["findings"])
    for row in profile["nodes"]:
        assert row["ceiling_gain"] == pytest.approx(row["share"] * max(0, 1 - row["of_ceiling"]))


def test_the_gain_on_the_fastest_side_is_shown(tmp_path):
    (tmp_path / "trace.json").write_bytes(text(op("tanh", 0, 9, [4, 8])))
    (tmp_path / "slow.py").write_text(
        "import numpy, time\ndef f(x):\n    time.sleep(0.002)\n    return numpy.tanh(x)\n"
    )
    slow = f"{tmp_path}/slow.py:f:{sys.executable}"
    run = outcome("profile", tmp_path / "trace.json", "--provider", slow, "--provider", "native")
    [row], times = run["profile"]["nodes"], [r["forward"]["median_ns"] for r in run["results"]]
    assert (run["profile"]["provider"], row["forward_ns"]) == (slow, times[0])
    assert (row["fastest"], row["fastest_gain"]) == (
        "native",
        pytest.approx(1 - times[1] / times[0]),
    )


def test_a_model_that_outgrows_the_caches_reads_its_weights_from_memory(tmp_path):
    calls = (op("linear", 2 * i, 1, [1, 512], [512, 512]) for i in range(2000))
    (tmp_path / "trace.json").write_bytes(text(*calls))
    [result] = outcome("profile", tmp_path / "trace.json")["results"]
    assert (result["cache"], result["inputs"]["weight"]["cold"]) == ("model", True)
    assert result["forward"]["check"] == "passed"
    [result] = outcome("profile", tmp_path / "trace.json", "--cache", "warm")["results"]
    assert result["cache"] == "warm"


@pytest.mark.parametrize("command", ["run", "verify"])
@pytest.mark.parametrize(
    ("passes", "expected"), [("forward", ("ok", "not_asked")), ("backward", ("not_asked", "ok"))]
)
def test_one_pass_can_be_asked_for(command, passes, expected):
    done = opperf(command, "tanh(data=9x9)", "--pass", passes, "-f", "json")
    assert set(map(statuses, json.loads(done.stdout)["results"])) == {expected}


def test_a_gate_compares_only_the_pass_that_is_asked_for():
    sides = ["--baseline", "native", "--candidate", "native", "--threshold", 200]
    run = outcome("gate", "tanh(data=9x9)", *sides, "--pass", "backward")
    assert [comparison["pass"] for comparison in run["comparisons"]] == ["backward"]
    assert "gradient" in refusal("_ones(shape=4)", "--pass", "backward")


def test_strides_reach_the_sides_that_have_them(tmp_path):
    (tmp_path / "side.py").write_text(
        "import numpy\ndef f(x):\n    assert x.strides == (4, 32)\n    return numpy.tanh(x)\n"
    )
    case = "tanh(data=4x8:strides(1,8))/float32"
    [result] = outcome(case, "--provider", f"{tmp_path}/side.py:f:{sys.executable}")["results"]
    assert (result["id"], result["forward"]["check"]) == (case, "passed")
    assert result["inputs"]["data"]["strides"] == [1, 8]
    assert "native has no strided tensors" in opperf(case, "-r", 1).stdout
    assert opperf("tanh(data=4x8:strides(8,1))", "--dry-run").stdout == "tanh(data=4x8)/float32\n"
    assert "keep the elements" in refusal("tanh(data=4x8:strides(4,1))")


def test_a_dry_run_lists_only_what_can_run():
    done = opperf("softmax(data=4x8)", "--dtype", "float32,int8", "--dry-run")
    assert done.stdout == "softmax(data=4x8,axis=-1)/float32\n"
    assert "does not take int8" in done.stderr


def test_google_benchmarks_variables_have_no_effect():
    assert opperf("--version", V="yes").stderr == ""
    [result] = outcome("tanh(data=9x9)", BENCHMARK_FILTER="none")["results"]
    assert result["forward"]["samples"] == 3
