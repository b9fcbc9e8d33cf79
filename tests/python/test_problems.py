"""Problem files in NumPy, through the program."""

import json
import subprocess
import sys

import numpy as np
import pytest
from problem_runs import by_side, outcomes, providers, solve, write
from side_runs import opperf, refusal

AXPY = """
    import numpy as np

    def inputs(N=64, scale=2.5):
        return np.random.rand(N, 8).astype("f"), np.random.rand(8).astype("f"), scale

    def reference(x, y, a):
        return a * np.abs(x) + y
"""


@pytest.fixture
def axpy(tmp_path):
    return write(tmp_path / "axpy.py", AXPY)


def test_a_problem_needs_only_inputs_and_a_reference(axpy):
    [result] = solve(axpy)["results"]
    assert result["id"] == "axpy(N=64,scale=2.5)/float32"
    assert (result["provider"], result["category"]) == ("reference", "problem")
    assert result["forward"]["check"] == "passed" and result["forward"]["median_ns"] > 0
    assert result["forward"]["bytes"] == 4 * (2 * 64 * 8 + 8)
    assert result["backward"]["status"] == "not_differentiable"
    assert result["degenerate"] is False


def test_sizes_are_swept_in_each_dtype(axpy):
    run = solve(axpy, "--set", "N=2..8:x2", "--dtype", "float16", "--dtype", "float64")
    found = {(r["dtype"], r["inputs"]["x"]["shape"][0]) for r in run["results"]}
    assert found == {(dtype, n) for dtype in ("float16", "float64") for n in (2, 4, 8)}
    assert {r["forward"]["check"] for r in run["results"]} == {"passed"}


def test_an_unknown_size_is_refused_with_those_that_there_are(axpy):
    message = refusal("run", "--problem", axpy, "--python", sys.executable, "--set", "batch=3")
    assert "batch" in message and "N, scale" in message


def test_faults_that_the_problems_own_inputs_hide_are_caught(tmp_path):
    sides = """
        kept = []

        def replayed(x, y, a):
            kept.append(kept[0] if kept else reference(x, y, a))
            return kept.pop().copy() if len(kept) > 1 else kept[0].copy()

        sides = {
            "honest": lambda x, y, a: np.abs(a * x) + y,
            "positive": lambda x, y, a: a * x + y,
            "clamped": lambda x, y, a: np.minimum(reference(x, y, a), np.float32(4)),
            "narrow": lambda x, y, a: reference(x, y, a).astype("e").astype("f"),
            "replayed": replayed,
        }
    """
    run = solve(write(tmp_path / "p.py", AXPY, sides))
    right = dict.fromkeys(["reference", "honest"], "ok")
    assert outcomes(run) == right | dict.fromkeys(
        ["positive", "clamped", "narrow", "replayed"], "wrong"
    )
    assert "signs" in by_side(run)["positive"]["forward"]["reason"]
    assert [c["candidate"]["provider"] for c in run["comparisons"] if c["ratio"]] == ["honest"]


def test_inputs_that_leave_the_references_domain_are_not_held_against_a_side(tmp_path):
    problem = """
        import numpy as np
        def inputs(): return np.random.rand(100).astype("f") + 1
        def reference(x): return np.log(x)
        sides = {"safe": lambda x: np.log(np.maximum(x, np.float32(1e-30)))}
    """
    assert set(outcomes(solve(write(tmp_path / "p.py", problem))).values()) == {"ok"}


def test_as_drawn_keeps_an_inputs_signs(tmp_path):
    sides = 'as_drawn = ["x"]\nsides = {"positive": lambda x, y, a: a * x + y}'
    assert outcomes(solve(write(tmp_path / "p.py", AXPY, sides)))["positive"] == "ok"


def test_the_tolerance_follows_what_the_reference_loses(tmp_path):
    problem = """
        import numpy as np
        def inputs(): return np.random.randn(64, 256).astype("f") + 100
        def reference(x): return (x * x).mean(1) - x.mean(1) ** 2
        sides = {"reversed": lambda x: reference(x[:, ::-1].copy()), "stable": lambda x: x.var(1),
                 "deviation": lambda x: 2 * x.std(1)}
    """
    found = outcomes(solve(write(tmp_path / "p.py", problem)))
    assert found == {"reference": "ok", "reversed": "ok", "stable": "ok", "deviation": "wrong"}


