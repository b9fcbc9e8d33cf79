"""The JSON Schemas fit what the program reads and writes, and kept results still load whole."""

import json
import pathlib
import re

import jsonschema
import pytest
from side_runs import opperf
from stored_results import problems_run, render

ROOT = pathlib.Path(__file__).parents[2]
FILES = ROOT / "tests" / "files"
CASE = "relu(data=64)/float32"
BRIEF = ["--suite", FILES / "suite.json", "--threads", "1"]
MODEL = [FILES / "symbol.json", "--set", "data=1x3x8x8", "-r", "1", "--threads", "1"]
JSON = ["-f", "json"]


def errors(kind, document):
    schema = json.loads((ROOT / "schemas" / f"{kind}.schema.json").read_text())
    validator = jsonschema.validators.validator_for(schema)
    return [f"{e.json_path}: {e.message:.200}" for e in validator(schema).iter_errors(document)]


@pytest.mark.parametrize("kind", ["suite", "policy", "result"])
def test_a_schema_is_one(kind):
    schema = json.loads((ROOT / "schemas" / f"{kind}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)


def test_built_in_and_kept_files_fit():
    kinds = {FILES / "suite.json": "suite", FILES / "policy.json": "policy"}
    kinds |= {FILES / "gate.json": "result", FILES / "profile.json": "result"}
    for path in (ROOT / "configs").rglob("*.json"):
        kinds[path] = "policy" if path.parent.name == "policies" else "suite"
    assert len(kinds) > 50
    for path, kind in kinds.items():
        without_comments = re.sub(r"(?m)^\s*//.*", "", path.read_text())
        assert errors(kind, json.loads(without_comments)) == [], path


COMMANDS = {
    "run": ["relu", "dot", "take", "exp", *BRIEF, *JSON],
    "verify": ["verify", CASE, "relu(data=4)/bool", *BRIEF, *JSON],
    "gate": ["gate", "--baseline", "native", "--candidate", "native", CASE, *BRIEF, *JSON],
    "compare": ["compare", FILES / "gate.json", FILES / "gate.json", *JSON],
    "compare with MXNet's": ["compare", FILES / "mxnet.md", FILES / "mxnet.json", *JSON],
    "profile": ["profile", *MODEL, *JSON],
    "machine": ["machine", "--threads", "1", "--json"],
}


@pytest.mark.parametrize("command", COMMANDS)
def test_real_output_fits(command):
    done = opperf(*COMMANDS[command])
    assert done.returncode != 2, done.stderr
    document = json.loads(done.stdout)
    assert document["command"] == command.split()[0]
    assert errors("result", document) == []


def test_problems_and_their_scores_fit(tmp_path):
    document = json.loads(render(tmp_path, "json", problems_run()))
    assert errors("result", document) == []
    shares = {"fast_0": 0.5, "fast_1": 0.5, "fast_2": 0.5}
    where = {"provider": "mine", "cache": "warm", "threads": 2}
    assert document["scores"] == [where | {"cases": 4} | shares]
    document["scores"][0]["fast_0"] = 50
    document["results"][0]["notes"] = "one"
    assert len(errors("result", document)) == 2


def test_merged_shards_are_scored_as_a_whole(tmp_path):
    whole = problems_run()
    ids = list(dict.fromkeys(result["id"] for result in whole["results"]))
    files = [tmp_path / f"shard{index}.json" for index in range(2)]
    for index, own in enumerate((ids[:1], ids[1:])):
        part = {
            key: [m for m in whole[key] if m["id"] in own] for key in ("results", "comparisons")
        }
        cases = [{"id": name, "position": ids.index(name)} for name in own]
        shard = {"index": index, "count": 2, "plan": "p", "suite_cases": 4, "cases": cases}
        files[index].write_text(json.dumps(whole | part | {"shard": shard}))
    merged = opperf("merge", *files, *JSON)
    assert merged.returncode == 3, merged.stderr
    [score] = json.loads(merged.stdout)["scores"]
    assert (score["cases"], score["fast_0"], score["fast_2"]) == (4, 0.5, 0.5)


def test_an_emitted_suite_fits(tmp_path):
    opperf("profile", *MODEL, "--dry-run", "--emit-suite", tmp_path / "suite.json")
    assert errors("suite", json.loads((tmp_path / "suite.json").read_text())) == []


def result_with(forward):
    return {"schema": "opperf/1", "results": [{"id": CASE, "forward": forward}]}


READERS = {
    "suite": ["--dry-run", "--suite"],
    "policy": ["compare", FILES / "gate.json", FILES / "gate.json", "--policy"],
    "result": ["report"],
}


@pytest.mark.parametrize(
    ("kind", "document", "is_good"),
    [
        ("suite", {"$schema": "suite.schema.json", "cases": [CASE]}, True),
        ("suite", {"case": [CASE]}, False),
        ("suite", {"shapes": {"matrix": [4, 4]}}, False),
        ("suite", {"cases": [{"op": "relu", "inputs": {"data": [[4], [8]]}}]}, False),
        ("suite", {"cases": [{"op": "relu", "inputs": {"data": ["4x4", "8x8"]}}]}, False),
        ("suite", {"cases": [{"id": CASE, "count": 0}]}, False),
        ("policy", {"$schema": "policy.schema.json", "most_pairs": "16"}, True),
        ("policy", {"threshold": 5}, False),
        ("policy", {"waivers": [{"op": "dot"}]}, False),
        ("policy", {"waivers": [{"reason": "all"}]}, False),
        ("policy", {"waivers": [{"op": "dot", "reason": "r", "covers": "faults"}]}, True),
        ("policy", {"waivers": [{"op": "dot", "reason": "r", "covers": "all"}]}, False),
        ("result", result_with({"status": "ok", "median_ns": 5, "from_the_future": []}), True),
        ("result", result_with({"status": "ok", "median_ns": 0}), False),
        ("result", result_with({"status": "wrong", "median_ns": 5}), False),
        ("result", result_with({"status": "fine"}), False),
    ],
)
def test_the_schema_and_the_program_agree(tmp_path, kind, document, is_good):
    (tmp_path / "file.json").write_text(json.dumps(document))
    done = opperf(*READERS[kind], tmp_path / "file.json")
    assert (done.returncode != 2, not errors(kind, document)) == (is_good, is_good), done.stderr


def leaves(value, place=""):
    if not isinstance(value, dict | list) or not value:
        yield place, value
        return
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(member, f"{place}/{key}")


@pytest.mark.parametrize("name", ["gate.json", "profile.json"])
def test_a_kept_result_loads_whole(name):
    kept = dict(leaves(json.loads((FILES / name).read_text())))
    again = dict(leaves(json.loads(opperf("report", FILES / name, *JSON).stdout)))
    # These are worked out afresh, and their wording may change.
    kept = {place: value for place, value in kept.items() if not place.startswith("/totals")}
    assert len(kept) > 300
    assert {place: again.get(place, "lost") for place in kept} == kept
