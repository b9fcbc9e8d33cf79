"""Keeps `torch.compile` from making one case's time depend on the cases before it."""

import os
import sys
from typing import Any

_SCALAR = (
    "torch.compile generated code without vector instructions, which can be many times slower; "
    "set CXX to the compiler that this PyTorch was built for"
)


def set_up() -> None:
    # Its pool of compiling processes would still be starting while calls are timed.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    # As activating a conda environment does. With another compiler its PyTorch gives scalar code.
    if os.access(own := os.path.join(sys.prefix, "bin", "g++"), os.X_OK):
        os.environ.setdefault("CXX", own)


def configure() -> None:
    if (dynamo := sys.modules.get("torch._dynamo")) is None:
        return
    # Or a sweep's second size would get slower code for any size, and its ninth none at all.
    dynamo.config.automatic_dynamic_shapes = False
    dynamo.config.cache_size_limit = dynamo.config.accumulated_cache_size_limit = 1 << 20
    # A backward pass is called more than once on what its forward pass saved.
    if hasattr(config := sys.modules.get("torch._functorch.config"), "donated_buffer"):
        config.donated_buffer = False  # type: ignore[union-attr]


def spent_ns() -> float:
    """All the time that it has taken in this process."""
    spent = getattr(sys.modules.get("torch._dynamo.utils"), "cumulative_time_spent_ns", {})
    return float(sum(spent.get(f"entire_{part}_compile", 0) for part in ("frame", "backward")))


def compiled(function: Any) -> Any:
    """With a code object of its own, so that a call looks through no other case's guards."""
    import torch

    caller = eval("lambda *operands: function(*operands)", {"function": function})
    result = torch.compile(caller, dynamic=False)
    configure()
    return result


def vector_instructions() -> str:
    """Those that it compiles for on the CPU, or nothing."""
    from torch._inductor import cpu_vec_isa

    chosen = cpu_vec_isa.pick_vec_isa()
    return str(chosen).split()[0] if chosen else ""


def remark() -> str:
    """For a pass that was compiled for the CPU."""
    is_used = "torch._inductor.codegen.cpp" in sys.modules
    return _SCALAR if is_used and not vector_instructions() else ""
