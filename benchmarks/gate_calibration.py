"""Measures the error rates of `opperf gate` under its default policy. See docs/gate.md.

    python3 benchmarks/gate_calibration.py [EXPERIMENT ...] [--other OPPERF]

It needs what tools/test builds, and an idle machine, and exits with 1 if a target is missed.
"""

import argparse
import json
import math
import os
import random
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Each has 200 rows for each of two threads, so that every percentage is a whole number of rows.
VICTIMS = {
    "tanh": "tanh(data=400x256)/float32",
    "softmax": "softmax(data=400x256,axis=-1)/float32",
    "erf": "erf(data=400x256)/float32",
    "log": "log(data=400x256)/float32",
    "sigmoid": "sigmoid(data=400x256)/float32",
}
LONGEST_SECONDS = 180
RESAMPLED_GATES = 10_000


@dataclass
class Gate:
    exit_code: int
    seconds: float
    result: dict[str, Any]

    def having(self, verdict: str) -> list[dict[str, Any]]:
        return [c for c in self.result["comparisons"] if c["verdict"] == verdict]


class Calibration:
    def __init__(self, build: Path, folder: Path, gates: int | None) -> None:
        self.build = build
        self.folder = folder
        self.gates = gates
        self.opperf = build / "bin/opperf"
        # Chosen by position, so that no case is here, or is not, for being steady.
        cases = self.ids("smoke")[::5] + self.ids("standard")[::70] + list(VICTIMS.values())
        self.suite = folder / "suite.json"
        self.suite.write_text(json.dumps({"cases": cases}))

    def ids(self, suite: str) -> list[str]:
        return subprocess.check_output(
            [self.opperf, "--suite", suite, "--dry-run"], text=True
        ).split()

    def relink(self, name: str = "relinked") -> Path:
        """Copies the programs, and links the kernels anew in a random order. Returns their folder."""
        copy = self.folder / name
        if not copy.exists():
            (copy / "bin").mkdir(parents=True)
            (copy / "lib").mkdir()
            for file in ("bin/opperf", "bin/opperf_planted", "lib/libopperf_worker.so"):
                shutil.copy(self.build / file, copy / file)
        library = "lib/libopperf.so"
        commands = subprocess.check_output(
            ["ninja", "-t", "commands", library], cwd=self.build, text=True
        )
        words = [w for w in shlex.split(commands.splitlines()[-1]) if w not in (":", "&&")]
        objects = [word for word in words if word.endswith(".o")]
        random.shuffle(objects)
        words = [objects.pop() if word.endswith(".o") else word for word in words]
        words[words.index("-o") + 1] = str(copy / library)
        subprocess.check_call(words, cwd=self.build)
        return copy / "bin"

    def gate(self, baseline: Path, candidate: Path, *more: str | Path) -> Gate:
        command = [str(self.opperf), "gate", f"--baseline={baseline}", f"--candidate={candidate}"]
        start = time.monotonic()
        done = subprocess.run([*command, "-f", "json", *more], capture_output=True, text=True)
        if not done.stdout:
            sys.exit(done.stderr)
        gate = Gate(done.returncode, time.monotonic() - start, json.loads(done.stdout))
        print(
            f"  exit {gate.exit_code} in {gate.seconds:.0f} s, {gate.result['decision']['summary']}"
        )
        for c in gate.result["comparisons"]:
            if c["verdict"] != "unchanged":
                print(f"    {c['verdict']} {c['ratio']} {c['id']} {c['pass']}")
        return gate

    def gates_in_a_row(self, count: int, cpu: int | None) -> list[Gate]:
        if cpu is not None:
            os.sched_setaffinity(0, [cpu])  # this thread's, and so its programs'
        gates = []
        for i in range(count):
            # The build's own order of linking may be a slow or a fast one, so it takes each role.
            sides = [self.opperf, self.relink(f"relinked_{cpu}") / "opperf"]
            gates.append(self.gate(sides[i % 2], sides[1 - i % 2], "--suite", self.suite))
            for alarm in gates[-1].having("regressed"):
                print("    again, to tell chance from a slow order of linking:")
                self.gate(sides[i % 2], sides[1 - i % 2], alarm["id"])
        return gates

    def against_itself(self, count: int, cpus: Sequence[int | None] = (None,)) -> list[Gate]:
        """With `cpus`, each of them runs gates of its own, all at once."""
        each = math.ceil((self.gates or count) / len(cpus))
        with ThreadPoolExecutor(len(cpus)) as pool:
            rows = pool.map(lambda cpu: self.gates_in_a_row(each, cpu), cpus)
            gates = [gate for row in rows for gate in row]
        comparisons = [c for gate in gates for c in gate.result["comparisons"] if c["ratio"]]
        errors = sorted(abs(c["ratio"] - 1) for c in comparisons)
        seconds = [gate.seconds for gate in gates]
        print(
            f"{len(gates)} gates of {len(comparisons) // len(gates)} passes in "
            f"{len({c['category'] for c in comparisons})} categories: "
            f"exit codes {dict(Counter(gate.exit_code for gate in gates))}, "
            f"verdicts {dict(Counter(c['verdict'] for c in comparisons))}, "
            f"{statistics.median(seconds):.0f} s at the median and {max(seconds):.0f} s at most; "
            f"a ratio is off by {statistics.median(errors):.1%} at the median and "
            f"{errors[len(errors) * 95 // 100]:.1%} at the 95th percentile; "
            f"{statistics.mean(c['ci'][0] <= 1 <= c['ci'][1] for c in comparisons):.0%} of the "
            f"intervals hold 1; {statistics.mean(bool(c['disturbed']) for c in comparisons):.0%} "
            "are disturbed"
        )
        return gates

    def quiet(self) -> bool:
        return self.raise_no_alarm(self.against_itself(30))

    def crowded(self) -> bool:
        return self.raise_no_alarm(self.against_itself(70, sorted(os.sched_getaffinity(0))))

    def raise_no_alarm(self, gates: list[Gate]) -> bool:
        results = [self.folder / f"quiet_{i}.json" for i in range(len(gates))]
        for gate, path in zip(gates, results, strict=True):
            path.write_text(json.dumps(gate.result))
        resampler = self.build / "bin/gate_resampling"
        is_rare = subprocess.call([resampler, str(RESAMPLED_GATES), *results]) == 0
        codes = Counter(gate.exit_code for gate in gates)
        in_time = all(gate.seconds <= LONGEST_SECONDS for gate in gates)
        return codes[1] == 0 and 10 * codes[0] >= 9 * len(gates) and in_time and is_rare

    def busy(self) -> bool:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
            try:
                return all(gate.exit_code in (0, 4) for gate in self.against_itself(3))
            finally:
                neighbour.kill()

    def bursts(self) -> bool:
        return self.detection(10, period=10)

    def fine(self) -> bool:
        return self.detection(3, threshold=1.5)

    def detection(self, percent: int, period: int = 1, threshold: float = 5) -> bool:
        count = self.gates or 10
        caught = blamed = 0
        ratios = []
        seconds = []
        for i in range(count):
            op, case = list(VICTIMS.items())[i % len(VICTIMS)]
            gate = self.gate(
                self.build / "bin/opperf_planted",
                self.relink() / "opperf_planted",
                f"--baseline-env=OPPERF_PLANT={op}:0",
                f"--candidate-env=OPPERF_PLANT={op}:{percent}:{period}",
                f"--suite={self.suite}",
                f"--threshold={threshold}",
            )
            planted = [
                c for c in gate.result["comparisons"] if c["op"] == op and c["pass"] == "forward"
            ]
            victim = next(c for c in planted if c["id"] == case)
            ratios.append(victim["ratio"])
            seconds.append(gate.seconds)
            caught += victim["verdict"] == "regressed" and gate.exit_code == 1
            blamed += any(c not in planted for c in gate.having("regressed"))
        print(
            f"{percent}% more work, on one call in {period}: caught in {caught} of {count} gates, "
            f"another case blamed in {blamed}; ratios {min(ratios):.3f} to {max(ratios):.3f}; "
            f"{statistics.median(seconds):.0f} s at the median and {max(seconds):.0f} s at most"
        )
        is_met = 10 * caught >= 9 * count and blamed == 0 and max(seconds) <= LONGEST_SECONDS
        return percent < 2 * threshold or is_met

    def isa(self) -> bool:
        gate = self.gate(
            self.opperf,
            self.opperf,
            "--candidate-env=ONEDNN_MAX_CPU_ISA=SSE41",
            "--suite=smoke",
            "Convolution",
        )
        changes = [
            (c["baseline"]["impl"], c["candidate"]["impl"]) for c in gate.having("regressed")
        ]
        print(f"implementations: {changes}")
        return gate.exit_code == 1 and all(before != after for before, after in changes)

    def upgrade(self, other: Path) -> bool:
        gate = self.gate(self.opperf, other, "--suite", self.suite)
        print(f"differences: {gate.result['differences']}")
        named = any(line.startswith("onednn:") for line in gate.result["differences"])
        return named and gate.exit_code in (0, 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = ["quiet", "crowded", "10", "bursts", "fine", "5", "15", "25", "busy", "isa"]
    parser.add_argument(
        "experiments",
        nargs="*",
        help=f"by default {' '.join(usual)}; a number is a percentage of extra work",
    )
    parser.add_argument(
        "--other", type=Path, help="also gate against this opperf, on another oneDNN"
    )
    parser.add_argument("--build", type=Path, default=Path(__file__).parent.parent / "build")
    parser.add_argument("--gates", type=int, help="in each experiment, in place of its own number")
    arguments = parser.parse_args()
    for name in arguments.experiments:
        if not name.isdigit() and name not in usual:
            parser.error(f"no experiment named {name}")
    missed = []
    with tempfile.TemporaryDirectory() as folder:
        calibration = Calibration(arguments.build.resolve(), Path(folder), arguments.gates)
        for name in arguments.experiments or usual:
            print(f"== {name}", flush=True)
            if not (
                calibration.detection(int(name)) if name.isdigit() else getattr(calibration, name)()
            ):
                missed.append(name)
        if arguments.other:
            print("== upgrade")
            if not calibration.upgrade(arguments.other.resolve()):
                missed.append("upgrade")
    print(f"missed: {', '.join(missed)}" if missed else "all targets met")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
