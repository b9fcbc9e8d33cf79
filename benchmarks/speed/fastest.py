"""Our speed as a multiple of the fastest peer of each pass."""

import random
from collections import Counter
from dataclasses import dataclass
from statistics import geometric_mean

from .runs import PASSES, Json, Pass, Runs, duration, overheads, print_table, timed_passes

LEAST_MEAN = 2.5
LEAST_SPEED = 0.8


@dataclass
class Race:
    ours: Pass
    peer: str
    speed: float


def race(label: str, peers: list[str], arguments: list[str], runs: Runs) -> tuple[Json, list[Race]]:
    """The run, and a race for each pass that we and some peer have a time for."""
    stored = runs.result(label, *(f"--provider={side}" for side in ("native", *peers)), *arguments)
    empty_calls = overheads(stored)
    ours = {each.key: each for each in timed_passes(stored, provider="native")}
    races: dict[tuple[str, str], Race] = {}
    for comparison in stored["comparisons"]:
        key, peer = (comparison["id"], comparison["pass"]), comparison["candidate"]
        if key not in ours or not comparison["ratio"]:
            continue
        # Python's and autograd's share of a call is not held against the peer's kernel. Beyond
        # half of the time, what would be left is mostly noise.
        overhead = min(0.5, empty_calls[peer["provider"], key[1]] / peer["median_ns"])
        speed = (1 - overhead) * comparison["ratio"]
        if key not in races or speed < races[key].speed:
            races[key] = Race(ours[key], peer["provider"], speed)
    return stored, list(races.values())


def has_no_fault(stored: Json) -> bool:
    ours = (case for case in stored["results"] if case["provider"] == "native")
    return all(case["forward"]["status"] == "ok" for case in ours)


def _standard(dtype: str, peers: list[str], every: int, seed: int, runs: Runs) -> bool:
    listed = runs.ids(f"--dtype={dtype}", *runs.names)
    cases = random.Random(seed).sample(listed, -(-len(listed) // every))
    # The last case shows what an empty call costs in each pass.
    stored, races = race(f"standard-{dtype}", peers, [*cases, f"relu(data=1)/{dtype}"], runs)
    races = [each for each in races if not each.ours.is_overhead]
    print(f"## standard, {dtype}\n\n{stored['environment']['cpu']}; ", end="")
    print(f"{len(cases)} of {len(listed)} cases.\n")
    speeds = {name: [each.speed for each in races if each.ours.name == name] for name in PASSES}
    means = {name: geometric_mean(each) for name, each in speeds.items() if each}
    print_table(
        ["Pass", "Passes", "Geometric mean", "Worst"],
        [(n, len(speeds[n]), f"{mean:.2f}", f"{min(speeds[n]):.2f}") for n, mean in means.items()],
    )
    print_table(["Fastest peer", "Passes"], Counter(each.peer for each in races).most_common())
    print_table(
        ["Lost", "Speed", "Ours", "To"],
        [
            (each.ours.title, f"{each.speed:.2f}", duration(each.ours["median_ns"]), each.peer)
            for each in sorted(races, key=lambda each: each.speed)
            if each.speed < 0.95
        ],
    )
    return (
        has_no_fault(stored)
        and all(mean >= LEAST_MEAN for mean in means.values())
        and all(each.speed >= LEAST_SPEED for each in races)
    )


def standard(peers: list[str], every: int, seed: int, runs: Runs) -> bool:
    """On a random one in `every` of the standard suite's cases."""
    verdicts = [_standard(dtype, peers, every, seed, runs) for dtype in ("float32", "bfloat16")]
    return all(verdicts)
