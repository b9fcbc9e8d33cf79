from operator_cases import Call, cases


def transposes(draw):
    return draw.some(transpose_a=[True, False], transpose_b=[True, False], forward_stype=[None])


@cases("dot")
def dot(draw):
    params, dtype = transposes(draw), draw.choice("float32", "float64")
    k = draw.integer(1, 9)
    rows, columns = draw.shape(0, 2), draw.shape(0, 2)
    if not rows and not columns:
        params = {}  # MXNet refuses to transpose a pair of vectors
    lhs = (k, *rows) if params.get("transpose_a") else (*rows, k)
    rhs = (*columns, k) if params.get("transpose_b") else (k, *columns)
    return Call([draw.normal(lhs, dtype), draw.normal(rhs, dtype)], params)


@cases("batch_dot")
def batch_dot(draw):
    params, dtype = transposes(draw), draw.choice("float32", "float64")
    batch, (m, k, n) = draw.shape(most=2), draw.shape(3, 3, largest=9)
    lhs = (k, m) if params.get("transpose_a") else (m, k)
    rhs = (n, k) if params.get("transpose_b") else (k, n)
    return Call([draw.normal(batch + lhs, dtype), draw.normal(batch + rhs, dtype)], params)


@cases("khatri_rao")
def khatri_rao(draw):
    columns = draw.integer(1, 5)
    return Call([draw.normal((rows, columns)) for rows in draw.shape()], wrt=[])
