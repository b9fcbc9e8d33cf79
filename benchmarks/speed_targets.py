"""Measures our kernels against their peers, the machine and themselves. See docs/performance.md.

    python3 benchmarks/speed_targets.py [EXPERIMENT ...] [--only NAME ...] [--reuse]

It needs what tools/test --peers builds and installs, and an idle machine. It prints Markdown, and
exits with 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from speed import fastest, machine, models, peers
from speed.runs import Runs


def install_generic(python: Path) -> None:
    """On AMD's CPUs, MKL takes slow paths, and the build on OpenBLAS may be the faster one."""
    packages = ["python=3.12", "pytorch=*=cpu_generic*", "libopenblas=*=*openmp*", "numpy"]
    create = ["micromamba", "create", "-qy", "-c", "conda-forge", "-p", str(python.parents[1])]
    subprocess.run([*create, *packages], check=True, stdout=sys.stderr)


def main() -> int:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    home = Path(os.environ.get("OPPERF_PEERS") or cache / "opperf/peers")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "experiments",
        nargs="*",
        help="by default models quantized standard ceilings; "
        "also others torch odd mxnet threads sizes gpu",
    )
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="these operators")
    parser.add_argument("--reuse", action="store_true", help="keep the results that are stored")
    parser.add_argument("--build", type=Path, default=Path(__file__).parent.parent / "build")
    parser.add_argument("--torch", default=home / "torch/bin/python", metavar="PYTHON")
    parser.add_argument(
        "--generic",
        type=Path,
        metavar="PYTHON",
        help="with PyTorch's build on OpenBLAS; by default micromamba installs one",
    )
    parser.add_argument("--ggml", type=Path, metavar="PREFIX", help="a ggml built for this machine")
    parser.add_argument("--mxnet", default=home / "mxnet-python/bin/python", metavar="PYTHON")
    parser.add_argument(
        "--peer",
        action="append",
        metavar="SIDE",
        help="in place of the usual peers of models, quantized, others and standard; repeatable",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the odd sizes and the sample")
    parser.add_argument(
        "--every", type=int, default=10, metavar="N", help="standard samples one case in N"
    )
    arguments = parser.parse_args()

    torch = f"torch:{arguments.torch}"
    generic = arguments.generic or home / "torch-generic/bin/python"
    rivals = arguments.peer or [
        f"eager={torch}",
        f"generic=torch:{generic}",
        f"compiled=torch-compile:{arguments.torch}",
        f"onnxruntime=onnxruntime:{arguments.torch}",
    ]
    odd = f"--suite=standard:odd={arguments.seed}"
    experiments: dict[str, Callable[[Runs], bool]] = {
        "models": partial(models.weighted, models.MODELS, rivals),
        "quantized": partial(models.quantized, arguments.ggml, rivals),
        "others": partial(models.weighted, models.OTHERS, rivals),
        "standard": partial(fastest.standard, rivals, arguments.every, arguments.seed),
        "torch": partial(peers.against, "torch", torch, peers.TORCH, []),
        "odd": partial(peers.against, "odd", torch, peers.TORCH, [odd]),
        "mxnet": partial(peers.against, "mxnet", f"mxnet:{arguments.mxnet}", peers.MXNET, []),
        "ceilings": machine.ceilings,
        "threads": machine.threads,
        "sizes": machine.sizes,
        "gpu": partial(peers.against, "gpu", torch, peers.TORCH_GPU, ["--ctx=gpu"]),
    }
    chosen = arguments.experiments or ["models", "quantized", "standard", "ceilings"]
    for name in chosen:
        if name not in experiments:
            parser.error(f"no experiment named {name}")
    races = {"models", "quantized", "others", "standard"}.intersection(chosen)
    if races and not (arguments.peer or arguments.generic or generic.exists()):
        install_generic(generic)
    runs = Runs(arguments.build.resolve(), arguments.only, arguments.reuse)
    missed = [name for name in chosen if not experiments[name](runs)]
    print(f"missed: {', '.join(missed)}" if missed else "all targets met")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
