# cython: nonecheck=False
"""How items lie in words, and the ring of them that each key has.

An item is a pane, an event or a session: a few plain words, and then value words for each slot. In
a folded item those are the slot's partial. In an event they are its smaller, prepared value.
"""

from __future__ import annotations

from typing import Any, Final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.in_order import InOrder
from worker.aggregates.monoid import Monoid, Stamp
from worker.aggregates.readings import Readings
from worker.words.word import Block, clear, move, resized, zero

# A ring's block begins with these. Its owner's words follow, and then the items.
CAPACITY: Final = 0
HEAD: Final = 1  # where the oldest item is, counted in items
COUNT: Final = 2
RING_WORDS: Final = 3

# The plain words of an item.
TIME: Final = 0
DUE: Final = 1  # of a pane: the end of the first new row that it counts in
WINDOWS: Final = 2  # of a pane: a bit for each window that sees it
FIRST_ROW: Final = 3  # of a pane under `revise`: before DUE, if it counts in rows already written
ARRIVAL: Final = 1  # of an event, or of a session's last one
ORIGIN: Final = 2  # likewise, but left out where there is only one source
SINCE: Final = 3  # of a session: the time of its first event, or NO_START for one not yet taken
UNTIL: Final = 4  # of a session: the time of its last event, which is before TIME for a straggler

# Most keys hold few items, so a ring this small grows by one at a time.
SMALL_RING: Final = 8
PANE_WEIGHT: Final = 16  # since a pane can hold large sketches


@cython.final
@cython.cclass
class Slot:
    """One partial of every item. Aggregates that would fold the same thing share a slot."""

    id: str
    monoid: Monoid
    at: i64  # where it is in a folded item, after the plain words
    value_at: i64  # and in an event, where slots that prepare one value alike share it
    arity: i64  # its words there
    looks_back: bint
    value_id: Any  # names that value; None if every event counts alike

    def __init__(self, id: str, monoid: Monoid, value_id: Any, earlier: list[Slot]) -> None:
        self.id, self.monoid, self.value_id = id, monoid, value_id
        self.arity = 0 if value_id is None else monoid.arity
        self.looks_back = isinstance(monoid, Readings)
        self.at = sum([slot.monoid.width for slot in earlier])
        shared = [slot.value_at for slot in earlier if slot.value_id == value_id]
        self.value_at = shared[0] if shared else value_words(earlier)

    def read_as(self, other: Slot) -> None:
        """Finds its value in the events of another layout."""
        self.value_at = other.value_at


def arrival_columns(plain: list[Any]) -> tuple[Any, Any]:
    """Of regrouped events' stored columns, those of their origins and their arrivals."""
    return plain[ORIGIN], plain[ARRIVAL]


def first_row_column(plain: list[Any]) -> Any:
    """Of panes' stored columns, which end with their counts of events."""
    return plain[FIRST_ROW if len(plain) > FIRST_ROW + 1 else DUE]


def value_words(slots: list[Slot]) -> int:
    return max([0] + [slot.value_at + slot.arity for slot in slots])


