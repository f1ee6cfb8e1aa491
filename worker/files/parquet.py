"""Parquet, through DuckDB: a file's rows as JSON records, and JSON rows as a file."""

import glob
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from worker.errors import ConfigError, TwostackError
from worker.events.decoder import Decoder
from worker.events.paths import WHOLE
from worker.files.csv_roles import Roles
from worker.files.reading import RecordKind, line_decoder
from worker.files.stream import DamagedFile, FileError, UnsuitedFile
from worker.files.text import NumberedRecords
from worker.pipeline.hints import nearest
from worker.values import shown

MAGIC = b"PAR1"
_ROWS_AT_ONCE = 2048
_SETTINGS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",  # or it would spill into the working folder
    "threads": 1,
}


@contextmanager
def database(failure: type[TwostackError], doing: str) -> Iterator[Any]:
    try:
        import duckdb
    except ImportError:
        raise ConfigError("Parquet needs DuckDB: pip install 'twostack-worker[parquet]'") from None
    with duckdb.connect(config=_SETTINGS) as connection:  # type: ignore[arg-type]
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        try:
            yield connection
        except duckdb.Error as error:
            raise failure(f"{doing}: {str(error).splitlines()[0].rstrip('.')}.") from None
        except RuntimeError as error:
            raise error.__cause__ or error from None  # it wraps an interrupt


def _name(column: str) -> str:
    return '"{}"'.format(column.replace('"', '""'))


def _literal(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def _exact_path(path: str) -> str:
    """DuckDB reads a path as a pattern, or as a URL."""
    return _literal(glob.escape(os.path.abspath(path)))


class ParquetFile:
    """A row's number, from 1, is its line. Only the columns that are read leave the file."""

    def __init__(self, connection: Any, path: str, kind: RecordKind) -> None:
        if kind == "text":
            raise UnsuitedFile("the file is Parquet, and the pipeline's source.format is text.")
        self._connection, self._kind = connection, kind
        self._table = f"read_parquet({_exact_path(path)}, hive_partitioning = false)"
        described = connection.execute(f"DESCRIBE FROM {self._table}").fetchall()
        self._types: dict[str, str] = {name: kind for name, kind, *_ in described}
        self._fields: set[str] = set()
        self._count = connection.execute(f"SELECT count(*) FROM {self._table}").fetchone()[0]
        self._read = 0

    def progress(self) -> float | None:
        return float(self._read / max(1, self._count))

    def require(self, fields: Sequence[str]) -> None:
        for field in fields:
            if not self._columns_for([field]):
                near = nearest(field, self._types)
                advice = f"Did you mean {shown(near)}?" if near else "Add it, or rename one."
                names = ", ".join(map(shown, list(self._types)[:20]))
                raise UnsuitedFile(f"there is no column {shown(field)}, only {names}. {advice}")

    def decoder(self, roles: Roles, fields: Sequence[str]) -> Decoder:
        self._fields.update(fields)
        return line_decoder(self._kind, fields)

    def batches(self) -> Iterator[NumberedRecords]:
        # If one is missing, the advice about it needs to see the others.
        found = [self._columns_for([field]) for field in self._fields]
        is_all = WHOLE in self._fields or not (found and all(found))
        names = self._types if is_all else self._columns_for(self._fields)
        members = ", ".join(f"{_literal(name)}: {self._value(name)}" for name in names)
        rows = self._connection.execute(f"SELECT encode(to_json({{{members}}})) FROM {self._table}")
        while batch := rows.fetchmany(_ROWS_AT_ONCE):
            first, self._read = self._read + 1, self._read + len(batch)
            yield range(first, self._read + 1), [record for (record,) in batch]

    def _columns_for(self, fields: Any) -> list[str]:
        return [x for x in self._types if any(f"{field}.".startswith(f"{x}.") for field in fields)]

    def _value(self, name: str) -> str:
        kind = self._types[name]
        if kind == "FLOAT":  # as it is printed: 0.1, and not 0.10000000149
            return f"{_name(name)}::VARCHAR::DOUBLE"
        is_whole = kind.startswith("DECIMAL") and kind.endswith(",0)")
        return f"{_name(name)}::VARCHAR::JSON" if is_whole else _name(name)


@contextmanager
def parquet_file(path: str, kind: RecordKind) -> Iterator[ParquetFile]:
    try:
        with database(DamagedFile, "can't read it as Parquet") as connection:
            yield ParquetFile(connection, path, kind)
    except FileError as error:
        raise type(error)(f"{path}: {error}") from None


def write_parquet(lines: str, path: str, columns: Sequence[str]) -> None:
    """`lines` is a file of JSON rows. A column's type is the one that holds all of its values."""
    with database(TwostackError, "Can't write Parquet") as connection:
        options = "format = 'newline_delimited', maximum_object_size = 67108864"
        rows = f"read_json_objects({_exact_path(lines)}, {options})"
        # One row of each shape, since that aggregate keeps memory for every row that it is given.
        shapes = f"SELECT any_value(json) AS json FROM {rows} GROUP BY json_structure(json)"
        (found,) = connection.execute(
            f"SELECT json_group_structure(json) FROM ({shapes})"
        ).fetchone()
        types = json.loads(found or "{}")
        types = {
            name: types.get(name, "NULL") if type(types) is dict else "NULL" for name in columns
        }
        for whole in ("BIGINT", "DECIMAL(38, 0)", "DOUBLE"):
            shape = _literal(json.dumps(_typed(types, whole)))
            query = f"SELECT unnest(from_json_strict(json, {shape})) FROM {rows}"
            try:
                connection.execute(
                    f"COPY ({query}) TO {_literal(path)} (FORMAT parquet, USE_TMP_FILE false)"
                )
                return
            except Exception as error:
                if "cast" not in str(error) or whole == "DOUBLE":
                    raise


def _typed(kind: Any, whole: str) -> Any:
    if type(kind) is dict:
        return {name: _typed(each, whole) for name, each in kind.items()} or "JSON"
    if type(kind) is list:
        return [_typed(each, whole) for each in kind]
    return {"UBIGINT": whole, "BIGINT": whole, "HUGEINT": whole, "NULL": "VARCHAR"}.get(kind, kind)
