"""A model's weighted time, against the fastest peer of each of its calls."""

import ctypes
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .runs import Json, Pass, Runs, duration, print_table, timed_passes


@dataclass(frozen=True)
class Model:
    suite: str
    speed: float  # the target, as a multiple of the peers'
    products: float = 0  # the same for each matrix product
    memory_share: float = 1  # so much of the ceiling meets the target too


PRODUCTS = ("FullyConnected", "weight_int8pack_mm", "weight_int4pack_mm", "grouped_mm")
MODELS = (Model("llm-decode", 2, memory_share=0.85), Model("llm-prompt", 1.1, products=0.95))
QUANTIZED = tuple(Model(f"llm-decode-int{bits}", 1, products=0.95) for bits in (8, 4))
OTHERS = tuple(Model(suite, 1) for suite in ("moe-decode", "moe-prompt", "vit"))


@dataclass
class Race:
    ours: Pass
    peer: str
    speed: float

    @property
    def weighted_ns(self) -> float:
        return float(self.ours.case["count"] * self.ours["median_ns"])


def _races(stored: Json) -> list[Race]:
    overheads = {side["provider"]: side["call_overhead_ns"] or 0 for side in stored["sides"]}
    races = []
    for ours in timed_passes(stored, provider="native"):
        rivals = []
        for comparison in stored["comparisons"]:
            if (comparison["id"], comparison["pass"]) == ours.key and comparison["ratio"]:
                peer = comparison["candidate"]
                # Python's share of the call is not held against the peer's kernel.
                kernel = 1 - overheads[peer["provider"]] / peer["median_ns"]
                rivals.append(Race(ours, peer["provider"], kernel * comparison["ratio"]))
        if not rivals:
            raise SystemExit(f"no peer has a time for {ours.title}")
        races.append(min(rivals, key=lambda race: race.speed))
    return races


def _measure(model: Model, peers: list[str], runs: Runs) -> bool:
    sides = [f"--provider={side}" for side in ("native", *peers)]
    options = [f"--suite={model.suite}", "--cache=model"]
    stored = runs.result(model.suite, *options, *sides, *runs.names)
    races = _races(stored)
    total_ns = sum(race.weighted_ns for race in races)
    speed = sum(race.weighted_ns * race.speed for race in races) / total_ns
    share = sum(race.weighted_ns * (race.ours["of_ceiling"] or 0) for race in races) / total_ns
    print(f"## {model.suite}\n\n{stored['environment']['cpu']}\n")
    print_table(
        ["Call", "Ours", "Share of the total", "Fastest peer", "Speed"],
        [
            (
                race.ours.title,
                duration(race.ours["median_ns"]),
                f"{race.weighted_ns / total_ns:.1%}",
                race.peer,
                f"{race.speed:.2f}",
            )
            for race in sorted(races, key=lambda race: -race.weighted_ns)
        ],
    )
    print(
        f"In all {total_ns / 1e6:.0f} ms: {speed:.2f} times as fast, at {share:.0%} of the ceiling.\n"
    )
    products = [race.speed for race in races if race.ours.case["op"] in PRODUCTS]
    is_whole = all(
        case["forward"]["status"] == "ok"
        for case in stored["results"]
        if case["provider"] == "native"
    )
    return (
        is_whole
        and (speed >= model.speed or share >= model.memory_share)
        and all(each >= model.products for each in products)
    )


def weighted(chosen: tuple[Model, ...], peers: list[str], runs: Runs) -> bool:
    verdicts = [_measure(model, peers, runs) for model in chosen]
    return all(verdicts)


def quantized(ggml: Path | None, peers: list[str], runs: Runs) -> bool:
    """With examples/ggml_plugin.cc, built on that installation of ggml, as one more peer."""
    if ggml is None:
        raise SystemExit("quantized needs --ggml, a ggml that was built for this machine")
    # conda-forge's is built for any x86-64, and beating that would prove nothing.
    kernels = ctypes.CDLL(str(ggml / "lib/libggml-cpu.so"))
    if not kernels.ggml_cpu_has_avx2() and not kernels.ggml_cpu_has_neon():
        raise SystemExit(
            f"the ggml in {ggml} uses neither AVX2 nor NEON; build it with GGML_NATIVE"
        )
    root, plugin = Path(__file__).parents[2], runs.build / "lib/ggml.so"
    flags = [f"-I{root}/include", f"-I{ggml}/include", f"-L{ggml}/lib", f"-Wl,-rpath,{ggml}/lib"]
    source = [str(root / "examples/ggml_plugin.cc"), "-lggml-cpu", "-lggml-base"]
    subprocess.run(["c++", "-O3", "-shared", "-fPIC", *flags, *source, "-o", plugin], check=True)
    return weighted(QUANTIZED, [*peers, f"ggml={plugin}"], runs)
