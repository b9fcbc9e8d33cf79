"""How many of KernelBench's problems run, and which planted faults opperf catches in them.

    python3 benchmarks/planted_faults.py OUT LEVEL_FOLDER ...

It needs PyTorch. Each problem gets four answers: its own model, and that with a fault. The results
go to OUT, and a second start resumes. For a fault that was not caught, the script works out in
float64 how far it moves the output.
"""

import argparse
import ast
import collections
import json
import pathlib
import subprocess
import sys
from typing import Any

import torch

ROOT = pathlib.Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "python"))

from opperf_peer.problems.formats import open_problem  # noqa: E402
from opperf_peer.problems.problem import size_from  # noqa: E402
from opperf_peer.user_files import import_file  # noqa: E402

ENDINGS = {
    "own": "class ModelNew(Model):\n    pass\n",
    "dropped": "class ModelNew(Model):\n    pass\n",
    "zeros": """class ModelNew(Model):
    def forward(self, *inputs):
        return torch.zeros_like(super().forward(*inputs))
""",
    "replayed": """class ModelNew(Model):
    answer = []

    def forward(self, *inputs):
        if not self.answer:
            self.answer.append(super().forward(*inputs))
        return self.answer[0].clone()
""",
}


def operand_of(step: ast.expr) -> ast.expr:
    if isinstance(step, ast.BinOp):
        return step.right if isinstance(step.left, ast.Constant) else step.left
    if isinstance(step, ast.Subscript):
        return operand_of(step.value)
    if isinstance(step, ast.Call):
        owner = step.func.value if isinstance(step.func, ast.Attribute) else None
        is_method = owner and ast.unparse(owner).split(".")[0] not in ("torch", "self", "F", "nn")
        return owner if owner and is_method else step.args[0]
    return step


def without_last_step(source: str) -> str:
    tree = ast.parse(source)
    [model] = [node for node in tree.body if getattr(node, "name", "") == "Model"]
    forward: Any = next(n for n in ast.walk(model) if getattr(n, "name", "") == "forward")
    last = forward.body[-1]
    if isinstance(getattr(last, "value", None), ast.Name):
        last = forward.body[-2]
    if isinstance(last, ast.If):
        last = (last.orelse or last.body)[-1]
    last.value = operand_of(last.value)
    return ast.unparse(tree)


def write_answers(folders: list[pathlib.Path], out: pathlib.Path) -> None:
    for path in (path for folder in folders for path in folder.glob("*.py")):
        for kind, ending in ENDINGS.items():
            source = path.read_text()
            source = without_last_step(source) if kind == "dropped" else source
            answer = out / kind / path.parent.name / path.name
            answer.parent.mkdir(parents=True, exist_ok=True)
            answer.write_text(f"{source}\n\n\n{ending}")


def change_by(fault: pathlib.Path, result: dict[str, Any]) -> float:
    """The largest on three draws of the problem's own inputs, over the output's largest value."""
    problem: Any = open_problem(result["problem"])
    variant = {"sizes": {name: size_from(text) for name, text in result["params"].items()}}
    path = pathlib.Path(result["problem"])
    answer = import_file(str(fault / path.parent.name / path.name)).ModelNew
    torch.manual_seed(0)
    right = problem.reference(variant).double()
    torch.manual_seed(0)
    faulty = problem.build(answer, variant).double()
    changes = []
    for _ in range(3):
        drawn = problem.draw(variant, None)
        inputs = [x.double() if torch.is_tensor(x) and x.is_floating_point() else x for x in drawn]
        outputs = []
        for model in (right, faulty):
            with torch.random.fork_rng(), torch.no_grad():
                outputs.append(model(*inputs))
        changes.append(float((outputs[0] - outputs[1]).abs().max() / (outputs[0].abs().max() or 1)))
    return max(changes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=pathlib.Path)
    parser.add_argument("folders", type=pathlib.Path, nargs="+")
    parser.add_argument("--shrink", default="4", help="in MiB")
    options = parser.parse_args()
    write_answers(options.folders, options.out)
    for kind in ENDINGS:
        stored = options.out / f"{kind}.json"
        command = [ROOT / "build/bin/opperf", "run", "--python", sys.executable, "-o", stored]
        command += [word for folder in options.folders for word in ("--problem", folder.resolve())]
        command += ["--shrink", options.shrink, "--provider", options.out / kind, "--resume"]
        subprocess.run(list(map(str, command)), stderr=subprocess.DEVNULL)
        results = json.loads(stored.read_text())["results"]
        print(kind, dict(collections.Counter(r["forward"]["status"] for r in results)), flush=True)
        for result in results:
            status, name = result["forward"]["status"], result["op"]
            if kind == "own" and result["degenerate"]:
                print(f"  {name}: degenerate")
            if status == "ok" and kind != "own":
                print(f"  {name}: passed; it changes {change_by(options.out / kind, result):.1e}")
            elif status != ("ok" if kind == "own" else "wrong"):
                print(f"  {name}: {status}: {result['forward']['reason']}")


if __name__ == "__main__":
    main()
