"""Rules for the quantised and grouped products, packed attention and AdamW."""

from .aten_arrays import Rule
from .model import Cases, Tensor, Unmapped, case, float_case
from .trace_events import Event


def _transposed(x: Tensor) -> Tensor:
    """With its last two axes exchanged, as a compact tensor."""
    return x.shaped(*x.shape[:-2], x.shape[-1], x.shape[-2])


def _scaled(a: Tensor, b: Tensor, scales: tuple[int, int], **more: object) -> Cases:
    if scales[0] not in (1, a.shape[0]) or scales[1] not in (1, b.shape[1]):
        raise Unmapped("our scaled_mm has one scale for a factor or for each row, and no blocks")
    of_a, of_b = (Tensor((count, 1), "float32") for count in scales)
    return case(
        "scaled_mm", a.dtype, mat_a=a, mat_b=_transposed(b), scale_a=of_a, scale_b=of_b, **more
    )


def _scaled_mm(e: Event) -> Cases:
    dtype = e.dtype(6, e.tensor(0).dtype)
    if dtype.startswith("float8"):
        raise Unmapped("our scaled_mm has no float8 result")
    scales = e.tensor(2).size, e.tensor(3).size
    return _scaled(e.tensor(0), e.tensor(1), scales, out_dtype=dtype, use_bias=e.has(4))


def _int8_weight(e: Event) -> Cases:
    return float_case(
        "weight_int8pack_mm", e.tensor(0).dtype, input=e.tensor(0), weight=e.tensor(1)
    )


def _int4_weight(e: Event) -> Cases:
    # The weight's own shape is that of a layout for one device, but its scales tell the sizes.
    x, (groups, rows, _) = e.tensor(0), e.tensor(3).shape
    return float_case(
        "weight_int4pack_mm",
        x.dtype,
        input=x,
        weight=Tensor((rows, x.shape[-1] // 2), "uint8"),
        group_size=x.shape[-1] // groups,
        use_zeros=True,
    )


def _grouped_mm(e: Event) -> Cases:
    a, b = e.tensor(0), e.tensor(1)
    if (a.rank, b.rank) != (2, 3):
        raise Unmapped("our grouped_mm takes groups of rows, and a matrix for each")
    is_transposed = b.memory_order()[-1] == 1
    mat_b = _transposed(b) if is_transposed else b
    return float_case("grouped_mm", a.dtype, mat_a=a, mat_b=mat_b, transpose_b=is_transposed)


def _adamw(e: Event) -> Cases:
    steps = (
        float_case(
            "adamw_update", weight.dtype, weight=weight.shaped(*weight.shape), lr=0.001, step=1
        )
        for weight in e.tensors(0)
    )
    return sum(steps, [])


def _flash_attention(e: Event) -> Cases:
    """What varlen_attn calls. A trace has the number of sequences, but not their lengths."""
    if not e.has(3) or e.hint(7, 0):
        raise Unmapped("only the form for packed sequences without dropout is mapped")
    q, k, v = (e.tensor(i) for i in range(3))
    window = [int(e.hint(11, -1)), 0 if e.integer(8) else int(e.hint(12, -1))]
    return float_case(
        "paged_attention" if e.has(15) else "varlen_attn",
        q.dtype,
        query=q,
        key=k,
        value=v,
        cu_seq_q=e.tensor(3),
        **({"block_table": e.tensor(15)} if e.has(15) else {}),
        window_size=window,
        enable_gqa=q.shape[-2] != k.shape[-2],
    )


RULES: dict[str, Rule] = {
    "_scaled_mm": _scaled_mm,
    "_int_mm": lambda e: _scaled(e.tensor(0), e.tensor(1), (1, 1), out_dtype="float32"),
    "_weight_int8pack_mm": _int8_weight,
    "_weight_int4pack_mm": _int4_weight,
    "_weight_int4pack_mm_for_cpu": _int4_weight,
    "_grouped_mm": _grouped_mm,
    "_fused_adamw": _adamw,
    "_flash_attention_forward": _flash_attention,
}
