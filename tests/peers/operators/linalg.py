import numpy as np

from operator_cases import Call, cases

FLAG = [False, True]
SCALES = [0.5, -2]


def setting(draw):
    """The leading axes and the dtype."""
    return draw.shape(least=0, most=2, largest=3), draw.choice("float32", "float64")


def dominant(draw, batch, dtype, side=None):
    """Well-conditioned matrices, both of whose triangles are too."""
    side = side or draw.integer(1, 7)
    return draw.uniform((*batch, side, side), -1, 1, dtype) + side * np.eye(side, dtype=dtype) * 1.5


def symmetric(matrices):
    return (matrices + matrices.swapaxes(-1, -2)) / 2


@cases("linalg_gemm", "linalg_gemm2")
def product(draw):
    batch, dtype = setting(draw)
    rank = len(batch) + 2
    axes = [*range(rank - 1), *range(-rank, -1)]
    params = draw.some(transpose_a=FLAG, transpose_b=FLAG, alpha=SCALES, axis=axes)
    m, n, k = (draw.integer(1, 6) for _ in range(3))

    def matrices(rows, columns, transposed=False):
        shape = (columns, rows) if transposed else (rows, columns)
        return np.moveaxis(draw.normal(batch + shape, dtype), -2, params.get("axis", -2)).copy()

    inputs = [matrices(m, k, params.get("transpose_a")), matrices(k, n, params.get("transpose_b"))]
    if draw.op == "linalg_gemm":
        inputs.append(matrices(m, n))
        params.update(draw.some(beta=[0, *SCALES]))
    return Call(inputs, params)


@cases("linalg_trmm", "linalg_trsm")
def triangular(draw):
    batch, dtype = setting(draw)
    params = draw.some(transpose=FLAG, rightside=FLAG, lower=FLAG, alpha=SCALES)
    a = dominant(draw, batch, dtype)
    sides = (a.shape[-1], draw.integer(1, 6))
    b = draw.normal(batch + (sides[::-1] if params.get("rightside") else sides), dtype)
    return Call([a, b], params)


@cases("linalg_syrk")
def gram(draw):
    data = draw.normal(draw.shape(least=2), draw.choice("float32", "float64"))
    return Call([data], draw.some(transpose=FLAG, alpha=SCALES))


@cases("linalg_potrf", "linalg_potri")
def cholesky(draw):
    return Call([dominant(draw, *setting(draw))], draw.some(lower=FLAG))


@cases("linalg_inverse", "linalg_det", "linalg_slogdet")
def general(draw):
    return Call([draw.rng.permutation(dominant(draw, *setting(draw)), axis=-1).copy()])


@cases("linalg_sumlogdiag")
def log_diagonal(draw):
    return Call([dominant(draw, *setting(draw))])


@cases("linalg_gelqf")
def lq(draw):
    square = draw.rng.permutation(dominant(draw, *setting(draw)), axis=-1)
    return Call([square[..., : draw.integer(1, square.shape[-1]), :].copy()])


@cases("_linalg_syevd")
def eigen(draw):
    batch, dtype = setting(draw)
    side = draw.integer(1, 7)
    apart = np.diag(3 * draw.rng.permutation(side) - 5).astype(dtype)
    return Call([symmetric(draw.uniform((*batch, side, side), -1, 1, dtype)) + apart])


@cases("linalg_extractdiag", "linalg_extracttrian", "linalg_makediag", "linalg_maketrian")
def packing(draw):
    batch, dtype = setting(draw)
    params = draw.some(
        offset=[-2, -1, 0, 0, 1, 3], **({"lower": FLAG} if "trian" in draw.op else {})
    )
    length = draw.integer(1, 5)
    if "extract" in draw.op:
        shape = (length + abs(params.get("offset", 0)),) * 2
    else:
        shape = (length * (length + 1) // 2 if "trian" in draw.op else length,)
    return Call([draw.normal(batch + shape, dtype)], params)
