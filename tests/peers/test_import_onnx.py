"""The importer on small ONNX models, against the results of onnx's reference evaluator."""

import math

import numpy
import pytest

from importing import cases_of, imported, output_shape, refusal, results

onnx = pytest.importorskip("onnx", reason="tools/peers installs onnx")
from onnx.reference import ReferenceEvaluator  # noqa: E402

INPUTS = {
    "x": (4, 6, 8),
    "m": (8, 8),
    "row": (8,),
    "image": (2, 4, 9, 7),
    "filters": (4, 4, 2, 3),
    "channel": (4,),
    "slopes": (4, 1, 1),
    "batched": (3, 1, 8, 5),
    "pair": (2, 8),
    "angles": (4, 6, 2),
    "boxes": (2, 4),
    "grid": (2, 3, 5, 2),
}
CONSTANTS = """float two = {2}, int64 last = {-1}, int64[1] one = {1}, int64[1] back = {-2},
    int64[1] far = {-99}, int64[1] huge = {9223372036854775807}, int64[2] parts = {2, 6},
    int64[6] pads = {0, 1, 0, 0, 0, 2}, int64[3] ids = {0, 2, 1}, int64[4] wide = {3, 1, 1, 1},
    float[4] twice = {1, 1, 2, 2}, float[4] odd = {1, 1, 1.5, 1.5}, int64[2, 2] at = {0, 1, 2, 3},
    float[2] off_on = {0, 1}, int64[2] images = {0, 1}"""
