import numpy as np

from operator_cases import Call, cases

NORMALIZATIONS = ["null", "batch", "valid"]


@cases("SoftmaxOutput", "Softmax")
def softmax_output(draw):
    params = draw.some(
        grad_scale=[0.5],
        ignore_label=[0, 1],
        use_ignore=[False, True],
        normalization=NORMALIZATIONS,
        multi_output=[False, True],
        preserve_shape=[False, True],
    )
    keeps_axes = params.get("multi_output") or params.get("preserve_shape")
    data = draw.normal(draw.shape(2, 4 if keeps_axes else 2, smallest=2))
    axis = 1 if params.get("multi_output") else -1
    if not params.get("multi_output"):
        params |= draw.some(smooth_alpha=[0.25])
    label = draw.integers(data.sum(axis).shape, -1, data.shape[axis] - 1)
    return Call([data, label], params, wrt=[0])


@cases("SoftmaxOutput")
def probabilities(draw):
    data = draw.normal(draw.shape())
    params = draw.some(grad_scale=[3], normalization=NORMALIZATIONS)
    return Call([data, draw.uniform(data.shape, 0, 1)], params, wrt=[0])


@cases("SoftmaxOutput")
def weighted(draw):
    data = draw.normal(draw.shape(2, 2))
    label = draw.integers(len(data), 0, data.shape[1] - 1)

    def with_the_slope_of_cross_entropy(torch, x, classes):
        y = torch.softmax(x, 1).detach()
        return y + (x - x.detach()) * (y - torch.eye(x.shape[1])[classes.long()])

    return Call([data, label], {"out_grad": True}, wrt=[0], torch=with_the_slope_of_cross_entropy)


@cases("SoftmaxActivation")
def softmax_activation(draw):
    params = draw.some(mode=["instance", "channel"])
    shape = draw.shape(3, 4) if params.get("mode") == "channel" else draw.shape(2, 2)
    return Call([draw.normal(shape)], params)


@cases("SoftmaxActivation")
def last_of_many_axes(draw):
    return Call([draw.normal(draw.shape(3, 4))], torch=lambda torch, x: torch.softmax(x, -1))


@cases("softmax_cross_entropy", "SVMOutput")
def classes(draw):
    data = draw.normal(draw.shape(2, 2, largest=20), draw.choice("float32", "float64"))
    label = draw.integers(len(data), 0, data.shape[1] - 1, data.dtype)
    params = draw.some(margin=[0.5], regularization_coefficient=[0.25], use_linear=[False, True])
    return Call([data, label], params if draw.op == "SVMOutput" else {}, wrt=[0])


@cases("LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput")
def regression(draw):
    shape = draw.shape()
    return Call([draw.normal(shape), draw.normal(shape)], draw.some(grad_scale=[0.5, 3]))


@cases("make_loss", "MakeLoss", "smooth_l1")
def elementwise(draw):
    options = {
        "MakeLoss": {"grad_scale": [3], "valid_thresh": [0.5, 9], "normalization": NORMALIZATIONS},
        "smooth_l1": {"scalar": [0.5, 2]},
    }
    return Call([draw.normal(draw.shape())], draw.some(**options.get(draw.op, {})))


@cases("IdentityAttachKLSparseReg")
def sparseness(draw):
    data = draw.uniform(draw.shape(2, 2), 0.1, 0.9)
    params = draw.some(sparseness_target=[0.25], penalty=[0.5], momentum=[0.5])
    return Call([data, draw.uniform(data.shape[1], 0.1, 0.9)], params, wrt=[0])


@cases("CTCLoss", "ctc_loss", "_contrib_CTCLoss")
def ctc(draw):
    batch, count, width = (draw.integer(low, 9) for low in (1, 3, 1))
    frames = 2 * width + draw.integer(0, 4)
    params = draw.some(
        use_data_lengths=[False, True],
        use_label_lengths=[False, True],
        blank_label=["first", "last"],
    )
    first = 0 if params.get("blank_label") == "last" else 1
    label = draw.integers((batch, width), first, count - 2 + first)
    lengths = draw.integers(batch, 1, width)
    inputs = [draw.normal((frames, batch, count)), label]
    if params.get("use_data_lengths"):
        inputs.append(draw.integers(batch, 2 * width - 1, frames))
    if params.get("use_label_lengths"):
        inputs.append(lengths)
    else:
        label[np.arange(width) >= lengths[:, None]] = first - 1
    return Call(inputs, params, wrt=[0])


@cases("CTCLoss")
def long_and_empty_labels(draw):
    """MXNet may leave the loss of an empty label unwritten."""
    data = draw.normal((draw.integer(60, 120), 3, 7), "float64")
    sizes = [0, draw.integer(1, 29), 30]

    def loss(torch, x, label, lengths):
        arguments = (x.log_softmax(2), label, [len(x)] * 3, lengths.tolist())
        return torch.nn.functional.ctc_loss(*arguments, reduction="none")

    inputs = [data, draw.integers((3, 30), 1, 6, "int64"), np.array(sizes)]
    return Call(inputs, {"use_label_lengths": True}, wrt=[0], torch=loss)
