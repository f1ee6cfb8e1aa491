"""Reads a pipeline's fields from CSV rows."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

from worker.errors import Rejected
from worker.events.decoder import MAX_RECORD_BYTES, key_text, too_long
from worker.files.csv_cells import Ambiguous, CellReader, decimal_marks, identifier_reader
from worker.files.csv_header import Header
from worker.files.text import Notify
from worker.pipeline.model import Pipeline
from worker.values import shown

_OPS_ON_TEXT = ("distinct", "top_k")
_OPS_ON_ANYTHING = ("count", "first", "last", "arg_min", "arg_max")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_ROUNDED_TIME = re.compile(r"\d(?:[.,]\d{1,5})?E\+\d\d")

_Read = Callable[[str], Any]


class CsvDecoder:
    def __init__(
        self,
        pipeline: Pipeline,
        fields: Sequence[str],
        header: Header,
        sample: Sequence[bytes],
        note: Notify,
    ) -> None:
        self._header = header
        self._note = note
        self._cells = header.dialect.cells
        self._width = len(header.names)
        rows = []
        for row in sample:
            with suppress(Rejected):
                rows.append(self._cells(row))
        # Some programs end every row but the header with a delimiter.
        widths = Counter(map(len, rows)).most_common(1)
        self._padded_width = widths[0][0] if widths else self._width
        samples = [[row[at] for row in rows if at < len(row)] for at in range(self._width)]
        self._columns = [
            (header.column_of(field), read)
            for field, read in zip(fields, self._readers(pipeline, fields, samples), strict=True)
        ]

    def _readers(
        self, pipeline: Pipeline, fields: Sequence[str], samples: list[list[str]]
    ) -> list[_Read]:
        identifiers = _identifiers(pipeline)
        no_numbers = {self._header.column_of(field) for field in identifiers}
        others = decimal_marks(
            cell for at, cells in enumerate(samples) if at not in no_numbers for cell in cells
        )
        usual = "," if self._header.dialect.delimiter == ";" else "."
        readers: list[_Read] = []
        for field in fields:
            at = self._header.column_of(field)
            if at is None or field in identifiers:
                readers.append(identifier_reader(() if at is None else samples[at]))
            elif field == pipeline.time.field and pipeline.time.format:
                readers.append(str)
            else:
                read = CellReader(field, samples[at], others, usual, self._note).read
                readers.append(_for_times(read) if field == pipeline.time.field else read)
        return readers

    def decode(self, value: bytes) -> tuple[Any, ...]:
        if len(value) > MAX_RECORD_BYTES:
            raise too_long()
        cells = self._cells(value)
        if len(cells) != self._width:
            self._fit(cells)
        found: list[Any] = []
        for at, read in self._columns:
            if at is None or not (cell := cells[at].strip()):
                found.append(None)
            elif not cell.isascii() and _NOT_UTF8.search(cell):
                name = shown(self._header.names[at])
                raise Rejected("undecodable", f"the text of {name} is not UTF-8")
            else:
                try:
                    found.append(read(cell))
                except Ambiguous as error:
                    error.row = value
                    raise
        return tuple(found)

    def _fit(self, cells: list[str]) -> None:
        if len(cells) < self._width:
            self._note("Some rows have fewer cells than the header. Their last ones are missing.")
            cells += [""] * (self._width - len(cells))
        elif len(cells) != self._padded_width or "".join(cells[self._width :]).strip():
            raise Rejected(
                "undecodable",
                f"the row has {len(cells)} cells, and the header {self._width}. A cell that holds"
                f" {shown(self._header.dialect.delimiter)} needs double quotes around it",
            )

    def key(self, key: bytes) -> str:
        return key_text(key)

    def paths(self, value: bytes) -> list[str]:
        return [name for name in self._header.names if not _NOT_UTF8.search(name)]


def _identifiers(pipeline: Pipeline) -> Collection[str]:
    """The fields that are compared as text, where 1.10 is not 1.1."""
    aggregates = pipeline.aggregates.values()
    texts = {*pipeline.key, *(each.field for each in aggregates if each.op in _OPS_ON_TEXT)}
    texts -= {each.field for each in aggregates if each.op not in _OPS_ON_TEXT + _OPS_ON_ANYTHING}
    texts -= {pipeline.time.field, *(each.by for each in aggregates)}
    return {field for field in texts if field is not None}


def _for_times(read: _Read) -> _Read:
    def read_time(cell: str) -> Any:
        if "E+" in cell and _ROUNDED_TIME.fullmatch(cell):
            raise Rejected(
                "bad_time",
                f"a spreadsheet has rounded the time to {cell}. Format the column as a number"
                " with all its digits, and export it again",
            )
        return read(cell)

    return read_time
