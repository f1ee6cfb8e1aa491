"""Lookup tables from files: a pipeline's own, and those that stand in for a topic."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from worker.errors import Rejected, TwostackError
from worker.events.paths import WHOLE
from worker.files.csv_cells import Ambiguous
from worker.files.csv_roles import Roles
from worker.files.inputs import open_records
from worker.files.stream import UnsuitedFile
from worker.files.text import Notify
from worker.pipeline.expressions.operators import text_of
from worker.pipeline.hints import many, quoted
from worker.pipeline.model import Pipeline
from worker.values import pick, shown

Entries = dict[str, Any]
HasRoom = Callable[[], bool]


def outgrown(name: str, entries: int) -> TwostackError:
    return TwostackError(
        f"The table {quoted(name)} does not fit in memory: it had reached {entries:,} entries."
        " Every worker holds all of it, so more workers won't help. Give each more memory and raise"
        " --max-memory, or leave out the keys and fields that lookup does not read."
    )


class TableFiles:
    def __init__(self, pipeline: Pipeline, note: Notify, has_room: HasRoom = lambda: True) -> None:
        self._pipeline, self._note, self._has_room = pipeline, note, has_room

    def own(self, but: Collection[str] = ()) -> dict[str, Entries]:
        """The tables that the pipeline takes from files."""
        folder = self._pipeline.folder or Path()
        return {
            name: self._read(name, str(folder / table.file), table.key, WHOLE)
            for name, table in self._pipeline.tables.items()
            if table.file and table.key and name not in but
        }

    def stand_in(self, name: str, path: str) -> Entries:
        """From objects with a key and a value, as a topic's records have."""
        return self._read(name, path, "key", "value")

    def _read(self, name: str, path: str, key: str, value: str) -> Entries:
        entries: Entries = {}
        repeats = 0
        try:
            for own_key, row in self._rows(name, path, key, value, entries):
                repeats += own_key in entries
                entries[own_key] = pick(row, value) if value else row
                if entries[own_key] is None:
                    del entries[own_key]
        except MemoryError:
            count = len(entries)
            entries.clear()
            raise outgrown(name, count) from None
        if repeats and not value:
            self._note(
                f"{path} has {many(repeats, 'row')} with an earlier one's key. The last counts."
            )
        return entries

    def _rows(
        self, name: str, path: str, key: str, value: str, entries: Entries
    ) -> Iterator[tuple[str, Any]]:
        needed = [key, value] if value else [key]
        with open_records(path, lambda text: self._note(f"{path}: {text}"), needed) as file:
            file.require(needed)
            decoder = file.decoder(Roles([key]), [*needed, *self._members(), WHOLE])
            for lines, records in file.batches():
                if not self._has_room():
                    raise outgrown(name, len(entries))
                for line, record in zip(lines, records, strict=True):
                    if record.strip():
                        yield _keyed(decoder.tree, record, key, line)

    def _members(self) -> list[str]:
        """Names that may be read from an entry. A CSV header matches them whatever its case."""
        pipeline = self._pipeline
        expressions = pipeline.expressions().values()
        names = [name for each in expressions for name in each.fields]
        names += [name for own in pipeline.names().values() for name in own]
        members = [
            name.partition(".")[2] for name in names if name.split(".")[0] in pipeline.fields
        ]
        members += [member for each in expressions for member in each.members]
        return sorted(set(filter(None, members)))


def _keyed(decode: Callable[[bytes], Any], record: bytes, key: str, line: int) -> tuple[str, Any]:
    try:
        row = decode(record)
    except (Rejected, Ambiguous) as problem:
        raise UnsuitedFile(f"line {line}: {problem}") from None
    if (text := text_of(pick(row, key))) is None:
        found = f"{shown(row, 200)} has no text or number at {quoted(key)}"
        raise UnsuitedFile(f"line {line}: {found}. Give each of a table's rows its key.")
    return text, row
