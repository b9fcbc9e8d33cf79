from operator_cases import Call, cases


@cases("GroupNorm")
def group_norm(draw):
    params = draw.some(num_groups=[2, 3], eps=[0.25], output_mean_var=[True])
    groups = params.get("num_groups", 1)
    data = draw.normal((draw.integer(1, 3), groups * draw.integer(1, 3), *draw.shape(1, 3, 3)))
    return Call([data, draw.normal(groups), draw.normal(groups)], params, heads=1)


@cases("InstanceNorm")
def instance_norm(draw):
    data = draw.normal(draw.shape(2, 2) + draw.shape(1, 3, 3))
    vectors = [draw.normal(data.shape[1]) for _ in range(2)]
    return Call([data, *vectors], draw.some(eps=[0.25]))


@cases("L2Normalization")
def l2_normalization(draw):
    params = draw.some(mode=["instance", "channel", "spatial"], eps=[0.5])
    return Call([draw.normal(draw.shape(3 if "mode" in params else 2, 5, 2))], params)


@cases("LRN")
def lrn(draw):
    params = draw.some(alpha=[0.5, 2], beta=[0.25, 0.75, 2], knorm=[1, 3])
    return Call([draw.normal(draw.shape(4, 4))], params | {"nsize": draw.choice(1, 3, 5, 9)})
