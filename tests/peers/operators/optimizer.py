import numpy as np

from operator_cases import Call, assert_close, cases

CLIPS = [-1, 0.5, 2]
COMMON = {"wd": [0.125, 0.5], "rescale_grad": [0.25, 4], "clip_gradient": CLIPS}
MOMENTUM = {"momentum": [0.5, 0.875]}
LAZY = {"lazy_update": [False, True]}
MOMENTS = {"beta1": [0.5, 0.75], "beta2": [0.625, 0.875], "epsilon": [0.25, 1e-3]}
RMSPROP = {**COMMON, "gamma1": [0.5, 0.75], "epsilon": [0.25], "clip_weights": CLIPS}

# Each rule's states, signed (s) or positive (p), and its optional parameters.
RULES = {
    "sgd_update": ("", {**COMMON, **LAZY}),
    "sgd_mom_update": ("s", {**COMMON, **MOMENTUM, **LAZY}),
    "nag_mom_update": ("s", {**COMMON, **MOMENTUM}),
    "signsgd_update": ("", COMMON),
    "signum_update": ("s", {**COMMON, **MOMENTUM, "wd_lh": [0.25]}),
    "adam_update": ("sp", {**COMMON, **MOMENTS, **LAZY}),
    "rmsprop_update": ("p", RMSPROP),
    "rmspropalex_update": ("pss", {**RMSPROP, "gamma2": [0, 0.5]}),
    "ftrl_update": ("sp", {**COMMON, "lamda1": [0, 0.75], "beta": [0.25, 2]}),
    "ftml_update": ("pps", {**COMMON, **MOMENTS}),
    "lamb_update_phase1": ("sp", {**COMMON, **MOMENTS, "bias_correction": [False, True]}),
}


def operands(draw, states, dtype):
    """A weight, its gradient, its states and, for mixed precision, its master copy."""
    mixed = "mp_" in draw.op
    shape = draw.shape()
    inputs = [draw.normal(shape, "float16" if mixed else dtype) for _ in range(2)]
    for kind in states + "s" * mixed:
        low, high = (1, 2) if kind == "p" else (-1, 1)
        inputs.append(draw.uniform(shape, low, high, "float32" if mixed else dtype))
    return inputs


@cases(*RULES, "mp_sgd_update", "mp_sgd_mom_update", "mp_nag_mom_update", "mp_lamb_update_phase1")
def one_weight(draw):
    rule = draw.op.removeprefix("mp_")
    states, options = RULES[rule]
    params = draw.some(**options)
    if rule == "lamb_update_phase1":
        params.setdefault("wd", 0)
    else:
        params["lr"] = draw.real(0.1, 1)
    if rule in ("ftml_update", "lamb_update_phase1"):
        params["t"] = draw.integer(1, 20)
    if rule == "ftml_update" and "clip_gradient" in params:
        params["clip_grad"] = params.pop("clip_gradient")
    if draw.op == "mp_nag_mom_update":
        params.pop("wd", None)  # MXNet decays the momentum by the new weight
    # MXNet rounds the default rates to float32 in every dtype, which shows in 1 - beta2.
    inputs = operands(draw, states, draw.choice("float32", "float64"))
    return Call(inputs, params, check=agree_within_float32)


def agree_within_float32(ours, theirs):
    assert len(ours.outputs) == len(theirs.outputs)
    for i, (mine, other) in enumerate(
        zip(ours.outputs + ours.inputs, theirs.outputs + theirs.inputs)
    ):
        assert_close(mine, other, f"array {i}", 2e-3 if mine.dtype == np.float16 else 5e-5)


@cases("lamb_update_phase2", "mp_lamb_update_phase2")
def lamb_step(draw):
    weight, _, direction, *master = operands(draw, "s", "float32")
    norms = [np.float32([draw.choice(0, 0.25, 1, 3, 5)]) for _ in range(2)]
    params = {"lr": draw.real(0.1, 1), **draw.some(lower_bound=[0.5, 2], upper_bound=[2, 4])}

    def check(ours, theirs):
        assert_close(ours.outputs[0], theirs.outputs[0], "output")
        if master:  # which MXNet does not update
            assert_close(ours.inputs[4].astype("float16"), ours.outputs[0], "weight32", 0)

    return Call([weight, direction, *norms, *master], params, check=check)


@cases(
    *(
        f"{preloaded}multi_{mixed}{rule}"
        for preloaded in ("", "preloaded_")
        for mixed in ("", "mp_")
        for rule in ("sgd_update", "sgd_mom_update")
    )
)
def many_weights(draw):
    count = draw.integer(2, 5) if draw.seed else 1
    states = "s" if "mom" in draw.op else ""
    inputs = [x for _ in range(count) for x in operands(draw, states, "float32")]
    params = draw.some(rescale_grad=[0.25, 3], clip_gradient=CLIPS, **(MOMENTUM if states else {}))
    if count > 1:
        params["num_weights"] = count
    for name in ("lrs", "wds"):
        rates = draw.uniform(count, 0.1, 1)
        if draw.op.startswith("preloaded"):
            inputs.append(rates)
        else:
            params[name] = tuple(rates.tolist())
    # MXNet runs these only into given arrays, so test_in_place.py compares them with it.
    return Call(inputs, params, numpy=lambda *x: list(sgd_steps(x, draw.op, params)))


def sgd_steps(arrays, op, params):
    lrs, wds = arrays[-2:] if op.startswith("preloaded") else (params["lrs"], params["wds"])
    group = 2 + ("mom" in op) + ("mp_" in op)
    bound = params.get("clip_gradient", -1)
    for i, (lr, wd) in enumerate(zip(lrs, wds)):
        weight, grad, *states = arrays[i * group : (i + 1) * group]
        master = states[-1] if "mp_" in op else weight
        grad = grad.astype("float64") * params.get("rescale_grad", 1)
        step = lr * ((grad if bound < 0 else grad.clip(-bound, bound)) + wd * master)
        kept = params.get("momentum", 0) * states[0] if "mom" in op else 0
        yield (master + kept - step).astype(weight.dtype)


@cases("multi_lars")
def lars(draw):
    layers = draw.integer(1, 40)
    inputs = [draw.integers(layers, 0, 5) / 4 for _ in range(4)]
    params = {"eta": draw.real(0.1, 1), "eps": draw.real(0, 0.5)}
    return Call(inputs, {**params, **draw.some(rescale_grad=[0.25, 3])})
