from functools import partial

import torch
import torch.nn.functional as F

from ..case import Case
from ..provider import Function, require
from ..torch_tensors import dtype_of
from .table import TABLE, Call, Tensor, add_plain, as_mask, converting, maps

ACTIVATIONS = {
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "softrelu": F.softplus,
    "softsign": F.softsign,
    "tanh": torch.tanh,
    "log_sigmoid": F.logsigmoid,
    "mish": F.mish,
}
add_plain({name: function for name, function in ACTIVATIONS.items() if name != "softrelu"})
add_plain({"silu": F.silu, "swiglu": lambda gate, up: F.silu(gate) * up})
TABLE["Activation"] = lambda case: ACTIVATIONS[case["act_type"]]
TABLE["gelu"] = lambda case: partial(F.gelu, approximate=case["approximate"])
TABLE["SoftmaxActivation"] = lambda case: partial(
    torch.softmax, dim=1 if case["mode"] == "channel" else -1
)


@maps("geglu")
def _geglu(case: Case) -> Function:
    gelu = partial(F.gelu, approximate=case["approximate"])
    return lambda gate, up: gelu(gate) * up


@maps("hard_sigmoid")
def _hard_sigmoid(case: Case) -> Function:
    alpha, beta = case["alpha"], case["beta"]
    if (alpha, beta) == (1 / 6, 0.5):
        return partial(F.hardsigmoid)
    return lambda x: (x * alpha).add_(beta).clamp_(0, 1)


@maps("LeakyReLU")
def _leaky_relu(case: Case) -> Function:
    require(case["act_type"] != "rrelu", "PyTorch's rrelu draws slopes only for negative values")
    functions: dict[str, Function] = {
        "leaky": partial(F.leaky_relu, negative_slope=case["slope"]),
        "prelu": F.prelu,
        "elu": partial(F.elu, alpha=case["slope"]),
        "selu": torch.selu,
        "gelu": F.gelu,
    }
    return functions[case["act_type"]]


def _tempered(case: Case, function: Function) -> Function:
    temperature = case["temperature"]
    return function if temperature in (None, 1) else lambda x: function(x / temperature)


@maps("softmax", "log_softmax", "softmin")
def _softmax(case: Case) -> Function:
    require(not case["use_length"], "PyTorch's softmax takes no lengths")
    function = F.softmin if case.op == "softmin" else getattr(torch, case.op)
    return _tempered(case, partial(function, dim=case["axis"], dtype=dtype_of(case.outputs[0])))


@maps("masked_softmax", "masked_log_softmax")
def _masked_softmax(case: Case) -> Call:
    softmax = _tempered(
        case, partial(getattr(torch, case.op.removeprefix("masked_")), dim=case["axis"])
    )

    def masked(x: Tensor, mask: Tensor) -> Tensor:
        return softmax(torch.where(mask, x, -torch.inf))

    def without_masked_gradients(logs: Tensor) -> Tensor:
        return torch.where(logs == -torch.inf, -torch.inf, logs)

    results = without_masked_gradients if case.op == "masked_log_softmax" else None
    return Call(masked, converting(None, as_mask), results)
