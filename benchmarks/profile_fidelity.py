"""Holds `opperf profile` against what PyTorch and ONNX Runtime record. See docs/profile.md.

    python benchmarks/profile_fidelity.py [MODEL ...] [--preload LIBRARIES]

The interpreter needs torch, transformers, onnx, onnxscript and onnxruntime. The models are fetched
by name. It needs an idle machine, and exits with 1 if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import onnxruntime
import public_models

OPPERF = Path(__file__).parent.parent / "build/bin/opperf"
MOST_SHARE_GAP, MOST_TOTAL_GAP, LEAST_MAPPED = 0.05, 0.2, 0.99
# Of these, only the share that is mapped has a target.
MAPPED_ONLY = ("vit", "whisper")


def profile_of(path: Path, *options: str) -> Any:
    command = [str(OPPERF), "profile", str(path), "--python", sys.executable, "-f", "json"]
    done = subprocess.run([*command, *options], capture_output=True, text=True)
    if not done.stdout:
        sys.exit(done.stderr)
    return json.loads(done.stdout)["profile"]


def check_trace(name: str, folder: Path, preload: str | None) -> bool:
    path = folder / f"{name}.json"
    # In a process of its own, so that none of its threads or memory is left during the replay.
    variables = os.environ | ({"LD_PRELOAD": preload} if preload else {})
    subprocess.run([sys.executable, __file__, name, "--record", path], check=True, env=variables)
    profile = profile_of(path, f"--provider=torch:{sys.executable}")
    rows = [row for row in profile["operators"] if row["share"]]
    recorded_ns = sum(row["recorded_ns"] or 0 for row in rows)
    shares = {row["name"]: (row["share"], (row["recorded_ns"] or 0) / recorded_ns) for row in rows}
    worst = max(shares, key=lambda op: abs(shares[op][0] - shares[op][1]))
    replayed, recorded = shares[worst]
    ratio, mapped = profile["forward_ns"] / recorded_ns, recorded_ns / profile["recorded_ns"]
    print(
        f"{name}: {mapped:.1%} of {profile['recorded_ns'] / 1e6:.0f} ms is mapped, and its replay "
        f"takes {ratio:.2f} times as long; the largest gap is {worst}, {replayed:.1%} against "
        f"{recorded:.1%} recorded"
    )
    is_close = abs(replayed - recorded) <= MOST_SHARE_GAP and abs(ratio - 1) <= MOST_TOTAL_GAP
    return bool(mapped >= LEAST_MAPPED and (is_close or name in MAPPED_ONLY))


def runtime_events(path: Path, inputs: dict[str, Any]) -> list[Any]:
    """Each node's, as the file has them."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_profiling, options.profile_file_prefix = True, str(path)
    session = onnxruntime.InferenceSession(path, options)
    for _ in range(3):
        session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
    events = json.loads(Path(session.end_profiling()).read_text())
    return [event for event in events if event["cat"] == "Node"]


def check_onnx(name: str, folder: Path) -> bool:
    path = folder / f"{name}.onnx"
    inputs = public_models.EXPORTED[name](path)
    shapes = [f"--set={key}={'x'.join(map(str, x.shape))}" for key, x in inputs.items()]
    profile = profile_of(path, *shapes, "-r", "1")
    # One call that is not mapped makes all of its kind count so.
    lacking = {row["name"].rpartition(".")[2] for row in profile["unmapped"]}
    events = runtime_events(path, inputs)
    lost = sum(event["dur"] for event in events if event["args"]["op_name"] in lacking)
    mapped = 1 - lost / sum(event["dur"] for event in events)
    print(
        f"{name}: {profile['mapped_calls']} of {profile['calls']} calls are mapped, and "
        f"{mapped:.1%} of ONNX Runtime's time",
        *sorted(lacking),
    )
    return bool(mapped >= LEAST_MAPPED)


def main() -> int:
    names = [*public_models.TRACED, *public_models.EXPORTED]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"by default {' '.join(names)}")
    parser.add_argument("--record", type=Path, help="only write the model's trace here")
    parser.add_argument("--preload", help="an allocator to record with, such as tcmalloc")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(names):
        parser.error(f"no model named {unknown.pop()}")
    if arguments.record:
        public_models.write_trace(arguments.models[0], arguments.record)
        return 0
    with tempfile.TemporaryDirectory() as folder:
        missed = [
            name
            for name in arguments.models or names
            if not (
                check_trace(name, Path(folder), arguments.preload)
                if name in public_models.TRACED
                else check_onnx(name, Path(folder))
            )
        ]
    print(f"missed: {', '.join(missed)}" if missed else "all targets met")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
