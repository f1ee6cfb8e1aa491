"""The newest values of each key, for `export`."""

import math
import re
from collections.abc import Callable, Collection, Iterator

import msgspec

from worker.engine.messages import Exports, Place
from worker.pipeline.model import Export, key_column

# The owning partition, the watermark at which the entry goes, and a value for each column.
_Entry = tuple[Place, int, tuple[object, ...]]


# The worker's own labels, and those that Prometheus adds or gives a meaning.
_TAKEN = ("pipeline", "window", "column", "key", "job", "instance", "le", "quantile")


def key_labels(key: tuple[str, ...]) -> tuple[str, ...]:
    """A label's name for each field of a composite key."""
    names: list[str] = []
    for field in key if len(key) > 1 else ():
        name = re.sub(r"\W", "_", key_column(field), flags=re.ASCII)
        while name in _TAKEN or name in names or re.match(r"\d|__", name):
            name = f"key_{name}"
        names.append(name)
    return tuple(names)


class ExportTable:
    """Holds at most `max_series` values. A key that has a place keeps it until it expires.

    Expired entries are swept only when they would be seen or their room is needed.
    """

    def __init__(self, export: Export, key: tuple[str, ...] = ()) -> None:
        self._is_composite = len(key) > 1
        self.unpublished = 0
        self._columns = export.columns
        self._max_series = export.max_series
        self._entries: dict[tuple[str, str], _Entry] = {}
        self._watermarks: dict[Place, int] = {}
        self._size = 0
        self._swept = True

    def update(self, place: Place, exports: Exports, watermark: int | None) -> None:
        if watermark is not None and watermark != self._watermarks.get(place):
            self._watermarks[place] = watermark
            self._swept = False
        width = len(self._columns)
        for name, (expiry, values) in exports.items():
            old = self._entries.pop(name, None)
            if old is not None:
                self._size -= len(old[2])
            if watermark is not None and expiry <= watermark:
                continue
            if self._size + width > self._max_series:
                self._sweep()
            kept = values[: self._max_series - self._size]
            self.unpublished += len(values) - len(kept)
            if kept:
                self._entries[name] = (place, expiry, kept)
                self._size += len(kept)

    def keep_only(self, places: Collection[Place]) -> None:
        self._watermarks = {at: mark for at, mark in self._watermarks.items() if at in places}
        self._remove(lambda place, _: place not in places)

    def series(self) -> Iterator[tuple[tuple[str, ...], float]]:
        """((window, column, key, *fields), value) of a snapshot, which needs no lock."""
        self._sweep()
        entries = zip(list(self._entries), list(self._entries.values()), strict=True)
        return (
            ((window, column, key, *fields), number)
            for (window, key), (_, _, values) in entries
            for fields in [self._fields_of(key)]
            for column, value in zip(self._columns, values, strict=False)
            if (number := _as_sample(value)) is not None
        )

    def _fields_of(self, key: str) -> list[str]:
        """What a roll-up leaves out is empty, which to Prometheus is no label."""
        return [field or "" for field in msgspec.json.decode(key)] if self._is_composite else []

    def _sweep(self) -> None:
        if self._swept:
            return
        self._swept = True
        marks = self._watermarks
        self._remove(lambda place, expiry: expiry <= marks.get(place, -math.inf))

    def _remove(self, goes: Callable[[Place, int], bool]) -> None:
        """In place: a new table for every sweep would leave large holes in the heap."""
        entries = self._entries
        for name in [name for name, (place, expiry, _) in entries.items() if goes(place, expiry)]:
            self._size -= len(entries.pop(name)[2])


def _as_sample(value: object) -> float | None:
    """None for what a row shows as null, and for what is no number."""
    if not isinstance(value, int | float):
        return None
    try:
        number = float(value)
    except OverflowError:
        return None
    return number if math.isfinite(number) else None
