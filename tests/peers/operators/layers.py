from operator_cases import Call, assert_agree, cases


@cases("FullyConnected")
def fully_connected(draw):
    dtype = draw.choice("float32", "float64")
    x = draw.normal(draw.shape(least=2), dtype)
    hidden = draw.integer(1, 9)
    params = {"num_hidden": hidden, **draw.some(no_bias=[True, False], flatten=[True, False])}
    features = x[0].size if params.get("flatten", True) else x.shape[-1]
    inputs = [x, draw.normal((hidden, features), dtype), draw.normal((hidden,), dtype)]
    return Call(inputs[:2] if params.get("no_bias") else inputs, params)


def layout(rank):
    return "NC" + "DHW"[-rank:]


@cases("Convolution")
def convolution(draw):
    rank, dtype = draw.seed % 3 + 1, draw.choice("float32", "float32", "float64")
    kernel = draw.shape(rank, rank, largest=3)
    params = draw.some(
        stride=[draw.shape(rank, rank, largest=3)],
        dilate=[draw.shape(rank, rank, largest=2)],
        pad=[draw.shape(rank, rank, 0, 2)],
        num_group=[2, 3],
        no_bias=[True, False],
        layout=[layout(rank), None],
        workspace=[256],
        cudnn_tune=["off"],
        cudnn_off=[True],
    )
    groups = params.get("num_group", 1)
    channels, filters = draw.integer(1, 3), groups * draw.integer(1, 3)
    x = draw.normal((draw.integer(1, 3), groups * channels, *draw.shape(rank, rank, 5, 9)), dtype)
    inputs = [x, draw.normal((filters, channels, *kernel), dtype), draw.normal((filters,), dtype)]
    params |= {"kernel": kernel, "num_filter": filters}
    return Call(inputs[:2] if params.get("no_bias") else inputs, params)


def pooling_call(draw, pool_type):
    rank, dtype = draw.integer(1, 3), draw.choice("float32", "float32", "float64")
    kernel = draw.shape(rank, rank, 2, 4)
    # No window is empty, since there the two differ by design.
    params = draw.some(
        stride=[tuple(draw.integer(1, size - 1) for size in kernel)],
        pad=[draw.shape(rank, rank, 0, 1)],
        pooling_convention=["valid", "full"],
        count_include_pad=[True, False, None],
        global_pool=[False, False, True],
        layout=[layout(rank), None, "N" + layout(rank)[2:] + "C"],
        cudnn_off=[True],
    )
    shape = draw.shape(rank + 2, rank + 2, 4, 7)
    if pool_type == "lp":
        x = draw.uniform(shape, 0.5, 2, dtype)
        return Call(
            [x], {"kernel": kernel, "pool_type": "lp", "p_value": draw.seed % 3 + 1, **params}
        )
    if pool_type != "max" or draw.seed:
        params["pool_type"] = pool_type
    return Call([draw.normal(shape, dtype)], {"kernel": kernel, **params})


@cases("Pooling")
def max_pooling(draw):
    return pooling_call(draw, "max")


@cases("Pooling")
def average_pooling(draw):
    return pooling_call(draw, "avg")


@cases("Pooling")
def sum_pooling(draw):
    return pooling_call(draw, "sum")


@cases("Pooling")
def lp_pooling(draw):
    return pooling_call(draw, "lp")


@cases("Pooling")
def same_pooling(draw):
    params = {"kernel": (draw.integer(1, 4),), "stride": (draw.integer(1, 3),), "pad": (0, 0, 0)}
    x = draw.normal(draw.shape(3, 3, 4, 9), "float64")
    return Call([x], {"pooling_convention": "same", **params})


@cases("BatchNorm")
def batch_norm(draw):
    dtype = draw.choice("float32", "float32", "float64")
    x = draw.normal(draw.shape(2, 5, smallest=3), dtype)
    params = draw.some(
        eps=[draw.real(1e-5, 0.1)],
        momentum=[draw.real(0.1, 0.9)],
        fix_gamma=[True, False],
        use_global_stats=[True, False],
        output_mean_var=[True, False],
        axis=[draw.axis(x)],
        cudnn_off=[True],
    )
    channels = (x.shape[params.get("axis", 1)],)
    vectors = [draw.uniform(channels, 0.5, 2, dtype) for _ in range(4)]
    training = draw.seed % 4 != 3

    def check(ours, theirs):
        theirs.inputs[1] = vectors[0]  # with fix_gamma, MXNet overwrites gamma with ones
        assert_agree(ours, theirs, 1e-4)

    return Call([x, *vectors], params, [0, 1, 2], heads=1, training=training, check=check)


@cases("LayerNorm")
def layer_norm(draw):
    x = draw.normal(draw.shape(smallest=3, largest=9), draw.choice("float32", "float64"))
    params = draw.some(
        axis=[draw.axis(x)], eps=[draw.real(1e-5, 0.1)], output_mean_var=[True, False]
    )
    vectors = [draw.normal((x.shape[params.get("axis", -1)],), x.dtype) for _ in range(2)]
    return Call([x, *vectors], params, heads=1)
