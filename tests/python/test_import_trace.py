"""The reader of PyTorch's profiler traces, on made-up traces."""

import gzip
import json
import subprocess
import sys

import pytest

from importing import IMPORTER, cases_of, imported, refusal

RELU = "relu(data=4x8)/float32"


def span(name, ts, dur, cat, tid=1, **args):
    fields = {"ph": "X", "cat": cat, "name": name, "pid": 1, "tid": tid}
    return fields | {"ts": 7370847618945 + ts, "dur": dur, "args": args}


def op(name, ts, dur, *inputs, tid=1, dtype="float", **args):
    """An input is a tensor's shape, or the text of a number."""
    args |= {
        "Input Dims": [x if isinstance(x, list) else [] for x in inputs],
        "Input type": [dtype if isinstance(x, list) else "Scalar" for x in inputs],
    }
    if any(isinstance(x, str) for x in inputs):
        args["Concrete Inputs"] = [x if isinstance(x, str) else "" for x in inputs]
    return span(name if "::" in name else f"aten::{name}", ts, dur, "cpu_op", tid, **args)


def text(*events):
    return json.dumps({"traceEvents": events}).encode()


@pytest.fixture
def read(tmp_path):
    def read(*events):
        (tmp_path / "trace").write_bytes(text(*events))
        return imported(tmp_path / "trace")

    return read


def test_nested_calls_are_counted_once_in_the_order_of_time(read):
    model = read(
        op("relu", 10, 2.5, [4, 8]),
        op("addmm", 3, 7, [8], [4, 2], [2, 8], "1", "1"),
        op("t", 0, 3, [8, 2]),
        op("linear", 0, 10, [4, 2], [8, 2], [8]),
    )
    assert model["format"] == "torch-trace"
    assert [(c["source"], c["cases"], c["recorded_ns"]) for c in model["calls"]] == [
        ("aten::linear", ["FullyConnected(data=4x2,num_hidden=8,no_bias=false)/float32"], 10000),
        ("aten::relu", [RELU], 2500),
    ]


def test_threads_do_not_nest_in_each_other(read):
    model = read(op("relu", 0, 10, [4, 8]), op("relu", 2, 3, [4, 8], tid=2))
    assert cases_of(model) == [RELU, RELU]


def test_a_reshape_is_a_view_only_if_it_copies_nothing(read):
    strides = {"Input Strides": [[4, 1], [1, 8]]}
    model = read(
        op("reshape", 0, 5, [4, 8]),
        op("view", 1, 2, [4, 8]),
        op("reshape", 10, 9, [8, 4]),
        op("clone", 11, 7, [8, 4]),
        op("empty_like", 12, 1, [8, 4]),
        op("copy_", 14, 3, [8, 4], [8, 4], **strides),
    )
    assert model["views"] == 1
    assert [(call["source"], call["cases"]) for call in model["calls"]] == [
        ("aten::reshape", ["transpose(data=4x8,axes=(1,0))/float32"])
    ]


def test_an_unknown_operator_keeps_the_time_that_is_not_nested(read):
    calls = read(op("my::fused", 0, 10, [4, 8]), op("relu", 1, 3, [4, 8]))["calls"]
    assert [(call["source"], call["cases"], call["recorded_ns"]) for call in calls] == [
        ("aten::relu", [RELU], 3000),
        ("my::fused", [], 7000),
    ]


def test_equal_calls_in_one_scope_are_counted(read):
    [call] = read(op("relu", 0, 1, [4, 8]), op("relu", 2, 3, [4, 8]))["calls"]
    assert (call["count"], call["recorded_ns"], call["backward"]) == (2, 4000, False)


def test_a_backward_pass_goes_to_the_call_that_recorded_its_node(read):
    def numbered(number):
        return {"Sequence number": number}

    model = read(
        span("ForwardBackward", 0, 40, "user_annotation"),
        op("tanh", 1, 1, [4, 8], **numbered(7)),
        op("relu", 3, 3, [4, 8], **numbered(7)),
        op("sqrt", 7, 1, [4, 8], **numbered(8)),
        op("autograd::engine::evaluate_function: ReluBackward0", 10, 9, **numbered(7)),
        op("threshold_backward", 11, 5, [4, 8], [4, 8]),
    )
    assert [(c["node"], c["backward"], c["recorded_backward_ns"]) for c in model["calls"]] == [
        ("/ForwardBackward/tanh", False, None),
        ("/ForwardBackward/relu", True, 9000),
        ("/ForwardBackward/sqrt", False, None),
    ]


