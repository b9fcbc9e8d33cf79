"""The losses that PyTorch has. The `*Output` layers, whose gradient is not their own, it lacks."""

from functools import partial

import torch
import torch.nn.functional as F

from ..case import Case
from ..provider import require
from .table import TABLE, Call, Tensor, as_index, converting, maps

TABLE["softmax_cross_entropy"] = lambda case: Call(
    partial(F.cross_entropy, reduction="sum"), converting(None, as_index)
)


@maps("cross_entropy")
def _cross_entropy(case: Case) -> Call:
    options = {name: case[name] for name in ("reduction", "label_smoothing")}
    if case["ignore_index"] is not None:
        options["ignore_index"] = case["ignore_index"]
    return Call(partial(F.cross_entropy, **options), converting(None, as_index))


@maps("smooth_l1")
def _smooth_l1(case: Case) -> Call:
    require(case["scalar"], "PyTorch's parabola must end")
    return Call(
        partial(F.smooth_l1_loss, reduction="none", beta=case["scalar"] ** -2),
        lambda x: (x, x.new_zeros(()).expand_as(x)),
    )


@maps("CTCLoss")
def _ctc_loss(case: Case) -> Call:
    frames, batch, classes = case.shape
    first = case["blank_label"] == "first"
    loss = partial(
        F.ctc_loss, blank=0 if first else classes - 1, reduction="none", zero_infinity=True
    )

    def operands(scores: Tensor, label: Tensor, *lengths: Tensor) -> list[Tensor]:
        label = label.long()
        steps = lengths[0].long() if case["use_data_lengths"] else torch.full((batch,), frames)
        before_padding = (label != (0 if first else -1)).cumprod(1).sum(1)
        sizes = lengths[-1].long() if case["use_label_lengths"] else before_padding
        return [scores, label.clamp_min(0), steps.tolist(), sizes.tolist()]

    return Call(lambda scores, *rest: loss(scores.log_softmax(2), *rest), operands)
