"""Each export, parsed back by a parser that is not ours."""

import ast
import csv
import io
import json
import pathlib
import re
import subprocess
from xml.etree import ElementTree

import pytest
from stored_results import (
    AWKWARD,
    case,
    comparison,
    failed_gate,
    gate,
    opperf,
    plain_run,
    render,
    run,
    store,
    timed,
)

RELU = "relu(data=10x100)/float32"
WALL = {"settings": {"profiler": "wall"}}


def junit(folder, stored):
    """Each test's outcome and element, by name. The totals must agree with the elements."""
    root = ElementTree.fromstring(render(folder, "junit", stored))
    for suite in (root, *root):
        tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        for total, tag in tags.items():
            assert int(suite.get(total)) == len(suite.findall(f".//{tag}"))
    tests = {test.get("name"): test for test in root.iter("testcase")}
    assert len(tests) == int(root.get("tests"))
    return {name: test[0].tag for name, test in tests.items()}, tests


def csv_rows(folder, *runs):
    return list(csv.DictReader(io.StringIO(render(folder, "csv", *runs), newline=""), strict=True))


def test_junit_has_a_test_for_each_pass(tmp_path):
    outcomes, tests = junit(tmp_path, plain_run())
    assert len(tests) == 7 and float(tests[f"{RELU}/backward"].get("time")) == 4e-6
    assert outcomes[f"{RELU}/forward"] == "system-out"
    assert outcomes["exp(data=8)/float32/forward"] == "error"
    assert outcomes["exp(data=8)/float32/backward"] == "skipped"
    message = tests["log(data=8)/float32/backward"].find("failure").get("message")
    assert message == "wrong: " + re.sub("[\x1b\uffff]", "\ufffd", AWKWARD)


def test_junit_of_a_gate_fails_on_what_the_gate_fails_on(tmp_path):
    outcomes, tests = junit(tmp_path, failed_gate())
    assert {name.split("(")[0]: outcome for name, outcome in outcomes.items()} == {
        **dict.fromkeys(["same", "fast"], "system-out"),
        **dict.fromkeys(["decision", "slow", "wrong"], "failure"),
        **dict.fromkeys(["crash", "gone"], "error"),
        **dict.fromkeys(["noisy", "excused", "neither", "fresh"], "skipped"),
    }
    text = tests["slow(data=8)/float32/forward"][0].text
    for part in ("1.250", "1.230 to 1.280", "opperf gate 'slow' && true", "avx2 -> sse4", "onednn"):
        assert part in text


@pytest.mark.parametrize(
    "stored, green",
    [
        (gate([comparison("a", "inconclusive", 1.0)], 4, "too noisy"), False),
        (gate([comparison("a", "inconclusive", 1.0)]), True),
        (gate([comparison("a", "missing", candidate="crashed", waiver="known")]), True),
        (gate([comparison("a", "new", baseline="crashed")]), True),
        (run([case("a", [1], timed(5))], complete=False, pending=["b"]), False),
        (run([case("a", [1], {"status": "ok", "check": "passed"})], command="verify"), True),
    ],
)
def test_junit_is_green_only_if_all_is_well(tmp_path, stored, green):
    outcomes, _ = junit(tmp_path, stored)
    assert outcomes and {"failure", "error"}.isdisjoint(outcomes.values()) == green


def test_bytes_that_are_not_text_leave_valid_files(tmp_path):
    for name in ("a.xml", "a.csv", "a.html"):
        options = ["--set", "data=8", "-r", "1", "--label", b"a\xff\xc3\x01z", "-o", name]
        assert opperf(tmp_path, "relu", *options).returncode == 0
        assert "a\ufffd\ufffd" in (tmp_path / name).read_text(encoding="utf-8")
    assert (
        ElementTree.parse(tmp_path / "a.xml").getroot().get("name").endswith("a\ufffd\ufffd\ufffdz")
    )


def test_names_gain_only_what_tells_cases_apart(tmp_path):
    candidate = {"side": "candidate"}
    variants = [{}, {"threads": 1}, candidate | {"provider": "torch"}, candidate]
    stored = run([case("a", [1], timed(5), **{"side": "baseline"} | each) for each in variants])
    assert [
        name.removeprefix("a(data=1)/float32/forward/") for name in junit(tmp_path, stored)[0]
    ] == [
        "baseline/threads:2",
        "baseline/threads:1",
        "candidate/threads:2",
        "candidate/threads:2/#2",
    ]


def test_csv_has_figures_in_base_units_and_no_formula(tmp_path):
    rows = csv_rows(tmp_path, plain_run(), plain_run(2, label="second"))
    assert len(rows) == 14 and all(None not in row and None not in row.values() for row in rows)
    expected = {"id": RELU, "median_ns": "2000", "ci_low_ns": "1900", "mean_ns": "2500"}
    expected |= {"gb_per_s": "4", "gflop_per_s": "0.5", "peak_bytes": "8500", "of_ceiling": ""}
    assert rows[0].items() >= expected.items()
    assert rows[3].items() >= {"status": "crashed", "median_ns": "", "samples": ""}.items()
    assert rows[3]["reason"] == rows[3]["label"] == "'" + AWKWARD
    assert (rows[7]["label"], rows[7]["median_ns"]) == ("second", "4000")


