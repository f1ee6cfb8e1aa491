"""What windows are made of, panes and single events, and their stored form."""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Monoid
from worker.aggregates.packing import pack, unpack
from worker.errors import StateError

# Stored times beyond this are damage, and arithmetic on them could overflow.
TIME_LIMIT = cython.declare(i64, 1 << 50)


@cython.no_gc
@cython.cclass
class Item:
    """Some of one key's events, folded."""

    time: i64
    parts: Any  # a list of partials, one for each slot, or that list packed into bytes


@cython.final
@cython.no_gc
@cython.cclass
class Pane(Item):
    """The events of one step, which starts at `time`, that first count in the same row."""

    due: i64  # that row's end: the step's own, or a later one for events that came out of order
    events: i64


@cython.no_gc
@cython.cclass
class Event(Item):
    """One event. Events sort by time, then arrival."""

    origin: i64
    arrival: i64
    key: str | None  # only while it waits for its turn

    def __lt__(self, other: Event) -> bool:
        if self.time != other.time:
            return self.time < other.time
        if self.origin != other.origin:
            return self.origin < other.origin
        return self.arrival < other.arrival


@cython.final
@cython.cclass
class Batch:
    """Items on their way into one window, each with its key."""

    keys: list[str]
    items: list[Item]

    def __init__(self) -> None:
        self.keys, self.items = [], []

    def __len__(self) -> int:
        return len(self.items)

    @cython.ccall
    def add(self, key: str, item: Item) -> None:
        self.keys.append(key)
        self.items.append(item)

    @cython.cfunc
    def newest(self) -> i64:
        time = -TIME_LIMIT
        for item in self.items:
            time = max(time, item.time)
        return time


@cython.cclass
class Codec:
    """A batch as one flat MessagePack array. An item is its key, three integers and its partials.

    `stored` names the slots of the data to be read. Ours that it lacks come back empty.
    """

    monoids: list[Monoid]
    positions: list[Any]
    width: i64

    def __init__(self, monoids: list[Monoid], slots: list[str], stored: list[str]) -> None:
        self.monoids = monoids
        self.positions = [stored.index(slot) if slot in stored else -1 for slot in slots]
        self.width = 4 + len(stored)

    @cython.ccall
    def encode(self, batch: Batch) -> bytes:
        data: list[Any] = []
        for index in range(len(batch.items)):
            item = batch.items[index]
            data.append(batch.keys[index])
            data.append(item.time)
            self.write_fields(item, data)
            self.write_parts(self.parts(item), data)
        return pack(data)

    @cython.ccall
    def decode(self, encoded: bytes) -> Batch:
        data = unpack(encoded)
        if type(data) is not list or len(data) % self.width:
            raise StateError("a stored batch has the wrong length")
        batch = Batch()
        for index in range(len(data) // self.width):
            at = index * self.width
            item = self.read_fields(data[at + 1], data[at + 2], data[at + 3])
            if type(data[at]) is not str or not -TIME_LIMIT < item.time < TIME_LIMIT:
                raise StateError("a stored item has a bad key or time")
            item.parts = self.read_parts(data, at + 4)
            batch.add(data[at], item)
        return batch

    @cython.cfunc
    def shrink(self, item: Item) -> None:
        """Packs an item's partials, which then take a fraction of the memory."""
        if type(item.parts) is list:
            data: list[Any] = []
            self.write_parts(item.parts, data)
            # A copy, since an encoder's result keeps its spare capacity.
            item.parts = bytes(memoryview(pack(data)))

    @cython.cfunc
    def parts(self, item: Item) -> list[Any]:
        if type(item.parts) is list:
            return item.parts
        return self.read_parts(unpack(item.parts), 0)

    @cython.cfunc
    def write_parts(self, parts: list[Any], data: list[Any]) -> None:
        for slot in range(len(parts)):
            partial = parts[slot]
            data.append(None if partial is None else self.monoids[slot].encode(partial))

    @cython.cfunc
    def read_parts(self, data: list[Any], at: i64) -> list[Any]:
        parts: list[Any] = [None] * len(self.monoids)
        for slot in range(len(parts)):
            position: i64 = self.positions[slot]
            if position >= 0 and data[at + position] is not None:
                parts[slot] = self.monoids[slot].decode(data[at + position])
        return parts

    @cython.cfunc
    def write_fields(self, item: Any, data: list[Any]) -> None:
        raise NotImplementedError

    @cython.cfunc
    def read_fields(self, time: i64, first: i64, second: i64) -> Item:
        raise NotImplementedError


@cython.cclass
class PaneCodec(Codec):
    @cython.cfunc
    def write_fields(self, item: Any, data: list[Any]) -> None:
        pane: Pane = item
        data.append(pane.due - pane.time)
        data.append(pane.events)

    @cython.cfunc
    def read_fields(self, time: i64, first: i64, second: i64) -> Item:
        if not 0 < first < TIME_LIMIT:
            raise StateError("a stored pane has a bad end")
        pane: Pane = Pane.__new__(Pane)
        pane.time, pane.due, pane.events = time, time + first, second
        return pane


@cython.cclass
class EventCodec(Codec):
    @cython.cfunc
    def write_fields(self, item: Any, data: list[Any]) -> None:
        event: Event = item
        data.append(event.origin)
        data.append(event.arrival)

    @cython.cfunc
    def read_fields(self, time: i64, first: i64, second: i64) -> Item:
        event: Event = Event.__new__(Event)
        event.time, event.origin, event.arrival, event.key = time, first, second, None
        return event
