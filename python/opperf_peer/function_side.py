"""The sides `FILE.py:FUNCTION` and `FILE.py`: callables on DLPack tensors, as operators."""

import functools
import inspect
import sys
import types
from typing import Any

from . import function_tensors, import_paths, user_files
from .case import Case
from .function_workload import FunctionWorkload, as_callable, kernel_in
from .provider import BadProvider, Provider, Workload, overhead_ns, require

_FRAMEWORKS = ("torch", "triton", "jax", "cupy", "numba", "scipy")


def uses_torch(module: types.ModuleType) -> bool:
    """Whether the file itself imports from PyTorch or Triton."""

    def origin(value: Any) -> str:
        name = "__name__" if isinstance(value, types.ModuleType) else "__module__"
        return str(getattr(value, name, "")).partition(".")[0]

    return any(origin(value) in ("torch", "triton") for value in vars(module).values())


def function_in(module: types.ModuleType, name: str) -> Any:
    if not callable(function := getattr(module, name, None)):
        own = [k for k, v in vars(module).items() if inspect.isfunction(v) and k[0] != "_"]
        raise BadProvider(f"the file has no function {name}; it has {', '.join(own) or 'none'}")
    return as_callable(function)


def frameworks() -> dict[str, str]:
    versions = {k: getattr(sys.modules.get(k), "__version__", None) for k in _FRAMEWORKS}
    return {k: str(version) for k, version in versions.items() if version}


def call_overhead_ns() -> float:
    return overhead_ns(functools.partial(lambda tensor: tensor, None))


def open_provider(path: str, name: str, operator: str) -> Provider:
    """`operator` is the one that the function's name stands for, or empty. Without a name, the
    harness finds out which of the file's functions stand for one."""
    function_tensors.hide_package()
    import_paths.adopt(path)
    module = user_files.import_file(path)
    if name:
        function_in(module, name)
    if "torch" in sys.modules:
        function_tensors.torch_tensors().set_up()
    own = [k for k in user_files.defined_names(path) if callable(getattr(module, k, None))]

    def prepare(case: Case) -> Workload:
        require(not name or name != operator or case.op == name, f"the function implements {name}")
        chosen = name or next((k for k in own if k in (case.op, *case.aliases)), "")
        require(chosen, f"the file has no function {case.op}")
        function = function_in(module, chosen)
        return FunctionWorkload(case, kernel_in(module, chosen, function, uses_torch(module)))

    return Provider(
        frameworks,
        lambda: ([operator] if operator else []) if name else own,
        call_overhead_ns,
        prepare,
        functools.partial(user_files.files_beside, path),
    )
