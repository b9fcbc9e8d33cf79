"""opperf's benchmarks, and its tensor operator runtime through the C API. See docs/python.md.

The runtime brings OpenMP and a BLAS into the process, so it is loaded only when one of its names
is first used.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ._errors import OpperfError, UnsupportedError
from .callables import bench, gate
from .result import Result

if TYPE_CHECKING:
    from . import autograd, nd, operator, packed, sym
    from .benchmark import run_category_benchmarks, run_performance_test
    from .bridge import to_async
    from .cached_op import CachedOp
    from .context import Context, cpu, gpu, num_gpus
    from .ndarray import NDArray, NumpyArray
    from .settings import is_np_shape, np_shape, seed, set_np_shape
    from .symbol import Symbol

__all__ = [
    "CachedOp",
    "Context",
    "NDArray",
    "NumpyArray",
    "OpperfError",
    "Result",
    "Symbol",
    "UnsupportedError",
    "autograd",
    "bench",
    "cpu",
    "gate",
    "gpu",
    "is_np_shape",
    "nd",
    "np_shape",
    "num_gpus",
    "operator",
    "packed",
    "run_category_benchmarks",
    "run_performance_test",
    "seed",
    "set_np_shape",
    "sym",
    "to_async",
]

_RUNTIME_MODULES = {
    **dict.fromkeys(["autograd", "nd", "operator", "packed", "sparse", "sym"], ""),
    "benchmark": "run_category_benchmarks run_performance_test",
    "bridge": "to_async",
    "cached_op": "CachedOp",
    "context": "Context cpu gpu num_gpus",
    "ndarray": "NDArray NumpyArray",
    "settings": "is_np_shape np_shape seed set_np_shape",
    "symbol": "Symbol",
}


def __getattr__(name: str) -> Any:
    for module, names in _RUNTIME_MODULES.items():
        if name == module or name in names.split():
            loaded = importlib.import_module(f".{module}", __name__)
            globals()[name] = loaded if name == module else getattr(loaded, name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
