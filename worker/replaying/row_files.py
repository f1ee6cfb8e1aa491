"""`replay --output`: rows to a file, which appears only once it is whole."""

import csv
import io
import os
import secrets
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from worker.base.errors import ConfigError, TwostackError
from worker.replaying.formats.parquet_output import ParquetEncoder

_KINDS = {
    ".parquet": "parquet",
    ".csv": "csv",
    ".jsonl": "json",
    ".ndjson": "json",
    ".json": "json",
}

Columns = Callable[[], Sequence[str]]  # known by the time that there is a row


def kind_of(path: str) -> str:
    """Raises ConfigError now for what would otherwise fail after all the work."""
    kind = _KINDS.get(Path(path).suffix.lower())
    if kind is None:
        raise ConfigError(f"--output: {path} must end in .parquet, .csv or .jsonl.")
    with _writing(path, ConfigError), suppress(FileNotFoundError):
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise ConfigError(f"--output: {path} is not a plain file. Name another.")
    return kind


@contextmanager
def row_file(path: str, columns: Columns) -> Iterator[Callable[[list[bytes]], None]]:
    """Gives the function that writes rows."""
    kind, target = kind_of(path), Path(path).resolve()
    first, second = (target.with_name(f".twostack-{secrets.token_hex(8)}.part") for _ in range(2))
    table = ParquetEncoder() if kind == "parquet" else _CsvEncoder()

    def encode(rows: list[bytes]) -> bytes:
        if kind == "json":
            return b"\n".join([*rows, b""])
        names, decoded = columns(), list(map(msgspec.json.decode, rows))
        return table.encode(names, [[row.get(name) for row in decoded] for name in names])

    def write(rows: list[bytes]) -> None:
        with _writing(path):
            file.write(encode(rows))

    with _writing(path, ConfigError):
        file = first.open("xb")
    try:
        if kind == "parquet":  # a trial, so that what DuckDB can't do here shows before the work
            (trial := ParquetEncoder()).encode(["trial"], [[]])
            with _writing(path):
                trial.write(first, second)
        yield write
        write([])
        with _writing(path):
            file.close()
            if isinstance(table, ParquetEncoder):
                table.write(first, second)
            (second if kind == "parquet" else first).replace(target)
    finally:
        with suppress(OSError):
            file.close()
        first.unlink(missing_ok=True)
        second.unlink(missing_ok=True)


@contextmanager
def _writing(path: str, failure: type[TwostackError] = TwostackError) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise failure(f"{path}: can't write the rows: {error.strerror}.") from None


class _CsvEncoder:
    """A null is an empty cell, and whatever is no text is written as in JSON."""

    def __init__(self) -> None:
        self._has_header = False

    def encode(self, names: Sequence[str], columns: list[list[Any]]) -> bytes:
        writer = csv.writer(text := io.StringIO())
        if not self._has_header:
            writer.writerow(names)
            self._has_header = True
        writer.writerows(zip(*(map(_cell, values) for values in columns), strict=True))
        return text.getvalue().encode()


def _cell(value: Any) -> Any:
    return msgspec.json.encode(value).decode() if isinstance(value, bool | list | dict) else value
