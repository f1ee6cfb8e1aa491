"""Opens a file or a table of records, whichever kind it is."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from worker.events.decoder import Decoder
from worker.events.shaping.transform import as_json
from worker.replaying.formats.arrow_table import ArrowStream
from worker.replaying.formats.constants import FillingDecoder
from worker.replaying.formats.folders import files_at, folder_columns
from worker.replaying.formats.parquet import MAGIC, parquet_file
from worker.replaying.formats.reading import EventFile
from worker.replaying.formats.roles import Roles
from worker.replaying.formats.source import ReadColumns, RecordKind, RecordSource, Verbatim
from worker.replaying.formats.stream import FileError, opened
from worker.replaying.formats.text import Notify, NumberedRecords

_EVENTS_AT_ONCE = 1_000


class Input(NamedTuple):
    name: str  # a file's path, or what messages call a table
    topic: str | None = None  # that it stands for
    table: Any = None  # a list of events, or anything with `__arrow_c_stream__`


def inputs_at(path: str, topic: str | None = None) -> list[Input]:
    return [Input(each, topic) for each in files_at(path)]


@contextmanager
def open_input(
    given: Input,
    note: Notify,
    fields: Sequence[str],
    kind: RecordKind,
    if_held_open: Callable[[], None] | None,
) -> Iterator[RecordSource]:
    if type(given.table) is list:
        yield _GivenEvents(given.table, kind)
    elif given.table is not None:
        try:
            yield ArrowStream(given.table, kind)
        except FileError as error:
            raise type(error)(f"{given.name}: {error}") from None
    else:
        with open_records(given.name, note, fields, kind, if_held_open) as source:
            columns = folder_columns(given.name) if kind != "text" else {}
            yield _InFolders(source, columns) if columns else source


@contextmanager
def open_records(
    path: str,
    note: Notify,
    fields: Sequence[str],
    kind: RecordKind = "objects",
    if_held_open: Callable[[], None] | None = None,
) -> Iterator[RecordSource]:
    """A FileError that is raised meanwhile gets the file's name."""
    if _is_parquet(path):
        with parquet_file(path, kind) as source:
            yield source
    else:
        with opened(path, if_held_open) as stream:
            yield EventFile(stream.chunks(), path, note, fields, kind, stream.progress)


def _is_parquet(path: str) -> bool:
    if path != "-" and os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(len(MAGIC)) == MAGIC and (
                path.endswith(".parquet") or file.read(1) == b"\x15"
            )
    return False


class _GivenEvents(RecordSource):
    def __init__(self, events: list[Any], kind: RecordKind) -> None:
        super().__init__(kind)
        self._events = events
        wanted, name = {"objects": (Mapping, "a dict"), "text": (str, "a str")}.get(
            kind, (object, "")
        )
        for index, event in enumerate(events):
            if event is not None and not isinstance(event, wanted):
                raise TypeError(f"event {index} is a {type(event).__name__}, and must be {name}")

    def batches(self) -> Iterator[NumberedRecords]:
        for start in range(0, len(self._events), _EVENTS_AT_ONCE):
            batch = self._events[start : start + _EVENTS_AT_ONCE]
            yield range(start + 1, start + 1 + len(batch)), list(map(self._encode, batch))

    def _encode(self, event: Any) -> bytes:
        if event is None:
            return b""
        text: str = event if self._kind == "text" else json.dumps(event, default=as_json)
        return text.encode(errors="backslashreplace")


class _InFolders(RecordSource):
    """A file, with the columns that its folders give."""

    def __init__(self, file: RecordSource, constants: dict[str, Any]) -> None:
        self._file, self._constants = file, constants

    def require(self, fields: Sequence[str]) -> None:
        self._file.require([field for field in fields if field not in self._constants])

    def decoder(self, roles: Roles, fields: Sequence[str]) -> Decoder:
        return FillingDecoder(self._file.decoder(roles, fields), fields, self._constants)

    def columns(self, roles: Roles, fields: Sequence[str]) -> ReadColumns:
        read = self._file.columns(roles, fields)

        def read_all(records: list[bytes]) -> list[Verbatim]:
            own = read(records)
            names = {each.name for each in own}
            lacking = (each for each in self._constants.items() if each[0] not in names)
            return own + [Verbatim.of(name, "json", [x] * len(records)) for name, x in lacking]

        return read_all

    def batches(self) -> Iterator[NumberedRecords]:
        return self._file.batches()

    def progress(self) -> float | None:
        return self._file.progress()

    def size_of(self, records: list[bytes]) -> int:
        return self._file.size_of(records)

    def text_of(self, record: bytes) -> bytes:
        return self._file.text_of(record)
