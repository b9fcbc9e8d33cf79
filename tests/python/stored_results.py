"""Made-up stored results with known figures, and `opperf report` to render them."""

import itertools
import json
import subprocess

from opperf._program import program_path

# Markup of each format, a formula, and characters that XML cannot hold.
AWKWARD = "=1+1 </script><img src=x> \"q\" 'a', ]]> &amp; | *b* \x1b[31m \uffff é\nsecond line"

CEILINGS = {
    "ctx": "cpu",
    "threads": 2,
    "measured": "2026-01-01T00:00:00Z",
    "memory": [
        {"name": "L2", "capacity_bytes": 1 << 20, "gb_per_s": 160},
        {"name": "memory", "capacity_bytes": None, "gb_per_s": 40},
    ],
    "gflop_per_s": {"float32": 150},
    "call_ns": 100,
}


def timed(median, **more):
    return {
        "status": "ok",
        "check": "passed",
        "impl": "avx2",
        "samples": 40,
        "calls_per_sample": 5,
        "median_ns": median,
        "ci_ns": [median * 0.95, median * 1.1],
        "mean_ns": median * 1.25,
        "min_ns": median * 0.9,
        "p90_ns": median * 1.5,
        "p99_ns": median * 2,
        "first_call_ns": median * 9,
        "disturbed": False,
        "bytes": 8000,
        "flops": 1000,
        "memory": {
            "input_bytes": 4000,
            "output_bytes": 4000,
            "workspace_bytes": 500,
            "peak_bytes": 8500,
        },
    } | more


def failed(status, reason=AWKWARD):
    return {"status": status, "reason": reason}


def case(op, shape, forward, backward=None, params=None, **more):
    arguments = ["data=" + "x".join(map(str, shape))]
    arguments += [f"{key}={value}" for key, value in (params or {}).items()]
    return {
        "id": f"{op}({','.join(arguments)})/float32",
        "op": op,
        "category": "unary",
        "provider": "native",
        "ctx": "cpu",
        "dtype": "float32",
        "threads": 2,
        "cache": "warm",
        "inputs": {"data": {"shape": shape, "dtype": "float32"}},
        "outputs": {},
        "params": params or {},
        "forward": forward,
        "backward": backward or {"status": "not_differentiable"},
    } | more


def run(results, **more):
    return {
        "schema": "opperf/1",
        "command": "run",
        "complete": True,
        "started": "2026-01-02T03:04:05Z",
        "label": AWKWARD,
        "environment": {
            "opperf": "0.1.0",
            "cpu": "Test CPU",
            "cpus": 2,
            "threads": 2,
            "memory_bytes": 1 << 30,
            "os": "Linux",
            "compiler": "GNU 12",
            "libraries": {"onednn": "2.6.3"},
            "variables": {},
        },
        "settings": {"profiler": "native"},
        "sides": [{"provider": "native", "libraries": {}, "variables": {}}],
        "results": results,
    } | more


def plain_run(scale=1, **more):
    pooling = {"kernel": "(3,3)", "pad": "(1,)", "mode": "avg", "full": "true", "eps": "1e-05"}
    return run(
        [
            case("relu", [10, 100], timed(2000 * scale), timed(4000 * scale)),
            case("pool", [1000], timed(80 * scale, ci_ns=None), params=pooling),
            case("exp", [8], failed("crashed"), failed("skipped")),
            case("log", [8], timed(1000 * scale), failed("wrong")),
        ],
        **more,
    )


def comparison(op, verdict, ratio=None, baseline="ok", candidate="ok", **more):
    def side(provider, status, median, impl):
        return {"provider": provider, "status": status} | (
            {"median_ns": median, "impl": impl} if status == "ok" else {}
        )

    return {
        "id": f"{op}(data=8)/float32",
        "pass": "forward",
        "op": op,
        "category": "unary",
        "ctx": "cpu",
        "threads": 2,
        "cache": "warm",
        "verdict": verdict,
        "ratio": ratio,
        "ci": ratio and [ratio - 0.02, ratio + 0.03],
        "threshold_percent": 5,
        "baseline": side("old.so", baseline, 1000, "avx2"),
        "candidate": side("new.so", candidate, 1000 * (ratio or 1), "sse4"),
    } | more


def gate(comparisons, exit_code=0, summary="passed", **more):
    decision = {"exit_code": exit_code, "summary": summary, "warnings": []}
    return run([], command="gate", comparisons=comparisons, decision=decision, **more)


def failed_gate(**more):
    comparisons = [
        comparison("same", "unchanged", 1.0),
        comparison("slow", "regressed", 1.25, reproduce="opperf gate 'slow' && true"),
        comparison("fast", "improved", 0.5),
        comparison("noisy", "inconclusive", 1.04, detectable_percent=12),
        comparison("excused", "regressed", 1.5, waiver=AWKWARD),
        comparison("wrong", "missing", candidate="wrong", reason=AWKWARD),
        comparison("crash", "missing", candidate="crashed"),
        comparison("gone", "missing", candidate=None),
        comparison("neither", "missing", baseline="unsupported", candidate="unsupported"),
        comparison("fresh", "new", baseline=None),
    ]
    return gate(comparisons, 3, "failed: 3 faults", differences=["onednn: 2.6 -> 3.1"], **more)


def problems_run(caches=("warm",), label="mine", **more):
    """Two problems at two sizes, on the reference and on a side that gets only `add_norm` right."""
    results, comparisons = [], []
    for op, size, cache in itertools.product(("add_norm", "swish"), (16, 256), caches):
        name = f"{op}(B={size},D=64)/float32"
        shared = {"id": name, "category": "problem", "cache": cache}
        facts = shared | {"problem": f"{op}.py", "notes": [f"{op} has no dropout"]}
        if op == "swish":
            facts |= {"shrunk_from": "B=4096", "degenerate": True}
        ns = size * (100 if cache == "warm" else 200)
        own = timed(ns / 4, compile_ns=2e9) if op == "add_norm" else failed("wrong")
        for provider, forward in (("reference", timed(ns)), (label, own)):
            backward = failed("unsupported", "no gradient")
            sizes = {"B": str(size), "D": "64"}
            results.append(case(op, [8], forward, backward, sizes, provider=provider, **facts))
        if op == "add_norm":
            ratio = comparison(op, "improved", 0.25, **shared)
            ratio["baseline"]["provider"], ratio["candidate"]["provider"] = "reference", label
            comparisons.append(ratio)
    sides = [{"provider": "reference"}, {"provider": label, "source": "kernels.py:run"}]
    differences = [f"{label}: triton: unset -> 3.1"]
    return run(results, sides=sides, comparisons=comparisons, differences=differences, **more)


def opperf(folder, *arguments):
    return subprocess.run(
        [program_path(), *arguments], cwd=folder, capture_output=True, check=False
    )


def store(folder, runs):
    names = [f"{i}.json" for i in range(len(runs))]
    for name, stored in zip(names, runs):
        (folder / name).write_text(json.dumps(stored))
    return names


def render(folder, output_format, *runs):
    finished = opperf(folder, "report", *store(folder, runs), "-f", output_format)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.decode()
