"""Every operator against MXNet 1.9.1 or, where that lacks it, against PyTorch, SciPy or NumPy."""

import os

import numpy as np
import pytest

from driver import Library
from operator_cases import (
    Result,
    all_cases,
    as_list,
    assert_agree,
    draw_call,
    public_operators_without_cases,
    run_on_library,
    run_on_torch,
)

SEEDS = int(os.environ.get("OPPERF_PEER_SEEDS", 12))


@pytest.fixture(scope="module")
def our_names(ours):
    return set(ours(Library.names, "MXListAllOpNames"))


def compare(key, seed, call, our_names, fixture):
    op = all_cases()[key][0]
    wrt = call.wrt
    if wrt is None:
        name = fixture("ours")(Library.operator_info, op)["name"]
        differentiable = f"_backward_{name}" in our_names and not call.numpy
        wrt = [i for i, x in enumerate(call.inputs) if differentiable and x.dtype.kind == "f"]
    mode = (wrt, call.heads, call.training)
    ours = fixture("ours")(run_on_library, op, call.inputs, call.params, *mode)
    if call.numpy:
        theirs = Result([np.asarray(out) for out in as_list(call.numpy(*call.inputs))])
    elif call.torch:
        theirs = fixture("torch")(run_on_torch, key, seed, call.inputs, wrt)
    else:
        params = call.params if call.mxnet_params is None else call.mxnet_params
        theirs = fixture("mxnet")(run_on_library, call.mxnet_op or op, call.inputs, params, *mode)
    call.check(ours, theirs) if call.check else assert_agree(ours, theirs, call.tolerance)


@pytest.mark.parametrize("key", all_cases())
def test_agrees_with_its_peer(key, our_names, request):
    for seed in range(SEEDS):
        call = draw_call(key, seed)
        types = [f"{x.shape} {x.dtype}" for x in call.inputs]
        print(f"seed {seed}: {types} {call.params}")
        compare(key, seed, call, our_names, request.getfixturevalue)


def test_every_public_operator_has_a_case(ours):
    # test_sparse.py compares the first; the second is whatever its user writes.
    assert ours(public_operators_without_cases) <= {"cast_storage", "Custom"}