def test_values_that_underflow_do_not_excuse_the_others(tmp_path):
    problem = """
        import numpy as np
        def inputs(): return np.random.rand(8, 600).astype("f")
        def reference(x): return x.cumprod(1)
        sides = {"zeros": lambda x: 0 * x, "near": lambda x: reference(x) * np.float32(1.01)}
    """
    found = outcomes(solve(write(tmp_path / "p.py", problem)))
    assert found == {"reference": "ok", "zeros": "wrong", "near": "wrong"}


def test_an_update_in_place_is_held_to_the_size_of_its_change(tmp_path):
    problem = """
        import numpy as np
        def inputs(): return np.random.randn(500).astype("f"), np.random.randn(500).astype("f")
        def reference(weight, gradient):
            weight -= 1e-5 * gradient
            return weight
        def silent(weight, gradient): weight -= gradient / 1e5
        sides = {"silent": silent, "idle": lambda weight, gradient: weight}
    """
    run = solve(write(tmp_path / "p.py", problem))
    assert outcomes(run) == {"reference": "ok", "silent": "ok", "idle": "wrong"}
    assert not run["results"][0]["outputs"] and not run["results"][0]["degenerate"]


def test_verify_finds_an_exp_that_overflows(tmp_path):
    problem = """
        import numpy as np
        def inputs(): return np.random.randn(8, 50).astype("f")
        def naive(x): return np.exp(x) / np.exp(x).sum(1, keepdims=True)
        def reference(x): return naive(x - x.max(1, keepdims=True))
        sides = {"naive": naive}
    """
    run = solve(write(tmp_path / "p.py", problem), command="verify")
    assert outcomes(run) == {"reference": "ok", "naive": "wrong"}


def test_inputs_by_name_all_arrive_or_are_refused(tmp_path):
    problem = """
        import collections, numpy as np
        Pair = collections.namedtuple("Pair", "low high")
        def inputs(): return {"bounds": Pair(0, 1), "x": np.random.randn(9)}
        def reference(x, bounds=None): return x.clip(bounds.low, bounds.high), None
    """
    assert outcomes(solve(write(tmp_path / "p.py", problem))) == {"reference": "ok"}
    [result] = solve(write(tmp_path / "p.py", problem.replace("x, b", "x, *, b")))["results"]
    assert "bounds by keyword only" in result["forward"]["reason"]


def test_strides_integers_masks_and_numbers_arrive_as_they_were_drawn(tmp_path):
    problem = """
        import numpy as np

        def inputs():
            table = np.random.randn(8, 40).astype("f").T[::2]
            return table, np.random.randint(0, 20, 30), np.random.rand(30, 1) > 0.5, 3, "text"

        def reference(table, rows, mask, power, word):
            return table[rows] ** power * mask, rows.max(keepdims=True)

        def looks(table, rows, mask, power, word):
            assert table.strides == (8, 160) and (rows.dtype, mask.dtype) == (np.int64, bool)
            assert (power, word) == (3, "text") and 0 <= rows.min() and rows.max() < 20
            return reference(table, rows, mask, power, word)

        sides = {"looks": looks}
    """
    result = by_side(solve(write(tmp_path / "p.py", problem)))["looks"]
    assert result["forward"]["check"] == "passed", result["forward"]["reason"]
    assert result["inputs"]["table"]["strides"] == [2, 40]


def test_an_output_that_hardly_depends_on_the_inputs_is_reported(tmp_path):
    problem = """
        import numpy as np
        def inputs(): return np.random.randn(16, 64).astype("f")
        def reference(x): return (np.exp(x) / np.exp(x).sum(1, keepdims=True)).sum(1)
    """
    path = write(tmp_path / "p.py", problem)
    assert solve(path)["results"][0]["degenerate"] is True
    assert "hardly depends" in opperf("--problem", path, "--python", sys.executable).stdout


