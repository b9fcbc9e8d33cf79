"""How often a run's 95% intervals hold when Python sides keep their processes.

    python3 benchmarks/kept_processes.py PYTHON [RUNS]

It runs PyTorch against itself, so that every true ratio is 1. PYTHON must have torch.
"""

import json
import math
import pathlib
import statistics
import subprocess
import sys

PROGRAM = pathlib.Path(__file__).resolve().parents[1] / "build/bin/opperf"
SELECTIONS = {
    "tiny calls": "--suite smoke relu softmax dot LayerNorm sum transpose Convolution gelu",
    "one operator": "LayerNorm",
    "brief turns": "relu sigmoid exp LayerNorm elemwise_add",
}


def main() -> None:
    python, runs = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 8
    sides = ["--provider", f"a=torch:{python}", "--provider", f"b=torch:{python}"]
    for name, selection in SELECTIONS.items():
        command = [str(PROGRAM), "run", *selection.split(), *sides, "-f", "json"]
        found = []
        for _ in range(runs):
            done = subprocess.run(command, capture_output=True, text=True, check=True)
            found += [c for c in json.loads(done.stdout)["comparisons"] if c["ratio"]]
        held = sum(c["ci"][0] <= 1 <= c["ci"][1] for c in found)
        width = statistics.median(math.log(c["ci"][1] / c["ratio"]) for c in found)
        print(f"{name}: {held} of {len(found)} hold; the median is +/-{width:.1%}", flush=True)


if __name__ == "__main__":
    main()
