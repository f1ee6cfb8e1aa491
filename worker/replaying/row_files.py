"""`replay --output`: rows to a file, which appears only once it is whole."""

import csv
import io
import os
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from worker.base.errors import ConfigError, TwostackError
from worker.replaying.arrow.types import ArrowType
from worker.replaying.arrow.writing import batch_of
from worker.replaying.formats.parquet_output import write_parquet
from worker.replaying.sheet import Sheet
from worker.replaying.spool import Span, Spool
from worker.words.array import Words

_KINDS = {
    ".parquet": "parquet",
    ".csv": "csv",
    ".jsonl": "json",
    ".ndjson": "json",
    ".json": "json",
}

Write = Callable[[bytes], None]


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
def row_file(path: str, sheet: Callable[[], Sheet]) -> Iterator[Write]:
    """Gives the function that takes lines of JSON or, for a table, packed rows.

    The sheet is known by the time that there is a row.
    """
    kind, target = kind_of(path), Path(path).resolve()
    part = target.with_name(f".twostack-{secrets.token_hex(8)}.part")
    with _writing(path, ConfigError):
        part.touch(exist_ok=False)
    try:
        with (_parquet if kind == "parquet" else _text)(path, part, sheet) as write:
            yield write
        with _writing(path):
            part.replace(target)
    finally:
        part.unlink(missing_ok=True)


@contextmanager
def _parquet(path: str, part: Path, sheet: Callable[[], Sheet]) -> Iterator[Write]:
    """The types are known only at the end, so the rows wait in a spool."""
    with _writing(path):  # a trial, so that what DuckDB can't do here shows before the work
        trial = ArrowType("+s", (("trial", ArrowType("l")),))
        write_parquet(part, trial, lambda kind: [batch_of(kind, [Words(0, True)], 0)])
    spans: list[Span] = []
    with closing(Spool(str(part.parent))) as spool:
        yield lambda rows: spans.append(spool.write(rows))
        table = sheet().table_type(sheet().types_in(map(spool.read, spans)))
        with _writing(path):
            write_parquet(part, table, partial(sheet().batches, map(spool.read, spans), table))


@contextmanager
def _text(path: str, part: Path, sheet: Callable[[], Sheet]) -> Iterator[Write]:
    is_csv = kind_of(path) == "csv"

    def write(rows: bytes) -> None:
        with _writing(path):
            file.write(_csv(sheet(), rows, not file.tell()) if is_csv else rows)

    with _writing(path):
        file = part.open("wb")
    try:
        yield write
        write(b"")
        with _writing(path):
            file.close()
    finally:
        with suppress(OSError):
            file.close()


@contextmanager
def _writing(path: str, failure: type[TwostackError] = TwostackError) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise failure(f"{path}: can't write the rows: {error.strerror}.") from None


def _csv(sheet: Sheet, rows: bytes, with_header: bool) -> bytes:
    """A null is an empty cell, and whatever is no text is written as in JSON."""
    writer = csv.writer(text := io.StringIO())
    if with_header:
        writer.writerow(sheet.names)
    columns = (map(_cell, each.listed()) for each in sheet.values(rows, keeps_cells=True))
    writer.writerows(zip(*columns, strict=True))
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    return msgspec.json.encode(value).decode() if isinstance(value, bool | list | dict) else value