@cython.final
@cython.cclass
class Items:
    """One layout of items. An item is named by its index in a ring, or by its place in a block."""

    slots: list[Slot]
    kind: str  # panes, events or sessions
    panes: bint
    folded: bint
    revises: bint
    plain: i64  # words
    width: i64
    first: i64  # where they start in a ring
    stamp: Stamp  # of the event being folded

    def __init__(
        self, slots: list[Slot], kind: str, one_source: bool, revises: bool = False
    ) -> None:
        self.slots, self.kind, self.revises = slots, kind, revises and kind == "panes"
        self.panes, self.folded = kind == "panes", kind != "events"
        self.plain = {"panes": 3 + revises, "events": 2 if one_source else 3, "sessions": 5}[kind]
        partial_words = sum([slot.monoid.width for slot in slots])
        self.width = self.plain + (partial_words if self.folded else value_words(slots))
        self.first, self.stamp = 0, Stamp()

    @cython.cfunc
    def lie_from(self, first: i64) -> None:
        """All rings of one layout have the same words before their items."""
        assert self.first in (0, first)
        self.first = first

    @cython.cfunc
    @cython.inline
    def offset(self, slot: Slot) -> i64:
        return self.plain + (slot.at if self.folded else slot.value_at)

    @cython.cfunc
    @cython.inline
    def origin(self, block: Block, item: i64) -> i64:
        return block[item + ORIGIN] if self.plain > ORIGIN else 0

    @cython.cfunc
    @cython.inline
    def first_row(self, block: Block, pane: i64) -> i64:
        """The end of the first row that a pane counts in."""
        return block[pane + (FIRST_ROW if self.revises else DUE)]

    @cython.cfunc
    @cython.inline
    def set_rows(self, block: Block, pane: i64, first_row: i64, due: i64) -> None:
        block[pane + DUE] = due
        if self.revises:
            block[pane + FIRST_ROW] = first_row

    @cython.cfunc
    def fold(self, into: Block, item: i64, values: Block, stamp: Stamp) -> None:
        """Adds an event's prepared values to a folded item."""
        for slot in self.slots:
            if not slot.arity or values[slot.value_at]:
                slot.monoid.fold(into, item + self.plain + slot.at, values, slot.value_at, stamp)

    @cython.cfunc
    def fold_event(self, into: Block, item: i64, events: Items, ring: Block, event: i64) -> None:
        """Adds a stored event to a folded item. Its slots have the places of theirs in an event."""
        stamp, values = events.stamp_of(ring, event), event + events.plain
        for slot in self.slots:
            if not slot.arity or ring[values + slot.value_at]:
                slot.monoid.fold(
                    into, item + self.plain + slot.at, ring, values + slot.value_at, stamp
                )

    @cython.cfunc
    @cython.inline
    def stamp_of(self, ring: Block, event: i64) -> Stamp:
        stamp = self.stamp
        stamp.time, stamp.arrival = ring[event + TIME], ring[event + ARRIVAL]
        stamp.origin = self.origin(ring, event)
        return stamp

    @cython.cfunc
    def forget_readings(self, block: Block, item: i64) -> bint:
        """Empties the slots that need their values in order. Gives whether any had one."""
        found = False
        for slot in self.slots:
            if slot.looks_back and block[item + self.offset(slot)]:
                clear(block, item + self.offset(slot), 1)
                found = True
        return found

    @cython.cfunc
    def merge(self, into: Block, item: i64, other: Block, source: i64) -> None:
        """Adds one folded item's partials to another's."""
        for slot in self.slots:
            at = self.plain + slot.at
            if other[source + at]:
                slot.monoid.merge(into, item + at, other, source + at)

    @cython.cfunc
    def seal(self, block: Block, item: i64, for_good: bint) -> None:
        for slot in self.slots:
            if block[item + self.plain + slot.at]:
                slot.monoid.seal(block, item + self.plain + slot.at, for_good)

    @cython.cfunc
    def unseal(self, block: Block, item: i64) -> None:
        for slot in self.slots:
            if block[item + self.plain + slot.at] and not slot.monoid.commutative:
                ordered: InOrder = slot.monoid  # type: ignore[assignment]
                ordered.unseal(block, item + self.plain + slot.at, block[item + TIME])

    @cython.cfunc
    @cython.inline
    def release(self, block: Block, item: i64) -> None:
        clear(block, item + self.plain, self.width - self.plain)

    @cython.cfunc
    @cython.inline
    def transfer(self, into: Block, item: i64, other: Block, source: i64) -> None:
        """Moves an item over one that owns nothing, and leaves an empty one behind."""
        move(into, item, other, source, self.width)
        zero(other, source + self.plain, self.width - self.plain)

    @cython.cfunc
    @cython.inline
    def place(self, ring: Block, index: i64) -> i64:
        index += ring[HEAD]
        return self.first + self.width * (index - ring[CAPACITY] * (index >= ring[CAPACITY]))

    @cython.cfunc
    @cython.inline
    def time(self, ring: Block, index: i64) -> i64:
        return ring[self.place(ring, index) + TIME]

    @cython.cfunc
    def first_from(self, ring: Block, time: i64, end: i64) -> i64:
        """Among the first `end` items, which are in order, the first that is not before `time`."""
        return self.first_among(ring, time, 0, end)

    @cython.cfunc
    def first_among(self, ring: Block, time: i64, low: i64, end: i64) -> i64:
        """Likewise, among those from index `low` up to `end`."""
        while low < end:
            middle = (low + end) >> 1
            if self.time(ring, middle) < time:
                low = middle + 1
            else:
                end = middle
        return low

    @cython.cfunc
    def weight(self, count: i64) -> i64:
        """Roughly how many events cost as much to total as so many items."""
        return count * PANE_WEIGHT if self.panes else count

    @cython.cfunc
    def with_room(self, ring: Block) -> Block:
        """The ring, moved if need be, with room for one more item."""
        capacity = ring[CAPACITY]
        if ring[COUNT] < capacity:
            return ring
        larger = capacity + (1 if capacity < SMALL_RING else capacity >> 1)
        ring = resized(ring, self.first + larger * self.width)
        if ring[HEAD]:
            self.move_head(ring, ring[HEAD] + larger - capacity, capacity - ring[HEAD])
        ring[CAPACITY] = larger
        return ring

    @cython.cfunc
    def trimmed(self, ring: Block) -> Block:
        """The ring, moved to half the memory if it uses under a quarter."""
        capacity, count = ring[CAPACITY], ring[COUNT]
        if capacity <= SMALL_RING or 4 * count >= capacity:
            return ring
        unwrapped = capacity - ring[HEAD]
        if unwrapped < count:
            self.move_head(ring, (capacity >> 1) - unwrapped, unwrapped)
        else:
            self.move_head(ring, 0, count)
        ring[CAPACITY] = capacity >> 1
        return resized(ring, self.first + ring[CAPACITY] * self.width)

    @cython.cfunc
    def move_head(self, ring: Block, head: i64, count: i64) -> None:
        move(ring, self.first + head * self.width, ring, self.place(ring, 0), count * self.width)
        ring[HEAD] = head

    @cython.cfunc
    def insert(self, ring: Block, index: i64) -> i64:
        """Opens a zeroed item in a ring that has room, and gives its place."""
        item = self.place(ring, ring[COUNT])
        for later in range(ring[COUNT] - 1, index - 1, -1):
            source = self.place(ring, later)
            move(ring, item, ring, source, self.width)
            item = source
        ring[COUNT] += 1
        zero(ring, item, self.width)
        return item

    @cython.cfunc
    def swap(self, ring: Block, index: i64, other: i64) -> None:
        a, b = self.place(ring, index), self.place(ring, other)
        for word in range(self.width):
            ring[a + word], ring[b + word] = ring[b + word], ring[a + word]

    @cython.cfunc
    def remove(self, ring: Block, index: i64) -> None:
        """Closes the gap from whichever end is nearer."""
        item = self.place(ring, index)
        self.release(ring, item)
        if 2 * index >= ring[COUNT]:
            for later in range(index + 1, ring[COUNT]):
                move(ring, self.place(ring, later - 1), ring, self.place(ring, later), self.width)
        else:
            for older in range(index - 1, -1, -1):
                move(ring, self.place(ring, older + 1), ring, self.place(ring, older), self.width)
            ring[HEAD] = ring[HEAD] + 1 if ring[HEAD] + 1 < ring[CAPACITY] else 0
        ring[COUNT] -= 1
