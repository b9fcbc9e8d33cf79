"""The weights of modules, which are inputs of a problem as its arguments are."""

import sys
from typing import Any

from ..function_tensors import dtype_name
from .arguments import is_torch


def is_module(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def weights_of(function: Any) -> dict[str, Any]:
    """The floating parameters and buffers, less the statistics that a norm keeps in training."""
    if not is_module(function):
        return {}
    module = getattr(function, "_orig_mod", function)  # under `torch.compile`
    found = dict(module.named_parameters())
    for name, buffer in module.named_buffers():
        owner = module.get_submodule(name.rpartition(".")[0])
        if not (owner.training and hasattr(owner, "track_running_stats")):
            found[name] = buffer
    return {name: tensor for name, tensor in found.items() if tensor.is_floating_point()}


def convert(function: Any, dtypes: dict[str, str], device: Any = None) -> None:
    """In place: each tensor of a module gets the dtype that `dtypes` gives for its own."""
    if not is_module(function):
        return
    torch = sys.modules["torch"]

    def converted(tensor: Any) -> Any:
        own = dtype_name(tensor)
        return tensor.to(device or tensor.device, getattr(torch, dtypes.get(own, own)))

    function._apply(converted)


def tensors_in(function: Any) -> list[Any]:
    """A module's weights, and the tensors that it keeps as plain attributes."""
    if not is_module(function):
        return []
    kept = [value for module in function.modules() for value in vars(module).values()]
    return [*weights_of(function).values(), *filter(is_torch, kept)]


def is_constant(weight: Any) -> bool:
    return weight.numel() > 0 and bool(weight.min() == weight.max())


def other_than(weight: Any, is_redrawn: bool) -> Any:
    """A norm's weights start as ones and zeros, which would hide a kernel that ignores them."""
    torch = sys.modules["torch"]
    wide = weight.detach().double()
    if is_constant(wide):
        return wide + (torch.rand_like(wide) - 0.5) * (float(wide.abs().max()) or 1)
    return wide if is_redrawn else wide * (torch.rand_like(wide) + 0.5)


def match(theirs: dict[str, Any], own: dict[str, Any], by_name: bool) -> dict[str, str]:
    """Which of an answer's weights stands for each of the reference's.

    An answer may name them as it likes, so their values as they were built tell. One that it holds
    in another form, such as transposed, has no match.
    """

    def is_equal(name: str, other: str) -> bool:
        a, b = theirs[name].detach().flatten().cpu(), own[other].detach().flatten().cpu()
        fits = theirs[name].shape == own[other].shape or own[other].is_contiguous()
        return fits and a.dtype == b.dtype and bool(a.equal(b))

    def is_namesake(name: str, other: str) -> bool:
        return name == other and theirs[name].shape == own[other].shape

    tests = [lambda a, b: is_namesake(a, b) and is_equal(a, b), is_equal]
    matches: dict[str, str] = {}
    # One that lacks some of them may have folded those into the others.
    is_twin = by_name and all(name in own and is_namesake(name, name) for name in theirs)
    for test in [is_namesake] if is_twin else tests:
        for name in theirs:
            free = (other for other in own if other not in matches.values())
            if name not in matches and (found := next((o for o in free if test(name, o)), None)):
                matches[name] = found
    return matches
