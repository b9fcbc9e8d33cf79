import pickle

import numpy as np
import pytest

import opperf
from opperf import CachedOp, OpperfError, autograd, nd, sym
from opperf.operator import CustomOp, CustomOpProp


def values(array):
    return array.asnumpy().tolist()


def test_symbols_compose_list_infer_and_pickle(tmp_path):
    net = sym.BatchNorm(sym.FullyConnected(sym.var("x"), num_hidden=4, name="fc"), name="bn")
    net.save(tmp_path / "net é.json")
    for twin in (net, pickle.loads(pickle.dumps(net)), sym.load(tmp_path / "net é.json")):
        assert twin.list_arguments() == ["x", "fc_weight", "fc_bias", "bn_gamma", "bn_beta"]
        assert twin.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
        assert twin.infer_shape(x=(2, 3)) == (
            [(2, 3), (4, 3), (4,), (4,), (4,)],
            [(2, 4)],
            [(4,)] * 2,
        )
    assert net.infer_shape()[1] == [None]
    assert net.get_internals()["fc_output"].attr("num_hidden") == "4"
    assert net(x=sym.var("a") * sym.var("b")).list_inputs()[:3] == ["a", "b", "fc_weight"]
    assert net.list_inputs()[0] == "x"


def test_a_cached_op_takes_both_kinds_and_returns_its_own():
    graph = sym.broadcast_mul(sym.var("a"), sym.var("b")) + 1
    with opperf.np_shape():
        scalar = nd.array(2)
    for symbol, kind in ((graph, opperf.NDArray), (graph.as_np_ndarray(), opperf.NumpyArray)):
        op = CachedOp(symbol, [("static_alloc", True), ("data_indices", [0])])
        result = op(nd.array([1, 2]), scalar)
        assert type(result) is kind and values(result) == [3, 5]
        assert op(scalar, scalar).shape == ()
        assert op(result, result, out=result) is result and values(result) == [10, 26]
    with pytest.raises(OpperfError, match='did you mean "static_alloc"'):
        CachedOp(graph, {"static_aloc": True})


def test_a_hook_sees_every_node_and_its_error_reaches_the_caller():
    op = CachedOp(
        sym.relu(
            sym.FullyConnected(sym.var("x"), num_hidden=1, no_bias=True, name="fc"), name="act"
        )
    )
    inputs = nd.array([[1, 2]]), nd.array([[-1, -1]])
    assert "_fused_" in op.get_optimized_symbol().tojson()
    seen = []
    op.register_op_hook(lambda name, by, array: seen.append((name, by, array)))
    op(*inputs)
    assert [(name, by, values(array)) for name, by, array in seen] == [
        ("fc_output", "FullyConnected", [[-3]]),
        ("act_output", "relu", [[0]]),
    ]
    assert "_fused_" not in op.get_optimized_symbol().tojson()
    op.register_op_hook(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        op(*inputs)


def test_a_freed_cached_op_says_so():
    function = opperf.packed.get_global_func
    op = function("cached_op.create")(sym.relu(sym.var("x")).tojson())
    assert values(function("cached_op.invoke")(op, [nd.array([-1, 1])])[0]) == [0, 1]
    function("cached_op.free")(op)
    with pytest.raises(OpperfError, match="has been freed"):
        function("cached_op.invoke")(op, [nd.zeros(1)])


class Gate(CustomOp):
    """Zeroes what is below a threshold, scales the rest, and counts its calls."""

    def __init__(self, threshold):
        self.threshold = threshold

    def forward(self, is_train, req, in_data, out_data, aux):
        self.mask = in_data[0] > self.threshold
        self.assign(out_data[0], req[0], in_data[0] * self.mask * in_data[1])
        self.assign(out_data[1], req[1], float(is_train))
        aux[0] += 1

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * self.mask * in_data[1])
        self.assign(in_grad[1], req[1], (out_grad[0] * self.mask * in_data[0]).sum())


@opperf.operator.register("gate")
class GateProp(CustomOpProp):
    def __init__(self, threshold="0"):
        super().__init__()
        self.threshold = float(threshold)

    def list_arguments(self):
        return ["data", "scale"]

    def list_outputs(self):
        return ["output", "mode"]

    def list_auxiliary_states(self):
        return ["calls"]

    def infer_shape(self, in_shape):
        return [in_shape[0], [1]], [in_shape[0], [1]], [[1]]

    def create_operator(self, ctx, in_shapes, in_dtypes):
        return Gate(self.threshold)


