"""The unary, binary and activation families."""

import math
import operator
from functools import partial, reduce

import jax.numpy as jnp
from jax import lax, nn
from jax.scipy import special

from .. import meanings
from ..case import Case
from ..compiled_workload import AS_MASK, Array
from ..provider import Function, require
from .table import TABLE, Call, in_float32

_SAME_NAME = """arccos arccosh arcsin arcsinh arctan arctanh ceil cos cosh cbrt degrees exp expm1
floor log log10 log1p log2 radians reciprocal sin sinh sqrt tan trunc""".split()
_ACTIVATIONS = {
    "relu": nn.relu,
    "sigmoid": nn.sigmoid,
    "softsign": nn.soft_sign,
    "tanh": jnp.tanh,
    "log_sigmoid": nn.log_sigmoid,
    "mish": nn.mish,
}
_FLOATING = {name: getattr(jnp, name) for name in _SAME_NAME} | _ACTIVATIONS
_FLOATING |= {name: getattr(special, name) for name in ("digamma", "erf", "erfinv", "gammaln")}
_FLOATING |= {
    "fix": jnp.trunc,
    "rsqrt": lax.rsqrt,
    "round": lax.round,
    "silu": nn.silu,
    "swiglu": lambda gate, up: nn.silu(gate) * up,
    "add_n": lambda *terms: reduce(operator.add, terms),
}
_ANY_DTYPE = {
    name: getattr(jnp, name)
    for name in "abs logical_not negative ones_like sign square zeros_like".split()
} | {"relu": nn.relu, "identity": jnp.copy, "BlockGrad": lax.stop_gradient}
_BINARY = {
    name: getattr(jnp, name)
    for name in """add mod power hypot maximum minimum equal not_equal greater greater_equal
    logical_and logical_or logical_xor""".split()
} | {
    "sub": jnp.subtract,
    "mul": jnp.multiply,
    "div": jnp.divide,
    "lesser": jnp.less,
    "lesser_equal": jnp.less_equal,
}


def _floating(function: Function, case: Case) -> Function:
    meanings.require_floating(case)
    return in_float32(case, function)


def _binary(name: str, scalar_at: int | None, case: Case) -> Function:
    function: Function = _BINARY[name]
    if scalar_at is not None:
        scalar = meanings.scalar_of(case)
        function = (lambda x: _BINARY[name](x, scalar)) if scalar_at else partial(function, scalar)
    if name in ("div", "mod", "power", "hypot"):
        return _floating(function, case)
    # The gradient of a broadcast operand is a sum.
    is_sum = name in ("add", "sub", "mul", "maximum", "minimum") and "broadcast" in case.op
    return in_float32(case, function) if is_sum else function


for _name, _function in _FLOATING.items():
    TABLE[_name] = partial(_floating, _function)
for _name, _function in _ANY_DTYPE.items():
    TABLE[_name] = partial(lambda function, case: function, _function)
for _name in _BINARY:
    TABLE.update({op: partial(_binary, _name, at) for op, at in meanings.binary_forms(_name)})
TABLE["Activation"] = lambda case: _floating(
    (_ACTIVATIONS | {"softrelu": nn.softplus})[case["act_type"]], case
)
TABLE["gelu"] = lambda case: _floating(
    partial(nn.gelu, approximate=case["approximate"] == "tanh"), case
)
TABLE["hard_sigmoid"] = lambda case: _floating(
    lambda x: jnp.clip(x * case["alpha"] + case["beta"], 0, 1), case
)
TABLE["clip"] = lambda case: partial(
    jnp.clip, min=meanings.scalar_of(case, "a_min"), max=meanings.scalar_of(case, "a_max")
)
TABLE["_contrib_div_sqrt_dim"] = lambda case: _floating(
    lambda x: x / math.sqrt(case.shape[-1]), case
)
TABLE["where"] = lambda case: Call(
    lambda mask, x, y: jnp.where(mask.reshape(meanings.condition_shape(case)), x, y), {0: AS_MASK}
)


@TABLE.maps("cast", "amp_cast")
def _cast(case: Case) -> Function:
    return lambda x: x.astype(case.outputs[0].dtype)


@TABLE.maps("LeakyReLU")
def _leaky_relu(case: Case) -> Function:
    functions = {
        "leaky": partial(nn.leaky_relu, negative_slope=case["slope"]),
        "elu": partial(nn.elu, alpha=case["slope"]),
        "selu": nn.selu,
        "gelu": partial(nn.gelu, approximate=False),
    }
    require(case["act_type"] in functions, f"jax.nn has no {case['act_type']}")
    return _floating(functions[case["act_type"]], case)


@TABLE.maps("softmax", "log_softmax")
def _softmax(case: Case) -> Function:
    require(not case["use_length"], "JAX's softmax takes no lengths")

    def softmax(x: Array) -> Array:
        x = x.astype(jnp.promote_types(x.dtype, case.outputs[0].dtype))
        if case["temperature"] not in (None, 1):
            x = x / case["temperature"]
        return getattr(nn, case.op)(x, axis=case["axis"])

    return _floating(softmax, case)
