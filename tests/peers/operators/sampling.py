"""Samplers, densities, Dropout and LeakyReLU.

Generators differ, so draws are not compared. Each library's must pass SciPy's test of the same law.
"""

import numpy as np
from scipy import special, stats

from operator_cases import Call, assert_close, cases, head_gradients

LEAST_P_VALUE = 1e-8
FLOATS = ["float16", "float32", "float64"]

# For each law: SciPy's distribution, and the name, default and range of each parameter.
LAWS = {
    "uniform": (lambda a, b: stats.uniform(a, b - a), [("low", 0, -3, -0.1), ("high", 1, 0.5, 4)]),
    "normal": (stats.norm, [("loc", 0, -3, 3), ("scale", 1, 0.5, 4)]),
    "exponential": (lambda lam: stats.expon(0, 1 / lam), [("lam", 1, 0.1, 10)]),
    "gamma": (lambda a, b: stats.gamma(a, 0, b), [("alpha", 1, 0.5, 4), ("beta", 1, 0.5, 3)]),
    "poisson": (stats.poisson, [("lam", 1, 0.1, 40)]),
    "negative_binomial": (stats.nbinom, [("k", 1, 1, 20), ("p", 1, 0.2, 0.9)]),
    "generalized_negative_binomial": (
        lambda mu, alpha: stats.nbinom(1 / alpha, 1 / (1 + mu * alpha)),
        [("mu", 1, 0.5, 20), ("alpha", 1, 0.1, 1.5)],
    ),
    "binomial": (
        lambda n, p: stats.binom(np.int64(n), p),
        [("n", 1, 1, 200), ("p", 1, 0.05, 0.95)],
    ),
}
OLD_LAWS = [law for law in LAWS if law != "binomial"]


def assert_follows(values, law):
    values = values.astype("float64")
    places = law.cdf(values)
    if hasattr(law.dist, "pmf"):
        places = places - np.random.default_rng(3).random(values.shape) * law.pmf(values)
    assert stats.kstest(places.ravel(), "uniform").pvalue > LEAST_P_VALUE


def assert_same_types(ours, theirs):
    types = [[(x.shape, x.dtype) for x in result.outputs] for result in (ours, theirs)]
    assert types[0] == types[1]


def each_passes(test):
    def check(ours, theirs):
        assert_same_types(ours, theirs)
        test(ours)
        test(theirs)

    return check


def sampler_call(inputs, params, law, shape):
    def test(result):
        assert_follows(result.outputs[0], law)
        assert not any(gradient.any() for gradient in result.gradients or [])

    def scipy_draws(*_):
        return law.rvs(shape, random_state=1).astype(params.get("dtype", "float32"))

    is_new = law.dist.name == "binom"
    return Call(inputs, params, check=each_passes(test), numpy=scipy_draws if is_new else None)


def scalar_law(draw, name):
    make, parameters = LAWS[name]
    params = draw.some(
        **{
            key: [draw.integer(low, high) if key in ("k", "n") else draw.real(low, high)]
            for key, _, low, high in parameters
        }
    )
    return params, make(*(params.get(key, default) for key, default, *_ in parameters))


def tensor_parameters(draw, name, shape, dtype="float32"):
    return [
        (draw.integers if key == "n" else draw.uniform)(shape, low, high, dtype)
        for key, _, low, high in LAWS[name][1]
    ]


def law_of_rows(name, parameters, more_axes):
    wide = [x.astype("float64").reshape(x.shape + (1,) * more_axes) for x in parameters]
    return LAWS[name][0](*wide)


@cases(*(f"random_{law}" for law in LAWS))
def from_numbers(draw):
    params, law = scalar_law(draw, draw.op.removeprefix("random_"))
    shape = (*draw.shape(most=2, largest=3), 5000)
    return sampler_call([], {**params, "shape": shape, **draw.some(dtype=FLOATS)}, law, shape)


