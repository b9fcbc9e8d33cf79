"""MXNet opperf's benchmark functions, measured and checked by the command line."""

import json
import re
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _dtypes, _program, _registry, nd
from ._errors import OpperfError, UnsupportedError
from .context import Context, as_context

Op = str | Callable[..., Any]


def _shape_of(value: Any) -> Any:
    """An array stands for its shape."""
    if isinstance(value, list | tuple) and any(
        hasattr(member, "shape") and member.shape for member in value
    ):
        return [_shape_of(member) for member in value]
    return tuple(value.shape) if getattr(value, "shape", ()) else value


def _case_for(op: str, given: Mapping[str, Any]) -> dict[str, Any]:
    operator = _registry.operator(op)
    input_names = [argument.name for argument in operator.inputs]
    shapes: dict[str, str] = {}
    params: dict[str, str] = {}
    for key, value in given.items():
        # MXNet's cases call any list of inputs `args`.
        name = input_names[0] + key[4:] if operator.is_variadic and key.startswith("args") else key
        if (
            name in input_names
            and isinstance(value, list | tuple)
            and value
            and isinstance(value[0], list | tuple)
        ):
            shapes |= {f"{name}{i}": _registry.spell(shape) for i, shape in enumerate(value)}
        elif name in input_names or (
            operator.is_variadic and name.rstrip("0123456789") in input_names
        ):
            shapes[name] = _registry.spell(value)
        else:
            params[key] = _registry.spell_param(value)
    return {"op": op, "inputs": shapes, "params": params}


def _options(dtype: Any, ctx: Context, profiler: str, warmup: int, runs: int) -> list[str]:
    if profiler not in ("native", "python"):
        raise ValueError(f"profiler is {profiler!r}, not native or python")
    options = ["--ctx", str(ctx), "--profiler", profiler]
    options += ["--warmup", str(warmup), "--runs", str(runs)]
    return options if dtype is None else [*options, "--dtype", _dtypes.name_of(dtype)]


def _run(folder: str, arguments: list[str]) -> tuple[Any, list[str]]:
    """The JSON that the command writes, and the lines in which it reports faults."""
    results = Path(folder, "results.json")
    try:
        # With status 3 the cases that did not fail are still written.
        finished = _program.run([*arguments, "-o", str(results)], (0, 3))
    except OpperfError as error:
        raise OpperfError(str(error).replace(f"{folder}/inputs.json: ", "")) from None
    faults = re.findall(r"\b(?:wrong|crashed|timeout|error): .*", finished.stderr)
    return json.loads(results.read_text()), faults


def _measure(case: dict[str, Any], options: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        suite = Path(folder, "inputs.json")
        suite.write_text(json.dumps({"cases": [case]}))
        run, _ = _run(folder, ["run", "--suite", str(suite), "--shard", "off", *options])
        result: dict[str, Any] = run["results"][0]
        return result


def _timed_passes(result: dict[str, Any], run_backward: bool) -> dict[str, dict[str, Any]]:
    passes = {name: result[name] for name in ("forward", "backward")[: 1 + run_backward]}
    for name, measured in passes.items():
        if measured["status"] not in ("ok", "not_differentiable"):
            error = UnsupportedError if measured["status"] == "unsupported" else OpperfError
            raise error(f"{result['id']}, {name}: {measured['status']}: {measured['reason']}")
    return {name: measured for name, measured in passes.items() if measured["status"] == "ok"}


def _figures(
    name: str, passes: dict[str, dict[str, Any]], ctx: Context, profiler: str
) -> dict[str, float]:
    if profiler == "python":
        keys = {"avg": "mean_ns", "p50": "median_ns", "p90": "p90_ns", "p99": "p99_ns"}
        return {
            f"{label}_time_{name}": sum(p[key] for p in passes.values()) / 1e6
            for label, key in keys.items()
        }
    figures = {f"avg_time_{kind}_{name}": p["mean_ns"] / 1e6 for kind, p in passes.items()}
    peak = max(p["memory"]["peak_bytes"] for p in passes.values())
    return {f"max_storage_mem_alloc_{ctx.device_type}/{ctx.device_id}": peak / 1000, **figures}


def run_performance_test(
    ops: Op | Sequence[Op],
    inputs: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    run_backward: bool = True,
    dtype: Any = "float32",
    ctx: Context | str | None = None,
    profiler: str = "native",
    warmup: int = 10,
    runs: int = 50,
) -> list[dict[str, list[dict[str, Any]]]]:
    """Times each operator (such as `nd.add`, or a name) on each dictionary of shapes and parameters.

    Returns `[{name: [{"inputs": ..., "avg_time_forward_<name>": ..., ...}, ...]}, ...]`, with times in
    milliseconds and memory in kB. docs/python.md has the keys. A wrong result raises an error.
    """
    context = as_context(ctx)
    options = _options(dtype, context, profiler, warmup, runs)
    results = []
    for op in [ops] if isinstance(ops, str) or callable(ops) else ops:
        name, operator = _names_of(op)
        rows = []
        for given in [inputs] if isinstance(inputs, Mapping) else inputs:
            shown = {key: _shape_of(value) for key, value in given.items()}
            passes = _timed_passes(
                _measure(_case_for(operator, shown), options), bool(run_backward)
            )
            rows.append({"inputs": shown, **_figures(name, passes, context, profiler)})
        results.append({name: rows})
    return results


def run_category_benchmarks(
    category: str,
    ctx: Context | str | None = None,
    dtype: Any = None,
    profiler: str = "native",
    int64_tensor: str = "off",
    warmup: int = 25,
    runs: int = 100,
    provider: str = "native",
) -> dict[str, list[dict[str, Any]]]:
    """Times a category (such as `unary` or `gemm`) on MXNet's shapes, as `opperf compat` does.

    Returns `{name: [row, ...]}`, under every alias, with the rows of `run_performance_test`. A pass
    that fails has no figure and gives a `RuntimeWarning`, so that the other results are not lost.
    """
    arguments = ["compat", "--category", category, "--int64-tensor", int64_tensor]
    arguments += ["--provider", provider, *_options(dtype, as_context(ctx), profiler, warmup, runs)]
    with tempfile.TemporaryDirectory() as folder:
        results, faults = _run(folder, arguments)
    for fault in faults:
        warnings.warn(fault, RuntimeWarning, stacklevel=2)
    return dict(results)


def _names_of(op: Op) -> tuple[str, str]:
    """What the results call it, and the operator that runs."""
    function = getattr(nd, op) if isinstance(op, str) else op
    if not hasattr(function, "operator"):
        raise TypeError(f"{op!r} is not an operator of opperf.nd")
    return function.__name__, function.operator