# Nodes whose first output is `y`, and the operators that they must become.
NODES = {
    "y = Unsqueeze(x, one)": "",
    "y = Cast<to = 1>(x)": "",
    "y = Dropout(x)": "",
    "y = Exp(twice)": "",
    "y = Transpose<perm = [0, 2, 1]>(slopes)": "",
    "y = Cast<to = 10>(x)": "cast",
    "y = Div(two, x)": "_rdiv_scalar",
    "y = Pow(x, two)": "square",
    "y = Less(x, row)": "broadcast_lesser",
    "y = Sum(x, x, row)": "elemwise_add broadcast_add",
    'y = Clip(x, "", two)': "_minimum_scalar",
    "y = ReduceMax(x, back)": "max",
    "y = ReduceL2<keepdims = 0>(x)": "norm",
    "y = ArgMax<axis = -1>(x)": "argmax",
    "y = CumSum(x, last)": "cumsum",
    "y, rest = TopK<axis = 1>(x, one)": "topk",
    "y = Transpose(x)": "transpose",
    "y = Slice(x, one, huge, back)": "slice",
    "y = Slice(x, huge, far, one, back)": "slice",
    "y, rest = Split<axis = 2>(x, parts)": "_split_v2",
    "y, rest = Split<axis = 1, num_outputs = 2>(x)": "split",
    "y = Concat<axis = -1>(x, x)": "concat",
    "y = Expand(x, wide)": "broadcast_to",
    "y = Tile(m, parts)": "tile",
    "y = Gather<axis = 1>(x, ids)": "take",
    "y = Gather<axis = 1>(x, last)": "slice_axis",
    "y = GatherND(x, at)": "gather_nd",
    'y = Pad<mode = "edge">(x, pads)': "pad",
    "y = DepthToSpace<blocksize = 2>(image)": "depth_to_space",
    'y = DepthToSpace<blocksize = 2, mode = "CRD">(image)': "transpose",
    "y = MatMul(x, row)": "dot",
    "y = MatMul(x, batched)": "broadcast_to broadcast_to batch_dot",
    "y = Gemm<transA = 1>(m, m, m)": "dot elemwise_add",
    "y = Gemm<transB = 1>(m, m, row)": "FullyConnected",
    'y = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(image, filters)': "pad Convolution",
    "y = Conv<dilations = [2, 1], pads = [1, 0, 1, 0]>(image, filters, channel)": "Convolution",
    "y = ConvTranspose<strides = [2, 2], pads = [1, 1, 0, 1]>(image, filters)": "Deconvolution",
    'y = ConvTranspose<strides = [2, 2], auto_pad = "SAME_UPPER">(image, filters)': "Deconvolution",
    "y = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(image)": "Pooling",
    "y = AveragePool<kernel_shape = [2, 2], pads = [0, 0, 1, 1]>(image)": "pad Pooling",
    "y = GlobalMaxPool(image)": "Pooling",
    'y = Resize<mode = "linear">(image, "", odd)': "_contrib_BilinearResize2D",
    'y = Resize(image, "", twice)': "UpSampling",
    "y = InstanceNormalization(image, channel, channel)": "InstanceNorm",
    "y = RMSNormalization(x, row)": "rms_norm",
    "y = PRelu(image, slopes)": "LeakyReLU",
    "y = LogSoftmax<axis = 1>(x)": "log_softmax",
    "y = Attention<is_causal = 1, q_num_heads = 2, kv_num_heads = 2>(x, x, x)": (
        "scaled_dot_product_attention"
    ),
    'y = Resize(image, "", odd)': "?",
    "y = MaxPool<kernel_shape = [2, 2], dilations = [2, 2]>(image)": "?",
    "y = Trilu(x)": "broadcast_mul",
    "y = IsNaN(x)": "_not_equal",
    'y = Einsum<equation = "abc,cd->abd">(x, m)': "dot",
    'y = Einsum<equation = "...ic,...jc">(x, x)': "batch_dot",
    'y = Einsum<equation = "abc,dc->dab">(x, m)': "dot transpose",
    'y = Einsum<equation = "abc,c,cd->a">(x, row, m)': "sum transpose broadcast_mul sum dot",
    'y = Einsum<equation = "a,b">(row, channel)': "broadcast_mul",
    'y = Einsum<equation = "ii->i">(m)': "?",
    "y = ScatterND(x, at, pair)": "scatter_nd elemwise_add",
    "y = OneHot<axis = 0>(labels, two, off_on)": "one_hot transpose",
    "y = RotaryEmbedding<num_heads = 2>(x, angles, angles)": "rope",
    "y = RoiAlign<output_height = 2>(image, boxes, images)": "_contrib_ROIAlign",
    "y = GridSample(image, grid)": "transpose BilinearSampler",
    "y = SoftmaxCrossEntropyLoss(m, labels)": "softmax_cross_entropy",
    'y = SoftmaxCrossEntropyLoss<reduction = "none">(m, labels)': "log_softmax pick",
    "y = NegativeLogLikelihoodLoss(m, labels, row)": "pick take elemwise_mul mean",
    'y, rest, more = Attention<is_causal = 1>(image, image, image, "", image, image)': (
        "concat concat scaled_dot_product_attention"
    ),
}


def parsed(graph, opset=23):
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "other" : 1, "com.microsoft" : 1]>'
    return onnx.parser.parse_model(f"{header} model {graph}")


def saved(tmp_path, model):
    path = tmp_path / "model"
    path.write_bytes(model.SerializeToString())
    return path


def test_single_nodes_become_cases_with_results_of_their_size(tmp_path):
    inputs = ", ".join(f"float{list(shape)} {name}" for name, shape in INPUTS.items())
    lines = [
        f"y{i}" + line[1:].replace("rest", f"rest{i}").replace("more", f"more{i}")
        for i, line in enumerate(NODES)
    ]
    graph = parsed(f"({inputs}, int64[8] labels) => () <{CONSTANTS}> {{ {' '.join(lines)} }}")
    for node, line in zip(graph.graph.node, NODES):
        node.name = line
    feeds = {name: numpy.ones(shape, numpy.float32) for name, shape in INPUTS.items()}
    feeds["labels"] = numpy.ones(8, numpy.int64)
    arrays = ReferenceEvaluator(graph).run([f"y{i}" for i in range(len(NODES))], feeds)

    model = imported(saved(tmp_path, graph))
    found = results(cases_of(model))
    sizes = {line: array.size for line, array in zip(NODES, arrays)}
    actual = {line: ("", size) for line, size in sizes.items()}
    for call in model["calls"]:
        cases = call["cases"]
        size = math.prod(output_shape(found[cases[-1]])) if cases else sizes[call["node"]]
        actual[call["node"]] = (" ".join(case.partition("(")[0] for case in cases) or "?", size)
    assert actual == {line: (operators, sizes[line]) for line, operators in NODES.items()}
    assert model["views"] == list(NODES.values()).count("")


