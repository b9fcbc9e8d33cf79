"""Optimizer steps: PyTorch's fused kernels where they compute our rule, and else its usual ones.

The fused kernels work in place, so they get a copy of the weight. `torch.compile` cannot trace them,
and gets the formula.
"""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from ..case import Case
from ..provider import Function, require
from ..torch_tensors import device_of, dtype_of
from .table import Call, Tensor, converting, maps


def _require_plain(case: Case) -> None:
    clips = max(case.params.get(name, -1) for name in ("clip_gradient", "clip_weights")) >= 0
    require(case["rescale_grad"] == 1 and not clips, "PyTorch's steps neither rescale nor clip")
    is_narrowed = "mp_" in case.op and case.inputs[0].dtype == "float64"
    require(not is_narrowed, "PyTorch would step a float64 weight in its master copy's float32")


def _decayed(case: Case) -> Function:
    _require_plain(case)
    decay = case["wd"]
    return (lambda w, g: torch.add(g, w, alpha=decay)) if decay else lambda w, g: g


def _either(fused: Function, formula: Function) -> Function:
    return lambda *lists: (formula if torch.compiler.is_compiling() else fused)(*lists)


def _can_fuse_sgd(case: Case) -> bool:
    """On the CPU, PyTorch 2.13's fused kernel leaves 16-bit weights as they were."""
    return bool(dtype_of(case.outputs[0]).itemsize > 2 or case.gpu is not None)


def _fused_sgd_step(rate: float, decay: float, momentum: float | None) -> Function:
    # Our state is the step itself, which is what PyTorch's becomes with these two numbers.
    rule = {"lr": -1.0, "dampening": 1 + rate} if momentum else {"lr": rate, "dampening": 0.0}
    return partial(
        torch._fused_sgd_,
        weight_decay=decay,
        momentum=momentum or 0.0,
        nesterov=False,
        maximize=False,
        is_first_step=False,
        **rule,
    )


def _unfused_sgd_step(rate: float, decay: float, momentum: float | None) -> Function:
    def step(weights: list[Tensor], grads: list[Tensor], states: list[Tensor]) -> None:
        if decay:
            grads = torch._foreach_add(grads, weights, alpha=decay)
        if momentum:
            torch._foreach_mul_(states, momentum)
        torch._foreach_add_(states if momentum else weights, grads, alpha=-rate)
        if momentum:
            torch._foreach_add_(weights, states)

    return step


def _sgd_step(*rule: Any) -> Function:
    return _either(_fused_sgd_step(*rule), _unfused_sgd_step(*rule))


@maps(
    *(
        f"{count}{precision}sgd_{rule}update"
        for count in ("", "multi_", "preloaded_multi_")
        for precision in ("", "mp_")
        for rule in ("", "mom_")
    )
)
def _sgd(case: Case) -> Function | Call:
    _require_plain(case)
    if case.op == "sgd_update" and not case["wd"]:
        return partial(torch.add, alpha=-case["lr"])
    momentum, has_master = case.params.get("momentum"), "mp_" in case.op
    require(momentum != 0, "without momentum PyTorch keeps no state")
    size, dtype = 2 + bool(momentum) + has_master, dtype_of(case.outputs[0])
    step_for = _sgd_step if has_master or _can_fuse_sgd(case) else _unfused_sgd_step

    def operands(*x: Tensor) -> list[Any]:
        if case.op.startswith("preloaded"):
            x, rates, decays = x[:-2], x[-2].tolist(), x[-1].tolist()
        else:
            rates, decays = (case.params.get(k + "s") or (case[k],) for k in ("lr", "wd"))
        weights = x[size - 1 :: size] if has_master else [w.clone() for w in x[::size]]
        # One call serves the weights that share their rates, as a parameter group does.
        groups: dict[tuple[float, float], list[list[Tensor]]] = {}
        for i, key in enumerate(zip(rates, decays)):
            members = [weights[i], *x[i * size + 1 : i * size + 2 + bool(momentum)]]
            for tensors, member in zip(groups.setdefault(key, [[], [], []]), members):
                tensors.append(member)
        return [weights, [(step_for(*key, momentum), *lists) for key, lists in groups.items()]]

    def step(weights: list[Tensor], groups: list[Any]) -> list[Tensor]:
        for fused, own, grads, states in groups:
            fused(own, [g.float() for g in grads] if has_master else grads, states)
        return [w.to(dtype) for w in weights] if has_master else weights

    return Call(step, operands, in_place=True)


