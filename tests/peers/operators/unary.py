from scipy import special

from operator_cases import Call, cases

DOMAINS = {
    (-4, 4): "abs arcsinh arctan cbrt cos cosh degrees erf exp expm1 negative radians relu sigmoid "
    "sin sinh square tanh",
    (-0.9, 0.9): "arccos arcsin arctanh erfinv log1p tan",
    (0.1, 7): "gamma",  # beyond this its slope overflows float16
    (0.1, 10): "gammaln log log10 log2 rcbrt reciprocal rsqrt sqrt",
    (1.1, 10): "arccosh",
}
DOMAIN_OF = {op: domain for domain, ops in DOMAINS.items() for op in ops.split()}
FLOATS = ("float32", "float64", "float16")


@cases("identity", "BlockGrad", "zeros_like", "ones_like")
def copies(draw):
    return Call([draw.normal(draw.shape(), draw.choice(*FLOATS))])


@cases(*DOMAIN_OF)
def functions(draw):
    return Call([draw.uniform(draw.shape(), *DOMAIN_OF[draw.op], FLOATS[draw.seed % 3])])


@cases("gamma", "gammaln", "rcbrt", "reciprocal")
def negative_arguments(draw):
    shape = draw.shape()
    return Call([draw.uniform(shape, 0.1, 0.9) + draw.integers(shape, -5, -1)])


@cases("ceil", "fix", "floor", "rint", "round", "trunc", "sign", "logical_not", "abs", "relu")
def ties_and_zeros(draw):
    return Call([draw.integers(draw.shape(least=2), -12, 12, draw.choice(*FLOATS)) / 4])


@cases("abs", "negative", "sign", "square", "logical_not", "relu", "sqrt")
def integers(draw):
    least = 0 if draw.op == "sqrt" else -11
    return Call([draw.integers(draw.shape(), least, 11, draw.choice("int8", "int32", "int64"))])


@cases("digamma")
def digamma(draw):
    shape, dtype = draw.shape(), FLOATS[draw.seed % 2]
    x = draw.uniform(shape, 0.1, 0.9, dtype) + draw.integers(shape, -5, 20, dtype)
    if draw.seed % 4 < 2:
        return Call([x], numpy=special.digamma)
    return Call([x], torch=lambda torch, x: torch.digamma(x))


@cases("clip")
def clip(draw):
    x = draw.integers(draw.shape(), -8, 8, draw.choice(*FLOATS)) / 4
    return Call([x], {"a_min": draw.integer(-4, 0) / 4, "a_max": draw.real(0, 1)})


@cases("cast", "amp_cast")
def cast(draw):
    x = draw.uniform(draw.shape(), 0, 100, draw.choice(*FLOATS))
    if draw.op == "amp_cast":
        x = x.astype(draw.choice("float32", "float16"))
        return Call([x], {"dtype": draw.choice("float32", "float16")})
    dtype = draw.choice(*FLOATS, "int8", "uint8", "int32", "int64", "bool")
    return Call([x], {"dtype": dtype}, wrt=[0] if dtype in FLOATS else [])


@cases("amp_multicast")
def multicast(draw):
    count = draw.integer(1, 4)
    params = {"num_outputs": count, **draw.some(cast_narrow=[True, False])}
    if draw.seed % 2 == 0:
        return Call([draw.normal(draw.shape()) for _ in range(count)], params)
    # MXNet's CPU build hands this operator to a library without float16.
    inputs = [draw.normal(draw.shape(), draw.choice("float32", "float16")) for _ in range(count)]
    dtype = (min if params.get("cast_narrow") else max)(x.dtype for x in inputs)
    return Call(inputs, params, numpy=lambda *inputs: [x.astype(dtype) for x in inputs])


@cases("Activation")
def activation(draw):
    kinds = ("relu", "sigmoid", "softrelu", "softsign", "tanh")
    x = draw.uniform(draw.shape(), -4, 4, draw.choice("float32", "float64"))
    return Call([x], {"act_type": kinds[draw.seed % len(kinds)]})
