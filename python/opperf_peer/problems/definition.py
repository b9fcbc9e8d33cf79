"""The definitions and workloads of FlashInfer-Bench and SOL-ExecBench."""

import json
import linecache
import os
import pathlib
import sys
import types
from typing import Any

from .. import user_files
from ..provider import BadProvider, Function, require
from . import stored_values
from .problem import Problem, Variant

_INTEGER_BOUNDS = {"bool": (0, 2), "int8": (-128, 128)}


def read_json(path: str) -> Any:
    try:
        return json.loads(pathlib.Path(path).read_bytes())
    except ValueError as error:
        raise BadProvider(f"{os.path.basename(path)} is not JSON: {error}") from None


def field(record: Any, key: str, whose: str) -> Any:
    if not isinstance(record, dict) or key not in record:
        raise BadProvider(f'{whose} has no "{key}"')
    return record[key]


def _whole(size: Any, place: str) -> int:
    if not (digits := str(size).removesuffix(".0")).isdecimal():
        raise BadProvider(f"{place} as {json.dumps(size)}, which is no whole number")
    return int(digits)


def _read_workloads(path: str, name: str) -> list[dict[str, Any]]:
    """A line is a workload, or a trace that holds one."""
    data = pathlib.Path(path).read_bytes()
    found = []
    for number, line in enumerate(data.decode(json.detect_encoding(data)).split("\n"), 1):
        if not line.strip():
            continue
        place = f"{os.path.basename(path)}, line {number},"
        try:
            record = json.loads(line)
        except ValueError as error:
            raise BadProvider(f"{place} is not JSON: {error}") from None
        if isinstance(record, dict) and "workload" in record:
            if record.get("definition", name) != name:
                continue
            record = record["workload"]
        axes = field(record, "axes", place).items()
        sizes = {axis: _whole(size, f"{place} gives {axis}") for axis, size in axes}
        found.append({"sizes": sizes, "inputs": record.get("inputs", {})})
    if not found:
        raise BadProvider(f"{path} has no workload for {name}")
    return found


def by_names(function: Function, names: list[str]) -> Function:
    """Several results may come as a dictionary."""
    if len(names) == 1:
        return function

    def call(*arguments: Any) -> Any:
        results = function(*arguments)
        return [results[name] for name in names] if isinstance(results, dict) else results

    return call


class Definition(Problem):
    forward_only = is_large = True

    def __init__(self, path: str, record: dict[str, Any]) -> None:
        whose = os.path.basename(path)
        super().__init__(path, field(record, "name", whose))
        self._axes, self._inputs, self._outputs, source = (
            field(record, key, whose) for key in ("axes", "inputs", "outputs", "reference")
        )
        self._custom = record.get("custom_inputs_entrypoint")
        filename = f"<the reference of {self.name}>"
        user_files.claim(filename, f"the reference in {whose}")
        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
        self._code = sys.modules["definition_reference"] = types.ModuleType("definition_reference")
        exec(compile(source, filename, "exec"), vars(self._code))
        if not hasattr(self._code, "run"):
            raise BadProvider(f"the reference in {whose} has no function run")

    def _own_workloads(self) -> str:
        """Where each project keeps them."""
        path = pathlib.Path(self.path)
        places = [path.with_name("workload.jsonl")]
        for folder in path.parents:
            if folder.name == "definitions":
                kept = folder.with_name("workloads") / path.relative_to(folder)
                places.append(kept.with_suffix(".jsonl"))
        return next((str(place) for place in places if place.is_file()), "")

    def _variables(self) -> list[str]:
        return [name for name, axis in self._axes.items() if axis.get("type") == "var"]

    def size_names(self) -> list[str]:
        numbers = [name for name, spec in self._inputs.items() if spec.get("shape") is None]
        return [*self._axes, *numbers]

    def argument_names(self) -> list[str]:
        return list(self._inputs)

    def variants(self, sizes: dict[str, Any], workloads: str) -> list[Variant]:
        workloads = workloads or self._own_workloads()
        listed = _read_workloads(workloads, self.name) if workloads else [{"sizes": {}}]
        variants = []
        for workload in listed:
            sources = workload.get("inputs", {})
            numbers = {k: v["value"] for k, v in sources.items() if v.get("type") == "scalar"}
            chosen = workload["sizes"] | numbers | sizes
            chosen = {name: chosen[name] for name in self.size_names() if name in chosen}
            if missing := [name for name in self._variables() if name not in chosen]:
                raise BadProvider(
                    f"{missing[0]} has no value; give --workloads or --set {missing[0]}=..."
                )
            stored = {
                name: self._find(source["path"], workloads) + ":" + source["tensor_key"]
                for name, source in sources.items()
                if source.get("type") == "safetensors"
            }
            custom = [name for name, source in sources.items() if source.get("type") == "custom"]
            made = custom if sources else list(self._inputs)
            variants.append({"sizes": chosen, "stored": stored, "custom": made})
        return variants

    def _find(self, relative: str, workloads: str) -> str:
        """Such paths start at the root of the data set."""
        places = [folder / relative for folder in pathlib.Path(workloads).parents]
        return str(next((place for place in places if place.is_file()), places[0]))

    def shrinkable(self, variant: Variant) -> dict[str, Any]:
        """Kernels are written for the constant axes, and stored tensors have their sizes."""
        names = [] if variant["stored"] else self._variables()
        return {name: variant["sizes"][name] for name in names}

    def _values(self, variant: Variant) -> dict[str, Any]:
        axes = self._axes.items()
        values = {name: axis["value"] for name, axis in axes if axis.get("type") == "const"}
        values |= variant["sizes"]
        for name, axis in axes:
            if axis.get("type") == "expr" and name not in values:
                values[name] = int(eval(axis["expression"], {"__builtins__": {}}, values))
        return values

    def draw(self, variant: Variant, dtype: str | None) -> list[Any]:
        import torch

        values, made = self._values(variant), {}
        if self._custom and variant["custom"]:
            made = getattr(self._code, self._custom)(dict(values), torch.empty(0).device)
        arguments = []
        for name, spec in self._inputs.items():
            if name in variant["stored"]:
                arguments.append(stored_values.read(variant["stored"][name], True))
            elif name in variant["custom"] and name in made:
                arguments.append(made[name])
            elif spec.get("shape") is None:
                arguments.append(field(values, name, "the workload"))
            else:
                shape = [int(values.get(axis, axis)) for axis in spec["shape"]]
                arguments.append(_random(torch, shape, spec["dtype"]))
        return arguments

    def reference(self, variant: Variant) -> Any:
        return by_names(self._code.run, list(self._outputs))

    def declared_outputs(self) -> dict[str, str]:
        return {name: spec["dtype"] for name, spec in self._outputs.items()}


def _random(torch: Any, shape: list[int], name: str) -> Any:
    """As FlashInfer-Bench draws them."""
    require(hasattr(torch, name) and not name.startswith("float4"), f"opperf has no dtype {name}")
    dtype = getattr(torch, name)
    if dtype.is_floating_point:
        return torch.randn(shape).to(dtype)
    return torch.randint(*_INTEGER_BOUNDS.get(name, (-1024, 1024)), shape, dtype=dtype)
