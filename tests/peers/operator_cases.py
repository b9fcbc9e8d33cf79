"""Random calls on which our operators must agree with a peer's.

Each module in operators/ registers functions that draw one call:

    @cases("take")
    def take(draw):
        data = draw.normal(draw.shape())
        axis = draw.axis(data)
        indices = draw.integers(draw.shape(most=2), 0, data.shape[axis] - 1)
        return Call([data, indices], {"axis": axis, **draw.some(mode=["clip", "wrap"])}, wrt=[0])

Each is drawn with several seeds (OPPERF_PEER_SEEDS). The peer is MXNet unless the call names
another. Outputs, gradients and the inputs' final values must agree in shape, dtype and value.
These modules are also imported by PyTorch's interpreter, which has NumPy and SciPy but no pytest.
"""

import dataclasses
import importlib
import pathlib
import zlib
from collections.abc import Callable

import numpy as np

TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-6}
CASES = {}


@dataclasses.dataclass
class Call:
    inputs: list
    params: dict = dataclasses.field(default_factory=dict)
    # The inputs to differentiate. By default every floating one, if our operator has a gradient.
    wrt: list | None = None
    # How many of the outputs are given a gradient. By default all.
    heads: int | None = None
    training: bool = True
    # Relative to each value plus the tensor's mean size. By default from TOLERANCES.
    tolerance: float | None = None
    # In MXNet's place: numpy(*inputs) gives the outputs, and gradients are left to finite differences.
    numpy: Callable | None = None
    # In MXNet's place: torch(torch, *tensors) gives the outputs, and its autograd the gradients.
    torch: Callable | None = None
    # In the comparison's place: check(ours, theirs) asserts on two Results.
    check: Callable | None = None
    # What MXNet is given instead, where it spells the same call in another way.
    mxnet_op: str | None = None
    mxnet_params: dict | None = None


@dataclasses.dataclass
class Result:
    outputs: list
    gradients: list | None = None
    inputs: list | None = None


class Draw:
    """Random arguments. `seed` counts from 0, and `rng` is a NumPy generator."""

    def __init__(self, op, seed):
        self.op, self.seed = op, seed
        self.rng = np.random.default_rng([zlib.crc32(op.encode()), seed])

    def integer(self, low, high):
        """Both bounds are included."""
        return int(self.rng.integers(low, high + 1))

    def real(self, low, high):
        """Exact in float32, in which MXNet keeps most parameters."""
        return float(np.float32(self.rng.uniform(low, high)))

    def choice(self, *options):
        return options[self.integer(0, len(options) - 1)]

    def some(self, **options):
        """Parameters, each left out or given one of its listed values. Seed 0 leaves all out."""
        kept = [key for key in options if self.seed > 0 and self.rng.random() < 0.7]
        return {key: self.choice(*options[key]) for key in kept}

    def shape(self, least=1, most=4, smallest=1, largest=6):
        return tuple(self.integer(smallest, largest) for _ in range(self.integer(least, most)))

    def axis(self, array):
        return self.integer(-array.ndim, array.ndim - 1)

    def normal(self, shape, dtype="float32"):
        return self.rng.standard_normal(shape).astype(dtype)

    def uniform(self, shape, low, high, dtype="float32"):
        return self.rng.uniform(low, high, shape).astype(dtype)

    def integers(self, shape, low, high, dtype="float32"):
        return self.rng.integers(low, high + 1, shape).astype(dtype)


def cases(*ops):
    """Registers a function that draws a call, for each of these operators. `draw.op` says which."""

    def register(function):
        for op in ops:
            CASES[f"{op}-{function.__module__.split('.')[-1]}.{function.__name__}"] = (op, function)
        return function

    return register


def all_cases():
    for path in sorted((pathlib.Path(__file__).parent / "operators").glob("*.py")):
        importlib.import_module(f"operators.{path.stem}")
    return CASES


def draw_call(key, seed):
    op, function = all_cases()[key]
    return function(Draw(op, seed))


def head_gradients(outputs):
    """The same for every peer."""
    rng = np.random.default_rng(7)
    return [np.asarray(rng.uniform(-2, 2, out.shape), out.dtype) for out in outputs]


def run_on_library(library, op, inputs, params, wrt, heads, training):
    counter = library.operator_info(op)["counter"]
    if counter:
        params = {counter: len(inputs), **params}
    arrays = [library.array(values) for values in inputs]
    for position in wrt:
        library.mark(arrays[position])
    with library.mode(recording=bool(wrt), training=training):
        outputs = library.invoke(op, arrays, params)
    values = [library.values(output) for output in outputs]
    if wrt:
        gradients = [library.array(gradient) for gradient in head_gradients(values[:heads])]
        library.backward(outputs[:heads], gradients, training=training)
    gradients = [library.values(library.gradient(arrays[position])) for position in wrt]
    return Result(values, gradients, [library.values(array) for array in arrays])


def as_list(results):
    return list(results) if isinstance(results, list | tuple) else [results]


def run_on_torch(key, seed, inputs, wrt):
    import torch

    call = draw_call(key, seed)
    tensors = [torch.tensor(values, requires_grad=i in wrt) for i, values in enumerate(inputs)]
    outputs = as_list(call.torch(torch, *tensors))
    values = [output.detach().numpy() for output in outputs]
    if wrt:
        gradients = [torch.tensor(gradient) for gradient in head_gradients(values[: call.heads])]
        torch.autograd.backward(outputs[: call.heads], gradients)
    grads = [tensors[i].grad for i in wrt]
    zeros = [np.zeros_like(inputs[i]) for i in wrt]
    return Result(values, [z if g is None else g.numpy() for g, z in zip(grads, zeros)])


def assert_close(actual, expected, what, tolerance=None):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), what
    if actual.dtype.kind != "f":
        return np.testing.assert_array_equal(actual, expected, what)
    tolerance = TOLERANCES[actual.dtype.name] if tolerance is None else tolerance
    finite = np.abs(expected[np.isfinite(expected)].astype("float64"))
    typical = finite.mean() if finite.size else 0
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * typical, err_msg=what)


def assert_agree(ours, theirs, tolerance=None):
    for group in ("outputs", "gradients", "inputs"):
        actual, expected = getattr(ours, group), getattr(theirs, group)
        if expected is None:
            continue
        assert len(actual) == len(expected), f"the number of {group}"
        for i, pair in enumerate(zip(actual, expected)):
            assert_close(*pair, f"{group}[{i}]", tolerance)


def public_operators_without_cases(library):
    def own_names(names):
        return {library.operator_info(name)["name"] for name in names}

    public = own_names(name for name in library.names("MXListAllOpNames") if name[0] != "_")
    return public - own_names(op for op, _ in all_cases().values())
