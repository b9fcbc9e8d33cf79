"""The importer on what PyTorch really writes, against PyTorch's own FLOPs and shapes."""

import json
import math

import pytest

from importing import cases_of, imported, output_shape, results, written_by

PRODUCTS = ("FullyConnected", "dot", "batch_dot", "Convolution", "Deconvolution")
KINDS = ("-inference.json", "-training.json.gz", ".onnx")


def product_flops(result):
    """As PyTorch counts them: without the bias."""
    bias = math.prod(output_shape(result)) if "bias" in result["inputs"] else 0
    return result["forward"]["flops"] - bias if result["op"] in PRODUCTS else 0


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["transformer", "convolutional", "recurrent"])
def test_real_models_are_mapped_with_their_own_flops(exports, name, kind):
    model = imported(exports / (name + kind), *["batch=2"] * (kind == ".onnx"))
    calls = model["calls"]
    assert sum(bool(call["cases"]) for call in calls) >= 0.95 * len(calls)
    assert any(call["backward"] for call in calls) == ("training" in kind)
    assert all((call["recorded_ns"] is None) == (kind == ".onnx") for call in calls)
    found = results(cases_of(model))
    if name == "recurrent":
        shapes = [output_shape(found[case]) for case in cases_of(model) if case.startswith("RNN")]
        assert shapes == [[5, 2, 16], [5, 2, 6]]
    else:
        flops = sum(product_flops(found[case]) for case in cases_of(model))
        assert flops == json.loads((exports / "flops.json").read_text())[name]


def test_single_calls_become_cases_with_results_of_their_size(tmp_path_factory):
    folder = written_by("trace_operators.py", tmp_path_factory)
    model = imported(folder / "operators.json")
    found = results(cases_of(model))
    expected, actual = {}, {}
    for code, (i, operators, shape) in json.loads((folder / "shapes.json").read_text()).items():
        calls = [call for call in model["calls"] if call["node"].startswith(f"/{i}/")]
        cases = [case for call in calls for case in call["count"] * call["cases"] or ["?"]]
        size = math.prod(shape)
        expected[code] = (operators, size)
        if cases and cases[-1] != "?":
            size = math.prod(output_shape(found[cases[-1]]))
        actual[code] = (" ".join(case.partition("(")[0] for case in cases), size)
    assert actual == expected
