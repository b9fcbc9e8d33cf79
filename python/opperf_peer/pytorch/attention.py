"""Attention, and the rotation of its queries and keys."""

from functools import partial
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F

from ..case import Case
from ..provider import Function, require
from ..torch_tensors import device_of
from .table import Call, Tensor, maps


@maps("scaled_dot_product_attention")
def _attention(case: Case) -> Function:
    require(not (case["is_causal"] and case["use_attn_mask"]), "PyTorch takes one mask at a time")
    options = {name: case[name] for name in ("is_causal", "scale", "enable_gqa")}
    return partial(F.scaled_dot_product_attention, **options)


@maps("rope")
def _rope(case: Case) -> Function | Call:
    pairs = case.inputs[1].shape[-1]
    require(2 * pairs == case.shape[-1], "only a rotation of the whole last axis is mapped")
    if case["interleaved"] and case.inputs[0].dtype in ("float32", "float64"):
        return Call(
            lambda x, turn: torch.view_as_real(
                torch.view_as_complex(x.unflatten(-1, (pairs, 2))) * turn
            ),
            lambda x, cos, sin: (x, torch.complex(cos, sin)),
        )
    axis, halves = (-1, (pairs, 2)) if case["interleaved"] else (-2, (2, pairs))

    def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        a, b = x.unflatten(-1, halves).unbind(axis)
        return torch.stack([(a * cos).addcmul_(b, sin, value=-1), (b * cos).addcmul_(a, sin)], axis)

    return rotate


def _sight(case: Case, queries: int, keys: int) -> dict[str, Any]:
    """The arguments of scaled_dot_product_attention that give one sequence its window."""
    before, after = case["window_size"]
    is_open_before = not 0 <= before < keys - 1
    if is_open_before and not 0 <= after < queries - 1:
        return {}
    if is_open_before and keys - queries + after == 0:
        return {"is_causal": True}
    sees = torch.ones(queries, keys, dtype=torch.bool, device=device_of(case))
    if after >= 0:
        sees.tril_(keys - queries + after)
    return {"attn_mask": sees if is_open_before else sees.triu_(keys - queries - before)}


def _by_sequences(case: Case) -> Call:
    """PyTorch's varlen_attn has no kernel for the CPU, so each sequence is a call of its own."""
    attend = partial(F.scaled_dot_product_attention, scale=case["scale"], enable_gqa=True)
    is_paged = case.op == "paged_attention"

    def operands(q: Tensor, k: Tensor, v: Tensor, starts: Tensor, *rest: Tensor) -> list[Any]:
        ends = starts.tolist()
        require(ends[0] == 0 and ends[-1] == len(q), "the sequences must cover all queries")
        if is_paged:
            lengths = rest[0].tolist()
            places = [row[: -(-n // k.shape[1])].long() for row, n in zip(rest[1], lengths)]
        else:
            places = [slice(*pair) for pair in pairwise(rest[0].tolist())]
            lengths = [place.stop - place.start for place in places]
        sequences = [
            (slice(first, end), place, n, _sight(case, end - first, n))
            for (first, end), place, n in zip(pairwise(ends), places, lengths)
        ]
        return [q, k, v, sequences]

    def by_head(x: Tensor, place: Any, length: int) -> Tensor:
        tokens = x.index_select(0, place).flatten(0, 1)[:length] if is_paged else x[place]
        return tokens.transpose(0, 1).unsqueeze(0)

    def run(q: Tensor, k: Tensor, v: Tensor, sequences: list[Any]) -> Tensor:
        return torch.cat(
            [
                attend(
                    q[own].transpose(0, 1).unsqueeze(0),
                    *(by_head(x, at, n) for x in (k, v)),
                    **sight,
                )[0].transpose(0, 1)
                for own, at, n, sight in sequences
            ]
        )

    return Call(run, operands)


@maps("varlen_attn", "paged_attention")
def _packed_attention(case: Case) -> Call:
    if case.gpu is None or case.inputs[0].dtype not in ("float16", "bfloat16"):
        return _by_sequences(case)
    from torch.nn.attention.varlen import varlen_attn  # older versions lack it

    options = {name: case[name] for name in ("scale", "window_size", "enable_gqa")}

    def operands(q: Tensor, k: Tensor, v: Tensor, starts: Tensor, *rest: Tensor) -> list[Any]:
        most = int(starts.diff().max())
        if case.op == "varlen_attn":
            return [q, k, v, (starts, rest[0], most, int(rest[0].diff().max())), {}]
        pages = {"seqused_k": rest[0], "block_table": rest[1]}
        return [q, k, v, (starts, None, most, int(rest[0].max())), pages]

    return Call(
        lambda q, k, v, sizes, pages: varlen_attn(q, k, v, *sizes, **pages, **options), operands
    )