OPEN = "(float[batch, 6] x, float[batch, 6] z) => () { y = Add(x, z) }"


@pytest.mark.parametrize(
    ("settings", "shape"),
    [(["batch=5"], "5x6"), (["x=(5, 6)"], "5x6"), (["x=5x7", "z=5x7"], "5x7")],
)
def test_sizes_are_set_by_dimension_or_by_input(tmp_path, settings, shape):
    model = imported(saved(tmp_path, parsed(OPEN)), *settings)
    assert cases_of(model) == [f"elemwise_add(lhs={shape},rhs={shape})/float32"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([], "sizes are open in x (batch, 6), z (batch, 6)"),
        (["bach=2"], '"bach" is no input or dimension; the inputs are x (batch, 6)'),
        (["batch=2x3"], "takes one number"),
        (["x=2"], "give 2 sizes"),
        (["x=2x-6"], "gives no sizes"),
        (["x=2x6", "z=3x6"], "batch is set to both 2 and 3"),
        (["x=2x7"], "does not take inputs of 2x7, 2x6"),
    ],
)
def test_wrong_sizes_are_refused(tmp_path, settings, message):
    assert message in refusal(saved(tmp_path, parsed(OPEN)), *settings)


def test_a_size_that_a_fixed_reshape_forbids_is_refused(tmp_path):
    graph = parsed("(float[1, 6] x) => () <int64[2] to = {2, 3}> { y = Reshape(x, to) }")
    assert "set sizes that the model was exported for" in refusal(saved(tmp_path, graph), "x=2x6")


def test_a_truncated_file_is_refused(tmp_path):
    path = saved(tmp_path, parsed(OPEN))
    path.write_bytes(path.read_bytes()[:40])
    assert "cut short" in refusal(path)


def test_external_weights_are_not_read(tmp_path):
    graph = parsed("(float[2, 6] x) => () { y = MatMul(x, weight) }")
    weight = graph.graph.initializer.add(name="weight", dims=[6, 3], data_type=1, data_location=1)
    weight.external_data.add(key="location", value="absent.bin")
    assert cases_of(imported(saved(tmp_path, graph))) == [
        "FullyConnected(data=2x6,num_hidden=3,no_bias=true)/float32"
    ]


