import numpy as np

from operator_cases import Call, assert_agree, cases


@cases("BatchNorm_v1", "CuDNNBatchNorm")
def batch_norm(draw):
    params = draw.some(
        eps=[0.25],
        momentum=[0.5],
        fix_gamma=[False, True],
        use_global_stats=[False, True],
        output_mean_var=[False, True],
    )
    data = draw.normal((draw.integer(4, 6), draw.integer(1, 5), *draw.choice((), (3, 4))))
    gamma, beta, mean, variance = (draw.uniform(data.shape[1], 0.5, 2) for _ in range(4))

    def check(ours, theirs):
        if params.get("fix_gamma", True):
            theirs.inputs[1] = gamma  # which MXNet overwrites
        assert_agree(ours, theirs)

    name = None if draw.op == "BatchNorm_v1" else "BatchNorm"
    if name:
        params.pop("output_mean_var", None)
    inputs = [data, gamma, beta, mean, variance]
    return Call(inputs, params, wrt=[0, 1, 2], heads=1, check=check, mxnet_op=name)


@cases("Convolution_v1")
def convolution(draw):
    params = draw.some(
        stride=[(2, 1), (2, 3)],
        dilate=[(2, 2), (1, 2)],
        pad=[(1, 1), (0, 2)],
        num_group=[2],
        no_bias=[True],
        layout=["NCHW"],
    )
    params |= {"kernel": draw.shape(2, 2, 1, 3), "num_filter": 4}
    weight = draw.normal((4, 6 // params.get("num_group", 1), *params["kernel"]))
    bias = [] if "no_bias" in params else [draw.normal(4)]
    # MXNet's old kernel gives a wrong gradient if it is both strided and dilated.
    name = "Convolution" if "stride" in params and "dilate" in params else None
    return Call(
        [draw.normal((2, 6, *draw.shape(2, 2, 5, 9))), weight, *bias], params, mxnet_op=name
    )


@cases("Pooling_v1")
def pooling(draw):
    params = draw.some(
        pool_type=["max", "avg", "sum"],
        pooling_convention=["valid", "full"],
        stride=[(2, 2), (1, 2)],
        pad=[(1, 1), (0, 1)],
        global_pool=[False, False, False, True],
    )
    # Few values, so that there are ties, and windows where the padding wins.
    data = np.round(draw.normal((2, 3, *draw.shape(2, 2, 3, 9))) - 1)
    return Call([data], params | {"kernel": draw.shape(2, 2, 2, 3)})
