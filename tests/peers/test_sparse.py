"""Sparse arrays agree with MXNet's in their storage types, their indices and their values."""

import itertools

import numpy as np
import pytest

import sparse_driver
from driver import LibraryError
from sparse_driver import STORAGES, Parts, parts_of


@pytest.fixture
def draw():
    random = np.random.default_rng(7)

    def draw(shape, storage, density=0.3, dtype="float32"):
        values = random.uniform(1, 4, shape) * random.choice([-1, 1], shape)
        if storage != "default":
            values[random.random(shape if storage == "csr" else shape[0]) >= density] = 0
        return parts_of(values.astype(dtype), storage)

    return draw


def assert_same(actual, expected, indices=True):
    assert (actual.storage, actual.shape) == (expected.storage, expected.shape)
    assert actual.data.dtype == expected.data.dtype
    for ours, theirs in zip(actual.aux, expected.aux if indices else ()):
        np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_allclose(actual.dense(), expected.dense(), rtol=1e-4, atol=1e-4)


@pytest.fixture
def agree(ours, mxnet):
    def agree(function, *arguments, indices=True):
        actual = ours(function, *arguments)
        assert_same(actual, mxnet(function, *arguments), indices)
        return actual

    return agree


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int32", "uint8"])
@pytest.mark.parametrize("storage", STORAGES[1:])
def test_cast_storage(agree, draw, storage, dtype):
    sparse = draw((23, 70), storage, dtype="float64")
    sparse = parts_of(np.abs(sparse.dense()).astype(dtype), storage)
    dense = parts_of(sparse.dense(), "default")
    assert_same(agree(sparse_driver.forward, "cast_storage", [dense], {"stype": storage}), sparse)
    assert_same(agree(sparse_driver.forward, "cast_storage", [sparse], {"stype": "default"}), dense)
    agree(sparse_driver.forward, "cast_storage", [sparse], {"stype": storage})
    head = draw((23, 70), "default").data
    agree(
        sparse_driver.gradient,
        "cast_storage",
        [draw((23, 70), "default")],
        {"stype": storage},
        0,
        "default",
        head,
    )


@pytest.mark.parametrize(("lhs", "rhs"), list(itertools.product(STORAGES, STORAGES)))
def test_dot(agree, draw, lhs, rhs):
    for flips_a, flips_b, stype in itertools.product([0, 1], [0, 1], ["None", *STORAGES]):
        if (lhs, rhs, flips_a, flips_b, stype) == ("csr", "row_sparse", 1, 0, "default"):
            continue  # MXNet has no kernel
        a = draw((13, 9) if flips_a else (9, 13), lhs, 0.2 if lhs == "csr" else 0.6)
        b = draw((21, 13) if flips_b else (13, 21), rhs, 0.2 if rhs == "csr" else 0.6)
        params = {"transpose_a": flips_a, "transpose_b": flips_b, "forward_stype": stype}
        agree(sparse_driver.forward, "dot", [a, b], params)


@pytest.mark.parametrize("rhs", STORAGES[:2])
@pytest.mark.parametrize(("flips", "storage"), [(0, "row_sparse"), (0, "default"), (1, "default")])
def test_dot_gradient(agree, draw, rhs, flips, storage):
    inputs = [draw((30, 9) if flips else (9, 30), "csr", 0.1), draw((30, 5), rhs, 0.5)]
    head = draw((9, 5), "default").data
    agree(sparse_driver.gradient, "dot", inputs, {"transpose_a": flips}, 1, storage, head)


@pytest.mark.parametrize(("lhs", "rhs"), list(itertools.product(STORAGES, STORAGES)))
def test_elemwise_add(agree, draw, lhs, rhs):
    inputs = [draw((17, 11), lhs), draw((17, 11), rhs)]
    # MXNet leaves the columns of a csr sum unsorted, and spare entries after them.
    agree(sparse_driver.forward, "elemwise_add", inputs, {}, indices=lhs != "csr")
    head = draw((17, 11), "default").data
    agree(sparse_driver.gradient, "elemwise_add", inputs, {}, 1, rhs, head)


