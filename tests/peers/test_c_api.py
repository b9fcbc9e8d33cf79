"""One driver gives the same answers from our library and from MXNet 1.9.1's."""

import numpy as np
import pytest

import scenarios
from driver import Library
from operator_cases import assert_close


def assert_same(ours, theirs, where="the answer", tolerance=None):
    if isinstance(theirs, np.ndarray):
        assert_close(ours, theirs, where, tolerance)
    elif isinstance(theirs, dict):
        assert list(ours) == list(theirs), where
        for key in theirs:
            assert_same(ours[key], theirs[key], key, tolerance)
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), f"{where}: {ours} against {theirs}"
        for i, pair in enumerate(zip(ours, theirs)):
            assert_same(*pair, f"{where}[{i}]", tolerance)
    else:
        assert ours == theirs, where


@pytest.mark.parametrize(
    "name", ["arrays", "dlpack", "numpy_shapes", "invocation", "autograd", "symbols", "threads"]
)
def test_scenario(name, ours, mxnet):
    scenario = getattr(scenarios, name)
    assert_same(ours(scenario), mxnet(scenario))


@pytest.mark.parametrize("monitor_all", [False, True])
def test_hooks(monitor_all, ours, mxnet):
    assert_same(ours(scenarios.hooks, monitor_all), mxnet(scenarios.hooks, monitor_all))


def test_names_of_every_kind_are_listed(ours, mxnet):
    wanted = {"relu", "stop_gradient", "_backward_Convolution", "_plus_scalar", "_contrib_ROIAlign"}
    for side in (ours, mxnet):
        assert wanted <= set(side(Library.names, "MXListAllOpNames"))


def arguments_of(side, op):
    """Without the variadic input and its count, which callers do not name."""
    info = side(Library.operator_info, op)
    kinds = {}
    for name, kind in info["arguments"].items():
        if "Symbol" in kind or "NDArray" in kind:
            kinds |= {} if kind.endswith("[]") else {name: "input"}
        elif name != info["counter"]:
            kinds[name] = "required" if kind.endswith("required") else "optional"
    return set(kinds.items())


def test_operators_describe_the_same_arguments(ours, mxnet):
    public = {op for op in mxnet(Library.names, "MXListAllOpNames") if not op.startswith("_")}
    assert not public - set(ours(Library.names, "MXListAllOpNames"))
    # MXNet leaves out some arguments that it takes, such as auxiliary states.
    missing = {op: arguments_of(mxnet, op) - arguments_of(ours, op) for op in public}
    counts = {("num_arrays", "required"), ("num_arrays", "optional"), ("num_outputs", "required")}
    assert {op: rest - counts for op, rest in missing.items() if rest - counts} == {
        "Custom": {("op_type", "optional")}  # though it fails without one
    }


def test_parameters_come_in_the_same_order(ours, mxnet):
    """Front ends take them by position."""
    for op in mxnet(Library.names, "MXListAllOpNames"):
        if op.startswith("_"):
            continue
        mine, theirs = (side(Library.operator_info, op) for side in (ours, mxnet))
        shared = {name for name, kind in theirs["arguments"].items() if "Symbol" not in kind}
        shared &= mine["arguments"].keys() - {mine["counter"]}
        first, second = (
            [name for name in info["arguments"] if name in shared] for info in (mine, theirs)
        )
        assert first == second, op


@pytest.mark.parametrize("writer", ["ours", "mxnet"])
@pytest.mark.parametrize(
    "flags", [{}, {"static_alloc": True}, {"static_alloc": True, "static_shape": True}]
)
def test_a_graph_that_either_wrote_runs_alike(writer, flags, ours, mxnet, request):
    text = request.getfixturevalue(writer)(scenarios.small_net_json)
    call = (scenarios.run_graph, text, {"data": (2, 3, 8, 8)}, flags, True)
    assert_same(ours(*call), mxnet(*call))
