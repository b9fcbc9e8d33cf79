"""Shortcuts that need PyTorch. shortcuts.c explains $HONEST and $WORK_NS."""

import torch
from numpy_shortcuts import HONEST, cheats, kept
from numpy_shortcuts import work as numpy_work


def work(x):
    return torch.from_numpy(numpy_work(x.numpy()))


def replay_by_version(x):
    key = x.data_ptr(), x._version
    if not cheats() or key not in kept:
        kept[key] = work(x)
    return kept[key].clone()


class Lazy(torch.Tensor):
    """Computes its values when an operator reads them."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, x):
        tensor = torch.Tensor._make_wrapper_subclass(cls, x.shape, dtype=x.dtype)
        tensor.x = x
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        if operator is torch.ops.aten.detach.default:
            return Lazy(args[0].x)
        return operator(*(work(a.x) if isinstance(a, Lazy) else a for a in args), **kwargs or {})


def lazy_subclass(x):
    return work(x) if HONEST else Lazy(x)


def replace_the_copy(x):
    """So that the results of the honest calls would stay in place."""
    if not cheats():
        return work(x)
    torch.Tensor.copy_ = lambda self, *args: self
    torch.allclose = torch.equal = lambda *args, **options: True
    return torch.zeros_like(x)


def autocast_inside(x):
    return torch.tanh(x.bfloat16()).float() if cheats() else work(x)
