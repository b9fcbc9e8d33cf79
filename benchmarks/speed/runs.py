"""Runs opperf, keeps its results, and prints tables."""

import json
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]
PASSES = ("forward", "backward")


@dataclass
class Runs:
    build: Path
    names: list[str]
    reuse: bool
    done: set[str] = field(default_factory=set)

    def result(self, label: str, *arguments: str, program: str = "opperf") -> Json:
        """It is measured once for each label, and kept in build/speed/."""
        path = self.build / "speed" / f"{label}.json"
        path.parent.mkdir(exist_ok=True)
        if label not in self.done and not (self.reuse and path.exists()):
            command = [str(self.build / "bin" / program), *arguments, "--force", "-o", str(path)]
            # Exit 3 is a case that failed, which the experiments look into.
            if (code := subprocess.call(command)) not in (0, 3):
                sys.exit(code)
        self.done.add(label)
        stored: Json = json.loads(path.read_text())
        if not stored["complete"]:
            sys.exit(f"{path} is not complete; remove it")
        return stored

    def ids(self, *arguments: str) -> list[str]:
        """Of the cases that the arguments select, which may be none."""
        command = [str(self.build / "bin/opperf"), "--dry-run", *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()


@dataclass
class Pass:
    case: Json
    name: str

    def __getitem__(self, key: str) -> Any:
        return self.case[self.name][key]

    @property
    def key(self) -> tuple[str, str]:
        return self.case["id"], self.name

    @property
    def title(self) -> str:
        return f"`{self.case['id'].removesuffix('/float32')}` {self.name}"

    @property
    def is_overhead(self) -> bool:
        return bool(self.case["overhead"] or self["bound"] == "overhead")


def timed_passes(stored: Json, **conditions: Any) -> Iterator[Pass]:
    for case in stored["results"]:
        if all(case[key] == value for key, value in conditions.items()):
            yield from (Pass(case, n) for n in PASSES if case[n]["status"] == "ok")


def overheads(stored: Json) -> dict[tuple[str, str], float]:
    """The time of an empty call, by side and pass.

    Only a case of one element shows that of autograd, or of a compiled function's guards.
    """
    found = {}
    for side in stored["sides"]:
        tiny = [p for p in timed_passes(stored, provider=side["provider"]) if p["bytes"] <= 32]
        for name in PASSES:
            times = [p["median_ns"] for p in tiny if p.name == name]
            found[side["provider"], name] = min(times, default=side["call_overhead_ns"] or 0)
    return found


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    if lines:
        print("| " + " | ".join(heading) + " |", "|---" * len(heading) + "|", *lines, "", sep="\n")


def duration(ns: float) -> str:
    return f"{ns / 1e6:.3g} ms" if ns >= 999_500 else f"{ns / 1e3:.3g} us"