@pytest.mark.parametrize("cached", [False, True])
def test_each_custom_call_keeps_its_own_state(cached):
    graph = sym.Custom(data=sym.var("x"), op_type="gate", threshold=1.5, name="g")
    assert graph.list_inputs() + graph.list_outputs() == [
        "x",
        "g_scale",
        "g_calls",
        "g_output",
        "g_mode",
    ]
    assert graph.infer_shape(x=(3,)) == ([(3,), (1,)], [(3,), (1,)], [(1,)])
    op = CachedOp(graph, {"static_alloc": True})

    def gate(x, scale, calls):
        if cached:
            return op(x, scale, calls)
        return nd.Custom(x, calls=calls, scale=scale, op_type="gate", threshold=1.5)

    a, b, scale, calls = nd.array([1, 2]), nd.array([3, 0]), nd.array([10]), nd.zeros(1)
    for variable in (a, b, scale):
        variable.attach_grad()
    with autograd.record():
        (first, mode), (second, _) = gate(a, scale, calls), gate(b, scale, calls.copy())
    autograd.backward([first, second])
    assert [values(x) for x in (first, mode, a.grad, b.grad, scale.grad)] == [
        [0, 20],
        [1],
        [0, 10],
        [10, 0],
        [5],
    ]
    assert values(gate(a, scale, calls)[1]) == [0] and values(calls) == [2]


def test_custom_operators_nest_deeper_than_there_are_engine_threads():
    @opperf.operator.register("count")
    class Count(CustomOpProp, CustomOp):
        def __init__(self, depth):
            self.depth = int(depth)

        def create_operator(self, *_):
            return self

        def forward(self, is_train, req, in_data, out_data, aux):
            x = in_data[0] + 1
            out_data[0][:] = (
                nd.Custom(x, op_type="count", depth=self.depth - 1) if self.depth else x
            )

    assert nd.Custom(nd.zeros(1), op_type="count", depth=19).asscalar() == 20


def test_errors_of_custom_operators_name_their_cause():
    x = nd.ones(2)
    with pytest.raises(OpperfError, match='no custom operator named "gaet".*gate'):
        nd.Custom(x, op_type="gaet")
    with pytest.raises(OpperfError, match="could not convert"):
        nd.Custom(x, op_type="gate", threshold="high")
    with pytest.raises(OpperfError, match="has shape 2, but .* needs 1"):
        nd.Custom(x, x, nd.ones(1), op_type="gate")
    opperf.operator.register("idle")(type("Idle", (CustomOpProp,), {}))
    result = nd.Custom(x, op_type="idle")
    with pytest.raises(NotImplementedError, match="Idle has no create_operator"):
        np.asarray(result)


def test_a_custom_operator_gets_its_parameters_as_python_spells_them():
    seen = []

    @opperf.operator.register("spy")
    class Spy(CustomOpProp):
        def __init__(self, **params):
            seen.append(params)

    sym.Custom(sym.var("x"), op_type="spy", k=(3,), names=["a"], my_lr_mult=3)
    assert seen[-1] == {"k": "(3,)", "names": "['a']", "my_lr_mult": "3"}


def test_only_numpy_symbols_broadcast_and_their_files_say_what_they_are():
    assert (sym.var("a") + sym.var("b")).infer_shape(a=(2, 3))[0] == [(2, 3), (2, 3)]
    with opperf.np_shape():
        graph = (sym.zeros((0, 2)) + sym.var("x")).reshape(-1, 2)
    result = CachedOp(sym.load_json(graph.tojson()))(nd.ones(2))
    assert (type(result), result.shape) == (opperf.NumpyArray, (0, 2))


def test_inference_only_reads_moving_statistics_so_a_failure_does_not_spoil_them():
    op = CachedOp(sym.BatchNorm(sym.take(sym.var("w"), sym.var("i"), mode="raise"), eps=0))
    table, rest = nd.ones((2, 1)), [nd.ones(1).read_only() for _ in range(4)]
    with pytest.raises(OpperfError, match="9"):
        op(table, nd.array([9]), *rest).wait_to_read()
    assert values(op(table, nd.array([1]), *rest)) == [[1]]


def test_an_error_in_a_fused_layer_names_the_layer():
    op = CachedOp(sym.relu(sym.FullyConnected(sym.var("x"), num_hidden=2, name="dense")))
    with pytest.raises(OpperfError, match='node "dense"'):
        op(nd.ones((1, 3)), nd.ones((2, 4)), nd.ones(2))
