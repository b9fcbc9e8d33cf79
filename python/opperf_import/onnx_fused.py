"""Rules for the fused operators of ONNX Runtime. onnx does not know them, so each rule gives the
node's outputs too."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from . import array_cases as arrays
from . import layer_cases as layers
from .model import Cases, Tensor, Unmapped
from .onnx_node import Node


class Fused(NamedTuple):
    cases: Cases
    outputs: list[Tensor | None]


def _plus(x: Tensor, n: Node, i: int) -> Cases:
    return arrays.binary("add", x, n.tensor(i)) if n.has(i) else []


def _gelu(approximate: str, n: Node) -> Fused:
    x = n.tensor(0)
    return Fused(_plus(x, n, 1) + arrays.unary("gelu", x, approximate=approximate), [x])


def _skip_norm(op: str, bias: int, n: Node) -> Fused:
    x = n.tensor(0)
    cases = _plus(x, n, 1) + _plus(x, n, bias) + layers.last_axes_norm(op, x, 1)
    return Fused(cases, [x, None, None, x])


def _embed_norm(n: Node) -> Fused:
    ids, words = n.tensor(0), n.tensor(2)
    x = words.shaped(*ids.shape, words.shape[1])
    cases = arrays.take(words, ids, 0)
    for table in (n.tensor(i) for i in (3, 4) if n.has(i)):
        cases += arrays.take(table, ids, 0) + arrays.binary("add", x, x)
    return Fused(cases + layers.last_axes_norm("LayerNorm", x, 1), [x, ids.shaped(ids.shape[0]), x])


def _matmul(n: Node) -> Fused:
    if n.get("transBatchA") or n.get("transBatchB"):
        raise Unmapped("our products do not transpose their batch")
    a, b = (
        layers.transposed(n.tensor(i)) if n.get(flag) and n.tensor(i).rank > 1 else n.tensor(i)
        for i, flag in enumerate(("transA", "transB"))
    )
    batch = arrays.broadcast_shape(a.shape[:-2], b.shape[:-2])
    output = a.shaped(*batch, *a.shape[-2:-1], *(b.shape[-1:] if b.rank > 1 else ()))
    return Fused(layers.matmul(a, b), [output])


def _rotary(n: Node) -> Fused:
    x, angles = n.tensor(0), n.tensor(2).shape[1]
    is_interleaved = bool(n.get("interleaved"))
    if x.rank == 4:
        return Fused(layers.rotary(x, 2, angles, is_interleaved), [x])
    heads = n.get("num_heads") or x.shape[2] // (2 * angles)
    by_position = x.shaped(*x.shape[:2], heads, x.shape[2] // heads)
    return Fused(layers.rotary(by_position, 1, angles, is_interleaved), [x])


def _mask(n: Node, padding: int | None, bias: int, keys: int) -> Tensor | None:
    """One mask that is as large as the padding mask and the bias together."""
    shapes = [n.tensor(bias).shape] if n.has(bias) else []
    if padding is not None and n.has(padding):
        given = n.tensor(padding)
        queries = given.shape[-2] if given.rank > 2 else 1
        shapes.append((n.tensor(0).shape[0], 1, queries, keys))
    dtype = n.tensor(0).dtype if n.has(bias) else "bool"
    return Tensor(arrays.broadcast_shape(*shapes), dtype) if shapes else None


def _attend(
    q: Tensor, k: Tensor, v: Tensor, past: int, mask: Tensor | None, causal: object
) -> Fused:
    batch, heads, length, _ = q.shape
    presents = (x.shaped(*x.shape[:2], past + x.shape[2], x.shape[3]) for x in (k, v))
    return Fused(
        layers.cached_attention(q, k, v, past, mask, bool(causal)),
        [q.shaped(batch, length, heads * v.shape[3]), *presents],
    )


def _attention(n: Node) -> Fused:
    """It projects the queries, keys and values itself."""
    if n.has(6) or n.get("do_rotary"):
        raise Unmapped("our attention has no cache of a fixed size, and no rotation of its own")
    x, width, heads = n.tensor(0), n.tensor(1).shape[1], n.get("num_heads")
    widths = n.get("qkv_hidden_sizes") or [width // 3] * 3
    q, k, v = (layers.by_head(x.shaped(*x.shape[:2], each), heads) for each in widths)
    past = n.tensor(4).shape[3] if n.has(4) else 0
    fused = _attend(q, k, v, past, _mask(n, 3, 5, past + x.shape[1]), n.get("unidirectional"))
    present = k.shaped(2, *k.shape[:2], past + k.shape[2], k.shape[3])
    return Fused(layers.linear(x, width, n.has(2)) + fused.cases, [fused.outputs[0], present])


def _multi_head_attention(n: Node) -> Fused:
    if not n.has(2) or n.has(8):
        raise Unmapped("our attention takes no packed operands, and no cache of a fixed size")
    given = [n.tensor(i) for i in range(3)]
    q, k, v = (layers.by_head(x, n.get("num_heads")) for x in given)
    past = n.tensor(6).shape[2] if n.has(6) else 0
    fused = _attend(q, k, v, past, _mask(n, 4, 5, past + k.shape[2]), n.get("unidirectional"))
    biases = [
        arrays.binary("add", x, x.shaped(x.shape[2])) for x in given if n.has(3) and x.rank == 3
    ]
    return Fused(sum(biases, []) + fused.cases, fused.outputs)


def _group_query_attention(n: Node) -> Fused:
    if n.get("softcap") or any(map(n.has, range(11, len(n.inputs)))):
        raise Unmapped("our attention has no cap, sink, quantised cache or norm of its own")
    x, heads, key_heads = n.tensor(0), n.get("num_heads"), n.get("kv_num_heads")
    depth = x.shape[2] // (heads if n.has(1) else heads + 2 * key_heads)
    q, k = (x.shaped(x.shape[0], count, x.shape[1], depth) for count in (heads, key_heads))
    past = n.tensor(3).shape[2] if n.has(3) else 0
    if 0 < n.get("local_window_size", -1) < past + x.shape[1]:
        raise Unmapped("our attention has no sliding window")
    fused = _attend(q, k, k, past, _mask(n, None, 10, past + x.shape[1]), n.get("causal", 1))
    turns = [
        layers.rotary(each, 2, n.tensor(7).shape[1], bool(n.get("rotary_interleaved")))
        for each in (q, k)
        if n.get("do_rotary")
    ]
    return Fused(sum(turns, []) + fused.cases, fused.outputs)


_RULES: dict[str, Callable[[Node], Fused]] = {
    "Gelu": partial(_gelu, "none"),
    "BiasGelu": partial(_gelu, "none"),
    "FastGelu": partial(_gelu, "tanh"),
    "QuickGelu": lambda n: Fused(arrays.unary("silu", n.tensor(0)), [n.tensor(0)]),
    "SkipLayerNormalization": partial(_skip_norm, "LayerNorm", 4),
    "SkipSimplifiedLayerNormalization": partial(_skip_norm, "rms_norm", 3),
    "EmbedLayerNormalization": _embed_norm,
    "FusedMatMul": _matmul,
    "RotaryEmbedding": _rotary,
    "Attention": _attention,
    "MultiHeadAttention": _multi_head_attention,
    "GroupQueryAttention": _group_query_attention,
}
RULES = {f"com.microsoft.{name}": rule for name, rule in _RULES.items()}
