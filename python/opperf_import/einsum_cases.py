"""An einsum as sums, transposes and products."""

import math
from collections.abc import Sequence

from . import array_cases as arrays
from . import layer_cases as layers
from .model import Cases, Tensor, Unmapped

# The labels of the axes that an ellipsis stands for, which count from the right.
_UNNAMED = "76543210"


def _labels(term: str, rank: int) -> str:
    count = rank - len(term.replace("...", ""))
    return term.replace("...", _UNNAMED[len(_UNNAMED) - count :])


class _Contraction:
    def __init__(self, dtype: str) -> None:
        self.dtype = dtype
        self.sizes: dict[str, int] = {}
        self.cases: Cases = []

    def take_in(self, term: str, x: Tensor) -> str:
        labels = _labels(term, x.rank)
        if len(set(labels)) < len(labels):
            raise Unmapped("our products take no diagonals")
        # An axis of size 1 holds nothing, and may be one that is broadcast.
        sizes = {label: size for label, size in zip(labels, x.shape) if size != 1}
        self.sizes |= sizes
        return "".join(sizes)

    def tensor(self, *groups: str) -> Tensor:
        """With one axis for each group of labels."""
        return Tensor(
            tuple(math.prod(self.sizes[c] for c in group) for group in groups), self.dtype
        )

    def sum_out(self, labels: str, needed: str) -> str:
        if axes := [i for i, label in enumerate(labels) if label not in needed]:
            self.cases += arrays.reduce("sum", self.tensor(*labels), axes)
        return "".join(label for label in labels if label in needed)

    def arrange(self, labels: str, order: str) -> None:
        self.cases += arrays.transpose(self.tensor(*labels), [labels.index(c) for c in order])

    def _factor(self, labels: str, batch: str, rows: str, columns: str) -> Tensor:
        x = self.tensor(batch, rows, columns)
        if labels == batch + columns + rows != batch + rows + columns:
            return Tensor(x.shape, x.dtype, (x.shape[1] * x.shape[2], 1, x.shape[1]))
        self.arrange(labels, batch + rows + columns)
        return x

    def multiply(self, a: str, b: str, needed: str) -> str:
        a, b = self.sum_out(a, b + needed), self.sum_out(b, a + needed)
        batch = "".join(c for c in a if c in b and c in needed)
        inner = "".join(c for c in a if c in b and c not in needed)
        rows, columns = ("".join(c for c in x if c not in batch + inner) for x in (a, b))
        left, right = self._factor(a, batch, rows, inner), self._factor(b, batch, inner, columns)
        self.cases += layers.matmul(left, right) if inner else arrays.binary("mul", left, right)
        return batch + rows + columns


def einsum(equation: str, operands: Sequence[Tensor], result_rank: int) -> Cases:
    """The operands are multiplied from left to right."""
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    if not arrow:
        wanted = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    work = _Contraction(operands[0].dtype)
    terms = [work.take_in(term, x) for term, x in zip(given.split(","), operands, strict=True)]
    result = "".join(c for c in _labels(wanted, result_rank) if c in work.sizes)
    labels = terms[0]
    for i in range(1, len(terms)):
        labels = work.multiply(labels, terms[i], "".join(terms[i + 1 :]) + result)
    work.arrange(work.sum_out(labels, result), result)
    return work.cases
