"""Gates, losses, steps, experts and sampling of language models, against PyTorch."""

import numpy as np

from operator_cases import Call, assert_close, cases


@cases("geglu")
def geglu(draw):
    shape, params = draw.shape(), draw.some(approximate=["none", "tanh"])

    def peer(torch, gate, up):
        return torch.nn.functional.gelu(gate, **params) * up

    return Call([3 * draw.normal(shape), draw.normal(shape)], params, torch=peer)


@cases("cross_entropy")
def cross_entropy(draw):
    rows, classes = draw.integer(2, 40), draw.choice(3, 50, 700)
    params = draw.some(
        ignore_index=[1, -1], reduction=["none", "mean", "sum"], label_smoothing=[0.125, 1.0]
    )
    target = draw.integers(rows, 0, classes - 1, "int64")
    target[1::3], target[0] = params.get("ignore_index", -100), 0

    def peer(torch, scores, labels):
        return torch.nn.functional.cross_entropy(scores, labels, **params).view(-1)

    scores = 3 * draw.normal((rows, classes), draw.choice("float32", "float64"))
    return Call([scores, target], params, torch=peer)


@cases("adamw_update", "mp_adamw_update")
def adamw(draw):
    shape, step = draw.shape(), draw.choice(1, 7, 1000)
    options = {"lr": 0.25, **draw.some(eps=[0.125], weight_decay=[0.0, 0.5])}
    betas = draw.some(beta1=[0.5], beta2=[0.75])
    inputs = [*(draw.normal(shape) for _ in range(3)), draw.uniform(shape, 0.1, 2)]
    if draw.op == "mp_adamw_update":
        inputs = [inputs[0].astype("float16"), inputs[1].astype("float16"), *inputs[2:], inputs[0]]

    def peer(torch, weight, grad, mean, square, master=None):
        own = weight if master is None else master
        own.grad = grad.float()
        rates = betas.get("beta1", 0.9), betas.get("beta2", 0.999)
        optimizer = torch.optim.AdamW([own], betas=rates, **options)
        count = torch.tensor(step - 1.0)
        optimizer.state[own] = {"step": count, "exp_avg": mean, "exp_avg_sq": square}
        optimizer.step()
        return own.to(weight.dtype), mean, square, own

    def check(ours, theirs):
        for got, expected in zip([*ours.outputs, *ours.inputs[2:]], theirs.outputs):
            assert_close(got, expected, "the weight or a state")

    return Call(inputs, {"step": step, **options, **betas}, torch=peer, check=check)


@cases("grouped_mm")
def grouped_mm(draw):
    sizes = [draw.choice(0, 1, 5, 40) for _ in range(draw.integer(0, 4))] + [3]
    k, n = 8 * draw.integer(1, 5), 8 * draw.integer(1, 5)
    transposed = draw.choice(True, False)
    b = draw.normal((len(sizes), n, k) if transposed else (len(sizes), k, n))

    def peer(torch, a, b, ends):
        return torch._grouped_mm(a, b.mT if transposed else b, ends)

    inputs = [draw.normal((sum(sizes), k)), b, np.cumsum(sizes, dtype="int32")]
    return Call(inputs, {"transpose_b": transposed}, torch=peer)


@cases("moe_route")
def moe_route(draw):
    experts = draw.choice(4, 8, 60)
    k, renormalize = draw.integer(2, 4), draw.choice(True, False)

    def peer(torch, logits):
        weights, chosen = logits.softmax(1).topk(k)
        ends = (chosen.view(-1, 1) <= torch.arange(experts)).sum(0)
        indices = chosen, chosen.view(-1).argsort(stable=True), ends
        weights = weights / weights.sum(1, keepdim=True) if renormalize else weights
        return weights, *(x.int() for x in indices)

    logits = draw.normal((draw.integer(1, 300), experts))
    return Call([logits], {"k": k, "renormalize": renormalize}, torch=peer, heads=1)


@cases("top_k_top_p_sampling")
def tokens(draw):
    """The counts of many draws from one row, against the probabilities that a sort gives."""
    row, count = 2 * draw.normal(draw.choice(12, 600)), 8000
    params = draw.some(top_k=[1, 5, 40], top_p=[0.3, 0.875], temperature=[0.5, 2])
    order = np.argsort(-row)[: params.get("top_k")]
    weights = np.exp(row[order].astype("float64") / params.get("temperature", 1))
    weights *= np.cumsum(weights) - weights < params.get("top_p", 2) * weights.sum()
    expected = np.zeros(len(row))
    expected[order] = count * weights / weights.sum()

    def check(ours, _theirs):
        counts = np.bincount(ours.outputs[0], minlength=len(row))
        assert not counts[expected == 0].any()
        assert (abs(counts - expected) <= 6 * np.sqrt(expected) + 6).all()

    return Call([np.tile(row, (count, 1))], params, numpy=lambda _: expected, check=check)
