"""Recurrent layers, and operators on padded sequences."""

from functools import partial

import torch
from torch.backends.cudnn.rnn import get_cudnn_mode
from torch.nn.utils import rnn

from ..case import Case
from ..provider import Function, require
from ..torch_tensors import device_of
from .table import Call, Tensor, as_index, converting, maps, same

_GATES = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}


def _weights(case: Case, flat: Tensor) -> list[Tensor]:
    """The flat parameters as PyTorch's: those of each layer and direction together."""
    units, projected = case["state_size"], case["projection_size"]
    rows, width, ways = _GATES[case["mode"]] * units, projected or units, 1 + case["bidirectional"]
    taken = 0

    def take(*shape: int) -> Tensor:
        nonlocal taken
        start, taken = taken, taken + torch.Size(shape).numel()
        return flat[start:taken].view(shape).clone()

    matrices = [
        [take(rows, case.shape[2] if sweep < ways else ways * width), take(rows, width)]
        + ([take(projected, units)] if projected else [])
        for sweep in range(ways * case["num_layers"])
    ]
    return [x for own in matrices for x in (*own[:2], take(rows), take(rows), *own[2:])]


def _flatten_for_cudnn(case: Case, weights: list[Tensor]) -> None:
    """As `nn.RNNBase.flatten_parameters` does. Otherwise each call would copy them together."""
    projected = case["projection_size"] or 0
    with torch.no_grad():
        torch._cudnn_rnn_flatten_weight(
            weights,
            5 if projected else 4,
            case.shape[2],
            get_cudnn_mode(case["mode"].upper()),
            case["state_size"],
            projected,
            case["num_layers"],
            False,
            case["bidirectional"],
        )


@maps("RNN")
def _rnn(case: Case) -> Call:
    require(case["lstm_state_clip_min"] is None, "PyTorch does not clip the cell state")
    network, states = getattr(torch, case["mode"]), 1 + (case["mode"] == "lstm")
    options = (True, case["num_layers"], case["p"], True, case["bidirectional"])
    steps, packs = case.shape[0], case["use_sequence_length"]
    count = 1 + states * case["state_outputs"]

    def operands(x: Tensor, flat: Tensor, *rest: Tensor) -> list[Tensor]:
        lengths = rest[states].long().cpu() if packs else None
        weights = _weights(case, flat)
        if case.gpu is not None:
            _flatten_for_cudnn(case, weights)
        return [x, lengths, *rest[:states], *weights]

    def run(x: Tensor, lengths: Tensor, *rest: Tensor) -> Tensor:
        first, weights = rest[:states], rest[states:]
        if lengths is None:
            return network(x, first if states > 1 else first[0], weights, *options, False)[:count]
        data, sizes, order, back = rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
        first = tuple(state.index_select(1, order) for state in first)
        data, *last = network(data, sizes, first if states > 1 else first[0], weights, *options)
        packed = rnn.PackedSequence(data, sizes, order, back)
        output = rnn.pad_packed_sequence(packed, total_length=steps)[0]
        return [output, *(state.index_select(1, back) for state in last[: count - 1])]

    return Call(run, operands)


@maps("SequenceLast", "SequenceMask", "SequenceReverse")
def _sequence(case: Case) -> Function | Call:
    axis = case["axis"]
    if not case["use_sequence_length"]:
        whole: dict[str, Function] = {
            "SequenceLast": partial(torch.select, dim=axis, index=-1),
            "SequenceMask": same,
            "SequenceReverse": partial(torch.flip, dims=(axis,)),
        }
        return whole[case.op]
    times = torch.arange(case.shape[axis], device=device_of(case)).unsqueeze(1 - axis)
    batch = torch.arange(case.shape[1 - axis], device=device_of(case))
    value, spread = case.params.get("value"), case.shape[:2] + (1,) * (len(case.shape) - 2)

    def at(x: Tensor, steps: Tensor, sequences: Tensor) -> Tensor:
        return x[sequences, steps] if axis else x[steps, sequences]

    def reverse(x: Tensor, lengths: Tensor) -> Tensor:
        lengths = lengths.unsqueeze(axis)
        return at(
            x, torch.where(times < lengths, lengths - 1 - times, times), batch.unsqueeze(axis)
        )

    functions: dict[str, Function] = {
        "SequenceLast": lambda x, lengths: at(x, lengths - 1, batch),
        "SequenceMask": lambda x, n: torch.where(
            (times < n.unsqueeze(axis)).view(spread), x, value
        ),
        "SequenceReverse": reverse,
    }
    return Call(functions[case.op], converting(None, as_index))
