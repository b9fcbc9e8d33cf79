"""Devices."""

import dataclasses
import re
from ctypes import c_int

from ._library import get

_CODES = {"cpu": 1, "gpu": 2}


@dataclasses.dataclass(frozen=True)
class Context:
    device_type: str
    device_id: int = 0

    def __post_init__(self) -> None:
        if self.device_type not in _CODES:
            raise ValueError(f"device type {self.device_type!r} is neither cpu nor gpu")

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    @property
    def codes(self) -> tuple[int, int]:
        """The type and the id, as the C API and DLPack have them."""
        return _CODES[self.device_type], self.device_id

    @staticmethod
    def from_codes(device_type: int, device_id: int) -> "Context":
        names = {code: name for name, code in _CODES.items()}
        return Context(names.get(device_type, str(device_type)), device_id)


def cpu(device_id: int = 0) -> Context:
    return Context("cpu", device_id)


def gpu(device_id: int = 0) -> Context:
    return Context("gpu", device_id)


def num_gpus() -> int:
    return int(get(c_int, "MXGetGPUCount"))


def as_context(ctx: Context | str | None) -> Context:
    """None is the CPU."""
    if isinstance(ctx, Context):
        return ctx
    spelt = re.fullmatch(r"(cpu|gpu)(?:\((\d+)\))?", "cpu" if ctx is None else str(ctx).lower())
    if not spelt:
        raise ValueError(f"{ctx!r} is not a context such as cpu or gpu(1)")
    return Context(spelt[1], int(spelt[2] or 0))