@pytest.mark.parametrize(
    ("side", "status", "words"),
    [
        ("return x[1:]", "wrong", ["(63, 8)", "(64, 8)", "answer.py, line 2"]),
        ("return 1 / 0", "error", ["ZeroDivisionError", "answer.py, line 3"]),
        ("import absent_package", "error", ["absent_package", "answer.py, line 3"]),
        ("__import__('os').abort()", "crashed", ["signal 6"]),
        ("raise NotImplementedError('too small')", "unsupported", ["too small"]),
    ],
)
def test_a_fault_is_located_and_costs_one_case(axpy, side, status, words):
    source = f"import numpy as np\ndef run(x, y, a):\n    if len(x) == 64: {side}\n"
    answer = write(axpy.with_name("answer.py"), source + "    return a * abs(x) + y")
    run = solve(axpy, "--provider", answer, "--set", "N=64", "--set", "N=32")
    first, second = (result["forward"] for result in run["results"])
    assert (first["status"], second["status"]) == (status, "ok")
    assert all(word in first["reason"] for word in words), first["reason"]


def test_a_broken_problem_or_side_costs_only_itself(axpy):
    write(axpy.with_name("broken.py"), "import absent_package\ndef inputs(): ...\nreference = 1")
    write(axpy.with_name("helper.py"), "raise SystemExit('no problem, and never run')")
    write(axpy, AXPY, 'sides = {"lost": __import__("absent_package").f, "same": reference}')
    found = {(r["op"], r["provider"]): r["forward"] for r in solve(axpy.parent)["results"]}
    assert found["axpy", "same"]["status"] == "ok"
    assert "absent_package" in found["axpy", "lost"]["reason"]
    assert "broken.py, line 1" in found["broken", "reference"]["reason"]
    assert {name for name, _ in found} == {"axpy", "broken"}


def test_real_values_replace_an_input(axpy):
    values = axpy.with_name("x.npy")
    np.save(values, np.arange(24.0).reshape(3, 8) + 0.5)
    looks = "def run(x, y, a):\n    assert x.shape == (3, 8)\n    return a * abs(x) + y"
    run = solve(axpy, "--set", f"x={values}", "--provider", write(axpy.with_name("a.py"), looks))
    [result] = run["results"]
    assert "x=x.npy" in result["id"] and result["forward"]["check"] == "passed"


def test_real_values_reach_a_built_in_operator(tmp_path):
    values = tmp_path / "x.npy"
    np.save(values, np.asfortranarray(np.arange(1.0, 7).reshape(2, 3)))
    source = f"""
        import numpy as np
        def relu(data):
            with open({str(tmp_path / "seen")!r}, "a") as file: print(data.tolist(), file=file)
            return np.maximum(data, 0)
    """
    side = f"{write(tmp_path / 'k.py', source)}:{sys.executable}"
    done = opperf("relu", "--set", f"data={values}", "--provider", side, "-r", "1", "-f", "json")
    assert json.loads(done.stdout)["results"][0]["forward"]["check"] == "passed"
    assert (tmp_path / "seen").read_text().startswith("[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]\n")
    values.write_bytes(values.read_bytes()[:-5])
    assert "x.npy" in refusal("relu", "--set", f"data={values}")


def test_a_plug_in_answers_a_problem(axpy):
    source = """
        #include <math.h>
        #include "opperf/plugin.h"
        int opperf_axpy(void* self, const OpperfValue* args, int32_t count, OpperfValue* result) {
          const DLTensor* x = opperf_tensor(args, 0);
          const float *data = x->data, *y = opperf_tensor(args, 1)->data;
          float *out = opperf_tensor(args, 2)->data, a = opperf_param(self, "a").real;
          for (int i = 0; i < x->shape[0] * 8; ++i) out[i] = a * ABS(data[i]) + y[i % 8];
          return 0;
        }
    """
    include = __file__.replace("tests/python/test_problems.py", "include")
    for name, function in (("right", "fabsf"), ("wrong", "")):
        command = ["cc", "-shared", "-fPIC", f"-DABS={function}", "-I", include]
        command += [write(axpy.with_name("k.c"), source), "-o", axpy.with_name(f"{name}.so")]
        subprocess.run(command, check=True)
    sides = (f"{name}={axpy.parent}/{name}.so" for name in ("right", "wrong"))
    assert outcomes(solve(axpy, *providers(*sides))) == {"right": "ok", "wrong": "wrong"}


