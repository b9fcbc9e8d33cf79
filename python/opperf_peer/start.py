"""Brings a worker up, in the order that leaves the peer as it would be by itself."""

import contextlib
import ctypes
import gc
import importlib
import importlib.util
import os
import sys

from . import compiling, process
from .channel import serve
from .provider import BadProvider, Provider, reason_of

# Each kind of side: its module, and the packages that it needs beside NumPy.
_KINDS: dict[str, tuple[str, list[str]]] = {
    "torch": (".pytorch.side", ["torch"]),
    "torch-compile": (".pytorch.compiled", ["torch"]),
    "mxnet": (".mxnet_side", ["mxnet"]),
    "jax": (".jax_side.side", ["jax"]),
    "onnxruntime": (".onnx_side.side", ["onnxruntime", "onnx"]),
    "function": (".function_side", []),
    "problem": (".problems.side", []),
}


def _open(kind: str, *arguments: str) -> Provider:
    name, packages = _KINDS[kind]
    for package in [*packages, "numpy"]:
        if importlib.util.find_spec(package) is None:
            raise BadProvider(
                f"{sys.executable} has no package {package}; install it, "
                "or end the side with :PYTHON, the path of another interpreter"
            )
    try:
        importlib.import_module("numpy")
        module = importlib.import_module(name, __package__)
    except Exception as error:
        raise BadProvider(f"{sys.executable} cannot import it: {reason_of(error)}") from error
    provider: Provider = module.open_provider(*arguments)
    return provider


def _load(worker_library: str, cxx_library: str) -> ctypes.CDLL:
    try:
        return ctypes.PyDLL(worker_library)  # it calls Python objects, so it keeps the lock
    except OSError as error:
        preloaded = os.environ.get("LD_PRELOAD", "")
        if "libstdc++" not in str(error) or cxx_library in preloaded:
            sys.exit(f"cannot load the worker: {error}")
    # The interpreter's C++ library is older than the harness's, which can stand in for it.
    process.unpin()
    preloaded = f"{cxx_library} {preloaded}".strip()
    os.execve(sys.executable, [sys.executable, *sys.argv], {**os.environ, "LD_PRELOAD": preloaded})


def run(worker_library: str, cxx_library: str, arguments: list[str]) -> int:
    gc.disable()  # collections take a tenth of a framework's import, and must never be timed
    process.set_up()
    compiling.set_up()
    if arguments[:2] == ["problem", "folder"]:
        # Each answer gets a process of its own, which need not import the framework again.
        for package in filter(importlib.util.find_spec, ("numpy", "torch")):
            with contextlib.suppress(Exception):
                importlib.import_module(package)
        process.fork_as_needed()
    provider: Provider | BaseException
    try:
        provider = _open(*arguments)
        process.restore_blas_threads()
    except (Exception, SystemExit) as error:
        provider = error
    gc.freeze()  # which makes the collection after each case quick
    # After the framework, so that it gets the C++ library that it was installed with.
    return serve(_load(worker_library, cxx_library), provider)
