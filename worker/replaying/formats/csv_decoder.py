"""Reads a pipeline's fields from CSV rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from worker.base.errors import Rejected
from worker.base.values import shown
from worker.events.decoder import key_text
from worker.events.limits import MAX_RECORD_BYTES, too_long
from worker.events.paths import WHOLE
from worker.replaying.formats.csv_cells import (
    Ambiguous,
    CellReader,
    decimal_marks,
    identifier_reader,
)
from worker.replaying.formats.csv_header import Header
from worker.replaying.formats.roles import Roles
from worker.replaying.formats.source import Verbatim, check_unique
from worker.replaying.formats.text import Notify
from worker.words.array import Words

_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_ROUNDED_TIME = re.compile(r"\d(?:[.,]\d{1,5})?E\+\d\d")

_Read = Callable[[str], Any]


class CsvDecoder:
    def __init__(
        self,
        roles: Roles,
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
        columns = [(field, header.column_of(field)) for field in fields if field != WHOLE]
        if WHOLE in fields:
            named = {at for _, at in columns}
            columns += [(name, at) for at, name in enumerate(header.names) if at not in named]
            columns = [(name, at) for name, at in columns if name and not _NOT_UTF8.search(name)]
        self.names = [name for name, _ in columns]
        self._present = sorted((at, name) for name, at in columns if at is not None)
        readers = self._readers(roles, columns, samples)
        self._columns = [(at, read) for (_, at), read in zip(columns, readers, strict=True)]

    def _readers(
        self, roles: Roles, columns: list[tuple[str, int | None]], samples: list[list[str]]
    ) -> list[_Read]:
        identifiers = [field for field in roles.identifiers if field]
        no_numbers = {self._header.column_of(field) for field in identifiers}
        others = decimal_marks(
            cell for at, cells in enumerate(samples) if at not in no_numbers for cell in cells
        )
        usual = "," if self._header.dialect.delimiter == ";" else "."
        readers: list[_Read] = []
        for field, at in columns:
            if at is None or field in identifiers:
                readers.append(identifier_reader(() if at is None else samples[at]))
            elif field in roles.times and roles.time.format:
                readers.append(str)
            else:
                read = CellReader(field, samples[at], others, usual, self._note).read
                readers.append(_for_times(read) if field in roles.times else read)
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

    def tree(self, value: bytes) -> dict[str, Any]:
        cells = zip(self.names, self.decode(value), strict=True)
        return {name: cell for name, cell in cells if cell is not None}

    def verbatim(self, rows: list[bytes]) -> list[Verbatim]:
        """Each column's cells, without the spaces around them."""
        check_unique([name for _, name in self._present])
        table = []
        for row in rows:
            try:
                cells = self._cells(row[:MAX_RECORD_BYTES].decode(errors="replace").encode())
            except Rejected:  # the engine says why
                cells = []
            table.append(cells + [""] * (self._width - len(cells)))
        return [
            Verbatim.of(name, "cells", [cells[at].strip() or None for cells in table])
            for at, name in self._present
        ]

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

    def scanner(self, fields: Words) -> None:
        return None

    def key(self, key: bytes) -> str:
        return key_text(key)

    def paths(self, value: bytes) -> list[str]:
        return [name for name in self._header.names if not _NOT_UTF8.search(name)]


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