@pytest.mark.parametrize(("operator", "status"), [("softmax(axis=0)", "ok"), ("softmax", "wrong")])
def test_a_built_in_operator_answers_a_problem(tmp_path, operator, status):
    problem = f"""
        import numpy as np
        operator = "{operator}"
        def inputs(): return np.random.randn(16, 9).astype("f")
        def reference(x): return np.exp(x) / np.exp(x).sum(0)
    """
    run = solve(write(tmp_path / "columns.py", problem), *providers("reference", "native"))
    assert outcomes(run) == {"reference": "ok", "native": status}


def test_labels_name_the_sides_and_caches_stand_side_by_side(axpy):
    sides = providers("base=reference", f"mine={axpy}:reference")
    run = solve(axpy, *sides, "--cache", "warm", "--cache", "cold")
    found = [(result["provider"], result["cache"]) for result in run["results"]]
    assert found == [(side, cache) for cache in ("warm", "cold") for side in ("base", "mine")]
    assert [side["source"] for side in run["sides"]] == ["reference", f"{axpy}:reference"]
    assert [c["cache"] for c in run["comparisons"]] == ["warm", "cold"]


def test_a_gate_fails_a_wrong_candidate(axpy):
    answer = write(axpy.with_name("new.py"), "import numpy\ndef f(x, y, a): return a * x + y")
    sides = ["--baseline", "reference", "--candidate", f"{answer}:f"]
    assert solve(axpy, *sides, command="gate")["decision"]["exit_code"] == 3


def test_verify_checks_without_timing(axpy):
    [result] = solve(axpy, command="verify")["results"]
    assert (result["forward"]["check"], result["forward"]["median_ns"]) == ("passed", None)


@pytest.fixture
def folders(tmp_path):
    for name, factor in (("a", "a"), ("b", "a"), ("c", "-a"), ("d", None)):
        write(tmp_path / "problems" / f"{name}.py", AXPY)
        if factor:
            answer = f"import numpy\ndef run(x, y, a): return {factor} * abs(x) + y"
            write(tmp_path / "answers" / f"{name}.py", answer)
    return tmp_path / "problems", *providers("reference", f"new={tmp_path / 'answers'}")


def test_a_folder_of_answers_is_scored_over_all_problems(folders):
    run = solve(*folders)
    answered = {r["op"]: r["forward"]["status"] for r in run["results"] if r["provider"] == "new"}
    assert answered == {"a": "ok", "b": "ok", "c": "wrong", "d": "unsupported"}
    [score] = run["scores"]
    assert (score["cases"], score["fast_0"]) == (4, 0.5)


def test_a_folder_is_sharded_merged_and_resumed(folders, tmp_path):
    command = ["run", "--python", sys.executable, "-r", "1", "--problem", *folders]
    files = [tmp_path / f"{index}.json" for index in range(2)]
    for index, file in enumerate(files):
        opperf(*command, "--shard", f"{index}/2", "-o", file)
    [score] = json.loads(opperf("merge", *files, "-f", "json").stdout)["scores"]
    assert (score["cases"], score["fast_0"]) == (4, 0.5)
    resumed = [*command, "--shard", "0/2", "-o", files[0], "--resume"]
    assert "4 of 4 cases are done" in opperf(*resumed).stderr
    write(folders[0] / "a.py", AXPY.replace("np.abs", "np.square"))
    assert opperf(*resumed).returncode == 2


def test_an_answer_cannot_spoil_the_next(folders, tmp_path):
    patch = "import numpy\nnumpy.spoilt = True\ndef run(x, y, a): return a * abs(x) + y"
    write(tmp_path / "answers/a.py", patch)
    write(tmp_path / "answers/b.py", patch.replace("numpy.spoilt = True", "numpy.spoilt"))
    run = solve(folders[0], "--provider", tmp_path / "answers")
    assert "spoilt" in run["results"][1]["forward"]["reason"]


def test_a_whole_file_is_a_side(tmp_path):
    source = """
        import numpy as np
        def helper(): ...
        def relu(data): return np.maximum(data, 0)
        def add(lhs, rhs): return lhs + rhs
    """
    side = f"mine={write(tmp_path / 'k.py', source)}:{sys.executable}"
    run = json.loads(opperf("--provider", side, "--suite", "smoke", "-r", "1", "-f", "json").stdout)
    assert sorted(outcomes(run, key="op").values()) == ["ok", "ok"]
    assert {result["provider"] for result in run["results"]} == {"mine"}
