"""A table that comes as Arrow's batches. A row's number, from 1, is its line."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import msgspec
import nanoarrow

from worker.base.errors import Rejected
from worker.base.values import shown
from worker.events.decoder import Decoder
from worker.events.paths import ARRAY, WHOLE
from worker.events.time_reader import TimeReader, reads_iso_backwards
from worker.replaying.arrow.decoder import ROW_RECORDS, ArrowDecoder, RowsInHand
from worker.replaying.arrow.reading import ArrowColumn
from worker.replaying.arrow.types import LISTS, ArrowType
from worker.replaying.formats.roles import Roles
from worker.replaying.formats.source import (
    ReadColumns,
    RecordKind,
    RecordSource,
    Verbatim,
    check_unique,
    no_column,
)
from worker.replaying.formats.stream import UnsuitedFile
from worker.replaying.formats.text import NumberedRecords

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")  # of pandas


class ArrowTable(RecordSource):
    """Only the columns that are read leave it."""

    def __init__(self, schema: ArrowType, kind: RecordKind) -> None:
        if kind == "text":
            raise UnsuitedFile("it is a table, and the pipeline's source.format is text.")
        if schema.format != "+s":
            raise UnsuitedFile("it is a single column, and no table.")
        super().__init__(kind)
        self._schema = schema
        self._rows = RowsInHand(list(_paths_in(schema, "")))
        self._decoders: list[ArrowDecoder] = []
        self._fields: set[str] = set()
        self._whole: ArrowDecoder | None = None
        self.rows_read = 0

    def _views(self, numbers: list[int]) -> Iterable[tuple[Any, list[Any]]]:
        """Each batch's, with those of these columns."""
        raise NotImplementedError

    def require(self, fields: Sequence[str]) -> None:
        for field in fields:
            if not self._columns_for([field]):
                names = [name for name, _ in self._schema.fields]
                raise UnsuitedFile(f"there is {no_column(field, names)}")

    def decoder(self, roles: Roles, fields: Sequence[str]) -> Decoder:
        time, rewrites = roles.time, {}
        if reads_iso_backwards(time.format):
            as_seconds = partial(_as_seconds, TimeReader(replace(time, format=None)))
            typed = {name for name, kind in self._schema.fields if kind.is_time}
            rewrites = dict.fromkeys(typed.intersection(roles.times), as_seconds)
        # Those settings would misread epoch milliseconds.
        as_text = roles.times if time.format or time.unit not in ("auto", "ms") else ()
        self._fields.update(fields)
        self._decoders.append(ArrowDecoder(self._rows, fields, roles.as_avro, as_text, rewrites))
        return self._decoders[-1]

    def columns(self, roles: Roles, fields: Sequence[str]) -> ReadColumns:
        self._fields.add(WHOLE)

        def read(_: list[bytes]) -> list[Verbatim]:
            rows, batch = self._rows, self._rows.batch
            assert batch is not None
            start = batch.child_start(rows.start)
            pairs = zip(batch.kind.fields, batch.children, strict=True)
            return [Verbatim(x, kind, each.stored(start, rows.count)) for (x, kind), each in pairs]

        return read

    def batches(self) -> Iterator[NumberedRecords]:
        numbers = self._columns_for(self._fields)
        kind = ArrowType("+s", tuple(self._schema.fields[number] for number in numbers))
        _check_columns(kind)
        self._decoders.append(whole := ArrowDecoder(self._rows, [WHOLE], False, (), {}))
        self._whole, most = whole, len(ROW_RECORDS)
        for view, children in self._views(numbers):
            chosen = {"offset": view.offset, "null_count": 0, "children": children}
            batch = ArrowColumn(kind, SimpleNamespace(**chosen))
            for start in range(0, view.length, most):
                yield self._take(batch, start, min(most, view.length - start))
        if not self.rows_read:  # labels have their columns all the same
            empty = nanoarrow.c_array([], kind.written().schema()).view()
            yield self._take(ArrowColumn(kind.written(), empty), 0, 0)

    def size_of(self, records: list[bytes]) -> int:
        return self._rows.batch.take_bytes_read() if self._rows.batch else 0

    def text_of(self, record: bytes) -> bytes:
        return msgspec.json.encode(self._whole.tree(record)) if self._whole else record

    def _take(self, batch: ArrowColumn, start: int, count: int) -> NumberedRecords:
        self._rows.batch, self._rows.start, self._rows.count = batch, start, count
        for decoder in self._decoders:
            decoder.forget()
        first, self.rows_read = self.rows_read + 1, self.rows_read + count
        return range(first, first + count), ROW_RECORDS[:count]

    def _columns_for(self, fields: Collection[str]) -> list[int]:
        return [
            number
            for number, (name, _) in enumerate(self._schema.fields)
            if (WHOLE in fields and not _UNNAMED_INDEX.fullmatch(name))
            or any(f"{field}.".startswith(f"{name}.") for field in fields)
        ]


class ArrowStream(ArrowTable):
    """Anything with `__arrow_c_stream__`."""

    def __init__(self, table: Any, kind: RecordKind) -> None:
        self._stream = nanoarrow.c_array_stream(table)
        super().__init__(ArrowType.of(self._stream.get_schema()), kind)

    def _views(self, numbers: list[int]) -> Iterable[tuple[Any, list[Any]]]:
        for batch in self._stream:
            view = batch.view()
            yield view, [view.child(number) for number in numbers]


def _check_columns(table: ArrowType) -> None:
    check_unique([name for name, _ in table.fields])
    for name, kind in table.fields:
        if not kind.is_readable:
            problem = f"the column {shown(name)} has a type that JSON has no value for"
            raise UnsuitedFile(f"{problem} ({shown(kind.format)}). Cast it, or leave it out.")


def _paths_in(kind: ArrowType, outer: str) -> Iterator[str]:
    if kind.format == "+s":
        for name, inner in kind.fields:
            yield (path := f"{outer}.{name}" if outer else name)
            yield from _paths_in(inner, path)
    elif kind.family in LISTS and kind.format != "+m":
        yield from _paths_in(kind.item, outer + ARRAY)


def _as_seconds(reader: TimeReader, text: Any) -> Any:
    """In a form that no time.format can take for another day."""
    try:
        return {"seconds": 0, "nanos": reader.read(text) * 10**6}
    except Rejected:
        return text
