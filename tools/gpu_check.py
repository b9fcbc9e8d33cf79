#!/usr/bin/env python3
"""Tests and measures the build that tools/gpu-bundle packed. In its archive this is gpu-check.

Steps that time nothing run side by side, and then the others one at a time. Every step runs even if
one fails; the exit code is then 1. The output ends with the faults. docs/gpu.md explains the steps.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
CPUS = len(os.sched_getaffinity(0))
UNTIMED = ("tests", "verify", "sides", "sanitizer", "races")
TIMED = ("targets", "gate", "shortcuts", "suite", "peers", "cpu")
USUAL = ("tests", "verify", "sides", "sanitizer", "targets")
FAULTS = ("wrong", "crashed", "timeout", "error")
# What GoogleTest, pytest and compute-sanitizer print for a fault, with the lines that explain it
FAULT_LINES = re.compile(
    r"^(?:.*: Failure\n(?:[^\[\n].*\n){0,3}|FAILED .*\n"
    r"|=+ (?:Invalid|Error|Warning|Barrier error|Race|Uninitialized).*\n(?:=.*\n){0,2})",
    re.MULTILINE,
)
SHOWN_CHARACTERS = 8000


@dataclass
class Job:
    """It writes LABEL.log and, if it is `opperf`, LABEL.json."""

    step: str
    label: str
    command: list[str]
    variables: dict[str, str] = field(default_factory=dict)
    expected_code: int = 0
    verdict: str = "not started"
    seconds: float = 0
    faults: list[str] = field(default_factory=list)


@dataclass
class Plan:
    out: Path
    names: list[str]
    shards: int = max(1, CPUS // 4)

    def opperf(self, step: str, label: str, *arguments: str, program: str = "opperf") -> Job:
        result = ["--force", "-o", str(self.out / f"{label}.json")]
        return Job(step, label, [str(BUNDLE / "bin" / program), *arguments, *result])

    def smoke(self, step: str, label: str, *arguments: str) -> Job:
        return self.opperf(step, label, "verify", "--ctx=gpu", "--suite=smoke", *arguments)

    def tests(self) -> Iterator[Job]:
        brief = "--gtest_brief=1"
        yield Job(
            "tests", "gpu_tests", [f"{BUNDLE}/tests/gpu_tests", brief, "--gtest_filter=-Harness.*"]
        )
        for shard in range(self.shards):
            part = {"GTEST_TOTAL_SHARDS": str(self.shards), "GTEST_SHARD_INDEX": str(shard)}
            command = [f"{BUNDLE}/tests/ops_tests", brief]
            yield Job("tests", f"ops_tests-{shard}", command, {"OPPERF_TEST_DEVICE": "gpu", **part})

    def verify(self) -> Iterator[Job]:
        for dtype in ("float32", "bfloat16", "float16", "float64"):
            cases = ["--skip-prefix=_backward", f"--dtype={dtype}", *self.names]
            yield self.smoke("verify", f"verify-{dtype}", *cases)

    def sides(self) -> Iterator[Job]:
        triton = f"{BUNDLE}/examples/triton_kernels.py:softmax:{sys.executable}"
        yield self.smoke("sides", "plugin", f"--provider={BUNDLE}/lib/libclip_plugin.so")
        yield self.smoke("sides", "triton", f"--provider={triton}")
        yield self.smoke("sides", "torch", f"--provider=torch:{sys.executable}", *self.names)

    def sanitized(self, step: str, tool: str) -> Iterator[Job]:
        for old in self.out.glob(f"{tool}-*.txt"):
            old.unlink()
        for shard in range(self.shards):
            label = f"{tool}-{shard}"
            cases = ["--skip-prefix=_backward", f"--shard={shard}/{self.shards}", *self.names]
            job = self.smoke(step, label, "--timeout=600", *cases)
            # A worker is ended by a signal, so its findings are in its log and not in an exit code.
            # The libraries probe with calls that may fail, and ours are all checked.
            job.command[:0] = [
                *("compute-sanitizer", "--tool", tool, "--target-processes", "all"),
                *("--report-api-errors", "no", "--log-file", f"{self.out}/{label}.%p.txt"),
            ]
            # Without the pool, it sees each tensor's own bounds.
            job.variables["OPPERF_GPU_POOL"] = "off"
            yield job

    def sanitizer(self) -> Iterator[Job]:
        yield from self.sanitized("sanitizer", "memcheck")

    def races(self) -> Iterator[Job]:
        for tool in ("racecheck", "synccheck"):
            yield from self.sanitized("races", tool)

    def targets(self) -> Iterator[Job]:
        yield Job("targets", "timers", [f"{BUNDLE}/tests/gpu_tests", "--gtest_filter=Harness.*"])
        script = f"{BUNDLE}/benchmarks/gpu_targets.py"
        yield Job("targets", "targets", [sys.executable, script, f"--build={BUNDLE}"])

    def gate(self) -> Iterator[Job]:
        sides = ["gate", "--ctx=gpu", "--baseline=native", "--candidate=native"]
        slower = ["--check=off", "--threshold=2.5", "--candidate-env=OPPERF_PLANTED_SHARE=0.05"]
        case = "_known_duration(data=1,forward_ns=200000,backward_ns=200000)"
        planted = self.opperf(
            "gate", "gate-slower", *sides, *slower, case, program="opperf_planted"
        )
        planted.expected_code = 1
        yield planted
        cases = self.names or [
            "relu(data=1024x1024)",
            "softmax(data=4096x4096)",
            "dot(lhs=512x512)",
        ]
        for number in range(10):
            yield self.opperf("gate", f"gate-{number}", *sides, *cases)

    def shortcuts(self) -> Iterator[Job]:
        variables = {
            "OPPERF_PROGRAM": f"{BUNDLE}/bin/opperf",
            "OPPERF_TORCH_PYTHON": sys.executable,
            "PYTHONPATH": f"{BUNDLE}/share/opperf/python:{BUNDLE}/tests",
        }
        command = [sys.executable, "-m", "pytest", "-q", f"{BUNDLE}/tests/shortcuts"]
        yield Job("shortcuts", "shortcuts", command, variables)

    def suite(self) -> Iterator[Job]:
        yield self.opperf("suite", "suite", "--ctx=gpu", "--suite=gpu", *self.names)

    def peers(self) -> Iterator[Job]:
        sides = [f"--provider=torch:{sys.executable}", "--provider=native"]
        yield self.opperf("peers", "peers", "--ctx=gpu", "--suite=gpu", *sides, *self.names)

    def cpu(self) -> Iterator[Job]:
        threads = "--threads=" + ",".join(map(str, sorted({1, CPUS // 2 or 1, CPUS})))
        names = self.names or ["relu", "sum", "softmax", "LayerNorm", "dot", "Convolution"]
        yield self.opperf("cpu", "cpu", threads, *names)


def faults_of(job: Job, out: Path) -> Iterator[str]:
    if (result := out / f"{job.label}.json").exists():
        for case in json.loads(result.read_text())["results"]:
            for name in ("forward", "backward"):
                if (found := case[name])["status"] in FAULTS:
                    yield f"{case['id']} {name}: {found['status']}: {found['reason']}"
    for log in (out / f"{job.label}.log", *out.glob(f"{job.label}.*.txt")):
        yield from map(str.strip, FAULT_LINES.findall(log.read_text(errors="replace")))


def run(job: Job, out: Path, deadline: float, variables: dict[str, str]) -> None:
    began = time.monotonic()
    log = out / f"{job.label}.log"
    (out / f"{job.label}.json").unlink(missing_ok=True)
    if began >= deadline:
        return
    # On SIGINT, opperf writes the results that it has. `timeout` signals the whole process group.
    limit = ["timeout", "--signal=INT", "--kill-after=10", f"{deadline - began:.3f}"]
    with log.open("w") as output:
        environment = os.environ | variables | job.variables
        code = subprocess.call(
            [*limit, *job.command], stdout=output, stderr=output, env=environment
        )
    job.seconds = time.monotonic() - began
    job.faults = list(faults_of(job, out))
    if code in (124, -signal.SIGKILL) and time.monotonic() >= deadline:
        job.verdict = "out of time"
    elif code == job.expected_code and not job.faults:
        job.verdict = "passed"
    else:
        job.verdict = "FAILED"
        job.faults = job.faults or [f"exit code {code}: {last_lines(log, 3)}"]
    print(f"{job.label}: {job.verdict} in {job.seconds:.0f} s", flush=True)


def last_lines(log: Path, count: int) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-count:])


def summarize(jobs: list[Job], out: Path) -> None:
    faults = {fault: job.label for job in jobs for fault in job.faults}
    lines = [f"{label}: {fault}" for fault, label in faults.items()]
    (out / "faults.txt").write_text("".join(line + "\n" for line in lines))
    # Each job's first faults come before any job's later ones.
    ranked = sorted(
        (rank, job.label, fault) for job in jobs for rank, fault in enumerate(job.faults)
    )
    shown = "\n".join(
        f"{label}: {fault[:400]}" for _, label, fault in ranked if faults[fault] == label
    )
    print(f"\n{len(faults)} faults, all in {out / 'faults.txt'}\n{shown[:SHOWN_CHARACTERS]}\n")
    for step in dict.fromkeys(job.step for job in jobs):
        short = [
            f"{job.label} {job.verdict}"
            for job in jobs
            if job.step == step and job.verdict != "passed"
        ]
        print(f"{step}: {', '.join(short) or 'passed'}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "steps", nargs="*", help=f"of {' '.join(UNTIMED + TIMED)}; by default {' '.join(USUAL)}"
    )
    parser.add_argument("-o", dest="out", type=Path, default=Path("gpu-results"), metavar="FOLDER")
    parser.add_argument(
        "--only",
        nargs="+",
        default=[],
        metavar="NAME",
        help="narrows the suites, as names after -- do",
    )
    parser.add_argument(
        "--limit",
        type=float,
        default=240,
        metavar="SECONDS",
        help="for the untimed steps together, and for each other step",
    )
    words = ["--only" if word == "--" else word for word in sys.argv[1:]]
    arguments = parser.parse_args(words)
    steps = arguments.steps or USUAL
    if unknown := set(steps).difference(UNTIMED, TIMED):
        parser.error(f"no step named {unknown.pop()}")
    if not (BUNDLE / "bin/opperf").exists():
        parser.error("run the copy in the archive that tools/gpu-bundle makes")
    out = arguments.out.resolve()
    out.mkdir(parents=True, exist_ok=True)

    cuda = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    libraries = [f"{BUNDLE}/lib", f"{cuda}/lib64", os.environ.get("LD_LIBRARY_PATH")]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, libraries))
    os.environ["PATH"] += f":{cuda}/bin"
    os.environ["PYTHONUNBUFFERED"] = "1"
    # Without a GPU the tests would be skipped, and so seem to pass.
    first = [f"{BUNDLE}/bin/opperf", "verify", "--ctx=gpu", "relu(data=8)"]
    if (done := subprocess.run(first, capture_output=True, text=True)).returncode != 0:
        parser.exit(2, f"gpu-check: {done.stdout}{done.stderr}")

    plan = Plan(out, arguments.only)
    jobs: list[Job] = [job for step in UNTIMED if step in steps for job in getattr(plan, step)()]
    deadline = time.monotonic() + arguments.limit
    sharing = {"OMP_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}
    with ThreadPoolExecutor(CPUS) as pool:
        list(pool.map(lambda job: run(job, out, deadline, sharing), jobs))
    for step in filter(steps.__contains__, TIMED):
        deadline = time.monotonic() + arguments.limit
        for job in getattr(plan, step)():
            run(job, out, deadline, {})
            jobs.append(job)
        if step == "targets" and job.seconds > 0:
            print(last_lines(out / "targets.log", 50))
    summarize(jobs, out)
    return int(any(job.verdict != "passed" for job in jobs))


if __name__ == "__main__":
    sys.exit(main())
