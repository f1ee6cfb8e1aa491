"""What windows are made of, panes and single events, and their stored form."""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Monoid
from worker.aggregates.packing import pack, unpack
from worker.errors import StateError

# Stored times and offsets beyond this are damage, and arithmetic on them could overflow.
LIMIT = cython.declare(i64, 1 << 58)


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
        time = -LIMIT
        for item in self.items:
            time = max(time, item.time)
        return time


@cython.cclass
class Codec:
    """A batch as one flat MessagePack array. An item is its key, three integers and its partials.

    The integers are its time, `first` and `second`; the outer two as steps from the item before.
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
        time: i64 = 0
        second: i64 = 0
        for index in range(len(batch.items)):
            item = batch.items[index]
            data.append(batch.keys[index])
            data.append(item.time - time)
            data.append(self.first(item))
            data.append(self.second(item) - second)
            time, second = item.time, self.second(item)
            self.write_parts(self.parts(item), data)
        return pack(data)

    @cython.ccall
    def decode(self, encoded: bytes) -> Batch:
        unpacked = unpack(encoded)
        if type(unpacked) is not list or len(unpacked) % self.width:
            raise StateError("a stored batch has the wrong length")
        data: list[Any] = unpacked
        batch = Batch()
        time: i64 = 0
        second: i64 = 0
        for index in range(len(data) // self.width):
            at = index * self.width
            time = self.checked(time + self.checked(data[at + 1]))
            second = self.checked(second + self.checked(data[at + 3]))
            if type(data[at]) is not str:
                raise StateError("a stored item has no key")
            item = self.new_item(time, self.checked(data[at + 2]), second)
            item.parts = self.read_parts(data, at + 4)
            batch.add(data[at], item)
        return batch

    @cython.cfunc
    def checked(self, number: i64) -> i64:
        if not -LIMIT < number < LIMIT:
            raise StateError("a stored number is out of range")
        return number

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
        return self.opened(item.parts)

    @cython.cfunc
    def opened(self, parts: Any) -> list[Any]:
        return parts if type(parts) is list else self.read_parts(unpack(parts), 0)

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
    def first(self, item: Any) -> i64:
        raise NotImplementedError

    @cython.cfunc
    def second(self, item: Any) -> i64:
        raise NotImplementedError

    @cython.cfunc
    def new_item(self, time: i64, first: i64, second: i64) -> Item:
        raise NotImplementedError


@cython.cclass
class PaneCodec(Codec):
    @cython.cfunc
    def first(self, item: Any) -> i64:
        pane: Pane = item
        return pane.due - pane.time

    @cython.cfunc
    def second(self, item: Any) -> i64:
        pane: Pane = item
        return pane.events

    @cython.cfunc
    def new_item(self, time: i64, first: i64, second: i64) -> Item:
        if first <= 0:
            raise StateError("a stored pane is due before it starts")
        pane: Pane = Pane.__new__(Pane)
        pane.time, pane.due, pane.events = time, time + first, second
        return pane


@cython.cclass
class EventCodec(Codec):
    @cython.cfunc
    def first(self, item: Any) -> i64:
        event: Event = item
        return event.origin

    @cython.cfunc
    def second(self, item: Any) -> i64:
        event: Event = item
        return event.arrival

    @cython.cfunc
    def new_item(self, time: i64, first: i64, second: i64) -> Item:
        event: Event = Event.__new__(Event)
        event.time, event.origin, event.arrival, event.key = time, first, second, None
        return event
