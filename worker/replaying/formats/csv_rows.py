"""Cuts CSV into rows, and rows into cells."""

import csv
import re
from collections.abc import Iterable, Iterator

from worker.base.errors import Rejected
from worker.events.limits import MAX_RECORD_BYTES
from worker.replaying.formats.stream import DamagedFile
from worker.replaying.formats.text import NumberedRecords


class Dialect:
    """Standard CSV around one delimiter. A quote counts only at the start of a cell."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        mark, quoted = re.escape(delimiter), ' *"(?:[^"]++|"")*+'
        cell = f'(?:{quoted}" *|(?! *")[^{mark}]*+)'
        self._whole = re.compile(f"(?:{cell}{mark})*+{cell}".encode()).fullmatch
        self._unclosed = re.compile(f"(?:{cell}{mark})*+{quoted}".encode()).fullmatch
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))

    def cells(self, row: bytes) -> list[str]:
        """Bytes that are not UTF-8 come out as surrogates."""
        text = row.decode(errors="surrogateescape")
        if '"' not in text:
            return text.split(self.delimiter)
        if self._whole(row):
            try:
                return next(csv.reader([text], delimiter=self.delimiter, skipinitialspace=True))
            except csv.Error:
                raise Rejected("undecodable", "a cell holds a line break, but no quotes") from None
        raise Rejected("undecodable", 'a quote inside a quoted cell must be doubled, as ""')

    def rows(self, lines: Iterable[NumberedRecords]) -> Iterator[NumberedRecords]:
        """Joins the lines of rows whose quoted cells hold line breaks."""
        held, first = bytearray(), 0
        for numbers, batch in lines:
            if not held and b'"' not in b"".join(batch):
                yield numbers, batch
                continue
            starts: list[int] = []
            rows: list[bytes] = []
            for number, line in zip(numbers, batch, strict=True):
                if held:
                    held += b"\n" + line
                    if len(held) <= MAX_RECORD_BYTES and self._unclosed(b'"' + line):
                        continue
                    if len(held) > MAX_RECORD_BYTES or not self._whole(b'"' + line):
                        yield starts, rows
                        raise _stray_quote(first)
                    starts.append(first)
                    rows.append(bytes(held))
                    held.clear()
                elif len(line) <= MAX_RECORD_BYTES and self._unclosed(line):
                    held, first = bytearray(line), number
                else:
                    starts.append(number)
                    rows.append(line)
            yield starts, rows
        if held:
            raise _stray_quote(first)


def _stray_quote(line: int) -> DamagedFile:
    return DamagedFile(
        f"line {line}: a quote opens a cell and nothing closes it, so the rows from there on can't"
        ' be told apart. Close it, and double any quote inside the cell, as "".'
    )
