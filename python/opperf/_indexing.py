"""Python's basic indices as the parameters of `slice`."""

import operator
from typing import Any, NamedTuple


class Region(NamedTuple):
    params: dict[str, tuple[int | None, ...]]
    shape: tuple[int, ...]  # of the slice, with 1 for each integer index
    kept: tuple[bool, ...]  # for each axis, whether it was sliced

    @property
    def visible_shape(self) -> tuple[int, ...]:
        return tuple(size for size, kept in zip(self.shape, self.kept) if kept)

    def covers(self, shape: tuple[int, ...]) -> bool:
        return self.shape == shape and all(step == 1 for step in self.params["step"])

    def aligned(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of a value that is assigned, with an axis for each of the slice's."""
        rest = list(shape)
        sizes = [rest.pop() if kept and rest else 1 for kept in reversed(self.kept)][::-1]
        if any(size != 1 for size in rest) or any(
            a not in (1, b) for a, b in zip(sizes, self.shape)
        ):
            raise ValueError(f"shape {shape} cannot be broadcast to {self.visible_shape}")
        return tuple(sizes)


def region_of(key: Any, shape: tuple[int, ...]) -> Region:
    keys = list(key) if isinstance(key, tuple) else [key]
    ellipses = [i for i, part in enumerate(keys) if part is Ellipsis]
    at = ellipses[0] if ellipses else len(keys)
    missing = len(shape) - len(keys) + len(ellipses[:1])
    if missing < 0:
        raise IndexError(f"too many indices for shape {shape}")
    keys[at : at + 1] = [slice(None)] * missing
    ranges = [_range_of(part, size) for part, size in zip(keys, shape)]
    params: dict[str, tuple[int | None, ...]] = {
        "begin": tuple(r.start for r in ranges),
        "end": tuple(r.stop if r.stop >= 0 else None for r in ranges),
        "step": tuple(r.step for r in ranges),
    }
    return Region(params, tuple(map(len, ranges)), tuple(isinstance(part, slice) for part in keys))


def _range_of(part: Any, size: int) -> range:
    if isinstance(part, slice):
        return range(size)[part]
    if isinstance(part, bool) or not hasattr(type(part), "__index__"):
        raise TypeError(
            "an index is an integer, a slice or ...; for arrays use nd.take or nd.where"
        )
    index = operator.index(part)
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of range for size {size}")
    return range(index % size, index % size + 1)
