from functools import partial

import numpy as np

from operator_cases import Call, cases


def near(dtype, ours, theirs):
    """A gradient that is 0 but for rounding, as with one visible key, has no relative error."""
    results = [ours.outputs + ours.gradients, theirs.outputs + theirs.gradients]
    for got, expected in zip(*results, strict=True):
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        tolerance = 2e-5 if dtype == "float32" else 1e-12
        assert abs(got - expected).max() <= tolerance * max(1, abs(expected).max())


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

    check = partial(near, dtype)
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


@cases("fused_add_rms_norm")
def fused_add_rms_norm(draw):
    shape, dtype = draw.shape(smallest=3), draw.choice("float32", "float64")
    params = draw.some(eps=[1e-5, 0.5], no_weight=[True, False])
    weights = [] if params.get("no_weight") else [draw.normal(shape[-1:], dtype)]

    def peer(torch, data, residual, weight=None):
        total = data + residual
        return torch.nn.functional.rms_norm(total, shape[-1:], weight, params.get("eps")), total

    inputs = [draw.normal(shape, dtype), draw.normal(shape, dtype), *weights]
    return Call(inputs, params, torch=peer, wrt=draw.choice(None, None, [1]))


def windowed(torch, q, k, v, params):
    """One sequence, from the definition. The last query stands at the last key."""
    before, after = params.get("window_size", (-1, -1))
    distance = torch.arange(len(k)) - torch.arange(len(k) - len(q), len(k))[:, None]
    hidden = (distance < -before) & (before >= 0) | (distance > after) & (after >= 0)
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = torch.einsum("ihd,jhd->hij", q, k) * params.get("scale", q.shape[2] ** -0.5)
    weights = scores.masked_fill(hidden, -1e30).softmax(2) * ~hidden
    return torch.einsum("hij,jhd->ihd", weights, v)


@cases("varlen_attn", "paged_attention")
def packed_attention(draw):
    dtype = draw.choice("float32", "float32", "float64")
    windows = [(-1, 0), (0, 0), (5, 0), (100, 3), (-1, 70), (2, -1)]
    params = {"enable_gqa": True, **draw.some(scale=[0.125], window_size=windows)}
    count, heads, group = draw.choice(1, 3, 9), draw.integer(1, 3), draw.integer(1, 3)
    depth, value_depth = draw.integer(2, 40), draw.integer(2, 40)
    queries = [draw.choice(0, 1, 1, 2, 33, 150) for _ in range(count - 1)] + [draw.choice(1, 70)]
    keys = [draw.choice(0, 3, 70, 300) for _ in range(count - 1)] + [draw.choice(3, 300)]
    starts, key_starts = (np.cumsum([0, *each], dtype="int32") for each in (queries, keys))
    if draw.op == "varlen_attn":
        tokens, indices = (sum(keys) + 2,), [key_starts]
    else:
        size = draw.choice(1, 7, 16, 128)
        width = -(-max(keys) // size)
        table = draw.rng.permutation(count * width).reshape(count, width).astype("int32")
        tokens, indices = (count * width, size), [np.array(keys, "int32"), table]
    inputs = [
        draw.normal((sum(queries), heads * group, depth), dtype),
        draw.normal((*tokens, heads, depth), dtype),
        draw.normal((*tokens, heads, value_depth), dtype),
    ]

    def peer(torch, q, k, v, _starts, _lengths, pages=None):
        def own(x, i):
            rest = x[key_starts[i] :] if pages is None else x[pages[i].long()].flatten(0, 1)
            return rest[: keys[i]]

        parts = enumerate(q.split(queries))
        return torch.cat([windowed(torch, x, own(k, i), own(v, i), params) for i, x in parts])

    return Call([*inputs, starts, *indices], params, torch=peer, check=partial(near, dtype))
