import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opperf
from opperf import OpperfError, autograd, nd

DTYPES = ["float32", "float64", "float16", "uint8", "int8", "int32", "int64", "bool"]


def values(array):
    return array.asnumpy().tolist()


def test_operators_are_generated_with_their_documentation():
    assert "num_filter : int, required" in nd.Convolution.__doc__
    assert {"Convolution", "add", "_backward_relu", "stop_gradient"} <= set(dir(nd))
    with pytest.raises(AttributeError, match='did you mean "softmax"'):
        nd.sofmax  # noqa: B018


def test_arguments_come_by_position_or_by_name():
    x, weight = nd.array([[1, 2], [3, 4]]), nd.array([[1, 1]])
    assert values(nd.clip(x, 2, 3)) == [[2, 2], [3, 3]]
    assert values(x.sum(axis=np.int64(0), keepdims=True)) == [[4, 6]]
    assert values(nd.sum(data=x, axis=(np.int32(0), 1))) == [10]
    dense = nd.FullyConnected(x, weight=weight, bias=None, num_hidden=1, no_bias=True)
    assert values(dense) == [[3], [7]]
    assert values(nd.add_n(x, x, x)) == values(nd.add_n([x, x, x])) == values(3 * x)
    assert [values(part) for part in nd.moments(x, axes=[0, 1])] == [[2.5], [1.25]]
    assert x.astype(np.int8).dtype == np.int8


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda x: nd.relu(np.ones(2)), TypeError, "must be a NDArray"),
        (lambda x: nd.sum(np.ones(2)), TypeError, "must be a NDArray"),
        (lambda x: nd.relu(x, data=x), TypeError, "given twice"),
        (lambda x: nd.sum(x, axsi=0), OpperfError, 'did you mean "axis"'),
        (lambda x: nd.relu(x, out=nd.empty(5)), OpperfError, "but the result is 2"),
        (lambda x: nd.relu(x, out=3), TypeError, "out must be"),
        (lambda x: nd.sqrt(x.astype("bool")), opperf.UnsupportedError, "does not take bool"),
        (lambda x: nd.array([1], dtype="complex64"), opperf.UnsupportedError, "complex64"),
        (lambda x: x + "1", TypeError, "unsupported operand"),
        (lambda x: x == np.ones(2), TypeError, "convert other arrays"),
        (lambda x: x.__setitem__(0, x), ValueError, "cannot be broadcast"),
        (lambda x: bool(x), ValueError, "not one number"),
        (lambda x: nd.empty((2, -1)), ValueError, "negative"),
        (lambda x: nd.empty(2, "gpu(99)"), OpperfError, "not available"),
    ],
)
def test_misuse_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(nd.array([1, 2]))


@pytest.mark.parametrize(
    "formula",
    [
        *(lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: a / b),
        *(lambda a, b: a % b, lambda a, b: a**b, lambda a, b: -a + abs(b)),
        *(lambda a, b: a < b, lambda a, b: a <= b, lambda a, b: a > b, lambda a, b: a >= b),
        *(lambda a, b: a == b, lambda a, b: a != b),
    ],
)
def test_arithmetic_is_numpys(formula):
    a, b = np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([3, 2, 1])
    for lhs, rhs in ((a, b), (a, 2), (np.float32(2), b)):
        given = [nd.array(side) if np.ndim(side) else side for side in (lhs, rhs)]
        np.testing.assert_allclose(formula(*given).asnumpy(), formula(lhs, rhs), rtol=1e-6)


def test_results_go_to_out():
    x = same = nd.array([1, -2])
    assert nd.relu(x, out=x) is x
    x += 1
    x *= x
    assert x is same and values(x) == [4, 1]
    assert values(nd.maximum(2, x)) == [4, 2] and nd.subtract(3, 1) == 2


@pytest.mark.parametrize(
    "key",
    [
        1,
        -1,
        (0, 2),
        slice(1, None),
        (..., slice(None, None, -2)),
        (slice(None), 0),
        slice(2, 2),
        ...,
    ],
)
def test_indexing_is_numpys(key):
    expected = np.arange(24, dtype="float32").reshape(2, 3, 4)
    x = nd.array(expected)
    assert_array_equal(x[key].asnumpy(), expected[key], strict=True)
    for value in (7, -expected[key]):
        x[key] = expected[key] = value
        assert_array_equal(x.asnumpy(), expected)


