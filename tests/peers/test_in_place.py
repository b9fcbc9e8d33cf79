"""The optimizers as training calls them, with each weight as its own output."""

import pytest

from operator_cases import Result, all_cases, assert_agree, draw_call

KEYS = [
    key
    for key, (op, function) in all_cases().items()
    if function.__module__ == "operators.optimizer" and op.endswith("_update")
]


def update_in_place(library, op, inputs, params):
    arrays = [library.array(values) for values in inputs]
    grouped = arrays[:-2] if op.startswith("preloaded") else arrays
    library.invoke(op, arrays, params, grouped[:: len(grouped) // params.get("num_weights", 1)])
    return Result([], None, [library.values(array) for array in arrays])


@pytest.mark.parametrize("key", KEYS)
def test_an_optimizer_updates_in_place_as_in_mxnet(key, ours, mxnet):
    op = all_cases()[key][0]
    for seed in range(12):
        call = draw_call(key, seed)
        if op == "nag_mom_update":
            call.params.pop("wd", None)  # MXNet decays the momentum by the new weight
        results = [peer(update_in_place, op, call.inputs, call.params) for peer in (ours, mxnet)]
        (call.check or assert_agree)(*results)
