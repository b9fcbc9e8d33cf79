"""Tells a file's format, and prints its calls as JSON."""

import dataclasses
import io
import json
import sys
from pathlib import Path

from . import files, trace_json
from .model import BadInput, Model
from .trace_walk import read_trace


def _read_onnx(data: bytes, folder: Path, settings: list[str]) -> Model:
    try:
        import onnx  # noqa: F401
    except ImportError as error:
        raise BadInput(
            f"an ONNX model needs the onnx package ({error}); "
            f"run: {sys.executable} -m pip install onnx"
        ) from None
    from .onnx_walk import read_onnx

    return read_onnx(data, folder, settings)


def _read(path: Path, settings: list[str]) -> Model:
    with files.opened(path) as file:
        start = file.peek(4)[:4]
        # A serialised ModelProto begins with the tag of its first field, ir_version.
        if start.startswith(b"\x08"):
            return _read_onnx(files.content(file), path.parent, settings)
        # The names of kernels and scopes need not be valid text, and are only shown.
        text = io.TextIOWrapper(file, json.detect_encoding(start), errors="replace")
        model = read_trace(trace_json.entries(text))
    if settings:
        raise BadInput(f"a trace's shapes are fixed; drop {settings[0]}, or record it in that size")
    return model


def run(arguments: list[str]) -> int:
    if not arguments:
        print("no model is named; the arguments are MODEL [NAME=SHAPE ...]", file=sys.stderr)
        return 2
    try:
        model = _read(Path(arguments[0]), arguments[1:])
    except BadInput as error:
        print(f"{arguments[0]}: {' '.join(str(error).split())}", file=sys.stderr)
        return 2
    if split := sum(call.count for call in model.calls if len(call.cases) > 1):
        model.notes.append(
            f"Calls that take several of our operators, each with its own pass over memory: {split}."
        )
    calls = [dataclasses.asdict(call) for call in model.calls]
    for call in calls:
        if call["reason"] is None:
            del call["reason"]
    print(json.dumps(vars(model) | {"calls": calls}))
    return 0
