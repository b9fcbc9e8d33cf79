"""Whether `opperf explain` and `opperf bisect` find what was planted. See docs/causes.md.

    python3 benchmarks/planted_causes.py [explain] [bisect]

It needs a build, two idle cores of an x86 machine with AVX2, and perf.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).with_name("planted_kernel.c").resolve()
PROGRAM = SOURCE.parents[1] / "build/bin/opperf"
COMPILE = "cc -shared -fPIC -fopenmp -O3 -mavx2"
CASE = "softsign(data=200x1024)/float32"
# The compiler's options, and what the findings must say.
CAUSES = {
    "-O1": "-O1",
    "-DCOPIES": "copies",
    "-DALLOCATES": "allocates",
    "-DUSES_THREADS=0": "works on 1 thread",
    "-mno-avx": "128-bit vectors",
}
COMMITS = 64
TRIES = 10


def opperf(folder: Path, *arguments: str) -> tuple[Any, float]:
    start = time.monotonic()
    variables = {**os.environ, "XDG_CACHE_HOME": str(folder / "cache")}
    command = [str(PROGRAM), *arguments, CASE, "-f", "json"]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    if not done.stdout:
        sys.exit(done.stderr)
    return json.loads(done.stdout), time.monotonic() - start


def explain(folder: Path) -> bool:
    found = 0
    subprocess.check_call([*COMPILE.split(), SOURCE, "-o", folder / "old.so"])
    for option, words in CAUSES.items():
        subprocess.check_call([*COMPILE.split(), option, SOURCE, "-o", folder / "new.so"])
        run, seconds = opperf(folder, "explain", "--baseline=./old.so", "--candidate=./new.so")
        lines = run["explanation"]["findings"][:2]
        print(f"{option}, in {seconds:.1f} s:", *lines, sep="\n  ", flush=True)
        found += words in lines[-1] and seconds <= 30
    return found == len(CAUSES)


def write_history(folder: Path, culprit: int, broken: set[int]) -> list[str]:
    git = ["git", "-C", str(folder), "-c", "user.name=opperf", "-c", "user.email=a@example.org"]
    shutil.rmtree(folder / ".git", ignore_errors=True)
    subprocess.check_call([*git, "init", "-q"])
    for place in range(COMMITS + 1):
        first = "#error broken" if place in broken else f"#define PLACE {place}"
        extra = f"#define EXTRA_PERCENT {10 if place >= culprit else 0}"
        (folder / "kernel.c").write_text("\n".join([first, extra, SOURCE.read_text()]))
        subprocess.check_call([*git, "add", "kernel.c"])
        subprocess.check_call([*git, "commit", "--allow-empty", "-qm", f"Change {place}"])
    return subprocess.check_output([*git, "rev-list", "--reverse", "HEAD"], text=True).split()


def bisect(folder: Path) -> bool:
    found = 0
    for attempt in range(TRIES):
        chance = random.Random(attempt)
        culprit = chance.randint(1, COMMITS)
        # If the commit before it did not build, no search could tell the two apart.
        broken = set(chance.sample(range(1, COMMITS), 12)) - {culprit - 1, culprit}
        commits = write_history(folder, culprit, broken)
        recipe = [f"--build={COMPILE} kernel.c -o kernel.so", "--artifact=kernel.so"]
        run, seconds = opperf(folder, "bisect", commits[0], "HEAD", *recipe)
        steps = run["bisection"]["steps"]
        skipped = sum(bool(step["skipped"]) for step in steps)
        print(f"{culprit}: {run['decision']['summary']}")
        print(f"  {len(steps)} steps, {skipped} skipped, {seconds:.0f} s", flush=True)
        is_named = run["bisection"]["outcome"] == "commit"
        found += is_named and run["bisection"]["suspects"] == [commits[culprit]]
    print(f"named in {found} of {TRIES} tries")
    return found == TRIES


def main() -> int:
    experiments = {"explain": explain, "bisect": bisect}
    with tempfile.TemporaryDirectory() as folder:
        missed = [
            name for name in sys.argv[1:] or experiments if not experiments[name](Path(folder))
        ]
    print(f"missed: {', '.join(missed)}" if missed else "all targets met")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