@pytest.mark.parametrize("label", ["+1", "-1", "@SUM(A1)", "\t=1", " =1"])
def test_csv_keeps_every_kind_of_formula_as_text(tmp_path, label):
    assert csv_rows(tmp_path, plain_run(label=label))[0]["label"] == "'" + label


def test_csv_of_a_gate_has_the_ratios(tmp_path):
    rows = {row["op"]: row for row in csv_rows(tmp_path, failed_gate())}
    expected = {"ratio": "1.25", "ci_low": "1.23", "baseline_ns": "1000", "candidate_ns": "1250"}
    assert rows["slow"].items() >= expected.items() and rows["slow"]["verdict"] == "regressed"
    assert (rows["crash"]["ratio"], rows["crash"]["candidate_status"]) == ("", "crashed")


def test_csv_of_several_providers_has_ratios_to_the_first(tmp_path):
    cases = [case("a", [8], timed(5), provider=name) for name in ("old.so", "new.so")]
    rows = csv_rows(tmp_path, run(cases, comparisons=[comparison("a", "regressed", 1.25)]))
    assert [(row["ratio"], row["ratio_high"]) for row in rows] == [("", ""), ("1.25", "1.28")]


def test_gbench_has_a_repetition_for_each_file_and_no_failed_case(tmp_path):
    rows = json.loads(render(tmp_path, "gbench", plain_run(), plain_run(1.5)))["benchmarks"]
    assert len(rows) == 8 and not any("exp" in row["name"] for row in rows)
    assert [
        (r["name"], r["repetition_index"], r["repetitions"], r["real_time"]) for r in rows[:2]
    ] == [
        (f"{RELU}/forward", 0, 2, 2000),
        (f"{RELU}/forward", 1, 2, 3000),
    ]
    assert (
        rows[0].items() >= {"time_unit": "ns", "iterations": 200, "bytes_per_second": 4e9}.items()
    )