def test_calls_without_length_do_not_nest(read):
    model = read(*(op(name, 0, 0, [4, 8]) for name in ("tanh", "sigmoid", "relu")))
    assert len(cases_of(model)) == 3


@pytest.mark.parametrize("name", ["detach", "detach_"])
def test_detach_is_a_view(read, name):
    inner = op(name, 1, 2, [4, 8]) | {"name": name}
    model = read(op(name, 0, 5, [4, 8]), inner, op("relu", 9, 1, [4, 8]))
    assert (model["views"], len(model["calls"])) == (1, 1)


@pytest.mark.parametrize("name", ["sum", "mean", "var", "amax", "argmax"])
@pytest.mark.parametrize("kinds", [["GenericList", "Bool", ""], ["", "Scalar", ""]])
def test_axes_that_an_old_trace_lacks_are_not_guessed(read, name, kinds):
    event = op(name, 0, 1, [4, 8], None, None, None)
    event["args"]["Input type"][1:] = kinds
    [call] = read(event)["calls"]
    assert not call["cases"] and "Concrete Inputs" in call["reason"]


def test_autocast_may_set_a_dtype_argument(read):
    outer = op("softmax", 0, 9, [4, 8], "1", "", dtype="c10::Half")
    outer["args"]["Input type"][2] = ""
    inner = op("softmax", 1, 7, [4, 8], "1", "6", dtype="c10::Half")
    assert cases_of(read(outer, inner))[-1] == "softmax(data=4x8,axis=-1)/float32"


def test_autocast_acts_inside_a_recurrent_layer(read):
    lstm = op("lstm", 0, 20, [5, 2, 16], [[1, 2, 16]] * 2, [], "True", "1", "0.", *["False"] * 3)
    lstm["args"]["Input type"][1:3] = ["TensorList"] * 2
    layer = op("mkldnn_rnn_layer", 1, 18, [5, 2, 16])
    again = op("mkldnn_rnn_layer", 5, 9, [5, 2, 16], dtype="c10::BFloat16")
    [case] = cases_of(read(lstm, layer, again))
    assert case.startswith("RNN(") and case.endswith("/bfloat16")


def test_strides_are_kept_where_they_change_the_work(read):
    def strided(name, ts, *strides):
        return op(name, ts, 1, *[[4, 8]] * len(strides), **{"Input Strides": strides})

    model = read(
        strided("relu", 0, [16, 1]),
        strided("relu", 2, [1, 4]),
        strided("mul", 4, [1, 4], [8, 1]),
        strided("tanh", 6, [0, 1]),
    )
    assert cases_of(model) == [
        "relu(data=4x8:strides(16,1))/float32",
        "relu(data=8x4)/float32",
        "elemwise_mul(lhs=4x8:strides(1,4),rhs=4x8)/float32",
        "tanh(data=4x8)/float32",
    ]


def test_a_trace_may_be_larger_than_the_memory(tmp_path):
    filler = json.dumps(span("f" * 4000, 0, 1, "python_function")).encode() + b", /* a */\n"
    with gzip.open(tmp_path / "trace", "wb", compresslevel=1) as file:
        file.write(b"[")
        for i in range(50):
            file.write(1000 * filler + json.dumps(op("relu", 2 * i, 1, [4, 8])).encode() + b",")
        file.write(b"]")
    limited = ["prlimit", f"--data={100 << 20}", sys.executable, "-S", IMPORTER, tmp_path / "trace"]
    assert cases_of(json.loads(subprocess.check_output(limited))) == 50 * [RELU]


def test_without_numbers_every_call_but_the_optimizers_has_a_backward_pass(read):
    model = read(
        span("ProfilerStep#1", 0, 30, "user_annotation"),
        span("ProfilerStep#2", 30, 30, "user_annotation"),
        span("nn.Module: ReLU_0", 1, 5, "python_function"),
        op("relu", 2, 3, [4, 8]),
        op("autograd::engine::evaluate_function: MmBackward0", 10, 9, tid=2),
        op("mm", 11, 5, [4, 8], [8, 4], tid=2),
        span("Optimizer.step#SGD.step", 20, 9, "user_annotation"),
        op("sqrt", 21, 3, [4, 8]),
    )
    assert [(call["node"], call["backward"]) for call in model["calls"]] == [
        ("/ReLU_0/relu", True),
        ("/Optimizer.step#SGD.step/sqrt", False),
    ]
    assert "2 steps" in model["notes"][0]
    assert "0.009 ms under the autograd engine" in model["notes"][1]


