"""Our speed as a multiple of a framework's, from paired turns."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import geometric_mean

from .runs import PASSES, Json, Pass, Runs, duration, overheads, print_table, timed_passes

# No kernel that moves the data can be this far above a ceiling.
VIEW_SHARE = 4


@dataclass(frozen=True)
class Targets:
    mean: float
    category: float = 0
    case: float = 0
    products: float = 0  # for each case of a matrix product or a convolution


TORCH = Targets(1.5, category=0.9, case=0.5)
TORCH_GPU = Targets(1.2, products=1 / 1.05)
MXNET = Targets(3, category=1)


@dataclass
class Match:
    ours: Pass
    theirs: Pass
    speed: float
    is_lost: bool  # by more than the gate's threshold, and again so on fresh pairs


def _matches(stored: Json) -> tuple[list[Match], Counter[str]]:
    """Also counts the passes that are left out, by the reason."""
    peer = stored["sides"][0]
    ours = {each.key: each for each in timed_passes(stored, provider="native")}
    theirs = {each.key: each for each in timed_passes(stored, provider=peer["provider"])}
    empty_calls = overheads(stored)
    matches = []
    left_out: Counter[str] = Counter()
    for comparison in stored["comparisons"]:
        key = comparison["id"], comparison["pass"]
        overhead_ns = empty_calls[peer["provider"], key[1]]
        if key not in ours:
            left_out[f"we are {comparison['candidate']['status']}"] += 1
        elif key not in theirs or not comparison["ratio"]:
            left_out[f"the peer is {comparison['baseline']['status']}"] += 1
        elif ours[key].is_overhead or 2 * overhead_ns > theirs[key]["median_ns"]:
            left_out["the call's overhead is most of the time"] += 1
        elif any((side[key]["of_ceiling"] or 0) > VIEW_SHARE for side in (ours, theirs)):
            left_out["a side moves no data"] += 1
        else:
            # Python's and autograd's share of the call is not held against the peer's kernel.
            kernel = 1 - overhead_ns / theirs[key]["median_ns"]
            is_lost = comparison["verdict"] == "regressed"
            matches.append(Match(ours[key], theirs[key], kernel / comparison["ratio"], is_lost))
    return matches, left_out


def _means(matches: list[Match]) -> list[float | None]:
    speeds = [[m.speed for m in matches if m.ours.name == name] for name in PASSES]
    return [geometric_mean(each) if each else None for each in speeds]


def _row(name: str, matches: list[Match]) -> list[object]:
    means = ["" if mean is None else f"{mean:.2f}" for mean in _means(matches)]
    return [name, len(matches), *means, f"{min(m.speed for m in matches):.2f}"]


def against(label: str, side: str, targets: Targets, options: list[str], runs: Runs) -> bool:
    stored = runs.result(label, "--provider", side, "--provider", "native", *options, *runs.names)
    matches, left_out = _matches(stored)
    peer = stored["sides"][0]
    versions = ", ".join(f"{name} {version}" for name, version in peer["libraries"].items())
    print(f"## {label}\n\n{stored['environment']['cpu']}; {versions}.")
    print(f"An empty call of the peer takes {duration(peer['call_overhead_ns'])}.\n")
    print_table(["Passes left out", "Because"], [(n, why) for why, n in left_out.most_common()])
    if not matches:
        return False
    categories = defaultdict(list)
    for match in matches:
        categories[match.ours.case["category"]].append(match)
    print_table(
        ["Category", "Passes", "Forward", "Backward", "Worst"],
        [*(_row(*each) for each in sorted(categories.items())), _row("**all**", matches)],
    )
    losses = sorted((m for m in matches if m.is_lost), key=lambda match: match.speed)
    print_table(
        ["Lost", "Speed", "Ours", "Theirs"],
        [
            (
                m.ours.title,
                f"{m.speed:.2f}",
                *(duration(p["median_ns"]) for p in (m.ours, m.theirs)),
            )
            for m in losses
        ],
    )
    products = [m for m in losses if m.ours.case["category"] in ("gemm", "conv")]
    return (
        all(mean >= targets.mean for mean in _means(matches) if mean)
        and all(m >= targets.category for each in categories.values() for m in _means(each) if m)
        and all(match.speed >= targets.case for match in losses)
        and all(match.speed >= targets.products for match in products)
        and not any(why.startswith("we are") and "unsupported" not in why for why in left_out)
    )
