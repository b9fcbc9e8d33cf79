from operator_cases import Call, cases


def attention_call(draw, params, mask_dtype=None):
    dtype = draw.choice("float32", "float32", "float64")
    params |= draw.some(scale=[0.125, 0.5], enable_gqa=[True, False], dropout_p=[0.0])
    batch, heads = draw.shape(0, 2, largest=2), draw.integer(1, 3)
    group = draw.integer(1, 4) if params.get("enable_gqa") else 1
    queries, keys = draw.choice(1, 2, 33, 150), draw.choice(3, 70, 200)
    depth, value_depth = draw.integer(2, 40), draw.integer(2, 40)
    inputs = [
        draw.normal((*batch, heads * group, queries, depth), dtype),
        draw.normal((*batch, heads, keys, depth), dtype),
        draw.normal((*batch, heads, keys, value_depth), dtype),
    ]
    if mask_dtype:
        scores = (*batch, heads * group, queries)
        shape = [draw.choice(1, size) for size in scores[-draw.integer(1, len(scores)) :]] + [keys]
        mask = draw.normal(shape, dtype)
        inputs.append(mask > -0.3 if mask_dtype == "bool" else mask)

    def peer(torch, *tensors):
        return torch.nn.functional.scaled_dot_product_attention(*tensors, **params)

    def check(ours, theirs):
        """A gradient that is 0 but for rounding, as with one visible key, has no relative error."""
        for got, expected in zip(ours.outputs + ours.gradients, theirs.outputs + theirs.gradients):
            assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
            tolerance = 2e-5 if dtype == "float32" else 1e-12
            assert abs(got - expected).max() <= tolerance * max(1, abs(expected).max())

    return Call(inputs, {**params, "use_attn_mask": bool(mask_dtype)}, torch=peer, check=check)


@cases("scaled_dot_product_attention")
def attention(draw):
    return attention_call(draw, draw.some(is_causal=[True, True, False]))


@cases("scaled_dot_product_attention")
def masked_attention(draw):
    return attention_call(draw, {}, draw.choice("bool", "floating"))


@cases("rms_norm")
def rms_norm(draw):
    # Small values, so that the default eps matters.
    data = draw.normal(draw.shape(smallest=3), draw.choice("float32", "float64"))
    data *= draw.choice(1, 1e-3)
    axes = data.shape[-draw.integer(1, data.ndim) :]
    params = draw.some(normalized_shape=[axes], eps=[1e-5, 0.5], no_weight=[True, False])
    shape = params.get("normalized_shape", data.shape[-1:])
    weights = [] if params.get("no_weight") else [draw.normal(shape, data.dtype)]

    def peer(torch, data, weight=None):
        return torch.nn.functional.rms_norm(data, shape, weight, params.get("eps"))

    return Call([data, *weights], params, torch=peer)


@cases("rope")
def rope(draw):
    """A rotation is a product of complex numbers."""
    pairs = draw.integer(1, 20)
    rows = draw.shape(most=3)
    data = draw.normal((*rows, 2 * pairs + draw.choice(0, 0, 3)), draw.choice("float32", "float64"))
    table = [draw.choice(1, size, size) for size in rows[-draw.integer(1, len(rows)) :]] + [pairs]
    params = draw.some(interleaved=[True, False])

    def peer(torch, data, cos, sin):
        shape, axis = ((pairs, 2), -1) if params.get("interleaved") else ((2, pairs), -2)
        parts = data[..., : 2 * pairs].unflatten(-1, shape).unbind(axis)
        turned = torch.complex(*parts) * torch.complex(cos, sin)
        turned = torch.stack([turned.real, turned.imag], axis).flatten(-2)
        return torch.cat([turned, data[..., 2 * pairs :]], -1)

    tables = [draw.uniform(table, -1, 1, data.dtype) for _ in range(2)]
    return Call([data, *tables], params, wrt=[0], torch=peer)
