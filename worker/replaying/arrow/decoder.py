# cython: nonecheck=False
"""Arrow's rows for the engine. A record holds only the number of its row, among those in hand."""

from __future__ import annotations

from typing import Any, Final

import cython
from cython import bint, p_const_uchar
from cython import longlong as i64

from worker.events.decoder import key_text
from worker.events.paths import WHOLE
from worker.events.scanning.scanner import Scanner
from worker.replaying.arrow.meanings import Meanings
from worker.replaying.arrow.reading import ArrowColumn
from worker.words.array import Words
from worker.words.word import share, value_of

MOST_ROWS: Final = 4096
# None is blank, which would make it a tombstone.
ROW_RECORDS = [bytes([ord("#"), row >> 8, row & 255]) for row in range(MOST_ROWS)]


@cython.cfunc
@cython.inline
def row_in(record: p_const_uchar) -> i64:
    return record[1] << 8 | record[2]


@cython.final
@cython.cclass
class RowsInHand:
    """Some rows of one batch."""

    batch: ArrowColumn | None
    start: i64
    count: i64
    paths: list[str]  # all that the table has, also in the columns that were left behind

    def __init__(self, paths: list[str]) -> None:
        self.batch, self.start, self.count, self.paths = None, 0, 0, paths


@cython.final
@cython.cclass
class ArrowDecoder:
    """Reads the rows in hand. It converts each column once, when a row first needs it."""

    wanted: list[str]  # paths
    readers: list[Any]  # for each path, its Meanings
    rewrites: dict[str, Any]  # by path, a function that its values go through
    meanings: Meanings
    rows: RowsInHand
    columns: list[Words]
    trees: list[Any] | None

    def __init__(
        self, rows: RowsInHand, paths: Any, as_avro: bool, times: Any, rewrites: dict[str, Any]
    ) -> None:
        """The `times` are read as text, also `as_avro`."""
        self.rows, self.wanted, self.rewrites = rows, list(paths), rewrites
        self.meanings, as_text = Meanings(as_avro), Meanings()
        self.readers = [as_text if path in times else self.meanings for path in paths]
        self.forget()

    @cython.ccall
    def forget(self) -> None:
        """Other rows are in hand."""
        self.columns, self.trees = [], None

    @cython.cfunc
    def column(self, number: i64) -> Words:
        rows, path = self.rows, self.wanted[number]
        if path == WHOLE:
            whole: ArrowColumn = rows.batch  # type: ignore[assignment]
            return self.meanings.of(whole.kind, whole.stored(rows.start, rows.count))
        words: Words = self.readers[number].at(rows.batch, path, rows.start, rows.count)
        if path in self.rewrites:
            words.fill(list(map(self.rewrites[path], words.listed())))
        return words

    @cython.cfunc
    def convert(self) -> None:
        for number in range(len(self.columns), len(self.wanted)):
            self.columns.append(self.column(number))

    def decode(self, value: bytes) -> tuple[Any, ...]:
        self.convert()
        row, values = row_in(value), []  # type: ignore[arg-type]
        for column in self.columns:
            values.append(value_of(column.at[row]))
        return tuple(values)

    def scanner(self, fields: Words) -> Scanner:
        return ArrowScanner(self, fields)

    def tree(self, value: bytes) -> Any:
        if self.trees is None:
            self.trees = self.read_trees()
        return self.trees[row_in(value)]  # type: ignore[arg-type]

    @cython.cfunc
    def read_trees(self) -> list[Any]:
        """With the columns that some path starts in."""
        rows, paths = self.rows, self.wanted
        trees: list[Any] = [{} for _ in range(rows.count)]
        batch: Any = rows.batch
        for name, _ in batch.kind.fields:
            is_read = WHOLE in paths
            for path in paths:
                is_read = is_read or f"{path}.".startswith(f"{name}.")
            if is_read:
                reader = self.readers[paths.index(name)] if name in paths else self.meanings
                values = reader.at(batch, name, rows.start, rows.count).listed()
                values = list(map(self.rewrites[name], values)) if name in self.rewrites else values
                for tree, member in zip(trees, values, strict=True):
                    tree[name] = member
        return trees

    def key(self, key: bytes) -> str:
        return key_text(key)

    def paths(self, value: bytes) -> list[str]:
        return self.rows.paths


@cython.cclass
class ArrowScanner(Scanner):
    decoder: ArrowDecoder

    def __init__(self, decoder: ArrowDecoder, fields: Words) -> None:
        super().__init__(fields, len(decoder.wanted))
        self.decoder = decoder

    @cython.cfunc
    def scan(self, data: p_const_uchar, size: i64) -> bint:
        decoder, row = self.decoder, row_in(data)
        if len(decoder.columns) < len(decoder.wanted):
            decoder.convert()
        for number in range(len(decoder.columns)):
            self.set(number, share(decoder.columns[number].at[row]))
        return True
