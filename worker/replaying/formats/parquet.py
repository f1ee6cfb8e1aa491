"""A Parquet file's rows, as JSON records."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from worker.base.hints import listed, nearest
from worker.base.values import shown
from worker.events.decoder import Decoder
from worker.events.paths import WHOLE
from worker.events.time_reader import reads_iso_backwards
from worker.replaying.formats.csv_roles import Roles
from worker.replaying.formats.duck import database, exact_path
from worker.replaying.formats.parquet_columns import FileColumn, columns_in, json_object
from worker.replaying.formats.reading import RecordKind, line_decoder
from worker.replaying.formats.stream import DamagedFile, FileError, UnsuitedFile
from worker.replaying.formats.text import NumberedRecords

MAGIC = b"PAR1"
_ROWS_AT_ONCE = 2048


class ParquetFile:
    """A row's number, from 1, is its line. Only the columns that are read leave the file."""

    def __init__(self, connection: Any, path: str, kind: RecordKind) -> None:
        if kind == "text":
            raise UnsuitedFile("the file is Parquet, and the pipeline's source.format is text.")
        self._connection, self._kind = connection, kind
        self._table = f"read_parquet({exact_path(path)}, hive_partitioning = false)"
        self._columns = columns_in(connection, exact_path(path), self._table)
        self._fields: set[str] = set()
        self._count = connection.execute(f"SELECT count(*) FROM {self._table}").fetchone()[0]
        self._read = 0

    def progress(self) -> float | None:
        return float(self._read / max(1, self._count))

    def require(self, fields: Sequence[str]) -> None:
        for field in fields:
            if not self._columns_for([field]):
                names = [column.name for column in self._columns]
                near = nearest(field, names)
                advice = f"Did you mean {shown(near)}?" if near else "Add it, or rename one."
                only = listed(map(shown, names))
                raise UnsuitedFile(f"there is no column {shown(field)}, only {only}. {advice}")

    def decoder(self, roles: Roles, fields: Sequence[str]) -> Decoder:
        if reads_iso_backwards(roles.time_format):
            for column in self._columns_for(roles.times):
                if column.is_time:
                    problem = "time.format would swap the day and the month of the typed column"
                    raise UnsuitedFile(f"{problem} {shown(column.name)}. Leave it out.")
        self._fields.update(fields)
        return line_decoder(self._kind, fields)

    def batches(self) -> Iterator[NumberedRecords]:
        # If one is missing, the advice about it needs to see the others.
        found = [self._columns_for([field]) for field in self._fields]
        is_all = WHOLE in self._fields or not (found and all(found))
        columns = self._columns if is_all else self._columns_for(self._fields)
        for name, count in Counter(column.name for column in columns).most_common(1):
            if count > 1:
                raise UnsuitedFile(f"{count} columns are named {shown(name)}. Rename all but one.")
        record = json_object((column.name, column.value) for column in columns)
        rows = self._connection.execute(f"SELECT encode({record}) FROM {self._table}")
        while batch := rows.fetchmany(_ROWS_AT_ONCE):
            first, self._read = self._read + 1, self._read + len(batch)
            yield range(first, self._read + 1), [record for (record,) in batch]

    def _columns_for(self, fields: Collection[str]) -> list[FileColumn]:
        return [x for x in self._columns if any(f"{y}.".startswith(f"{x.name}.") for y in fields)]


@contextmanager
def parquet_file(path: str, kind: RecordKind) -> Iterator[ParquetFile]:
    try:
        with database(DamagedFile, "can't read it as Parquet") as connection:
            yield ParquetFile(connection, path, kind)
    except FileError as error:
        raise type(error)(f"{path}: {error}") from None
