"""Arrow's batches as a Parquet file."""

import os
import secrets
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from nanoarrow import ipc

from worker.base.errors import TwostackError
from worker.replaying.arrow.types import ArrowType
from worker.replaying.formats.duck import database, sql_text
from worker.replaying.formats.parquet import MAGIC

_FOOTER_END = 8  # the footer's length, and MAGIC


def write_parquet(
    path: Path, table: ArrowType, batches: Callable[[ArrowType], Iterable[Any]]
) -> None:
    """`batches` gives at least one, in a type that differs from `table` only in its names."""
    # DuckDB would rename one of ID and id, so it gets to see no name.
    aliases: dict[str, str] = {}
    # It takes a stream that is written in C, and nanoarrow has one only for a file.
    with TemporaryFile(dir=path.parent) as file:
        with ipc.StreamWriter.from_writable(file) as writer:
            for number, batch in enumerate(batches(_renamed(table, aliases))):
                writer.write_array(batch, write_schema=not number)
        file.seek(0)
        with (
            ipc.InputStream.from_readable(file) as stream,
            database(TwostackError, "Can't write Parquet") as connection,
        ):
            connection.register("rows", stream.__arrow_c_stream__())
            options = "FORMAT parquet, USE_TMP_FILE false"
            connection.execute(f"COPY rows TO {sql_text(str(path))} ({options})")
    _name_columns(path, aliases)


def _renamed(kind: ArrowType, aliases: dict[str, str]) -> ArrowType:
    def alias(name: str) -> str:
        return aliases.setdefault(name, f"c{secrets.token_hex(16)}")

    fields = ((alias(name), _renamed(inner, aliases)) for name, inner in kind.fields)
    return kind._replace(fields=tuple(fields))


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
