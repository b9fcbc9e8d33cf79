import numpy as np

from operator_cases import Call, cases

FLOATS = ("float32", "float64")


def spread(draw, dtype=None):
    """Wide enough to reach the flat parts of the functions."""
    return draw.normal(draw.shape(), dtype or draw.choice(*FLOATS)) * draw.choice(1, 3)


@cases("relu", "sigmoid", "softsign", "_contrib_div_sqrt_dim")
def elementwise(draw):
    return Call([spread(draw)])


@cases("Activation")
def activation(draw):
    kinds = ["relu", "sigmoid", "softrelu", "softsign", "tanh", "log_sigmoid", "mish"]
    kind = kinds[draw.seed % len(kinds)]
    return Call([spread(draw)], {"act_type": kind}, torch=functional(kind))


@cases("hard_sigmoid")
def hard_sigmoid(draw):
    return Call([spread(draw)], draw.some(alpha=[0.5, -0.25, 0.0], beta=[0.125, 0.75]))


def functional(op, **params):
    name = {"log_sigmoid": "logsigmoid", "mish": "mish", "silu": "silu", "gelu": "gelu"}.get(op)
    return name and (lambda torch, x: getattr(torch.nn.functional, name)(x, **params))


@cases("log_sigmoid", "mish", "silu", "gelu")
def newer(draw):
    params = draw.some(approximate=["none", "tanh"]) if draw.op == "gelu" else {}
    return Call([spread(draw)], params, torch=functional(draw.op, **params))


@cases("swiglu")
def swiglu(draw):
    gate = spread(draw)
    up = draw.normal(gate.shape, gate.dtype)
    return Call([gate, up], torch=lambda torch, gate, up: torch.nn.functional.silu(gate) * up)


@cases("softmax", "log_softmax", "softmin")
def softmax(draw):
    data = draw.normal(draw.shape(smallest=2), draw.choice(*FLOATS))
    params = draw.some(axis=[draw.axis(data)], temperature=[0.5, 2.0], dtype=["float64"])
    return Call([data], params, tolerance=1e-4)


@cases("softmax")
def softmax_with_lengths(draw):
    data = draw.normal(draw.shape(least=2, smallest=2))
    axis = draw.integer(-1, data.ndim - 1)  # with lengths MXNet takes no other negative one
    lines = np.delete(data.shape, axis)
    lengths = draw.integers(lines, 1, data.shape[axis], draw.choice("int32", "int64"))
    return Call([data, lengths], {"axis": axis, "use_length": True, **draw.some(temperature=[2.0])})


@cases("masked_softmax", "masked_log_softmax")
def masked(draw):
    data = draw.normal(draw.shape(smallest=2), draw.choice(*FLOATS))
    mask = draw.uniform([draw.choice(1, size, size) for size in data.shape], 0, 1) < 0.7
    params = draw.some(axis=[draw.axis(data)], temperature=[0.5, -2.0], normalize=[True, False])

    def peer(torch, data, mask):
        scores = (data / params.get("temperature", 1)).masked_fill(~mask, -1e30)
        result = getattr(scores, draw.op.removeprefix("masked_"))(params.get("axis", -1))
        return result.masked_fill(~mask, -np.inf if "log" in draw.op else 0)

    return Call([data, mask], params, torch=peer)
