"""Programs on the C API, each of which must give the same answer from either library."""

import ctypes
import threading
from ctypes import byref, c_bool, c_int, c_void_p

import numpy as np

from driver import DTYPES, LibraryError, array_of, handles


def failure(action):
    """Whether it fails, with a message."""
    try:
        action()
    except LibraryError as error:
        return bool(str(error))
    return False


def arrays(library):
    answers = []
    for dtype in DTYPES:
        array = library.array(np.arange(6).reshape(2, 3).astype(dtype))
        device, index = c_int(), c_int()
        library.call("MXNDArrayGetContext", array, byref(device), byref(index))
        storage = library.get(c_int, "MXNDArrayGetStorageType", array)
        answers.append((library.values(array), device.value, index.value, storage))
    sizes = array_of(ctypes.c_int64, [3, 5])
    wide = library.owned(library.get(c_void_p, "MXNDArrayCreateEx64", sizes, 2, 1, 0, 0, 4))
    data = c_void_p(np.zeros(64).ctypes.data)
    wrong_size = failure(
        lambda: library.call("MXNDArraySyncCopyFromCPU", wide, data, ctypes.c_size_t(14))
    )
    return answers, library.shape(wide), wrong_size


def dlpack(library):
    source = library.array(np.float32([1, 2]))
    library.call("MXNDArrayWaitToRead", source)
    tensor = c_void_p(library.get(c_void_p, "MXNDArrayToDLPack", source))
    shared = library.owned(library.get(c_void_p, "MXNDArrayFromDLPackEx", tensor, c_bool(False)))
    library.invoke("negative", [source], out=[source])
    library.call("MXNDArrayWaitAll")
    return library.values(shared)


def numpy_shapes(library):
    none = library.owned(library.get(c_void_p, "MXNDArrayCreateNone"))
    legacy = library.shape(none)
    with library.setting("MXSetIsNumpyShape", 1):
        scalar, empty = library.array(np.float32(2)), library.empty((0, 3))
        results = [library.invoke("square", [x])[0] for x in (scalar, empty)]
        results += library.invoke("_zeros", [], {"shape": (2, 0)})
        return (
            legacy,
            library.shape(none),
            library.get(c_int, "MXIsNumpyShape"),
            [*map(library.values, results)],
        )


def invocation(library):
    x = library.array(np.arange(32, dtype="float32").reshape(1, 2, 4, 4))
    spellings = [
        {"kernel": "(3, 3)", "pad": "[1,1]", "count_include_pad": "False", "pool_type": "avg"},
        {"kernel": "(2L,2L)", "stride": "(2, 2,)", "layout": "None", "global_pool": "0"},
    ]
    results = [library.invoke("Pooling", [x], params)[0] for params in spellings]
    results += library.invoke("sum", [x], {"axis": "None", "keepdims": "True"})
    results += library.invoke("moments", [x], {"axes": "(2,3)"})
    results += library.invoke(
        "split", [x], {"num_outputs": 2}, [library.empty((1, 1, 4, 4)) for _ in "ab"]
    )
    results += library.invoke(
        "_plus", [x, x], out=[library.owned(library.get(c_void_p, "MXNDArrayCreateNone"))]
    )
    results += library.invoke("_mul_scalar", [x], {"scalar": "1e-1"}, [x])
    faults = [
        lambda: library.operator("no_such_operator"),
        lambda: library.invoke("sum", [x], {"axsi": 0}),
        lambda: library.invoke("sum", [x], {"axis": 9}),
        lambda: library.invoke("elemwise_add", [x]),
        lambda: library.invoke("elemwise_add", [x, library.empty((3,))]),
        lambda: library.invoke("relu", [x], out=[library.empty((3,))]),
    ]
    return [*map(library.values, results)], [*map(failure, faults)]


def autograd(library):
    x, y, z = (library.array(np.float32(v)) for v in ([1, 2], [3, 4], [5, 6]))
    for variable, request in ((x, 1), (y, 3), (z, 0)):
        library.mark(variable, request)
    with library.mode(recording=True, training=False):
        modes = [library.get(c_bool, f"MXAutogradIs{mode}") for mode in ("Recording", "Training")]
        product = library.invoke("elemwise_mul", [x, y])[0]
        head = library.invoke(
            "add_n", [product, library.invoke("square", [x])[0], z], {"num_args": 3}
        )[0]
    library.backward([head], retain=True)
    weights = library.array(np.float32([10, 100]))
    library.backward([head, product], [weights, None], retain=True)
    kept = [library.values(library.gradient(variable)) for variable in (x, y, z)]
    returned = library.backward([head], variables=[y, x])
    unrecorded = failure(lambda: library.backward([weights]))
    return modes, kept, [*map(library.values, returned)], library.gradient(weights), unrecorded


def small_net(library):
    conv = library.node(
        "Convolution", "conv", library.variable("data"), params={"kernel": (3, 3), "num_filter": 4}
    )
    act = library.node("Activation", "act", conv, params={"act_type": "tanh"})
    norm = library.node("BatchNorm", "norm", data=act, params={"fix_gamma": False})
    dense = library.node(
        "FullyConnected", "dense", weight=library.variable("w"), data=norm, params={"num_hidden": 3}
    )
    return library.group(library.node("relu", "out", dense), norm)


