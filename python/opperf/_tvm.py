"""Finds TVM's libraries and knows its objects, without importing it."""

import importlib.util
import sys
from pathlib import Path


def library_folders() -> list[str]:
    specs = map(importlib.util.find_spec, ("tvm_ffi", "tvm"))
    return [str(Path(spec.origin).parent / "lib") for spec in specs if spec and spec.origin]


def is_function_or_module(item: object) -> bool:
    ffi = sys.modules.get("tvm_ffi")
    return ffi is not None and isinstance(item, (ffi.Function, ffi.Module))