def test_kernels_give_the_recorded_time(read):
    model = read(
        op("relu", 0, 10, [4, 8]),
        op("clamp_min", 1, 8, [4, 8], "0"),
        span("cudaLaunchKernel", 2, 3, "cuda_runtime", correlation=5),
        span("clamp", 50, 70, "kernel", tid=7, correlation=5),
        op("copy_", 20, 10, [4, 8], [4, 8], **{"External id": 9}),
        span("Memcpy HtoD", 130, 4, "gpu_memcpy", tid=7, correlation=6, **{"External id": 9}),
        span("replayed", 200, 1000, "kernel", tid=7, correlation=7),
    )
    assert [(call["cases"], call["recorded_ns"]) for call in model["calls"]] == [
        ([RELU], 70000),
        ([], 4000),
    ]
    assert model["calls"][1]["reason"] == "it copies between devices"
    assert "Kernels of 1 ms belong to no operator" in model["notes"][-1]


def test_without_values_only_what_needs_them_is_unmapped(read):
    calls = read(
        op("add", 0, 1, [4, 8], [8], None),
        op("layer_norm", 2, 1, [4, 8], None, [8], [8]),
        op("softmax", 4, 1, [4, 8], None),
    )["calls"]
    assert [call["cases"] for call in calls] == [
        ["broadcast_add(lhs=4x8,rhs=8)/float32"],
        ["LayerNorm(data=4x8)/float32"],
        [],
    ]
    assert "Concrete Inputs" in calls[2]["reason"]


def test_dtypes_are_kept_or_reported(read):
    names = ["c10::BFloat16", "c10::Half", "long int", "short int"]
    model = read(*(op("relu", 2 * i, 1, [4], dtype=name) for i, name in enumerate(names)))
    assert cases_of(model) == [f"relu(data=4)/{name}" for name in ("bfloat16", "float16", "int64")]
    assert model["calls"][3]["reason"] == "we have no dtype short int"


GOOD = text(op("relu", 0, 1, [4, 8]))
SAVED = {
    "gzip": gzip.compress(GOOD),
    "byte order mark": b"\xef\xbb\xbf" + GOOD,
    "UTF-16": GOOD.decode().replace(", ", ",\r\n").encode("utf-16"),
    "bare list": GOOD[GOOD.index(b"[") : -1],
    "comments and commas": b"// one step\n" + GOOD.replace(b"}}]", b"},}, /* ] */ ]"),
    "other sizes": GOOD.replace(b"[4, 8]", b'[4.0, "8"]'),
    "raw bytes in a name": GOOD.replace(b'"pid"', b'"kernel": "\xe9\t//,]", "pid"'),
    "a key twice, to no effect": GOOD.replace(b'"dur": 1', b'"dur": 1, "dur": 1'),
}


@pytest.mark.parametrize(
    "content",
    SAVED.values(),
    ids=SAVED,
)
def test_the_format_is_told_by_content(tmp_path, content):
    (tmp_path / "model.onnx").write_bytes(content)
    assert cases_of(imported(tmp_path / "model.onnx")) == [RELU]


BAD = {
    "JSON is cut short": GOOD[:-9],
    "Extra data: line 2": GOOD + b"\n" + GOOD,
    '"traceEvents" appears twice': GOOD[:-1] + b", " + GOOD[1:],
    '"dur" appears twice in the event aten::relu': GOOD.replace(b'"dur"', b'"dur": 2, "dur"'),
    "the JSON is nested too deeply": b"[" * 1_000_000,
    "gzip file is cut short": gzip.compress(GOOD)[:-9],
    "record_shapes=True": text(span("aten::relu", 0, 1, "cpu_op")),
    "ProfilerActivity.CPU": text(span("gemm", 0, 1, "kernel")),
    "no valid ts": text(op("relu", 0, None, [4])),
    '"traceEvents"': b'{"nodes": []}',
    "neither an ONNX model nor a profiler trace": b"PK\x03\x04",
    "pip install onnx": b"\x08\x0a",
}


@pytest.mark.parametrize("message", BAD)
def test_bad_files_are_refused(tmp_path, message):
    (tmp_path / "model").write_bytes(BAD[message])
    # Without site packages there is no onnx, and a trace needs none.
    assert message in refusal(tmp_path / "model", options=["-I", "-S"])


def test_a_size_that_is_not_whole_is_not_rounded(read):
    (call,) = read(op("relu", 0, 1, [4.5, 8]))["calls"]
    assert (call["cases"], call["reason"]) == ([], "[4.5, 8] is not a list of sizes")


def test_bad_arguments_are_refused(tmp_path):
    assert "No such file" in refusal(tmp_path / "trace")
    (tmp_path / "trace").write_bytes(GOOD)
    assert "shapes are fixed" in refusal(tmp_path / "trace", "batch=2")
