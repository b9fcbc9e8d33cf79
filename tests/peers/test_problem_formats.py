"""Problems in the formats of KernelBench, FlashInfer-Bench and SOL-ExecBench."""

import json

import pytest
from problem_runs import by_side, outcomes, providers, solve, torch_python, write

MODEL = """
    import torch

    class Model(torch.nn.Module):
        def __init__(self, features):
            super().__init__()
            self.linear, self.norm = torch.nn.Linear(features, 8), torch.nn.LayerNorm(8)

        def forward(self, x):
            return self.norm(self.linear(x.relu()))

    batch_size = 1 << 20
    half = 1 << 15
    features = 2 * half

    def get_inputs(): return [torch.rand(batch_size, features)]
    def get_init_inputs(): return [features]
"""
ANSWER = """
    import torch

    class ModelNew(torch.nn.Module):
        def __init__(self, features):
            super().__init__()
            layer = torch.nn.Linear(features, 8)
            self.w, self.b = torch.nn.Parameter(layer.weight.T.contiguous()), layer.bias
            self.last = torch.nn.LayerNorm(8)

        def forward(self, x):
            return self.last(x.relu() @ self.w + self.b)
"""


def test_kernelbench_answers_are_shrunk_matched_and_scored(tmp_path):
    answers = [ANSWER, ANSWER.replace("x.relu()", "x"), ANSWER.replace("self.last(", "norm(")]
    answers[2] += "\n    def norm(x): return torch.nn.functional.layer_norm(x, (8,))"
    for number, answer in enumerate(answers, 1):
        write(tmp_path / "level2" / f"{number}_Layers.py", MODEL)
        write(tmp_path / "run" / f"level_2_problem_{number}_sample_0_kernel.py", answer)
    sides = providers("reference", f"new={tmp_path / 'run'}")
    run = solve(tmp_path / "level2", *sides, "--shrink", "1", python=torch_python())
    answered = [result for result in run["results"] if result["provider"] == "new"]
    assert [result["forward"]["status"] for result in answered] == ["ok", "wrong", "wrong"]
    assert answered[0]["shrunk_from"] == "batch_size=1048576,half=32768"
    assert answered[0]["backward"]["status"] == "not_asked"
    assert answered[0]["forward"]["bytes"] <= 1 << 20
    assert run["scores"][0]["fast_0"] == pytest.approx(1 / 3, abs=1e-3)


def test_a_size_that_is_set_carries_on_to_those_made_from_it(tmp_path):
    sizes = ["--set", "batch_size=3", "--set", "half=5", "--pass", "both"]
    [result] = solve(write(tmp_path / "p.py", MODEL), *sizes, python=torch_python())["results"]
    assert result["inputs"]["x"]["shape"] == [3, 10] and result["shrunk_from"] is None
    assert result["backward"]["check"] == "passed"


def test_one_problems_sizes_do_not_reach_another(tmp_path):
    for rows in (2, 3):
        source = MODEL.replace("1 << 20", str(rows)).replace("1 << 15", str(rows))
        write(tmp_path / f"{rows}.py", source)
    results = solve(tmp_path, python=torch_python())["results"]
    found = [(result["inputs"]["x"]["shape"], result["forward"]["check"]) for result in results]
    assert found == [([2, 4], "passed"), ([3, 6], "passed")]


def test_a_problem_that_does_not_fit_is_skipped(tmp_path):
    [result] = solve(write(tmp_path / "p.py", MODEL), python=torch_python())["results"]
    assert result["forward"]["status"] == "skipped" and "memory" in result["forward"]["reason"]


DEFINITION = {
    "name": "scaled",
    "axes": {
        "rows": {"type": "var"},
        "width": {"type": "const", "value": 16},
        "half": {"type": "expr", "expression": "width // 2"},
    },
    "inputs": {
        "x": {"shape": ["rows", "width"], "dtype": "bfloat16"},
        "factor": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"y": {"shape": ["rows", "half"], "dtype": "bfloat16"}},
    "reference": "import torch\ndef run(x, factor):\n    return x.float()[:, :8] * factor",
}


def solution(folder, name, source, **spec):
    sources = [{"path": "main.py", "content": source}, {"path": "part.py", "content": "HALF = 8"}]
    spec = {"language": "python", "entry_point": "main.py::run"} | spec
    record = {"name": name, "definition": "scaled", "spec": spec, "sources": sources}
    return f"{name}={write(folder / f'{name}.json', json.dumps(record))}"


def test_a_definition_runs_its_workloads_against_solutions(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    definition = write(tmp_path / "definition.json", json.dumps(DEFINITION))
    inputs = {"x": {"type": "random"}, "factor": {"type": "scalar", "value": 1.5}}
    bare, traced = ({"axes": {"rows": rows}, "inputs": inputs} for rows in (3.0, "5"))
    lines = [bare, {"definition": "scaled", "workload": traced}, {"definition": "", "workload": {}}]
    workloads = tmp_path / "sizes.jsonl"
    workloads.write_text("\r\n".join(map(json.dumps, lines)) + "\r\n\r\n", encoding="utf-8-sig")
    returns = "from part import HALF\ndef run(x, factor): return x[:, :HALF] * factor"
    sides = [
        solution(tmp_path, "returns", returns, destination_passing_style=False),
        solution(tmp_path, "fills", "def run(x, factor, y): y.copy_(x[:, :8] * factor)"),
        solution(tmp_path, "raises", "def run(x, factor, y):\n  1 / 0"),
        solution(tmp_path, "cuda", "", language="cuda"),
    ]
    run = solve(
        definition, "--workloads", workloads, *providers("reference", *sides), python=torch_python()
    )
    ids = list(dict.fromkeys(result["id"] for result in run["results"]))
    assert ids == [f"scaled(rows={rows},factor=1.5)/bfloat16" for rows in (3, 5)]
    right = dict.fromkeys(["reference", "returns", "fills"], "ok")
    assert outcomes(run) == right | {"raises": "error", "cuda": "unsupported"}
    assert "main.py in raises.json, line 2" in by_side(run)["raises"]["forward"]["reason"]