def test_google_benchmarks_own_script_compares_two_exports(tmp_path):
    script = pathlib.Path("/usr/share/benchmark/compare.py")
    if not (script.exists() and pathlib.Path("/usr/lib/python3/dist-packages/scipy").exists()):
        pytest.skip("needs the packages libbenchmark-tools and python3-scipy")
    for name, scale in (("old", 1), ("new", 1.25)):
        runs = [plain_run(scale * (1 + i / 100)) for i in range(9)]
        (tmp_path / name).write_text(render(tmp_path, "gbench", *runs))
    command = ["/usr/bin/python3", script, "-d", "diff", "benchmarks", "old", "new"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    report = {row["name"]: row for row in json.loads((tmp_path / "diff").read_text())}
    assert report[f"{RELU}/forward"]["utest"]["time_pvalue"] < 0.001
    assert report["OVERALL_GEOMEAN"]["measurements"][0]["time"] == pytest.approx(0.25)


def test_github_has_times_or_a_gates_ratios(tmp_path):
    rows = json.loads(render(tmp_path, "github", plain_run()))
    assert len(rows) == 4 and "range" not in rows[2]
    expected = {"name": f"{RELU}/forward", "unit": "ns", "value": 2000, "range": "± 200"}
    assert rows[0].items() >= expected.items()
    rows = json.loads(render(tmp_path, "github", failed_gate()))
    assert [row["value"] for row in rows[:5]] == [1.0, 1.25, 0.5, 1.04, 1.5]
    gaps = [(row["name"].rpartition("/")[2], row["unit"], row["value"]) for row in rows[5:]]
    assert gaps == [("not compared", "count", 1)] * 5
    assert rows[1]["unit"] == "x baseline" and rows[1]["extra"] == "regressed, avx2 -> sse4"


def test_bencher_has_latencies_or_a_gates_ratios(tmp_path):
    metrics = json.loads(render(tmp_path, "bencher", plain_run()))
    latency = {"value": 2000, "lower_value": 1900, "upper_value": 2200}
    assert len(metrics) == 4 and metrics[f"{RELU}/forward"] == {"latency": latency}
    metrics = json.loads(render(tmp_path, "bencher", failed_gate()))
    ratio = {"value": 1.25, "lower_value": 1.23, "upper_value": 1.28}
    assert metrics["slow(data=8)/float32/forward"] == {"ratio": ratio}
    long = [case("a", [1], timed(5), params={"p": "9" * 900 + i + "9" * 900}) for i in "12"]
    assert [len(name) <= 1024 for name in json.loads(render(tmp_path, "bencher", run(long)))] == [
        True
    ] * 2


def test_mxnet_json_has_means_in_milliseconds_and_kilobytes(tmp_path):
    results = json.loads(render(tmp_path, "mxnet-json", plain_run()))
    assert list(results) == ["log", "pool", "relu"]
    assert results["relu"] == [
        {
            "inputs": {"data": [10, 100]},
            "max_storage_mem_alloc_cpu/0": 8.5,
            "avg_time_forward_relu": 0.0025,
            "avg_time_backward_relu": 0.005,
        }
    ]
    params = {"kernel": [3, 3], "pad": [1], "mode": "avg", "full": True, "eps": 1e-5}
    assert results["pool"][0]["inputs"] == {"data": [1000], **params}
    assert "avg_time_backward_log" not in results["log"][0]
    on_gpu = run([case("a", [1], timed(5, memory=None), ctx="gpu(1)", params={"text": AWKWARD})])
    [row] = json.loads(render(tmp_path, "mxnet-json", on_gpu))["a"]
    assert row["max_storage_mem_alloc_gpu/1"] is None and row["inputs"]["text"] == AWKWARD


def test_mxnet_inputs_gain_only_what_tells_an_operators_cases_apart(tmp_path):
    threads = [("a", 2), ("a", 1), ("b", 1), ("b", 1)]
    cases = [case(op, [i + 1], timed(5), threads=count) for i, (op, count) in enumerate(threads)]
    results = json.loads(render(tmp_path, "mxnet-json", run(cases)))
    assert {op: [row["inputs"] for row in rows] for op, rows in results.items()} == {
        "a": [{"data": [1], "threads": 2}, {"data": [2], "threads": 1}],
        "b": [{"data": [3]}, {"data": [4]}],
    }


def test_mxnet_json_of_whole_calls_adds_the_passes(tmp_path):
    results = json.loads(render(tmp_path, "mxnet-json", plain_run(**WALL)))
    assert list(results) == ["pool", "relu"]
    assert results["relu"] == [
        {
            "inputs": {"data": [10, 100]},
            "avg_time_relu": 0.0075,
            "p50_time_relu": 0.006,
            "p90_time_relu": 0.009,
            "p99_time_relu": 0.012,
        }
    ]


def test_mxnets_own_file_comes_back_and_its_mean_is_no_median(tmp_path):
    inputs = {"args": [[2, 3], [4]], "axis": [], "mode": "avg"}
    row = {"inputs": inputs, "max_storage_mem_alloc_gpu/0": 40.5, "avg_time_forward_f": 0.0123}
    assert json.loads(render(tmp_path, "mxnet-json", {"f": [row]})) == {"f": [row]}
    [row] = csv_rows(tmp_path, {"f": [row]})
    assert (row["mean_ns"], row["median_ns"], row["p90_ns"]) == ("12300", "", "")


def mxnet_table(text):
    header, _, *rows = (
        [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
        for line in text.split("# Benchmark Results\n")[1].splitlines()
    )
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def test_mxnet_markdown_has_their_columns(tmp_path):
    rows = mxnet_table(render(tmp_path, "mxnet-md", plain_run()))
    assert list(rows["relu"].items()) == [
        ("Operator", "relu"),
        ("Inputs", "{'data': (10, 100)}"),
        ("Max Mem Usage (Storage) (Bytes)", "8.5"),
        ("Avg Forward Time (ms)", "0.0025"),
        ("Avg. Backward Time (ms)", "0.005"),
    ]
    params = {"kernel": (3, 3), "pad": (1,), "mode": "avg", "full": True, "eps": 1e-5}
    assert ast.literal_eval(rows["pool"]["Inputs"]) == {"data": (1000,), **params}
    assert rows["pool"]["Avg. Backward Time (ms)"] == "---"
    rows = mxnet_table(render(tmp_path, "mxnet-md", plain_run(**WALL)))
    assert (rows["relu"]["Avg Time (ms)"], rows["relu"]["P99 Time (ms)"]) == ("0.0075", "0.012")
    awkward = run([case("a", [1], timed(5, disturbed=True), params={"text": AWKWARD})])
    text = render(tmp_path, "mxnet-md", awkward)
    assert "disturbed by other processes : 1" in text
    cell = mxnet_table(text)["a"]["Inputs"]
    assert not re.search(r"(?<!\\)[<*]", cell)
    assert ast.literal_eval(re.sub(r"\\(.)", r"\1", cell))["text"] == AWKWARD


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["0.json", "1.json", "-f", "github"], "github holds one result, but 2 were given"),
        (["0.json", "2.json", "-f", "csv"], "different columns"),
        (["0.json", "1.json", "-f", "gbench"], "with -p wall"),
        (["0.json", "./0.json"], "given twice"),
        (["0.json", "-o", "1.json"], "1.json exists"),
        (["0.json", "-o", "./0.json", "--force", "-f", "csv"], "one of the results"),
        (["0.json", "-f", "pdf"], "no output format"),
        (["absent.json"], "absent.json"),
    ],
)
def test_report_refuses_with_the_cause_and_changes_nothing(tmp_path, arguments, cause):
    store(tmp_path, [plain_run(), plain_run(**WALL), failed_gate()])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    finished = opperf(tmp_path, "report", *arguments)
    assert finished.returncode == 2 and cause in finished.stderr.decode()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
