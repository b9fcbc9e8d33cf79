"""Real values, from `FILE.npy` or `FILE.safetensors:KEY`."""

import re
from typing import Any

import numpy as np

from ..provider import BadProvider, reason_of

_NAME = re.compile(r"(.*\.npy)|(.*\.safetensors)(?::(.*))?")


def names_file(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def read(name: str, on_torch: bool) -> Any:
    match = _NAME.fullmatch(name)
    assert match
    try:
        if not match[1]:
            return _from_safetensors(match[2], match[3], on_torch)
        array = np.load(match[1], allow_pickle=False)
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        return __import__("torch").from_numpy(array) if on_torch else array
    except Exception as error:
        raise BadProvider(f"cannot read {name}: {reason_of(error)}") from None


def _from_safetensors(path: str, key: str | None, on_torch: bool) -> Any:
    from safetensors import safe_open

    with safe_open(path, "pt" if on_torch else "numpy") as file:
        keys = list(file.keys())
        if key not in keys and (key or len(keys) != 1):
            raise BadProvider(f"name one of its tensors after a colon: {', '.join(keys)}")
        return file.get_tensor(key or keys[0])
