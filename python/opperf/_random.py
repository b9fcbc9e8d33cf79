"""`nd.random` and `sym.random`, whose arguments are those of MXNet's and not of the operators."""

from collections.abc import Callable
from typing import Any

from ._arithmetic import Arithmetic
from ._registry import Namespace

# The parameters of each distribution, with their defaults.
_DISTRIBUTIONS: dict[str, dict[str, float]] = {
    "uniform": {"low": 0, "high": 1},
    "normal": {"loc": 0, "scale": 1},
    "poisson": {"lam": 1},
    "exponential": {"scale": 1},
    "gamma": {"alpha": 1, "beta": 1},
    "negative_binomial": {"k": 1, "p": 1},
    "generalized_negative_binomial": {"mu": 1, "alpha": 1},
}


class Random(Namespace):
    """A distribution's parameters come first, as numbers or tensors; then `shape`, `dtype` and `ctx`."""

    def __init__(self, function: Callable[[str], Callable[..., Any]]) -> None:
        super().__init__(function, "random_", "sample_")

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _DISTRIBUTIONS:
            return super().__getattr__(name)
        defaults = _DISTRIBUTIONS[name]

        def sample(*args: Any, **kwargs: Any) -> Any:
            by_position = dict(zip([*defaults, "shape", "dtype", "ctx"], args))
            if len(by_position) < len(args) or by_position.keys() & kwargs.keys():
                raise TypeError(f"{name}: an argument is given twice, or there are too many")
            rest = defaults | by_position | kwargs
            values = [rest.pop(key) for key in defaults]
            if name == "exponential":
                values = [1 / values[0]]
            tensors = [isinstance(value, Arithmetic) for value in values]
            if any(tensors) and not all(tensors):
                raise TypeError(f"{name}: the parameters must be all numbers or all tensors")
            return self._function(("sample_" if any(tensors) else "random_") + name)(
                *values, **rest
            )

        sample.__name__ = name
        sample.__doc__ = f"{name}({', '.join(defaults)}, shape, dtype, ctx)"
        sample.__dict__["operator"] = "random_" + name
        return sample

    def randn(self, *shape: int, **kwargs: Any) -> Any:
        return self.normal(shape=shape, **kwargs)

    def randint(
        self, low: int, high: int, shape: Any = None, dtype: Any = None, **kwargs: Any
    ) -> Any:
        return self._function("random_randint")(low, high, shape=shape, dtype=dtype, **kwargs)

    def shuffle(self, data: Any, **kwargs: Any) -> Any:
        return self._function("shuffle")(data, **kwargs)