@cases(*(f"_random_{law}_like" for law in OLD_LAWS))
def like_an_array(draw):
    params, law = scalar_law(draw, draw.op.removeprefix("_random_").removesuffix("_like"))
    data = draw.normal((2, 3000), draw.choice(*FLOATS))
    return sampler_call([data], params, law, data.shape)


@cases(*(f"sample_{law}" for law in LAWS))
def from_tensors(draw):
    name = draw.op.removeprefix("sample_")
    params = draw.some(shape=[(2000,), (40, 50)], dtype=FLOATS)
    each = params.get("shape", ())
    leading = draw.shape(most=2, largest=3) if each else (50, 100)
    inputs = tensor_parameters(draw, name, leading, draw.choice("float32", "float64"))
    return sampler_call(inputs, params, law_of_rows(name, inputs, len(each)), leading + each)


@cases("random_randint")
def integers(draw):
    params = {"shape": (3, 4000), **draw.some(dtype=["int32", "int64"])}
    low = draw.integer(-100, 100)
    high = low + draw.choice(2, 7, 1000, 10**12 if params.get("dtype") == "int64" else 10**9)
    law = stats.randint(low, high)
    check = each_passes(lambda result: assert_follows(result.outputs[0], law))
    return Call([], {"low": low, "high": high, **params}, check=check)


@cases("sample_multinomial", "sample_categorical")
def classes(draw):
    shape = draw.shape(most=3, smallest=2)
    data = draw.uniform(shape, 0.1, 1)
    data /= data.sum(-1, keepdims=True)
    rows = data.reshape(-1, shape[-1]).astype("float64")
    params = draw.some(
        shape=[(1,), (3000,), (50, 60)], get_prob=[False, True], dtype=["uint8", "int32", *FLOATS]
    )

    def test(result):
        drawn = result.outputs[0].reshape(len(rows), -1).astype("int64")
        chances = np.take_along_axis(rows, drawn, 1)
        places = np.take_along_axis(rows.cumsum(1), drawn, 1)
        places -= np.random.default_rng(3).random(drawn.shape) * chances
        assert stats.kstest(places.ravel(), "uniform").pvalue > LEAST_P_VALUE
        expected = np.zeros_like(rows)
        if params.get("get_prob"):
            np.testing.assert_allclose(result.outputs[1].ravel(), np.log(chances).ravel(), 1e-5)
            heads = head_gradients(result.outputs)[1].reshape(drawn.shape)
            np.add.at(expected, (np.arange(len(rows))[:, None], drawn), heads / chances)
        assert_close(result.gradients[0], expected.reshape(shape).astype("float32"), "gradient")

    return Call([data], params, check=each_passes(test), mxnet_op="sample_multinomial")


@cases("shuffle")
def rows_in_any_order(draw):
    rows = draw.choice(500, 40000)
    shape = (rows, *draw.shape(least=0, most=2, largest=3))
    data = np.arange(np.prod(shape)).reshape(shape).astype(draw.choice("float32", "int64"))

    def test(result):
        shuffled = result.outputs[0]
        np.testing.assert_array_equal(np.sort(shuffled, 0), data)
        order = shuffled.reshape(rows, -1)[:, 0].astype("int64") // data[0].size
        np.testing.assert_array_equal(shuffled, data[order])
        assert stats.spearmanr(order, np.arange(rows)).pvalue > LEAST_P_VALUE
        assert stats.spearmanr(order[1:], order[:-1]).pvalue > LEAST_P_VALUE

    return Call([data], check=each_passes(test))


@cases(*(f"random_pdf_{law}" for law in OLD_LAWS))
def density(draw):
    name = draw.op.removeprefix("random_pdf_")
    leading, each = draw.shape(most=2), draw.shape(least=0, most=2)
    dtype = draw.choice("float32", "float64")
    parameters = tensor_parameters(draw, name, leading, dtype)
    law = law_of_rows(name, parameters, len(each))
    sample = law.ppf(draw.uniform(leading + each, 0.05, 0.95, "float64")).astype(dtype)
    # Even in float64, MXNet's gradients through digamma are off by up to 1e-5.
    tolerance = 1e-4 if "negative" in name else None
    return Call([sample, *parameters], draw.some(is_log=[False, True]), tolerance=tolerance)


