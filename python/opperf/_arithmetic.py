"""Python's operators, for arrays and symbols alike."""

import functools
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from . import _registry


class Forms(NamedTuple):
    """The operators for two tensors, for a number on the right, and for a number on the left."""

    tensors: str
    right: str
    left: str


def _symmetric(name: str) -> Forms:
    return Forms(f"broadcast_{name}", f"_{name}_scalar", f"_{name}_scalar")


def _ordered(name: str, mirrored: str) -> Forms:
    return Forms(f"broadcast_{name}", f"_{name}_scalar", f"_{mirrored}_scalar")


FORMS = {
    "add": Forms("broadcast_add", "_plus_scalar", "_plus_scalar"),
    "subtract": Forms("broadcast_sub", "_minus_scalar", "_rminus_scalar"),
    "multiply": _symmetric("mul"),
    "divide": _ordered("div", "rdiv"),
    "true_divide": _ordered("div", "rdiv"),
    "modulo": _ordered("mod", "rmod"),
    "power": _ordered("power", "rpower"),
    "greater": _ordered("greater", "lesser"),
    "greater_equal": _ordered("greater_equal", "lesser_equal"),
    "lesser": _ordered("lesser", "greater"),
    "lesser_equal": _ordered("lesser_equal", "greater_equal"),
    **{
        name: _symmetric(name)
        for name in "maximum minimum hypot equal not_equal logical_and logical_or logical_xor".split()
    },
}

# As in MXNet, legacy symbols use these, through which shapes can be inferred.
_SAME_SHAPE = {
    "add": "elemwise_add",
    "subtract": "elemwise_sub",
    "multiply": "elemwise_mul",
    "divide": "elemwise_div",
}

T = TypeVar("T", bound="Arithmetic")


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real | np.bool_)


def combine(name: str, lhs: Any, rhs: Any, **options: Any) -> Any:
    """NotImplemented unless one side is a tensor, and the other one of its kind or a number."""
    forms = FORMS[name]
    if isinstance(lhs, Arithmetic) and isinstance(rhs, Arithmetic):
        same_shapes = not (lhs._broadcasts or rhs._broadcasts) and name in _SAME_SHAPE
        return lhs._apply(_SAME_SHAPE[name] if same_shapes else forms.tensors, rhs, **options)
    for tensor, number, op in ((lhs, rhs, forms.right), (rhs, lhs, forms.left)):
        if isinstance(tensor, Arithmetic) and is_number(number):
            scalar = int(number) if isinstance(number, numbers.Integral) else float(number)
            return tensor._apply(op, scalar=scalar, **options)
    if any(isinstance(side, np.ndarray | list | tuple) for side in (lhs, rhs)):
        # Python would otherwise answer == with a plain False.
        raise TypeError(f"{name} takes tensors and numbers; convert other arrays with nd.array")
    return NotImplemented


class Arithmetic:
    __slots__ = ()
    # Makes NumPy leave `numpy_number * tensor` to the tensor.
    __array_ufunc__ = None

    @property
    def _broadcasts(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """Operators are also methods: `x.sum(axis=0)`."""
        if name.startswith("_") or name not in _registry.names():
            raise AttributeError(f"{type(self).__name__} has no attribute or operator {name!r}")
        return functools.partial(self._apply, name)

    def _apply(self, op: str, *args: Any, **kwargs: Any) -> Any:
        """Calls an operator with this as its first input."""
        raise NotImplementedError

    def _with(self: T, name: str, lhs: Any, rhs: Any, **options: Any) -> T:
        result: T = combine(name, lhs, rhs, **options)
        return result

    def _unary(self: T, op: str, *args: Any, **kwargs: Any) -> T:
        result: T = self._apply(op, *args, **kwargs)
        return result

    def __add__(self: T, other: T | float) -> T:
        return self._with("add", self, other)

    def __radd__(self: T, other: float) -> T:
        return self._with("add", other, self)

    def __sub__(self: T, other: T | float) -> T:
        return self._with("subtract", self, other)

    def __rsub__(self: T, other: float) -> T:
        return self._with("subtract", other, self)

    def __mul__(self: T, other: T | float) -> T:
        return self._with("multiply", self, other)

    def __rmul__(self: T, other: float) -> T:
        return self._with("multiply", other, self)

    def __truediv__(self: T, other: T | float) -> T:
        return self._with("divide", self, other)

    def __rtruediv__(self: T, other: float) -> T:
        return self._with("divide", other, self)

    def __mod__(self: T, other: T | float) -> T:
        return self._with("modulo", self, other)

    def __rmod__(self: T, other: float) -> T:
        return self._with("modulo", other, self)

    def __pow__(self: T, other: T | float) -> T:
        return self._with("power", self, other)

    def __rpow__(self: T, other: float) -> T:
        return self._with("power", other, self)

    def __lt__(self: T, other: T | float) -> T:
        return self._with("lesser", self, other)

    def __le__(self: T, other: T | float) -> T:
        return self._with("lesser_equal", self, other)

    def __gt__(self: T, other: T | float) -> T:
        return self._with("greater", self, other)

    def __ge__(self: T, other: T | float) -> T:
        return self._with("greater_equal", self, other)

    def __eq__(self, other: object) -> Any:
        return self._with("equal", self, other)

    def __ne__(self, other: object) -> Any:
        return self._with("not_equal", self, other)

    def reshape(self: T, *sizes: Any, shape: Any = None, **params: Any) -> T:
        """A copy in another shape, with the codes of the operator `reshape`."""
        if shape is None:
            shape = sizes[0] if len(sizes) == 1 else sizes
        return self._unary("reshape", shape=shape, **params)

    def __hash__(self) -> int:
        return id(self)

    def __neg__(self: T) -> T:
        return self._unary("negative")

    def __abs__(self: T) -> T:
        return self._unary("abs")