def test_small_external_constants_are_read(tmp_path):
    graph = parsed("(float[2, 6] x) => () { flat = Reshape(x, to) y = Relu(flat) }")
    graph.graph.initializer.append(onnx.numpy_helper.from_array(numpy.array([12]), "to"))
    onnx.save(graph, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    assert cases_of(imported(tmp_path / "model.onnx")) == ["relu(data=12)/float32"]


@pytest.mark.parametrize("opset", [17, 23])
def test_no_pooling_window_starts_in_the_padding(tmp_path, opset):
    window = "kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1"
    graph = f"(float[1, 1, 5, 5] x) => () {{ pooled = MaxPool<{window}>(x) y = Relu(pooled) }}"
    cases = cases_of(imported(saved(tmp_path, parsed(graph, opset))))
    assert [output_shape(result) for result in results(cases).values()] == 2 * [[1, 1, 3, 3]]


def test_a_cache_may_be_empty(tmp_path):
    graph = parsed(
        """(float[2, past, 4] old, float[2, 3, 4] x) => () {
            turned = Neg(old) whole = Concat<axis = 1>(turned, x) y = Relu(whole) }"""
    )
    assert cases_of(imported(saved(tmp_path, graph), "past=0")) == [
        "concat(arg0=2x3x4,num_args=1,dim=1)/float32",
        "relu(data=2x3x4)/float32",
    ]


ATTENTION = "scaled_dot_product_attention"
# ONNX Runtime's own nodes, the operators that they must become, and the shape of the output.
FUSED = {
    "Gelu(x)": ("gelu", "2x3x16"),
    "FastGelu(x, row)": ("broadcast_add gelu", "2x3x16"),
    "SkipLayerNormalization(x, x, row, row, row)": (
        "elemwise_add broadcast_add LayerNorm",
        "2x3x16",
    ),
    "SkipSimplifiedLayerNormalization(x, x, row)": ("elemwise_add rms_norm", "2x3x16"),
    'EmbedLayerNormalization(ids, "", w, w, "", row, row)': (
        "Embedding Embedding elemwise_add LayerNorm",
        "2x3x48",
    ),
    "FusedMatMul<transB = 1>(x, x)": ("batch_dot", "2x3x3"),
    "RotaryEmbedding(x, ids, angles, angles)": ("rope", "2x3x16"),
    'Attention<num_heads = 4>(x, w, "", ids)': (f"FullyConnected {ATTENTION}", "2x3x16"),
    "MultiHeadAttention<num_heads = 4, unidirectional = 1>(x, x, x)": (ATTENTION, "2x3x16"),
    "GroupQueryAttention<num_heads = 4, kv_num_heads = 2, do_rotary = 1>"
    "(x, narrow, narrow, past, past, ids, ids, angles, angles)": (
        f"rope rope concat concat {ATTENTION}",
        "2x3x16",
    ),
}


@pytest.mark.parametrize("node", FUSED)
def test_fused_nodes_are_mapped_and_so_are_those_behind_them(tmp_path, node):
    graph = parsed(
        f"""(float[2, 3, 16] x, float[16] row, float[16, 48] w, int32[2, 3] ids, float[9, 2] angles,
            float[2, 3, 8] narrow, float[2, 2, 5, 4] past) => () {{
            fused = com.microsoft.{node} y = Relu(fused) }}"""
    )
    *cases, last = cases_of(imported(saved(tmp_path, graph)))
    operators, shape = FUSED[node]
    assert " ".join(case.partition("(")[0] for case in cases) == operators
    assert last == f"relu(data={shape})/float32"
    assert results(cases)


def test_the_nodes_behind_a_simplified_norm_are_mapped(tmp_path):
    nodes = "normed = SimplifiedLayerNormalization(x, row) y = Relu(normed)"
    graph = parsed(f"(float[2, 6] x, float[6] row) => () {{ {nodes} }}")
    assert cases_of(imported(saved(tmp_path, graph)))[1] == "relu(data=2x6)/float32"


def test_an_old_softmax_spans_the_last_axes(tmp_path):
    graph = parsed("(float[2, 3, 4] x) => () { y = Softmax(x) }", opset=11)
    assert cases_of(imported(saved(tmp_path, graph))) == ["softmax(data=2x12,axis=-1)/float32"]


def test_only_stated_shapes_are_known_behind_an_unknown_operator(tmp_path):
    graph = parsed(
        """(float[n, 6] x) => () <float[n, 3] stated> {
            stated = other.Thing(x) a = Relu(stated) unstated = other.Thing(x) b = Relu(unstated) }"""
    )
    calls = imported(saved(tmp_path, graph), "n=2")["calls"]
    assert [call["cases"] for call in calls] == [[], ["relu(data=2x3)/float32"], [], []]
    assert "unknown operator" in calls[3]["reason"]
