"""Our kernels against the machine's ceilings, a second thread, and ten times the elements."""

import re
from collections import defaultdict
from collections.abc import Callable
from statistics import median, quantiles

from .runs import Json, Pass, Runs, duration, print_table, timed_passes

PRODUCTS = ("dot", "batch_dot", "FullyConnected", "linalg_gemm", "linalg_gemm2")
LARGE_FLOPS = 1e9
# Separate processes differ by tens of percent, so a suspect gets this many more measurements.
REPEATS = 5
Key = tuple[str, str]


def _standard(runs: Runs) -> Json:
    """One run serves all three experiments."""
    return runs.result("standard", "--threads=1,2", *runs.names)


def _passes(stored: Json, threads: int) -> dict[Key, Pass]:
    return {p.key: p for p in timed_passes(stored, threads=threads) if not p.is_overhead}


def _again(
    runs: Runs, label: str, arguments: list[str], figures: Callable[[Json], dict[Key, float]]
) -> dict[Key, float]:
    """The median of each figure over fresh runs."""
    series = defaultdict(list)
    for i in range(REPEATS):
        for key, figure in figures(runs.result(f"{label}{i}", "--check=off", *arguments)).items():
            series[key].append(figure)
    return {key: median(each) for key, each in series.items()}


def _shares(stored: Json) -> dict[Key, float]:
    return {key: each["of_ceiling"] for key, each in _passes(stored, 2).items()}


def ceilings(runs: Runs) -> bool:
    passes = _passes(_standard(runs), 2).values()
    moving = [p for p in passes if p["bound"] == "memory"]
    shares = [p["of_ceiling"] for p in moving]
    categories = defaultdict(list)
    for each in moving:
        categories[each.case["category"]].append(each["of_ceiling"])
    products = [p for p in passes if p.case["op"] in PRODUCTS and p["flops"] >= LARGE_FLOPS]
    # So few passes have no median to steady them, so each is measured again.
    cases = sorted({p.case["id"] for p in products})
    peaks = _again(runs, "products", ["--threads=2", *cases], _shares) if cases else {}
    low, middle, high = quantiles(shares, n=4)
    print(f"## ceilings\n\n{len(shares)} memory-bound passes reach {middle:.0%} of the ceiling")
    print(f"at the median; the quartiles are {low:.0%} and {high:.0%}.\n")
    print_table(
        ["Category", "Passes", "Of the ceiling"],
        [(name, len(each), f"{median(each):.0%}") for name, each in sorted(categories.items())],
    )
    print_table(["Product", "Of peak"], [(p.title, f"{peaks[p.key]:.0%}") for p in products])
    return middle >= 0.75 and all(peaks[p.key] >= 0.8 for p in products)


def _gains(stored: Json) -> dict[Key, float]:
    one, two = _passes(stored, 1), _passes(stored, 2)
    return {key: one[key]["median_ns"] / two[key]["median_ns"] for key in one if key in two}


def threads(runs: Runs) -> bool:
    stored = _standard(runs)
    peak = {each["threads"]: each["gflop_per_s"]["float32"] for each in stored["ceilings"]}
    loop_gain = peak[2] / peak[1]
    passes, gains = _passes(stored, 2), _gains(stored)
    computing = [key for key in gains if passes[key]["bound"] == "compute"]
    least = {key: 0.85 * loop_gain if key in computing else 1 / 1.1 for key in gains}
    suspects = [key for key in gains if gains[key] < least[key]]
    if suspects:
        cases = sorted({case for case, _ in suspects})
        fresh = _again(runs, "threads", ["--threads=1,2", *cases], _gains)
        gains |= {key: fresh[key] for key in suspects if key in fresh}
    short = sorted((key for key in suspects if gains[key] < least[key]), key=gains.__getitem__)
    print(f"## threads\n\nA second thread makes the FMA loop {loop_gain:.2f} times as fast, and")
    if computing:
        middle = median(gains[key] for key in computing)
        print(f"{len(computing)} compute-bound passes {middle:.2f} times at the median.\n")
    print_table(
        ["Short of its target", "Bound", "Gain"],
        [(passes[key].title, passes[key]["bound"], f"{gains[key]:.2f}") for key in short],
    )
    return not short


def _resized(runs: Runs, base: Pass) -> str | None:
    """The case with ten times its first axis or, if it is slow already, a tenth."""
    found = re.search(r"=\(?(\d+)", base.case["id"])
    if not found:
        return None
    extent = int(found[1])
    other = extent // 10 if base["median_ns"] > 1e6 and extent >= 10 else extent * 10
    # Other inputs may share that axis, or only seem to.
    for count in (0, 1):
        case = re.sub(
            rf"(=\(?){extent}\b|(=){extent}(?=x)",
            rf"\g<1>\g<2>{other}",
            base.case["id"],
            count=count,
        )
        if full := runs.ids(case):
            return full[0]
    return None


def _excess(a: Pass, b: Pass) -> float:
    """The growth of the time over that of the work, or of the least time at the ceilings."""
    small, large = sorted((a, b), key=lambda each: int(each["bytes"]))
    least = [each["of_ceiling"] * each["median_ns"] for each in (small, large)]
    work = [large[key] / small[key] for key in ("bytes", "flops") if small[key]]
    return float(large["median_ns"] / small["median_ns"] / max(least[1] / least[0], *work))


def sizes(runs: Runs) -> bool:
    passes = _passes(_standard(runs), 2)
    firsts: dict[str, Pass] = {}
    for each in passes.values():
        firsts.setdefault(each.case["op"], each)
    partners = {p.case["id"]: other for p in firsts.values() if (other := _resized(runs, p))}

    def excesses(stored: Json) -> dict[Key, float]:
        found = _passes(stored, 2)
        pairs = [(key, (partners[key[0]], key[1])) for key in found if key[0] in partners]
        return {key: _excess(found[key], found[other]) for key, other in pairs if other in found}

    def arguments(cases: list[str]) -> list[str]:
        return ["--threads=2", *(each for case in cases for each in (case, partners[case]))]

    figures = excesses(runs.result("sizes", "--check=off", *arguments(list(partners))))
    most = 1.5
    suspects = [key for key in figures if figures[key] > most]
    if suspects:
        fresh = _again(runs, "sizes", arguments(sorted({case for case, _ in suspects})), excesses)
        figures |= {key: fresh[key] for key in suspects if key in fresh}
    over = sorted((k for k in suspects if figures[k] > most), key=figures.__getitem__, reverse=True)
    print(f"## sizes\n\nOver {len(figures)} passes of {len(partners)} operators, the time grows")
    print(f"{median(figures.values()):.2f} times as much as is explained, at the median.\n")
    print_table(
        ["Grows more", "Time", "Against", "Excess"],
        [
            (
                passes[k].title,
                duration(passes[k]["median_ns"]),
                f"`{partners[k[0]]}`",
                f"{figures[k]:.2f}",
            )
            for k in over
        ],
    )
    return not over
