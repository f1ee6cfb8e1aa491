"""Rows as a Parquet file, in which each column has the type that holds all of its values."""

import os
import secrets
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from worker.base.errors import TwostackError
from worker.replaying.formats.duck import database, exact_path, sql_name, sql_text
from worker.replaying.formats.parquet import MAGIC

_MOST_FIELDS = 500  # of a struct. Past that, its names are data
_MOST_LEVELS = 16
_FOOTER_END = 8  # the footer's length, and MAGIC


class ColumnType:
    """Widens as it sees values."""

    def __init__(self, level: int = 0) -> None:
        self._level = level
        self._kinds: set[type] = set()
        self._largest = 0  # of the integers, whatever its sign
        self._items: ColumnType | None = None
        self._fields: dict[str, ColumnType] = defaultdict(lambda: ColumnType(level + 1))

    def add(self, values: list[Any]) -> None:
        kinds = set(map(type, values))
        self._kinds |= kinds - {type(None)}
        if int in kinds:
            whole = values if len(kinds) == 1 else [x for x in values if type(x) is int]
            self._largest = max(self._largest, max(whole), -min(whole))
        if self._level == _MOST_LEVELS:
            return
        if list in kinds:
            self._items = self._items or ColumnType(self._level + 1)
            self._items.add(list(chain.from_iterable(x for x in values if type(x) is list)))
        if dict in kinds and len(self._fields) <= _MOST_FIELDS:
            members = defaultdict(list)
            for name, value in chain.from_iterable(x.items() for x in values if type(x) is dict):
                members[name].append(value)
            for name, own in members.items():
                self._fields[name].add(own)

    def sql(self) -> str:
        kinds = self._kinds
        if kinds == {bool}:
            return "BOOLEAN"
        if kinds == {int} and self._largest < 10**38:
            return "BIGINT" if self._largest < 2**63 else "DECIMAL(38, 0)"
        if float in kinds and kinds <= {int, float} and self._largest <= 2**53:
            return "DOUBLE"
        if kinds == {list} and self._items:
            return f"{self._items.sql()}[]"
        if kinds == {dict} and self._is_struct():
            fields = (f"{sql_name(name)} {kind.sql()}" for name, kind in self._fields.items())
            return f"STRUCT({', '.join(fields)})"
        return "JSON" if kinds & {list, dict} else "VARCHAR"

    def _is_struct(self) -> bool:
        names = {name.lower() for name in self._fields if name and name.isprintable()}
        return 0 < len(names) == len(self._fields) <= _MOST_FIELDS


class ParquetEncoder:
    """The types are known only at the end, so batches wait in a file, as lines of JSON."""

    def __init__(self) -> None:
        self._types: dict[str, ColumnType] = defaultdict(ColumnType)
        self._longest_line = 2**20

    def encode(self, names: Sequence[str], columns: list[list[Any]]) -> bytes:
        for name, values in zip(names, columns, strict=True):
            self._types[name].add(values)
        line = msgspec.json.encode({f"c{at}": values for at, values in enumerate(columns)}) + b"\n"
        self._longest_line = max(self._longest_line, len(line))
        return line

    def write(self, lines: Path, path: Path) -> None:
        """`lines` holds all that `encode` gave."""
        # DuckDB would rename one of ID and id, so it gets to see no name.
        aliases = {name: f"c{secrets.token_hex(16)}" for name in self._types}
        types = {f"c{at}": f"{kind.sql()}[]" for at, kind in enumerate(self._types.values())}
        shape = ", ".join(f"{name}: {sql_text(kind)}" for name, kind in types.items())
        columns = ", ".join(map("unnest({}) AS {}".format, types, aliases.values()))
        with database(TwostackError, "Can't write Parquet") as connection:
            connection.execute(
                f"""COPY (
                    SELECT {columns} FROM read_ndjson(
                        {exact_path(str(lines))}, columns = {{{shape}}},
                        hive_partitioning = false, maximum_object_size = {self._longest_line})
                ) TO {sql_text(str(path))} (FORMAT parquet, USE_TMP_FILE false)"""
            )
        _name_columns(path, aliases)


def _name_columns(path: Path, aliases: dict[str, str]) -> None:
    """Only the footer has names, and nothing points into it."""
    with path.open("r+b") as file:
        file.seek(-_FOOTER_END, os.SEEK_END)
        length = int.from_bytes(file.read(4), "little")
        start = file.seek(-_FOOTER_END - length, os.SEEK_END)
        footer = file.read(length)
        for name, alias in aliases.items():
            footer = footer.replace(_thrift_text(alias), _thrift_text(name))
        file.seek(start)
        file.write(footer + len(footer).to_bytes(4, "little") + MAGIC)
        file.truncate()


def _thrift_text(text: str) -> bytes:
    """After its length, seven bits to a byte."""
    data, prefix = text.encode(), bytearray()
    length = len(data)
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length]) + data
