"""Turns a file's encoding into UTF-8, and cuts it into lines."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from worker.events.limits import MAX_RECORD_BYTES
from worker.replaying.formats.stream import DamagedFile

# The line that each record starts on, and the records.
NumberedRecords = tuple[Sequence[int], list[bytes]]
# Tells the user of a choice that was made for them.
Notify = Callable[[str], None]

# A damaged first line, whose zero bytes would otherwise pass for UTF-16 or UTF-32.
_STRAY_ZEROS = re.compile(rb"\0{4}|[^\0]?\0{1,3}[^\0]{3}")
_LONGEST_FIRST_LINE = 2**18


class Text:
    """A file's text. UTF-16 and UTF-32 show at its start; Windows-1252 may show only much later."""

    def __init__(self, chunks: Iterator[bytes], note: Notify) -> None:
        self._note = note
        start = next(chunks)
        encoding = "utf-8" if _STRAY_ZEROS.match(start) else json.detect_encoding(start)
        self._is_unicode = encoding != "utf-8"
        chunks = chain([start.removeprefix(codecs.BOM_UTF8)], chunks)
        if not encoding.startswith("utf-8"):
            chunks = _transcoded(chunks, encoding)
        self._rest = chunks
        self.head = b""
        self.complete = False  # whether `head` is the whole file
        while b"\n" not in self.head.lstrip() and self.read_ahead(_LONGEST_FIRST_LINE):
            pass
        if b"\r" in self.head.rstrip(b"\r\n") and b"\n" not in self.head.rstrip(b"\n"):
            # Lines end in a bare CR, as spreadsheets on a Mac can still write them.
            self.head = self.head.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            self._rest = (chunk.replace(b"\r", b"\n") for chunk in chunks)

    def read_ahead(self, limit: int) -> bool:
        """Adds a chunk to `head`, unless it has `limit` bytes already or the file has ended."""
        if self.complete or len(self.head) >= limit:
            return False
        chunk = next(self._rest, None)
        self.complete = chunk is None
        self.head += chunk or b""
        return not self.complete

    def chunks(self) -> Iterator[bytes]:
        """The whole text, from its start."""
        return chain([self.head], self._rest)

    def as_utf8(self, records: list[bytes]) -> list[bytes]:
        """In a file that has shown itself to be Unicode, other bytes are damage, and stay so."""
        if self._is_unicode or b"".join(records).isascii():
            return records
        if any(not record.isascii() and _is_utf8(record) for record in records):
            self._is_unicode = True
            return records
        self._note("The file is not UTF-8, so it is read as Windows-1252.")
        return [_from_windows_1252(record) for record in records]


def lines_in(chunks: Iterable[bytes]) -> Iterator[NumberedRecords]:
    """Of a line past the record limit, only enough is kept for the decoder to refuse it."""
    number = 1
    unfinished = bytearray()
    for chunk in chunks:
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = bytes(unfinished) + lines[0]
            unfinished.clear()
            if b"\r" in chunk or lines[0].endswith(b"\r"):
                lines = [line.rstrip(b"\r") for line in lines]
            yield range(number, number + len(lines)), lines
            number += len(lines)
        if len(unfinished) <= MAX_RECORD_BYTES + 1:
            unfinished += rest
        elif rest.strip():
            unfinished[-1:] = rest.strip()[-1:]  # or it could pass for a blank line
    if unfinished:
        yield [number], [bytes(unfinished).rstrip(b"\r")]


def _transcoded(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    # A lone surrogate passes as invalid UTF-8, and so spoils only its own record.
    try:
        for text in codecs.iterdecode(chunks, encoding, "surrogatepass"):
            yield text.encode(errors="surrogatepass")
    except UnicodeDecodeError as error:
        problem = f"the file starts as {encoding[:6].upper()}, but does not stay so"
        raise DamagedFile(f"{problem} ({error.reason}). Save it again as UTF-8.") from None


def _is_utf8(record: bytes) -> bool:
    try:
        record.decode()
    except UnicodeDecodeError:
        return False
    return True


def _from_windows_1252(record: bytes) -> bytes:
    try:
        return record.decode("cp1252").encode()
    except UnicodeDecodeError:
        return record
