"""Lookup tables from files: a pipeline's own, and those that stand in for a topic."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Any

from worker.base.errors import Rejected, TwostackError
from worker.base.hints import many, quoted
from worker.base.time_bounds import NEVER
from worker.base.values import pick, shown
from worker.events.paths import WHOLE
from worker.expressions.operators import text_of
from worker.expressions.versions import VersionedTable
from worker.pipeline.model import Pipeline, computed_prefix
from worker.replaying.formats.csv_cells import Ambiguous
from worker.replaying.formats.inputs import open_records
from worker.replaying.formats.roles import Roles
from worker.replaying.formats.stream import UnsuitedFile
from worker.replaying.formats.text import Notify
from worker.replaying.key_spelling import KeySpelling
from worker.replaying.stand_ins import TimestampReader
from worker.replaying.table_records import TableRecords

Entries = dict[str, Any]
HasRoom = Callable[[], bool]

_TIMESTAMP = "timestamp"


def outgrown(name: str, entries: int, older: int = 0) -> TwostackError:
    return TwostackError(
        f"The table {quoted(name)} does not fit in memory: it had reached {entries:,} entries."
        f"{versions_note(older)}"
        " Every worker holds all of it, so more workers won't help. Give each more memory and raise"
        " --max-memory, or leave out the keys and fields that lookup does not read."
    )


def versions_note(older: int) -> str:
    kept = "which are kept back to an hour before the group's oldest unread record"
    return f" It also has {many(older, 'older version')}, {kept}." if older else ""


class TableFiles:
    def __init__(self, pipeline: Pipeline, note: Notify, has_room: HasRoom = lambda: True) -> None:
        self._pipeline, self._note, self._has_room = pipeline, note, has_room

    def own(self, but: Collection[str] = ()) -> dict[str, Entries]:
        """The tables that the pipeline takes from files."""
        folder = self._pipeline.folder or Path()
        return {
            name: self._read(name, str(folder / table.file), table.key)
            for name, table in self._pipeline.tables.items()
            if table.file and table.key and name not in but
        }

    def stand_in(self, name: str, path: str) -> Entries:
        """From objects with a key, a value and perhaps a timestamp, as a topic's records have."""
        read_time = TimestampReader(replace(self._pipeline.time, field=_TIMESTAMP)).read
        changes: list[tuple[int, str, Any]] = []
        table, records = VersionedTable({}), TableRecords(self._pipeline.tables[name])

        def add(row: Any) -> str:
            key, entry = records.key(pick(row, "key")), records.entry(pick(row, "value"))
            stamp = pick(row, _TIMESTAMP)
            changes.append((NEVER if stamp is None else read_time(stamp), key, entry))
            return key

        with _fitting(name, changes):
            self._scan(path, ["key", "value"], [_TIMESTAMP], add)
            changes.sort(key=itemgetter(0))
            for time, key, entry in changes:
                table.put(key, time, entry)
        return table.entries

    def _read(self, name: str, path: str, key: str) -> Entries:
        entries: Entries = {}

        def add(row: Any) -> str:
            entries[text := _key_of(row, key)] = row
            return text

        with _fitting(name, entries):
            repeats = self._scan(path, [key], [], add) - len(entries)
        if repeats:
            self._note(
                f"{path} has {many(repeats, 'row')} with an earlier one's key. The last counts."
            )
        return entries

    def _scan(
        self, path: str, needed: list[str], times: list[str], add: Callable[[Any], str]
    ) -> int:
        """Gives how many rows there were. `add` gives a row's key, from the first of `needed`."""

        def note(text: str) -> None:
            self._note(f"{path}: {text}")

        key, count, spelling = needed[0], 0, KeySpelling(note)
        with open_records(path, note, needed) as file:
            file.require(needed)
            roles = Roles([key], times, self._pipeline.time)
            decoder = file.decoder(roles, [*needed, *times, *self._members(), WHOLE])
            for lines, records in file.batches():
                if not self._has_room():
                    raise MemoryError
                for line, record in zip(lines, records, strict=True):
                    try:
                        if record.strip():
                            spelling.check(add(decoder.tree(record)))
                            count += 1
                    except (Rejected, Ambiguous) as problem:
                        cause = str(problem).partition(". If the records")[0]  # is about a source
                        raise UnsuitedFile(f"line {line}: {cause}") from None
        return count

    def _members(self) -> list[str]:
        """Names that may be read from an entry. A CSV header matches them whatever its case."""
        pipeline = self._pipeline
        expressions = pipeline.expressions().values()
        names = [name for each in expressions for name in each.fields]
        names += [name for own in pipeline.names().values() for name in own]
        outers = ((name, computed_prefix(name, pipeline.fields)) for name in names)
        members = [name[len(outer) + 1 :] for name, outer in outers if outer]
        members += [member for each in expressions for member in each.members]
        return sorted(set(filter(None, members)))


@contextmanager
def _fitting(name: str, held: Entries | list[Any]) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        count = len(held)
        held.clear()
        raise outgrown(name, count) from None


def _key_of(row: Any, key: str) -> str:
    if (text := text_of(pick(row, key))) is None:
        found = f"{shown(row, 200)} has no text or number at {quoted(key)}"
        raise Rejected("no_key", f"{found}. Give each of a table's rows its key.")
    return text
