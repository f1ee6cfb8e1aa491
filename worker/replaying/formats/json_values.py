"""Cuts a JSON array, or a run of pretty-printed objects, into records without decoding them.

ijson and DuckDB give no record's line, and one malformed record ends the whole file for them.
"""

import re
from collections.abc import Iterator

from worker.events.limits import MAX_RECORD_BYTES
from worker.replaying.formats.stream import DamagedFile
from worker.replaying.formats.text import NumberedRecords

# A comment or a Markdown fence is one bad record, whatever else its line holds.
REMARK_STARTS = (b"/", b"#", b"`")

_STRING_BODY = rb'[^"\\\n]*+(?:\\.[^"\\\n]*+)*+'
_FLAT = rb'[^"\[\]{}]++|"%s"' % _STRING_BODY


def _balanced(depth: int) -> bytes:
    """A pattern for a run of strings, other text and brackets that close within `depth` levels."""
    inner = rb"|[\[{]%s[\]}]" % _balanced(depth - 1) if depth else b""
    return rb"(?:%s%s)*+" % (_FLAT, inner)


_GAP = re.compile(rb"[\s,]*+")
# Most records match this in one step. Deeper ones, and those that span chunks, are walked.
_NEXT_OBJECT = re.compile(rb"[\s,]*+(\{%s\})" % _balanced(4))
_BALANCED = re.compile(_balanced(2))
_STRING = re.compile(rb'"%s"' % _STRING_BODY)
_WHOLE_STRINGS = re.compile(rb'(?:[^"]++|"%s")*+' % _STRING_BODY)
_IN_STRING = re.compile(_STRING_BODY)
_REST_OF_LINE = re.compile(rb"[^\r\n]*+")
_SCALAR = re.compile(rb'[^\s,"\[\]{}]*+')


class JsonValues:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._buffer = b""
        self._at = 0
        self._line = 1  # of `_at`; while a value is walked, of its start
        self._kept = bytearray()  # what has been walked of the current value
        self._line_breaks = 0  # in that

    def batches(self) -> Iterator[NumberedRecords]:
        array_line = None
        while True:
            batch = self._whole_objects()
            if batch[1]:
                yield batch
            self._take(_GAP)
            self._forget()
            byte = self._peek()
            if not byte:
                break
            if byte == (b"]" if array_line else b"["):
                array_line = None if array_line else self._line
                self._at += 1
            elif byte in b"]}":
                raise self._broken(f"a {byte.decode()} closes nothing")
            elif not _GAP.fullmatch(byte):
                yield [self._line], [self._walk_value()]
        if array_line:
            raise DamagedFile(
                f"the array that opens on line {array_line} never closes. The file may be cut"
                " short, or a record may lack its closing brace."
            )

    def _whole_objects(self) -> NumberedRecords:
        lines, records = [], []
        buffer, line, counted = self._buffer, self._line, self._at
        at = counted
        while match := _NEXT_OBJECT.match(buffer, at):
            start, at = match.span(1)
            line += buffer.count(b"\n", counted, start)
            counted = start
            lines.append(line)
            records.append(buffer[start:at])
        self._at, self._line = at, line + buffer.count(b"\n", counted, at)
        return lines, records

    def _walk_value(self) -> bytes:
        if self._peek() == b'"':
            self._walk_string()
        elif self._peek() in b"[{":
            self._walk_brackets()
        else:
            pattern = _REST_OF_LINE if self._peek() in REMARK_STARTS else _SCALAR
            while self._peek() and self._take(pattern):
                pass
        value = bytes(self._kept)
        self._forget()
        return value

    def _walk_brackets(self) -> None:
        depth = 0
        while byte := self._peek():
            if byte == b'"':
                self._walk_string()
            else:
                # In `depth` bytes, only the very last can close the value.
                start = self._at
                self._take(_WHOLE_STRINGS, most=max(depth, 1))
                bare = _STRING.sub(b"", self._buffer[start : self._at])
                depth += sum(map(bare.count, b"[{")) - sum(map(bare.count, b"]}"))
                if not depth:
                    return
            self._take(_BALANCED)
        raise self._broken("the file ends inside the record that starts here")

    def _walk_string(self) -> None:
        self._keep(1)
        while (byte := self._peek()) not in (b"", b"\n"):
            if byte == b'"':
                self._keep(1)
                return
            if not self._take(_IN_STRING):  # a backslash at the end of a chunk, or of a line
                self._keep(1)
                self._keep(len(self._peek()))
        self._forget()
        raise self._broken("a string has no closing quote")

    def _peek(self) -> bytes:
        """The next byte, or none at the end of the file."""
        while self._at == len(self._buffer):
            chunk = next(self._chunks, None)
            if chunk is None:
                return b""
            self._buffer, self._at = chunk, 0
        return self._buffer[self._at : self._at + 1]

    def _take(self, pattern: re.Pattern[bytes], most: int | None = None) -> int:
        end = len(self._buffer) if most is None else self._at + most
        match = pattern.match(self._buffer, self._at, end)
        return self._keep(match.end() - self._at if match else 0)

    def _keep(self, length: int) -> int:
        """Of a value past the record limit, only enough is kept for the decoder to refuse it."""
        start, self._at = self._at, self._at + length
        self._line_breaks += self._buffer.count(b"\n", start, self._at)
        if len(self._kept) <= MAX_RECORD_BYTES:
            self._kept += self._buffer[start : self._at]
        return length

    def _forget(self) -> None:
        self._line += self._line_breaks
        self._line_breaks = 0
        self._kept.clear()

    def _broken(self, problem: str) -> DamagedFile:
        return DamagedFile(
            f"line {self._line}: {problem}, so the records from there on can't be told apart."
            " Mend the JSON there."
        )