def test_read_only_arrays_refuse_every_write():
    x = nd.array([1, 2])
    frozen = x.read_only()
    writes = [
        lambda: nd.relu(x, out=frozen),
        lambda: frozen.__iadd__(1),
        lambda: frozen.__setitem__(0, 5),
        lambda: x.copyto(frozen),
        lambda: frozen[1:].__setitem__(0, 5),
        lambda: nd.relu(x[1:], out=x[1:]),
        lambda: opperf.to_async(lambda a: None)(frozen),
        lambda: autograd.mark_variables(x, frozen),
    ]
    for write in writes:
        with pytest.raises(OpperfError, match="read-only"):
            write()
    x += 1
    assert values(frozen + 0) == [2, 3] and not frozen.writable


@pytest.mark.parametrize("dtype", [*DTYPES, "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_pickling_and_copying_keep_everything(dtype):
    x = nd.array([[0, 1, 1]], dtype=dtype)
    for original in (x, x.read_only(), x.as_np_ndarray()):
        for twin in (pickle.loads(pickle.dumps(original)), copy.deepcopy(original)):
            assert (type(twin), twin.dtype, twin.writable) == (
                type(original),
                x.dtype,
                original.writable,
            )
            assert values(twin) == [[0, 1, 1]]


def test_numpy_shapes_allow_no_axes_and_no_elements():
    assert nd.array(3).shape == (1,)
    with opperf.np_shape():
        scalar, nothing = nd.array(3), nd.zeros((0, 3))
    assert isinstance(scalar + 1, opperf.NumpyArray) and not opperf.is_np_shape()
    assert ((scalar + 1).shape, float(scalar + 1)) == ((), 4)
    assert values(nothing.sum(axis=0)) == [0, 0, 0]
    assert pickle.loads(pickle.dumps(scalar)).shape == ()


@pytest.mark.parametrize("dtype", DTYPES)
def test_dlpack_shares_memory_both_ways(dtype):
    source = np.zeros((2, 3), dtype)
    x = nd.from_dlpack(source)
    x[:] = 1
    assert source.all() and np.shares_memory(np.from_dlpack(x), source)


def test_dlpack_keeps_its_source_exactly_as_long_as_needed():
    source = np.ones(4, "float32")
    alive = weakref.ref(source)
    x = nd.from_dlpack(source)
    unused_capsule = x.__dlpack__()
    del source, x
    gc.collect()
    assert alive() is not None
    del unused_capsule
    assert alive() is None


def test_dlpack_keeps_read_only_and_refuses_strides():
    source = np.ones((4, 4), "float32")
    with pytest.raises(opperf.UnsupportedError, match="strides"):
        nd.from_dlpack(source.T)
    source.flags.writeable = False
    assert not nd.from_dlpack(source).writable
    assert not np.from_dlpack(nd.ones(2).read_only()).flags.writeable


def test_overlapping_and_unaligned_borrowed_memory_gives_right_answers():
    memory = np.arange(1001, dtype="float32")
    nd.square(nd.from_dlpack(memory[:-1]), out=nd.from_dlpack(memory[1:])).wait_to_read()
    assert_array_equal(memory[1:], np.arange(1000) ** 2)


def test_autograd_writes_adds_or_returns_gradients():
    x, y = nd.array([1, 2]), nd.array([3, 4])
    x.attach_grad()
    y.attach_grad("add")
    with autograd.record():
        assert autograd.is_recording() and autograd.is_training()
        z = x * x * y
        with autograd.pause():
            constant = x * 1
        z = z + constant
    assert [values(g) for g in autograd.grad(z, [y, x], retain_graph=True)] == [[1, 4], [6, 16]]
    assert values(x.grad) == [0, 0] and z.grad is None
    z.backward(retain_graph=True)
    autograd.backward([z], [nd.array([1, 0])])
    assert (values(x.grad), values(y.grad)) == ([6, 0], [2, 4])
    with pytest.raises(OpperfError, match="retain_graph"):
        z.backward()


def test_sparse_arrays_are_built_from_parts_and_used_like_others():
    matrix = nd.sparse.csr_matrix(([1, 2], [0, 2], [0, 1, 2]), shape=(2, 3))
    twin = pickle.loads(pickle.dumps(matrix))
    assert [values(part) for part in (twin.data, twin.indices, twin.indptr)] == [
        [1, 2],
        [0, 2],
        [0, 1, 2],
    ]
    assert matrix.copyto(matrix.context).stype == "csr"
    weight = nd.ones((3, 1))
    weight.attach_grad(stype="row_sparse")
    with autograd.record():
        product = nd.dot(matrix, weight)
    product.backward()
    assert (values(product), values(weight.grad.indices)) == ([[1], [2]], [0, 2])
    rows = nd.sparse.row_sparse_array(([[1], [2]], [0, 3]), shape=(4, 1))
    assert values(nd.sparse.retain(rows, nd.array([3]))) == [[0], [0], [0], [2]]
    with pytest.raises(OpperfError, match="7"):
        nd.sparse.row_sparse_array(([[1]], [7]), shape=(4, 1))


def test_assignments_and_updates_reach_the_whole_array():
    def program(x):
        x[:] -= x / 2
        x[0] += 1
        x[1][0] = x[0][1]
        x[1, 1] = x.sum()
        row = x[0]
        x[0, 0] = 9
        row[1] = 8
        x[:, :1] = x[1:, 1:]
        return x

    start = np.float32([[2, 4], [6, 8]])
    assert values(program(nd.array(start))) == program(start).tolist()


def gradient_through(formula):
    x = nd.array([0, 1])
    x.attach_grad()
    x.grad[:] = 7
    with autograd.record():
        y = formula(x)
    y /= 2
    y.backward()
    return values(x.grad)


def test_gradients_pass_through_assignments_and_copies():
    def assigned(x):
        y = nd.zeros((3, 2))
        y[:] = x
        return y * 1

    def rounded(x):
        y = x * 2
        with autograd.pause():
            nd.round(y, out=y)
        return y * 1

    assert gradient_through(assigned) == [3, 3]
    assert gradient_through(rounded) == [2, 2]
    assert gradient_through(nd.array) == [1, 1]


def test_a_variable_that_only_selects_gets_a_zero_gradient_and_not_an_old_one():
    assert gradient_through(lambda x: nd.take(nd.ones(2), x * 1) * 2) == [0, 0]
    assert gradient_through(lambda x: x.astype("int32").astype("float32") * 2) == [0, 0]


def test_samplers_take_mxnets_arguments_and_follow_the_seed():
    opperf.seed(1)
    first = nd.random.exponential(100, (10000,), "float64")
    assert first.dtype == "float64" and 90 < float(first.mean()) < 110
    assert values(nd.random.normal(nd.array([5, 9]), nd.zeros(2), shape=1)) == [[5], [9]]
    opperf.seed(1)
    assert values(nd.random.exponential(scale=100, shape=10000, dtype="float64")) == values(first)


def test_remembered_plans_follow_the_way_that_shapes_are_read():
    chances = nd.array([0, 1])
    for _ in range(2):
        assert nd.sample_multinomial(chances).shape == (1,)
        with opperf.np_shape():
            assert nd.sample_multinomial(chances).shape == ()


def test_integers_are_not_rounded_or_wrapped_on_their_way_in():
    for source, dtype in (
        ([2**24 + 1], None),
        (np.array([300]), "int8"),
        (np.array([-1]), "uint8"),
    ):
        with pytest.raises(ValueError, match=f"cannot hold {source[0]}"):
            nd.array(source, dtype=dtype)
    assert nd.array([2**24 + 1], dtype="float32").asscalar() == 2**24
    assert nd.array(2**24 + 2).asscalar() == 2**24 + 2


def test_float8_is_quantised_multiplied_and_shared():
    codes, scales = nd.dynamic_quantize(nd.array([[448, 17], [-224, 1]]), format="float8_e4m3fn")
    assert values(codes) == [[448, 16], [-448, 2]] and values(scales) == [[1], [0.5]]
    assert nd.from_dlpack(codes).dtype == codes.dtype == nd.array([1], dtype="float8_e4m3fn").dtype
    product = nd.scaled_mm(codes, codes, scales, scales, out_dtype="float32")
    assert values(product) == [[200960, -100336], [-100336, 50177]]