def symbols(library):
    net = small_net(library)
    again = library.from_json(library.to_json(net))
    internals = library.symbol("MXSymbolGetInternals", net)
    lists = ("MXSymbolListArguments", "MXSymbolListAuxiliaryStates", "MXSymbolListOutputs")
    composed = library.symbol("MXSymbolCopy", library.node("relu", "r", library.variable("v")))
    inner = library.node("elemwise_add", "sum", library.variable("a"), library.variable("b"))
    library.call(
        "MXSymbolCompose", composed, b"top", 1, array_of(ctypes.c_char_p, [b"v"]), handles([inner])
    )
    return (
        [
            library.names(name, symbol)
            for name in lists
            for symbol in (net, again, internals, composed)
        ],
        library.input_names(net),
        library.infer_shapes(net, data=(2, 3, 8, 8)),
        library.infer_shapes(composed, b=(5, 2)),
        library.infer_shapes(net)[3],
        failure(lambda: library.infer_shapes(net, data=(2, 3, 8, 8), w=(3, 3))),
    )


def small_net_json(library):
    return library.to_json(small_net(library))


def draw_inputs(library, symbol, shapes, given=None, dtype="float32"):
    """Weights of a size that keeps a deep network's values near 1."""
    arguments, _, states, complete = library.infer_shapes(symbol, **shapes)
    assert complete
    names = library.names("MXSymbolListArguments", symbol) + library.names(
        "MXSymbolListAuxiliaryStates", symbol
    )
    # With He's scale, a deep transformer makes all tokens alike, and its attention has no gradient.
    gain = 0.3 if any("attention" in name for name in names) else 2
    rng, inputs = np.random.default_rng(3), {}
    for name, shape in zip(names, arguments + states):
        if name.endswith(("gamma", "var")):
            inputs[name] = rng.uniform(0.5, 1.5, shape)
        else:
            spread = (
                1
                if name in shapes
                else (gain / np.prod(shape[1:])) ** 0.5
                if shape[1:]
                else gain / 20
            )
            inputs[name] = spread * rng.standard_normal(shape, "float32")
    inputs |= given or {}
    return {name: library.array(inputs[name].astype(dtype)) for name in library.input_names(symbol)}


def run_graph(library, text, shapes, flags, training, given=None, dtype="float32"):
    """Inference; then a recorded pass, and the gradients of all inputs but those that are given."""
    symbol = library.from_json(text)
    inputs = draw_inputs(library, symbol, shapes, given, dtype)
    op = library.cached_op(symbol, **flags)
    answers = {"inferred": [*map(library.values, library.invoke_cached(op, [*inputs.values()]))]}
    states = library.names("MXSymbolListAuxiliaryStates", symbol)
    variables = [name for name in inputs if name not in states and name not in (given or {})]
    for name in variables:
        library.mark(inputs[name])
    with library.mode(recording=True, training=training):
        outputs = library.invoke_cached(op, [*inputs.values()])
    answers["recorded"] = [*map(library.values, outputs)]
    rng = np.random.default_rng(4)
    heads = [
        library.array(rng.standard_normal(y.shape).astype(y.dtype)) for y in answers["recorded"]
    ]
    library.backward(outputs, heads, training=training)
    answers |= {
        f"gradient of {name}": library.values(library.gradient(inputs[name])) for name in variables
    }
    return answers | {name: library.values(inputs[name]) for name in states}


def hooks(library, monitor_all):
    dense = library.node("FullyConnected", "dense", library.variable("x"), params={"num_hidden": 2})
    # MXNet numbers the operands of many operators here, but this one's it names.
    net = library.node("FullyConnected", "top", dense, params={"num_hidden": 1})
    op, seen = library.cached_op(net), []
    library.hook(op, lambda *call: seen.append(call), monitor_all)
    library.invoke_cached(op, [*draw_inputs(library, net, {"x": (3, 4)}).values()])
    return [(name, by, library.values(array)) for name, by, array in seen]


def threads(library):
    net = library.node(
        "tanh",
        "y",
        library.node("FullyConnected", "dense", library.variable("x"), params={"num_hidden": 8}),
    )
    op = library.cached_op(
        net, thread_safe=True, static_alloc=True, data_indices=[0], param_indices=[1, 2]
    )
    _, *weights = draw_inputs(library, net, {"x": (4, 8)}).values()
    results = [None] * 4

    def work(index):
        x = library.array(np.full((4, 8), index, "float32"))
        for _ in range(20):
            [x] = library.invoke_cached(op, [x, *weights])
        results[index] = library.values(x)

    workers = [threading.Thread(target=work, args=(i,)) for i in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        for worker in workers:
            step(worker)
    assert all(result is not None for result in results)
    return results, failure(lambda: library.cached_op(net, no_such_flag=1))
