"""The entries of a trace, one at a time, since the whole of it may not fit in memory.

The JSON may have comments and trailing commas.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from .model import BadInput

_CHUNK = 1 << 20
_LONGEST_VALUE = 1 << 26
_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_COMMENT = r"//[^\r\n]*|/\*.*?(?:\*/|\Z)"
_SPACE = re.compile(rf"(?:\s+|{_COMMENT})*", re.DOTALL)
_BLANKED = [
    re.compile(rf"({_STRING})|{extra}", re.DOTALL) for extra in (_COMMENT, r",(?=\s*[\]}])")
]
# Other keys may repeat, since nothing that is read depends on them.
_KEYS_READ = frozenset(
    ("ph", "cat", "name", "pid", "tid", "ts", "dur", "args", "Sequence number")
    + ("Input Dims", "Input dims", "Input type", "Input Strides", "Concrete Inputs")
)


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if key in _KEYS_READ and value != members[key]:
                event = f" in the event {members['name']}" if "name" in members else ""
                raise BadInput(f'the key "{key}" appears twice{event}, with different values')
    return members


_decode = json.JSONDecoder(object_pairs_hook=_members, strict=False).raw_decode


def _strict(text: str) -> str:
    """With spaces for the comments and trailing commas, so that all else keeps its place."""
    for pattern in _BLANKED:
        text = pattern.sub(lambda found: found[1] or " " * len(found[0]), text)
    return text


class _Reader:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = ""
        self._at = 0
        self._lines_before = 0

    def _read_more(self) -> bool:
        more = self._file.read(max(_CHUNK, len(self._text) - self._at))
        if more:
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def damaged(self, problem: str, ahead: int = 0) -> BadInput:
        line = self._lines_before + self._text.count("\n", 0, self._at + ahead) + 1
        return BadInput(
            f"the JSON is cut short or damaged ({problem}: line {line}); export it again"
        )

    def peek(self) -> str:
        """The next character that counts, or none at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space
            # What has been read may end within a comment, or in its first character.
            if space.end() + 1 < len(self._text) or not self._read_more():
                self._at = space.end()
                return self._text[self._at : self._at + 1]

    def expect(self, character: str) -> None:
        if self.peek() != character:
            raise self.damaged(f"Expecting '{character}'")
        self._at += 1

    def value(self) -> Any:
        self.peek()
        try:
            value, end = _decode(self._text, self._at)
            if end + 2 < len(self._text):  # or a number might go on
                self._at = end
                return value
        except json.JSONDecodeError:
            pass
        width = 1024
        while True:
            width *= 4
            while len(self._text) - self._at < width and self._read_more():
                pass
            window = self._text[self._at : self._at + width]
            try:
                value, end = _decode(_strict(window))
            except json.JSONDecodeError as error:
                if len(window) < width or width >= _LONGEST_VALUE:
                    raise self.damaged(error.msg, error.pos) from None
            else:
                self._at += end
                return value

    def members(self, brackets: str) -> Iterator[None]:
        """Stops before each member of a list or an object, for the caller to read it."""
        self.expect(brackets[0])
        while self.peek() != brackets[1]:
            yield
            if self.peek() != brackets[1]:
                self.expect(",")
        self._at += 1


def _entries(reader: _Reader) -> Iterator[Any]:
    if reader.peek() == "[":
        yield from (reader.value() for _ in reader.members("[]"))
        return
    lists = 0
    for _ in reader.members("{}"):
        key = reader.value()
        reader.expect(":")
        if reader.peek() != "[":
            reader.value()
            continue
        lists += key == "traceEvents"
        if lists > 1:
            raise BadInput('the key "traceEvents" appears twice')
        for _ in reader.members("[]"):
            entry = reader.value()
            if key == "traceEvents":
                yield entry
    if not lists:
        raise BadInput('the JSON has no list "traceEvents"; write it with export_chrome_trace')


def entries(file: TextIO) -> Iterator[Any]:
    reader = _Reader(file)
    if reader.peek() not in ("[", "{"):
        raise BadInput(
            "it is neither an ONNX model nor a profiler trace; "
            "make one with torch.onnx.export or export_chrome_trace"
        )
    try:
        yield from _entries(reader)
    except RecursionError:
        raise BadInput("the JSON is nested too deeply to be real; export it again") from None
    except ValueError as error:  # as for a number of thousands of digits
        raise reader.damaged(str(error)) from None
    if reader.peek():
        raise reader.damaged("Extra data")
