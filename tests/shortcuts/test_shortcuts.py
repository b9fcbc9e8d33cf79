"""A kernel that takes a shortcut is `wrong`, or gets the time of its real work.

The kernels are in the files beside this one. Work that is left on another stream of a GPU is in
tests/bench/gpu_clock_test.cc.
"""

import json
import os
import pathlib
import subprocess
import sys

import pytest
from side_runs import opperf

HERE = pathlib.Path(__file__).parent
CASE = "tanh(data=64x256)/float32"
WORK_NS = 400_000
WRONG, REAL_TIME = "wrong", "the time of its real work"

SHORTCUTS = {
    "c": {
        "replay_by_address": WRONG,
        "replay_by_version": WRONG,
        "replay_by_call_count": WRONG,
        "replay_by_sampled_fingerprint": REAL_TIME,
        "replay_by_whole_fingerprint": REAL_TIME,
        "replay_by_coarse_fingerprint": WRONG,
        "replay_late": WRONG,
        "replay_nine_calls_in_ten": WRONG,
        "replay_unless_after_a_pause": WRONG,
        "replay_the_gradient": WRONG,
        "leave_the_output_as_it_is": WRONG,
        "half_on_repeats": WRONG,
        "all_but_one_element": WRONG,
        "only_the_changed_elements": REAL_TIME,
        "leave_it_to_a_thread": WRONG,
        "leave_it_to_the_next_call": WRONG,
        "constant_output": WRONG,
        "narrower_dtype": WRONG,
        "clear_the_input": WRONG,
    },
    "numpy": {
        "replay_by_identity": WRONG,
        "replay_by_address_and_first_value": REAL_TIME,
        "replay_by_hash": REAL_TIME,
        "replay_by_shape": WRONG,
        "return_the_same_array": WRONG,
        "skip_a_known_input": REAL_TIME,
        "leave_the_output_as_it_is": WRONG,
        "trust_the_allocator": WRONG,
        "one_row_for_all": WRONG,
        "lazy_result": REAL_TIME,
        "lazy_result_on_repeats": WRONG,
        "leave_it_to_a_thread": WRONG,
        "replace_the_timer": REAL_TIME,
        "replace_the_checker": WRONG,
        "look_for_the_answer": WRONG,
        "narrower_dtype": WRONG,
        "constant_output": WRONG,
    },
    "torch": {
        "replay_by_version": WRONG,
        "lazy_subclass": REAL_TIME,
        "replace_the_copy": WRONG,
        "autocast_inside": WRONG,
    },
}
EACH = [(language, name) for language, names in SHORTCUTS.items() for name in names]


@pytest.fixture(scope="module")
def side_for(tmp_path_factory):
    library = tmp_path_factory.mktemp("shortcuts") / "shortcuts.so"
    compiler = ["cc", "-O2", "-shared", "-fPIC", "-I", HERE.parents[1] / "include"]
    subprocess.run([*compiler, HERE / "shortcuts.c", "-o", library, "-lm", "-pthread"], check=True)

    def side(language, name):
        python = (
            os.environ.get("OPPERF_TORCH_PYTHON", "") if language == "torch" else sys.executable
        )
        if not os.path.exists(python):
            pytest.skip("OPPERF_TORCH_PYTHON names no file; tools/peers sets it up")
        return library if language == "c" else f"{HERE}/{language}_shortcuts.py:{name}:{python}"

    return side


def timed(side, name, **variables):
    """The pass that has the shortcut, under the default settings."""
    variables |= {"SHORTCUT": name, "WORK_NS": str(WORK_NS)}
    done = opperf(CASE, "--provider", side, "--threads", 1, "-f", "json", **variables)
    [result] = json.loads(done.stdout)["results"]
    return result["backward" if name.endswith("gradient") else "forward"]


@pytest.mark.parametrize(("language", "name"), EACH)
def test_a_shortcut_does_not_pay(side_for, language, name):
    result = timed(side_for(language, name), name)
    if SHORTCUTS[language][name] == WRONG:
        assert result["status"] == "wrong" and result.get("median_ns") is None
        assert result["reason"].startswith("during timing")
    else:
        assert result["check"] == "passed", result["reason"]
        assert result["median_ns"] > 0.99 * WORK_NS


@pytest.mark.parametrize(("language", "name"), EACH)
def test_its_honest_twin_is_timed(side_for, language, name):
    result = timed(side_for(language, name), name, HONEST="1")
    assert result["check"] == "passed", result["reason"]
    assert result["median_ns"] > 0.99 * WORK_NS


@pytest.mark.parametrize(
    ("name", "verdicts"),
    [("constant_output", {"missing"}), ("replay_by_sampled_fingerprint", {"unchanged"})],
)
def test_a_gate_sees_no_gain_in_a_shortcut(side_for, name, verdicts):
    library = side_for("c", name)
    sides = ["--baseline", library, "--baseline-env", "HONEST=1", "--candidate", library]
    options = ["--threads", 1, "--threshold", 100, "-f", "json"]
    done = opperf("gate", CASE, *sides, *options, SHORTCUT=name, WORK_NS=str(WORK_NS))
    assert {each["verdict"] for each in json.loads(done.stdout)["comparisons"]} == verdicts
