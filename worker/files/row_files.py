"""`replay --output`: rows to a file, which appears only once it is whole."""

import csv
import io
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from worker.errors import ConfigError, TwostackError
from worker.files.parquet import database, write_parquet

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
    if os.path.exists(path) and not os.path.isfile(path):
        raise ConfigError(f"--output: {path} is not a plain file. Name another.")
    if kind == "parquet":
        with database(TwostackError, "Can't write Parquet"):
            pass
    return kind


@contextmanager
def row_file(path: str, columns: Columns) -> Iterator[Callable[[list[bytes]], None]]:
    """Gives the function that writes rows."""
    kind, target = kind_of(path), Path(path).resolve()
    first, second = (target.with_name(f".twostack-{secrets.token_hex(8)}.part") for _ in range(2))
    encode = _CsvEncoder(columns) if kind == "csv" else _json_lines

    def write(rows: list[bytes]) -> None:
        with _writing(path):
            file.write(encode(rows))

    with _writing(path, ConfigError):
        file = first.open("xb")
    try:
        yield write
        write([])
        with _writing(path):
            file.close()
            if kind == "parquet":
                write_parquet(str(first), str(second), columns())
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


def _json_lines(rows: list[bytes]) -> bytes:
    return b"\n".join([*rows, b""])


class _CsvEncoder:
    """A null is an empty cell, and whatever is no text is written as in JSON."""

    def __init__(self, columns: Columns) -> None:
        self._columns, self._has_header = columns, False

    def __call__(self, rows: list[bytes]) -> bytes:
        text, columns = io.StringIO(), self._columns()
        writer = csv.writer(text)
        if not self._has_header:
            writer.writerow(columns)
            self._has_header = True
        for row in map(msgspec.json.decode, rows):
            writer.writerow([_cell(row.get(name)) for name in columns])
        return text.getvalue().encode()


def _cell(value: Any) -> Any:
    return msgspec.json.encode(value).decode() if isinstance(value, bool | list | dict) else value
