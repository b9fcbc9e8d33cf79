"""Samplers and densities."""

from collections.abc import Callable
from functools import partial

import torch
from torch import distributions

from ..case import Case
from ..provider import Function, require
from .table import TABLE, Call, Tensor, in_float32, like_output, maps

# The parameters of each distribution, and a draw for each element of tensors that hold them.
_DRAWS: dict[str, tuple[tuple[str, ...], Function]] = {
    "uniform": (("low", "high"), lambda low, high: torch.lerp(low, high, _new(low).uniform_())),
    "normal": (("loc", "scale"), torch.normal),
    "exponential": (("lam",), lambda rate: _new(rate).exponential_().div_(rate)),
    "gamma": (("alpha", "beta"), lambda alpha, scale: torch._standard_gamma(alpha).mul_(scale)),
    "poisson": (("lam",), torch.poisson),
    "binomial": (("n", "p"), torch.binomial),
    "negative_binomial": (
        ("k", "p"),
        lambda k, p: torch.poisson(torch._standard_gamma(k).mul_((1 - p) / p)),
    ),
    "generalized_negative_binomial": (
        ("mu", "alpha"),
        lambda mu, alpha: torch.poisson(torch._standard_gamma(1 / alpha).mul_(mu * alpha)),
    ),
}
_FILLS = ("uniform", "normal", "exponential")


def _new(like: Tensor) -> Tensor:
    return like.new_empty(like.shape)


def _from_numbers(name: str, case: Case) -> Call:
    names, draw = _DRAWS[name]
    values = [case[each] for each in names]
    if name in _FILLS:
        empty = partial(torch.empty, case.out_shape, **like_output(case))
        fill = getattr(torch.Tensor, name + "_")
        return Call(lambda: fill(empty(), *values), lambda *like: ())
    require(case.params.get("alpha") != 0, "PyTorch's gamma needs a finite shape")
    tensors = [torch.tensor(value, **like_output(case)).expand(case.out_shape) for value in values]
    return Call(draw, lambda *like: tensors)


def _from_tensors(name: str, case: Case) -> Call:
    dtype, shape = like_output(case)["dtype"], case.out_shape
    rows = case.shape + (1,) * (len(shape) - len(case.shape))
    return Call(
        _DRAWS[name][1],
        lambda *inputs: [x.detach().to(dtype).view(rows).expand(shape) for x in inputs],
    )


for _name in _DRAWS:
    TABLE[f"random_{_name}"] = partial(_from_numbers, _name)
    TABLE[f"sample_{_name}"] = partial(_from_tensors, _name)
    if _name != "binomial":
        TABLE[f"_random_{_name}_like"] = partial(_from_numbers, _name)

TABLE["random_randint"] = lambda case: partial(
    torch.randint, case["low"], case["high"], case.out_shape, **like_output(case)
)
TABLE["shuffle"] = lambda case: lambda x: x.index_select(0, torch.randperm(len(x), device=x.device))


@maps("sample_multinomial", "sample_categorical")
def _multinomial(case: Case) -> Call:
    count, gives_logs = torch.Size(case["shape"]).numel(), case["get_prob"]

    def draw(rows: Tensor) -> Tensor:
        classes = torch.multinomial(rows, count, True)
        return (classes, rows.gather(1, classes).log()) if gives_logs else classes

    return Call(draw, lambda data: data.view(-1, case.shape[-1]))


_DENSITIES: dict[str, Callable[..., Tensor]] = {
    "uniform": distributions.Uniform,
    "normal": distributions.Normal,
    "exponential": distributions.Exponential,
    "gamma": distributions.Gamma,
    "poisson": distributions.Poisson,
    "dirichlet": distributions.Dirichlet,
    "negative_binomial": lambda k, p, **more: distributions.NegativeBinomial(k, 1 - p, **more),
}


def _density(name: str, case: Case) -> Function:
    distribution, is_log = partial(_DENSITIES[name], validate_args=False), case["is_log"]
    axis = -2 if name == "dirichlet" else -1
    is_shared = case.inputs[1].shape != case.shape  # by the samples of a row

    def density(sample: Tensor, *parameters: Tensor) -> Tensor:
        if name in ("poisson", "negative_binomial"):
            sample = sample.detach()  # a count has no gradient
        if is_shared:
            parameters = tuple(x.unsqueeze(axis) for x in parameters)
        logs = distribution(*parameters).log_prob(sample)
        return logs if is_log else logs.exp()

    return in_float32(case, density)


for _name in _DENSITIES:
    TABLE[f"random_pdf_{_name}"] = partial(_density, _name)


@maps("top_k_top_p_sampling")
def _tokens(case: Case) -> Function:
    k, share, temperature = case["top_k"], case["top_p"], case["temperature"]

    def draw(logits: Tensor) -> Tensor:
        tokens = None
        if 0 < k < case.shape[1]:
            logits, tokens = logits.topk(k, sorted=share < 1)
        elif share < 1:
            logits, tokens = logits.sort(descending=True)
        if temperature != 1:
            logits = logits.float() / temperature
        chances = logits.softmax(1, dtype=torch.promote_types(logits.dtype, torch.float32))
        if share < 1:
            chances[:, 1:].masked_fill_(chances.cumsum(1)[:, :-1] >= share, 0)
        drawn = torch.multinomial(chances, 1)
        return drawn if tokens is None else tokens.gather(1, drawn)

    return draw
