"""A Parquet file's rows, which DuckDB gives as Arrow's batches."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import nanoarrow

from worker.replaying.arrow.types import ArrowType
from worker.replaying.formats.arrow_table import ArrowTable
from worker.replaying.formats.duck import database, exact_path, sql_name
from worker.replaying.formats.parquet_columns import as_written, holds_variant
from worker.replaying.formats.source import RecordKind
from worker.replaying.formats.stream import DamagedFile, FileError

MAGIC = b"PAR1"


class ParquetFile(ArrowTable):
    def __init__(self, connection: Any, path: str, kind: RecordKind) -> None:
        self._connection = connection
        self._table = f"read_parquet({exact_path(path)}, hive_partitioning = false)"
        with nanoarrow.c_array_stream(connection.sql(f"FROM {self._table} LIMIT 0")) as empty:
            self._own = ArrowType.of(empty.get_schema())
        super().__init__(as_written(self._own, connection, exact_path(path)), kind)
        self._count = connection.execute(f"SELECT count(*) FROM {self._table}").fetchall()[0][0]

    def progress(self) -> float | None:
        return float(self.rows_read / max(1, self._count))

    def _views(self, numbers: list[int]) -> Iterable[tuple[Any, list[Any]]]:
        chosen = (self._own.fields[number] for number in numbers)
        names = ", ".join(
            f"to_json({sql_name(name)})" if holds_variant(kind) else sql_name(name)
            for name, kind in chosen
        )
        query = f"SELECT {names or 'true'} FROM {self._table}"
        with nanoarrow.c_array_stream(self._connection.sql(query)) as stream:
            while True:
                try:
                    view = next(stream).view()
                except StopIteration:
                    return
                except RuntimeError as error:
                    cause = str(error).partition("): ")[2].splitlines()[0].rstrip(".")
                    raise DamagedFile(f"can't read it as Parquet: {cause}.") from None
                yield view, list(view.children)[: len(numbers)]


@contextmanager
def parquet_file(path: str, kind: RecordKind) -> Iterator[ParquetFile]:
    try:
        with database(DamagedFile, "can't read it as Parquet") as connection:
            yield ParquetFile(connection, path, kind)
    except FileError as error:
        raise type(error)(f"{path}: {error}") from None
