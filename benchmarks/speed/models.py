"""A model's weighted time, against the fastest peer of each of its calls."""

import ctypes
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .fastest import Race, has_no_fault, race
from .runs import Runs, duration, print_table, timed_passes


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


def _weighted_ns(each: Race) -> float:
    return float(each.ours.case["count"] * each.ours["median_ns"])


def _measure(model: Model, peers: list[str], runs: Runs) -> bool:
    # Without a name, a plug-in would narrow the suite to its own operators.
    arguments = [f"--suite={model.suite}", "--cache=model", *(runs.names or ["*"])]
    stored, races = race(model.suite, peers, arguments, runs)
    raced = {each.ours.key for each in races}
    for ours in timed_passes(stored, provider="native"):
        if ours.key not in raced:
            raise SystemExit(f"no peer has a time for {ours.title}")
    total_ns = sum(map(_weighted_ns, races))
    speed = sum(_weighted_ns(each) * each.speed for each in races) / total_ns
    share = sum(_weighted_ns(each) * (each.ours["of_ceiling"] or 0) for each in races) / total_ns
    print(f"## {model.suite}\n\n{stored['environment']['cpu']}\n")
    print_table(
        ["Call", "Ours", "Share of the total", "Fastest peer", "Speed"],
        [
            (
                each.ours.title,
                duration(each.ours["median_ns"]),
                f"{_weighted_ns(each) / total_ns:.1%}",
                each.peer,
                f"{each.speed:.2f}",
            )
            for each in sorted(races, key=_weighted_ns, reverse=True)
        ],
    )
    print(
        f"In all {total_ns / 1e6:.0f} ms: {speed:.2f} times as fast, at {share:.0%} of the ceiling.\n"
    )
    products = [each.speed for each in races if each.ours.case["op"] in PRODUCTS]
    return (
        has_no_fault(stored)
        and (speed >= model.speed or share >= model.memory_share)
        and all(each >= model.products for each in products)
    )


def weighted(chosen: tuple[Model, ...], peers: list[str], runs: Runs) -> bool:
    verdicts = [_measure(model, peers, runs) for model in chosen]
    return all(verdicts)


def quantized(ggml: Path | None, peers: list[str], runs: Runs) -> bool:
    """With examples/ggml_plugin.cc, built on that installation of ggml, as one more peer."""
    if ggml is None:
        print(
            "## quantized\n\nNot measured: give --ggml, a ggml that was built for this machine.\n"
        )
        return False
    # conda-forge's is built for any x86-64, and beating that would prove nothing.
    _, kernels = (ctypes.CDLL(str(ggml / f"lib/libggml-{part}.so")) for part in ("base", "cpu"))
    if not kernels.ggml_cpu_has_avx2() and not kernels.ggml_cpu_has_neon():
        raise SystemExit(
            f"the ggml in {ggml} uses neither AVX2 nor NEON; build it with GGML_NATIVE"
        )
    root, plugin = Path(__file__).parents[2], runs.build / "lib/ggml.so"
    flags = [f"-I{root}/include", f"-I{ggml}/include", f"-L{ggml}/lib", f"-Wl,-rpath,{ggml}/lib"]
    source = [str(root / "examples/ggml_plugin.cc"), "-lggml-cpu", "-lggml-base"]
    subprocess.run(["c++", "-O3", "-shared", "-fPIC", *flags, *source, "-o", plugin], check=True)
    return weighted(QUANTIZED, [*peers, f"ggml={plugin}"], runs)
