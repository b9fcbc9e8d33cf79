import numpy as np

from operator_cases import Call, cases


def images(draw, smallest=2, largest=9):
    return draw.normal(
        (draw.integer(1, 3), draw.choice(1, 3, 18), *draw.shape(2, 2, smallest, largest))
    )


@cases("BilinearSampler")
def sampler(draw):
    data = images(draw)
    grid = draw.uniform((len(data), 2, *draw.shape(2, 2)), -1.5, 1.5)
    return Call([data, grid], draw.some(cudnn_off=[True]))


@cases("GridGenerator")
def grid_generator(draw):
    size = draw.shape(2, 2, 2)
    if draw.seed % 2:
        return Call([draw.normal((2, 2, *size))], {"transform_type": "warp"})
    return Call([draw.normal((3, 6))], {"transform_type": "affine", "target_shape": size})


@cases("SpatialTransformer")
def spatial_transformer(draw):
    data = images(draw)
    params = {"transform_type": "affine", "sampler_type": "bilinear"}
    params["target_shape"] = draw.shape(2, 2, 2)
    return Call([data, draw.uniform((len(data), 6), -1, 1)], params)


@cases("Correlation")
def correlation(draw):
    params = draw.some(
        kernel_size=[1, 3],
        max_displacement=[0, 2, 3],
        stride1=[2, 3],
        stride2=[1, 2],
        pad_size=[1, 4],
        is_multiply=[False, True],
    )
    data = images(draw, 9, 20)
    return Call([data, draw.normal(data.shape)], params)


@cases("UpSampling")
def nearest(draw):
    params = {"scale": draw.integer(1, 3), "sample_type": "nearest"}
    params |= draw.some(multi_input_mode=["concat", "sum"], workspace=[8])
    inputs = []
    for factor in [2, 1, 2 * params["scale"]][: draw.integer(1, 3)]:
        channels = 3 if params.get("multi_input_mode") == "sum" else draw.integer(1, 3)
        inputs.append(draw.normal((2, channels, 2 * factor, 3 * factor)))
    return Call(inputs, params)


@cases("UpSampling")
def bilinear(draw):
    data, scale = images(draw), draw.integer(1, 4)
    channels, kernel = data.shape[1], 2 * scale - scale % 2
    params = {"scale": scale, "sample_type": "bilinear", "num_filter": channels}
    return Call([data, draw.normal((channels, 1, kernel, kernel))], params)


@cases("ROIPooling", "_contrib_ROIAlign")
def regions(draw):
    params = {"pooled_size": draw.shape(2, 2, 1, 7), "spatial_scale": draw.choice(1, 0.5, 0.7)}
    data = images(draw, 4, 20)
    if draw.op != "ROIPooling":
        params |= draw.some(sample_ratio=[0, 1, 3], position_sensitive=[True], aligned=[True])
    if params.get("position_sensitive"):
        data = draw.normal((len(data), 2 * np.prod(params["pooled_size"]), *data.shape[2:]))
    corners = draw.uniform((8, 2), -4, 12)
    sizes = draw.uniform((8, 2), 0.1 if params.get("aligned") else -2, 16)
    rois = np.hstack([draw.integers((8, 1), 0, len(data) - 1), corners, corners + sizes])
    return Call([data, rois], params)


@cases("_contrib_AdaptiveAvgPooling2D")
def adaptive_pooling(draw):
    return Call([images(draw, 1, 20)], draw.some(output_size=[draw.shape(1, 2, 1, 9)]))


@cases("_contrib_BilinearResize2D")
def resize(draw):
    data = images(draw, 5, 20)
    scales = {"scale_height": draw.choice(0.7, 1.5, 2), "scale_width": draw.choice(0.5, 1.3, 3)}
    params = [
        {"height": draw.integer(2, 40), "width": draw.integer(2, 40)},
        scales,
        scales | {"mode": "odd_scale"},
        {"mode": "like"},
        {"mode": "to_even_down"},
        {"mode": "to_even_up"},
        {"mode": "to_odd_down"},
        {"mode": "to_odd_up"},
    ][draw.seed % 8] | draw.some(align_corners=[False])
    # MXNet writes past the gradient of `like` if that has fewer planes than the data.
    like = draw.normal(data.shape[:2] + draw.shape(2, 2, 2, 30))
    return Call([data, like] if params.get("mode") == "like" else [data], params)