@cases("random_pdf_dirichlet")
def dirichlet_density(draw):
    leading, each = draw.shape(least=0, most=2), draw.shape(least=0, most=2)
    width, dtype = draw.integer(2, 6), draw.choice("float32", "float64")
    sample = draw.uniform((*leading, *each, width), 0.2, 1, dtype)
    alpha = draw.uniform((*leading, width), 0.5, 4, dtype)
    return Call([sample / sample.sum(-1, keepdims=True), alpha], draw.some(is_log=[False, True]))


@cases("Dropout")
def dropout(draw):
    data = draw.uniform((20, 15, 30), 1, 2, draw.choice(*FLOATS))
    params = draw.some(
        p=[0, 0.125, 0.75], mode=["training", "always"], axes=[(1,), (0, 2)], cudnn_off=[True]
    )
    training = draw.seed % 3 < 2
    p = params.get("p", 0.5) if training or params.get("mode") == "always" else 0

    def test(result):
        kept = result.outputs[0] != 0
        mask = kept.any(params.get("axes", ()), keepdims=True)
        factors = (mask / (1 - p)).astype(data.dtype)
        assert_close(result.outputs[0], data * factors, "output")
        assert_close(result.gradients[0], head_gradients(result.outputs)[0] * factors, "gradient")
        assert stats.binomtest(int(mask.sum()), mask.size, 1 - p).pvalue > LEAST_P_VALUE

    return Call([data], params, training=training, check=each_passes(test))


@cases("LeakyReLU")
def leaky_relu(draw):
    data = draw.normal(draw.shape(), draw.choice(*FLOATS))
    params = draw.some(act_type=["leaky", "elu", "gelu", "selu"], slope=[draw.real(0.1, 2)])
    # MXNet's gradient of selu is wrong, and it computes gelu in float32.
    wrt = [] if params.get("act_type") == "selu" else None
    return Call([data], params, wrt=wrt, tolerance=1e-2 if data.dtype == "float16" else 1e-5)


@cases("LeakyReLU")
def prelu(draw):
    data = draw.normal(draw.shape())
    shape = draw.choice(data.shape[1:2] or data.shape, (1,), data.shape[:2])
    return Call([data, draw.normal(shape)], {"act_type": "prelu"})


@cases("LeakyReLU")
def selu(draw):
    data = draw.normal(draw.shape())
    return Call([data], {"act_type": "selu"}, torch=lambda torch, x: torch.selu(x))


@cases("LeakyReLU")
def gelu_in_float64(draw):
    data = draw.normal(draw.shape(), "float64")
    return Call([data], {"act_type": "gelu"}, numpy=lambda x: x * special.ndtr(x), tolerance=1e-12)


@cases("LeakyReLU")
def rrelu(draw):
    data = draw.normal((30, 4, 25))
    params = draw.some(lower_bound=[0.0625], upper_bound=[0.75])
    low, high = params.get("lower_bound", 0.125), params.get("upper_bound", 0.334)
    training = draw.seed % 3 < 2

    def test(result):
        output, mask = result.outputs
        if training:
            assert_follows(mask, stats.uniform(low, high - low))
        slopes = mask if training else np.float32((low + high) / 2)
        assert_close(output, np.where(data > 0, data, data * slopes), "output")

    def numpy_rrelu(x):
        mask = draw.uniform(x.shape, low, high)
        return np.where(x > 0, x, x * mask), mask

    # In training, MXNet crashes.
    peer = numpy_rrelu if training else None
    params = {"act_type": "rrelu", **params}
    return Call([data], params, wrt=[], training=training, numpy=peer, check=each_passes(test))
