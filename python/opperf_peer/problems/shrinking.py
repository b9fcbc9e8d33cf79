"""Halves a problem's sizes until it fits."""

from collections.abc import Callable, Iterator
from typing import Any

Sizes = dict[str, Any]
_Place = tuple[str, int | None]  # a size, and which member of it

# So many operations count as much as one byte.
FLOPS_PER_BYTE = 64
_LEAST, _LEAST_BATCH = 8, 2


def _members(sizes: Sizes) -> Iterator[tuple[_Place, int]]:
    for name, size in sizes.items():
        for index, value in enumerate(size) if isinstance(size, list | tuple) else [(None, size)]:
            least = _LEAST_BATCH if "batch" in name.lower() else _LEAST
            if type(value) is int and value >= 2 * least:
                yield (name, index), value


def _halved(sizes: Sizes, places: list[_Place]) -> Sizes:
    """An odd size stays odd, since that may be the problem's point."""
    result = dict(sizes)
    for (name, index), value in _members(sizes):
        if (name, index) in places:
            half = value // 2 | value % 2
            own = result[name]
            result[name] = half if index is None else [*own[:index], half, *own[index + 1 :]]
    return result


def shrink(sizes: Sizes, cost_of: Callable[[Sizes], tuple[int, int]], most_bytes: float) -> Sizes:
    """`cost_of` gives bytes and FLOPs, and raises for sizes that do not go together."""
    cost = cost_of(sizes)
    stuck: set[_Place] = set()
    while max(cost[0], cost[1] / FLOPS_PER_BYTE) > most_bytes:
        members = dict(_members(sizes))
        if not (free := [place for place in members if place not in stuck]):
            break
        # The largest goes first. A batch changes the kernel's work least, so it counts for more.
        chosen = max(free, key=lambda place: members[place] * (8 if "batch" in place[0] else 1))
        equals = [place for place, value in members.items() if value == members[chosen]]
        for places in ([chosen], equals) if len(equals) > 1 else ([chosen],):
            try:
                smaller = cost_of(trial := _halved(sizes, places))
            except Exception:
                continue
            if smaller != cost and smaller[0] <= cost[0]:
                sizes, cost = trial, smaller
                break
        else:
            stuck.add(chosen)
    return sizes
