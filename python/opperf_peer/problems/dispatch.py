"""Watches and changes the operators that a PyTorch reference calls."""

import math
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

_NARROW = (torch.float32, torch.float16, torch.bfloat16)
# They could drop out, and so count as random whether or not they do.
_SELDOM_RANDOM = ("attention", "rnn", "lstm", "gru")
_REDUCTIONS = ("sum", "mean", "prod", "max", "min", "norm", "var", "std", "pool", "softmax")


def _is_random(operator: Any) -> bool:
    is_seeded = torch.Tag.nondeterministic_seeded in operator.tags
    return is_seeded and not any(word in operator.name() for word in _SELDOM_RANDOM)


def _tensors(values: Any) -> list[Any]:
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or the first call would import the compiler, which takes seconds."""
        return False


class Widening(_Mode):
    """Computes in float64 throughout, though the reference says `.float()` or has constants."""

    def __init__(self, dtype: str) -> None:
        super().__init__()
        self._dtype = getattr(torch, dtype)

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if operator.is_view:
            return operator(*args, **kwargs)
        if _is_random(operator):
            return self._draw(operator, args, kwargs)
        # What an operator writes to must stay the tensor that it is.
        kept = 1 if operator._schema.is_mutable else 0
        args = (*args[:kept], *tree_map(self._widened, args[kept:]))
        kwargs = {k: v if k == "out" else self._widened(v) for k, v in kwargs.items()}
        result = operator(*args, **kwargs)
        return result if kept else tree_map(self._widened, result)

    def _draw(self, operator: Any, args: Any, kwargs: Any) -> Any:
        """In float64 the same seed would give other numbers than the sides get."""

        def narrowed(value: Any) -> Any:
            if isinstance(value, torch.Tensor) and value.dtype == torch.float64:
                return value.to(self._dtype)
            return self._dtype if value is torch.float64 else value

        result = operator(*tree_map(narrowed, args), **tree_map(narrowed, kwargs))
        return (
            args[0].copy_(result)
            if operator._schema.is_mutable
            else tree_map(self._widened, result)
        )

    @staticmethod
    def _widened(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value.double() if value.dtype in _NARROW else value
        return torch.float64 if isinstance(value, torch.dtype) and value in _NARROW else value


def _product_flops(name: str, args: Any, result: Any) -> int | None:
    """Two for each product that is summed, as the textbook algorithm has them."""
    if name in ("mm", "bmm", "mv", "dot", "addmm", "baddbmm", "addmv"):
        return int(
            2 * result.numel() * args[-1 if name == "dot" else 1 if "add" in name else 0].shape[-1]
        )
    if name == "convolution":
        data, weight, is_transposed = args[0], args[1], args[6]
        return int(2 * (data if is_transposed else result).numel() * math.prod(weight.shape[1:]))
    if name == "convolution_backward":
        (gradient, data, weight), is_transposed, wanted = args[:3], args[7], args[-1]
        each = 2 * (data if is_transposed else gradient).numel() * math.prod(weight.shape[1:])
        return int(each * sum(wanted[:2]))
    if name.startswith("_scaled_dot_product"):
        is_backward = name.endswith("backward")
        query, key, value = args[is_backward : is_backward + 3]
        scores = math.prod(query.shape[:-1]) * key.shape[-2]
        return int(2 * scores * (query.shape[-1] + value.shape[-1]) * (2 if is_backward else 1))
    return None


class Counting(_Mode):
    def __init__(self) -> None:
        super().__init__()
        self.flops = 0
        self.largest_bytes = 0  # of any result on the way
        self.is_random = False

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = operator(*args, **(kwargs or {}))
        if operator.is_view:
            return result
        name, results = operator.overloadpacket.__name__, _tensors(result)
        self.is_random |= _is_random(operator)
        self.largest_bytes = max(
            [self.largest_bytes, *(x.numel() * x.element_size() for x in results)]
        )
        if (products := _product_flops(name, args, result)) is not None:
            self.flops += products
        elif torch.Tag.pointwise in operator.tags and name != "clone":
            self.flops += sum(x.numel() for x in results)
        elif any(word in name for word in _REDUCTIONS):
            self.flops += max((x.numel() for x in _tensors(args)), default=0)
        return result
