"""The fused operators of language models."""

import math

import numpy as np

from .. import meanings
from ..case import Case
from ..provider import require
from .graph import TABLE, Graph


def _with_rank_4(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Batch, heads, length and depth."""
    return (math.prod(shape[:-3]), *((1, 1, 1) + shape)[-3:])


@TABLE.maps("rms_norm")
def _rms_norm(graph: Graph, case: Case) -> str:
    rank, eps = meanings.rms_rank_and_eps(case)
    weight = graph.constant(np.ones(case.shape[-rank:])) if case["no_weight"] else graph.input(1)
    return graph.node("RMSNormalization", graph.input(0), weight, axis=-rank, epsilon=eps)


@TABLE.maps("rope")
def _rope(graph: Graph, case: Case) -> str:
    *_, length, depth = shape = _with_rank_4(case.shape)
    *rows, pairs = case.inputs[1].shape
    is_by_position = rows[-1:] == [length] and math.prod(rows) == length
    require(is_by_position, "only one row of angles for each position is mapped to ONNX")
    require(depth % 2 == 0, "ONNX's RotaryEmbedding needs an even depth")
    tables = (graph.input(position, (length, pairs)) for position in (1, 2))
    positions = graph.constant(np.tile(np.arange(length), (shape[0], 1)), "int64")
    options = {"interleaved": int(case["interleaved"]), "rotary_embedding_dim": 2 * pairs}
    return graph.node("RotaryEmbedding", graph.input(0, shape), *tables, positions, **options)


@TABLE.maps("scaled_dot_product_attention")
def _attention(graph: Graph, case: Case) -> str:
    query, key, value = (_with_rank_4(slot.shape) for slot in case.inputs[:3])
    require(query[0] == key[0] == value[0], "ONNX's Attention does not broadcast the batch")
    require(scale := meanings.attention_scale(case), "ONNX Runtime takes a scale of 0 for none")
    operands = [graph.input(position, shape) for position, shape in enumerate((query, key, value))]
    if case["use_attn_mask"]:
        mask = _with_rank_4(case.inputs[3].shape)
        require(mask[0] in (1, query[0]), "ONNX's mask broadcasts over all batch axes or none")
        whole = graph.constant((*mask[:2], query[2], key[2]), "int64")
        operands.append(graph.input(3, mask))
        if mask[2:] != (query[2], key[2]):
            operands[3] = graph.node("Expand", operands[3], whole)
    return graph.node("Attention", *operands, is_causal=int(case["is_causal"]), scale=scale)
