"""The integer codes, against PyTorch's own kernels. NumPy cannot hold float8, which
test_sides.py compares."""

import numpy as np

from operator_cases import Call, cases

RANGES = {"int8": (-128, 127), "int4": (-8, 7)}


def packed(codes):
    """From 0 to 15, in pairs."""
    return codes[..., 0::2] + 16 * codes[..., 1::2]


def encoded(torch, values, scales, kind):
    scales = scales.view(-1).double()
    zeros = torch.zeros(len(scales), dtype=torch.long)
    codes = torch.quantize_per_channel(values.view(len(scales), -1), scales, zeros, 0, torch.qint8)
    codes = codes.int_repr().view(values.shape).clamp(*RANGES[kind])
    return codes if kind == "int8" else packed((codes + 8).byte())


def groups(draw):
    rows, count, size = draw.shape(0, 2), draw.integer(1, 3), 2 * draw.integer(1, 20)
    return (*rows, count * size), (*rows, count), draw.choice(*RANGES)


@cases("quantize")
def quantize(draw):
    """Eighths over a power of 2, so that there are exact ties."""
    shape, scale_shape, kind = groups(draw)
    scales = 2 ** draw.integers(draw.choice(scale_shape, (1,)), -4, 1)
    inputs = [draw.integers(shape, -100, 100) / 8, scales]
    return Call(inputs, {"format": kind}, torch=lambda torch, *x: encoded(torch, *x, kind))


@cases("dynamic_quantize")
def dynamic_quantize(draw):
    shape, scale_shape, kind = groups(draw)

    def peer(torch, values):
        scales = values.view(*scale_shape, -1).abs().amax(-1) / RANGES[kind][1]
        return encoded(torch, values, scales, kind), scales

    params = {"format": kind, "group_size": shape[-1] // scale_shape[-1]}
    return Call([draw.normal(shape)], params, torch=peer)


@cases("dequantize")
def dequantize(draw):
    shape, scale_shape, kind = groups(draw)
    codes, scales = draw.integers(shape, *RANGES[kind], "int8"), draw.uniform(scale_shape, 1, 2)
    expected = codes * np.repeat(scales, shape[-1] // scale_shape[-1], -1)
    stored = codes if kind == "int8" else packed((codes + 8).astype("uint8"))
    return Call([stored, scales], numpy=lambda *_: expected)


def sizes(draw):
    return draw.choice(1, 3, 20), 16 * draw.integer(1, 6), 128 * draw.integer(1, 3)


@cases("scaled_mm")
def scaled_mm(draw):
    (m, n, k), has_bias = sizes(draw), draw.choice(True, False)
    codes = [draw.integers((rows, k), -128, 127, "int8") for rows in (m, n)]
    scales = [draw.uniform((draw.choice(1, rows), 1), 0.01, 0.02) for rows in (m, n)]

    def peer(torch, a, b, of_a, of_b, bias=0):
        return torch._int_mm(a, b.T) * of_a * of_b.T + bias

    inputs = [*codes, *scales, *([draw.normal(n)] * has_bias)]
    return Call(inputs, {"out_dtype": "float32", "use_bias": has_bias}, torch=peer)


@cases("weight_int8pack_mm")
def int8_weight(draw):
    m, n, k = sizes(draw)
    inputs = [draw.normal((m, k)), draw.integers((n, k), -128, 127, "int8"), draw.normal(n)]
    return Call(inputs, torch=lambda torch, *x: torch._weight_int8pack_mm(*x))


@cases("weight_int4pack_mm")
def int4_weight(draw):
    (m, n, k), size = sizes(draw), draw.choice(32, 64, 128)
    codes = draw.integers((n, k), 0, 15, "uint8")
    factors = [draw.normal((n, k // size)) for _ in range(draw.integer(1, 2))]

    def peer(torch, x, _weight, scales, zeros=None):
        weight = torch._convert_weight_to_int4pack_for_cpu(torch.tensor(codes).int(), 1)
        both = torch.stack([scales.T, 0 * scales.T if zeros is None else zeros.T], -1)
        return torch._weight_int4pack_mm_for_cpu(x, weight, size, both)

    params = {"group_size": size, "use_zeros": len(factors) == 2}
    return Call([draw.normal((m, k)), packed(codes), *factors], params, torch=peer)
