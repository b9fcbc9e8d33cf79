"""Public model graphs on random weights, forward and backward, against MXNet 1.9.1."""

import numpy as np
import pytest

import scenarios

IMAGES = {"data": (2, 3, 224, 224)}


def whole(shape, limit):
    return np.random.default_rng(limit).integers(0, limit, shape)


MODELS = {
    "resnet18_v1": (IMAGES, {}),
    "squeezenet_v1.1": (IMAGES, {"prob_label": whole(2, 1000)}),
    "lstm_ptb": ({}, {"data": whole((60, 4), 10000), "softmax_label": whole((60, 4), 9999)}),
    "bert_base_qa": (
        {},
        {"data0": whole((1, 384), 30522), "data1": whole((1, 384), 2), "data2": np.array([300])},
    ),
}


def errors(ours, mxnet, models, name, training, dtype="float32"):
    """For each result, the length of the difference over the length of MXNet's."""
    shapes, given = MODELS[name]
    shapes = shapes | {key: value.shape for key, value in given.items()}
    text = (models / f"{name}-symbol.json").read_text()
    call = (scenarios.run_graph, text, shapes, {}, training, given, dtype)
    actual, expected = ours(*call), mxnet(*call)
    assert list(actual) == list(expected)
    found = {}
    for key in expected:
        a, b = (np.asarray(side[key], "float64") for side in (actual, expected))
        assert a.shape == b.shape and np.isfinite(b).all(), key
        found[key] = np.linalg.norm(a - b) / max(np.linalg.norm(b), 1e-30)
    print(
        sorted(((f"{v:.1e}", k) for k, v in found.items()), key=lambda p: -float(p[0]))[:8],
        found["inferred"],
    )
    return found


@pytest.mark.parametrize(
    "name, training", [("resnet18_v1", True), *((name, False) for name in MODELS)]
)
def test_agrees_with_mxnet(name, training, ours, mxnet, models):
    assert max(errors(ours, mxnet, models, name, training).values()) < 1e-4