@pytest.mark.parametrize("op", ["exp", "sum", "_copy", "zeros_like"])
@pytest.mark.parametrize("storage", STORAGES[1:])
def test_other_operators(agree, draw, op, storage):
    agree(sparse_driver.forward, op, [draw((6, 7), storage)], {})


def test_gradient_beside_a_csr_rhs(agree, draw):
    inputs = [draw((9, 30), "default"), draw((30, 5), "csr")]
    head = draw((9, 5), "default").data
    agree(sparse_driver.gradient, "dot", inputs, {"forward_stype": "default"}, 0, "default", head)


def test_cached_op(ours, mxnet, draw):
    inputs = [draw((9, 30), "csr", 0.05), parts_of(draw((30, 5), "default").data / 20, "default")]
    call = (sparse_driver.sparse_model, inputs, draw((9, 5), "default").data)
    for actual, expected in zip(ours(*call), mxnet(*call)):
        assert_same(actual, expected)


def test_retain(agree, draw):
    inputs = [draw((20, 3, 2), "row_sparse", 0.5), parts_of(np.array([0, 3, 4, 11, 19]), "default")]
    agree(sparse_driver.forward, "_sparse_retain", inputs, {})
    head = draw((20, 3, 2), "default").data
    agree(sparse_driver.gradient, "_sparse_retain", inputs, {}, 0, "row_sparse", head)


@pytest.mark.parametrize("storage", STORAGES[:2])
def test_embedding(agree, draw, storage):
    rows = np.array([[7, 0, 7], [39, 12, 7]], "float32")
    inputs = [parts_of(rows, "default"), draw((40, 5), storage, 0.6)]
    params = {"input_dim": 40, "output_dim": 5, "sparse_grad": True}
    agree(sparse_driver.forward, "Embedding", inputs, params)
    head = draw((2, 3, 5), "default").data
    agree(sparse_driver.gradient, "Embedding", inputs, params, 1, "row_sparse", head)


UPDATES = {"sgd_update": 0, "sgd_mom_update": 1, "adam_update": 2, "ftrl_update": 2}


@pytest.mark.parametrize("op", UPDATES)
@pytest.mark.parametrize(("weight", "state"), list(itertools.product(STORAGES[:2], STORAGES[:2])))
def test_updates(ours, mxnet, draw, op, weight, state):
    shape = (25, 6)
    for lazy, clip in itertools.product([True, False], [-1, 1.2]):
        params = {"lr": 0.1, "wd": 0.2, "rescale_grad": 0.5, "clip_gradient": clip}
        if op != "ftrl_update":
            params["lazy_update"] = lazy
        if op == "sgd_mom_update":
            params["momentum"] = 0.9
        # MXNet needs a row_sparse weight to store every row, and states too unless it is lazy.
        start = parts_of(np.full(shape, 0 if lazy else 0.5, "float32"), state)
        inputs = [draw(shape, weight, 1), *[start] * UPDATES[op]]
        call = (
            sparse_driver.update,
            op,
            inputs,
            [draw(shape, "row_sparse") for _ in range(3)],
            params,
        )
        for actual, expected in zip(ours(*call), mxnet(*call)):
            assert_same(actual, expected, indices=False)


@pytest.mark.parametrize(
    "aux",
    [
        ([0, 1, 2], [0, 3]),
        ([0, 2, 2], [1, 0]),
        ([0, 2, 2], [1, 1]),
        ([1, 1, 2], [0, 0]),
        ([0, 3, 2], [0, 1]),
        ([1, 0],),
        ([0, 2],),
        ([-1, 0],),
    ],
)
def test_malformed_indices(ours, mxnet, aux):
    is_csr = len(aux) == 2
    data = np.ones(2 if is_csr else (2, 3), "float32")
    parts = Parts(STORAGES[len(aux)], (2, 3), data, tuple(map(np.array, aux)))
    for library in (ours, mxnet):
        library(sparse_driver.check_format, parts, False)
        with pytest.raises(LibraryError):
            library(sparse_driver.check_format, parts, True)
    with pytest.raises(LibraryError, match="malformed"):
        ours(sparse_driver.forward, "cast_storage", [parts], {"stype": "default"})
