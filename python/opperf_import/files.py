"""Opens a model's file as people save it."""

import contextlib
import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path

from .model import BadInput

# The most that an ONNX file can hold.
_MOST_MEBIBYTES = 2048


@contextlib.contextmanager
def opened(path: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """The bytes of the file, unpacked if it is gzip."""
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise BadInput(f"the gzip file is cut short or damaged ({error}); copy it again") from None
    except OSError as error:
        raise BadInput(f"cannot read it ({error.strerror}); name a model's file") from None


def content(file: io.BufferedIOBase) -> bytes:
    data = bytearray()
    while part := file.read(1 << 24):
        data += part
        if len(data) > _MOST_MEBIBYTES << 20:
            raise BadInput(
                f"it is larger than {_MOST_MEBIBYTES} MiB, the limit for such a file; "
                "keep the weights as external data"
            )
    return bytes(data)
