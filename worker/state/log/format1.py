"""Reads format 1, by rewriting it as the present format.

There, each window stored its own items, each as a key, three integers and a partial for every slot.
Each source partition spoke only for itself in the shuffle. A head knew aggregates, not partials.
"""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any

import msgspec

from worker.aggregates.packing import pack, unpack
from worker.base.errors import StateError
from worker.base.time_bounds import FOREVER, NEVER, NO_START
from worker.state.log.head import Head, check_identity
from worker.state.log.log import Section, Segment
from worker.state.log.numbers import Count, Offset, Time
from worker.state.log.parcel import Parcel
from worker.state.log.sources import Claim, Place, bits_of, packed

# How an event's value is found in its partial, by the monoid's name, where the two differ.
_VALUES = {
    "mean": (1,),
    "moments": (1,),
    "first": (4,),
    "last": (4,),
    "arg_min": (0, 4),
    "arg_max": (0, 4),
}
# A source's topic, partition, watermark, whether it is left out, and its last parcel's offset.
_Sources = list[tuple[str, Count, Time | None, bool, Offset]]


class _Segment(msgspec.Struct, array_like=True):
    checkpoint: int
    slots: list[str]
    entries: int
    horizons: dict[str, int]
    sections: list[tuple[str, str, bytes]]  # window id, kind, data


class _Parcel(msgspec.Struct, array_like=True):
    identity: dict[str, Any]
    watermark: Time | None
    left_out: bool
    seen: Time
    slots: list[str]
    batches: dict[str, bytes]  # by window id


class Format1:
    """By id: each window's kind of items, each slot's monoid's name, and each aggregate's slot."""

    def __init__(
        self,
        identity: dict[str, Any],
        windows: Mapping[str, str],
        monoids: Mapping[str, str],
        slots: Mapping[str, str],
    ) -> None:
        self._identity, self._windows, self._monoids = identity, windows, monoids
        self._slots = slots

    def segment(self, data: Any) -> Segment:
        old = msgspec.convert(data, _Segment)
        sections = [self._section(*section, old.slots) for section in old.sections]
        return Segment(old.checkpoint, old.slots, old.entries, old.horizons, sections)

    def parcel(self, data: Any, sender: Place) -> Parcel:
        old = msgspec.convert(data, _Parcel)
        check_identity(old.identity, self._identity)  # or the sender might be none of our sources
        spoke = old.left_out or old.watermark is not None
        claims = [Claim(self._bit(sender), old.watermark)] if spoke else []
        sections = [self._section(id, "", batch, old.slots) for id, batch in old.batches.items()]
        return Parcel(old.identity, claims, old.seen, old.slots, sections)

    def upgrade_head(self, head: Head) -> None:
        for aggregate, since in head.aggregates.items():
            if slot := self._slots.get(aggregate):
                head.slots[slot] = min(since, head.slots.get(slot, since))
        for topic, number, watermark, left_out, applied in msgspec.convert(head.sources, _Sources):
            awaited = watermark is None and not left_out
            head.claims.append((self._bit((topic, number)), NEVER if awaited else watermark))
            head.taken_to = max(head.taken_to, applied + 1)

    def _bit(self, source: Place) -> bytes:
        if source[1] >> 20:
            raise ValueError("no topic has that many partitions")
        return packed(bits_of([source], self._identity["source.topic"]))

    def _section(self, id: str, kind: str, data: bytes, slots: list[str]) -> Section:
        if kind == "written" or id not in self._windows or not data:
            return Section([id], kind, data)
        if kind == "drop":
            return Section([id], kind, pack((unpack(data), NEVER, FOREVER)))
        starts, data = unpack(data) if kind == "sessions" else (None, data)
        return Section([id], "items", self._items(self._windows[id], unpack(data), slots, starts))

    def _items(self, kind: str, flat: list[Any], slots: list[str], starts: Any) -> bytes:
        width = 4 + len(slots)
        if len(flat) % width:
            raise StateError("a stored batch has the wrong length")
        keys, times, middle, last, *columns = (flat[index::width] for index in range(width))
        if kind == "panes":  # the middle is how long after its start it is due, the last its events
            dues = [start + wait for start, wait in zip(accumulate(times), middle, strict=True)]
            plain = [times, _steps(dues), _steps([1] * len(keys)), last]
            for id, column in zip(slots, columns, strict=True):
                if ":" in self._monoids.get(id, ""):  # a user's own
                    column[:] = map(_stragglers_last, column)
        else:  # the middle is its origin, and the last its arrival
            plain = [times, last, _steps(middle), _steps(starts or [NO_START] * len(keys))]
        if kind == "events":
            columns = [self._values(id, column) for id, column in zip(slots, columns, strict=True)]
        return pack([keys, plain, columns])

    def _values(self, slot: str, partials: list[Any]) -> list[Any]:
        places = _VALUES.get(self._monoids.get(slot, ""))
        if places is None:
            return partials
        return [partial and partial[place] for partial in partials for place in places]


def _stragglers_last(partial: Any) -> Any:
    """Values that had missed their pane's close were stamped with the time 0."""
    if type(partial) is not list:
        return partial
    return [(time or FOREVER, *rest) for time, *rest in partial]


def _steps(numbers: list[int]) -> list[int]:
    return [number - before for before, number in pairwise([0, *numbers])]