@maps("adam_update")
def _adam(case: Case) -> Call:
    _require_plain(case)
    # After this many steps the bias correction, which our rule leaves to the caller, is 1.
    steps = [torch.tensor(1e9, device=device_of(case))]
    fused = partial(
        torch._fused_adam_,
        lr=case["lr"],
        beta1=case["beta1"],
        beta2=case["beta2"],
        weight_decay=case["wd"],
        eps=case["epsilon"],
        amsgrad=False,
        maximize=False,
    )

    rate, decay, beta1, beta2, epsilon = (
        case[k] for k in ("lr", "wd", "beta1", "beta2", "epsilon")
    )

    def step(w: Tensor, g: Tensor, mean: Tensor, var: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            g = g + decay * w
            mean.lerp_(g, 1 - beta1)
            var.lerp_(g * g, 1 - beta2)
            return w.sub_(rate * mean / (var.sqrt() + epsilon))
        fused([w], [g], [mean], [var], [], steps)
        return w

    return Call(step, converting(torch.clone), in_place=True)


@maps("adamw_update", "mp_adamw_update")
def _adamw(case: Case) -> Call:
    _require_plain(case)
    steps = [torch.tensor(float(case["step"]), device=device_of(case))]
    options = {name: case[name] for name in ("lr", "beta1", "beta2", "weight_decay", "eps")}
    fused = partial(torch._fused_adamw_, **options, amsgrad=False, maximize=False)

    rate, beta1, beta2, decay, epsilon = options.values()
    first, second = (1 - beta ** case["step"] for beta in (beta1, beta2))

    def formula(w: Tensor, g: Tensor, mean: Tensor, var: Tensor) -> None:
        mean.lerp_(g, 1 - beta1)
        var.lerp_(g * g, 1 - beta2)
        w.mul_(1 - rate * decay).sub_(rate / first * mean / ((var / second).sqrt() + epsilon))

    update = _either(lambda *x: fused(*([each] for each in x), [], steps), formula)

    def step(w: Tensor, g: Tensor, mean: Tensor, var: Tensor, master: Tensor = None) -> Tensor:
        if master is None:
            update(w, g, mean, var)
            return w
        update(master, g.float(), mean, var)
        return w.copy_(master)

    return Call(step, converting(torch.clone), in_place=True)


def _fused_nesterov(case: Case) -> Call:
    """PyTorch's state is a sum of gradients, and ours is -lr times that."""
    rate, decay, momentum = case["lr"], case["wd"], case["momentum"]
    fused = partial(_fused_sgd_step(rate, decay, momentum), lr=rate, dampening=0.0, nesterov=True)
    states: list[Tensor] = []

    def operands(w: Tensor, g: Tensor, mom: Tensor) -> list[Tensor]:
        states[:] = mom, mom / -rate
        return [w.clone(), g, states[1]]

    def step(w: Tensor, g: Tensor, sums: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            g = g + decay * w
            return w.sub_(rate * (g + momentum * sums.mul_(momentum).add_(g)))
        fused([w], [g], [sums])
        return w

    def results(w: Tensor) -> Tensor:
        torch.mul(states[1], -rate, out=states[0])
        return w

    return Call(step, operands, results, in_place=True)


@maps("nag_mom_update")
def _nesterov(case: Case) -> Function | Call:
    decayed, rate, momentum = _decayed(case), case["lr"], case["momentum"]
    if rate and momentum and _can_fuse_sgd(case):
        return _fused_nesterov(case)

    def step(w: Tensor, g: Tensor, mom: Tensor) -> Tensor:
        g = decayed(w, g)
        mom.mul_(momentum).add_(g, alpha=-rate)
        return torch.add(w, mom, alpha=momentum).add_(g, alpha=-rate)

    return step


@maps("rmsprop_update")
def _rmsprop(case: Case) -> Function:
    decayed, rate, keep, epsilon = _decayed(case), case["lr"], case["gamma1"], case["epsilon"]

    def step(w: Tensor, g: Tensor, n: Tensor) -> Tensor:
        g = decayed(w, g)
        n.mul_(keep).addcmul_(g, g, value=1 - keep)
        return torch.addcdiv(w, g, (n + epsilon).sqrt_(), value=-rate)

    return step


@maps("signsgd_update")
def _sign_sgd(case: Case) -> Function:
    _require_plain(case)
    rate, shrink = case["lr"], 1 - case["lr"] * case["wd"]
    return lambda w, g: torch.add(w if shrink == 1 else w * shrink, g.sign(), alpha=-rate)


@maps("signum_update")
def _signum(case: Case) -> Function:
    decayed, rate, keep = _decayed(case), case["lr"], case["momentum"]
    shrink = 1 - rate * case["wd_lh"]

    def step(w: Tensor, g: Tensor, mom: Tensor) -> Tensor:
        mom.mul_(keep).add_(decayed(w, g), alpha=keep - 1)
        return torch.add(w if shrink == 1 else w * shrink, mom.sign(), alpha=rate)

    return step


@maps("rmspropalex_update")
def _centered_rmsprop(case: Case) -> Function:
    decayed, rate, keep = _decayed(case), case["lr"], case["gamma1"]
    momentum, epsilon = case["gamma2"], case["epsilon"]

    def step(w: Tensor, g: Tensor, n: Tensor, mean: Tensor, delta: Tensor) -> Tensor:
        g = decayed(w, g)
        n.mul_(keep).addcmul_(g, g, value=1 - keep)
        mean.lerp_(g, 1 - keep)
        # Under the steady gradient of a timed loop the variance tends to a rounding error.
        deviation = torch.addcmul(n, mean, mean, value=-1).relu_().add_(epsilon).sqrt_()
        return w + delta.mul_(momentum).addcdiv_(g, deviation, value=-rate)

    return step


@maps("lamb_update_phase1", "mp_lamb_update_phase1")
def _lamb_direction(case: Case) -> Function:
    _require_plain(case)
    beta1, beta2, epsilon, decay = (case[k] for k in ("beta1", "beta2", "epsilon", "wd"))
    first, second = (1 - b ** case["t"] if case["bias_correction"] else 1 for b in (beta1, beta2))

    def direction(w: Tensor, g: Tensor, mean: Tensor, var: Tensor, master: Tensor = None) -> Tensor:
        if master is not None:
            w, g = master, g.float()
        mean.lerp_(g, 1 - beta1)
        var.mul_(beta2).addcmul_(g, g, value=1 - beta2)
        return (w * decay).addcdiv_(mean, (var / second).sqrt_().add_(epsilon), value=1 / first)

    return direction


@maps("lamb_update_phase2", "mp_lamb_update_phase2")
def _lamb_step(case: Case) -> Function:
    require(max(case["lower_bound"], case["upper_bound"]) < 0, "bounds on the norm are not mapped")
    rate = case["lr"]

    def step(w: Tensor, g: Tensor, r1: Tensor, r2: Tensor, master: Tensor = None) -> Tensor:
        trust = (r1 / r2).nan_to_num_(1.0, 1.0).masked_fill_(r1 == 0, 1)
        if master is None:
            return torch.addcmul(w, g, trust, value=-rate)
        return master.addcmul_(g, trust, value=-rate).to(w.dtype)

    return step


@maps("ftrl_update")
def _ftrl(case: Case) -> Function:
    _require_plain(case)
    rate, penalty, offset = case["lr"], case["lamda1"], case["beta"] + case["lr"] * case["wd"]

    def step(w: Tensor, g: Tensor, z: Tensor, n: Tensor) -> Tensor:
        old = n.sqrt()
        root = n.addcmul_(g, g).sqrt()
        # The difference of the roots would cancel.
        growth = (g * g).div_(old.add_(root)).nan_to_num_()
        z.add_(g).addcmul_(growth, w, value=-1 / rate)
        return F.softshrink(z, penalty).div_(root.add_(offset)).mul_(-rate)

    return step


@maps("multi_lars")
def _lars(case: Case) -> Function:
    eta, eps, rescale = case["eta"], case["eps"], case["rescale_grad"]

    def rates(lrs: Tensor, weight_squares: Tensor, grad_squares: Tensor, wds: Tensor) -> Tensor:
        norm = weight_squares.sqrt()
        step = (wds * norm).add_(grad_squares.sqrt(), alpha=rescale).add_(eps)
        return torch.where(torch.minimum(norm, grad_squares) > 0, lrs * eta * norm / step, lrs)

    return rates
