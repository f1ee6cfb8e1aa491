"""What per-event and session windows share: single events, held back until they are in order."""

from __future__ import annotations

from heapq import heappop, heappush
from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Monoid, Stamp
from worker.windows.history import Aggregation
from worker.windows.items import Batch, Event
from worker.windows.watermark import FOREVER, NEVER
from worker.windows.window import Intake, Output, Window


@cython.final
@cython.cclass
class EventIntake(Intake):
    pulls_back: bint  # whether a time is capped by the record's timestamp and the wall clock
    batch: Batch

    def __init__(self, monoids: list[Monoid], clamp: bool, pulls_back: bool) -> None:
        super().__init__(monoids, clamp)
        self.pulls_back = pulls_back
        self.batch = Batch()

    @cython.cfunc
    def add(self, key: str, values: list[Any], at: Stamp, watermark: i64, ceiling: i64) -> bint:
        if at.time < watermark:
            self.late += 1
            if not self.clamp:
                return False
        at.time = max(min(at.time, ceiling) if self.pulls_back else at.time, watermark)
        at.behind = False
        parts: list[Any] = [None] * len(values)
        for slot in range(len(values)):
            value = values[slot]
            if value is not None:
                monoid = self.monoids[slot]
                parts[slot] = monoid.seal(monoid.fold(None, value, at))
        event: Event = Event.__new__(Event)
        event.time, event.origin, event.arrival = at.time, at.origin, at.arrival
        event.parts, event.key = parts, None
        self.batch.add(key, event)
        self.first_due = min(self.first_due, at.time)
        return True

    def take(self, watermark: int) -> Batch:
        batch, self.batch = self.batch, Batch()
        self.first_due = FOREVER
        return batch


@cython.final
@cython.cclass
class Pending:
    """A priority queue of events in which those that come in order cost O(1)."""

    run: list[Event]  # sorted, from `head` on
    head: i64
    stragglers: list[Event]  # a heap of the others

    def __init__(self) -> None:
        self.run, self.stragglers = [], []
        self.head = 0

    @cython.cfunc
    def add(self, event: Event) -> None:
        last: i64 = len(self.run) - 1
        if last < self.head or self.run[last].time < event.time or self.run[last] < event:
            self.run.append(event)
        else:
            heappush(self.stragglers, event)

    @cython.cfunc
    def first(self) -> Event | None:
        event = self.run[self.head] if self.head < len(self.run) else None
        if self.stragglers and (event is None or self.stragglers[0] < event):
            return self.stragglers[0]
        return event

    @cython.cfunc
    def remove(self, first: Event) -> None:
        if self.stragglers and self.stragglers[0] is first:
            heappop(self.stragglers)
            return
        self.run[self.head] = None  # type: ignore[call-overload]
        self.head += 1
        if 2 * self.head >= len(self.run):
            del self.run[: self.head]
            self.head = 0


@cython.cclass
class Ordered(Window):
    size: i64
    # 1 after a shuffle, where another partition may yet send an earlier event of the same time.
    margin: i64
    pending: Pending
    cursor: Event  # the last one taken from `pending`

    def __init__(self, aggregation: Aggregation, output: Output, size: int, shuffled: bool) -> None:
        super().__init__(aggregation, output)
        self.size, self.margin = size, shuffled
        self.pending = Pending()
        self.cursor = self.marker([NEVER, 0, 0])

    def absorb(self, batch: Batch) -> None:
        self.record("events", batch)
        for index in range(len(batch.items)):
            event: Event = batch.items[index]  # type: ignore[assignment]
            event.key = batch.keys[index]
            self.pending.add(event)
        self.items += len(batch.items)
        self.waiting += len(batch.items)

    def screen(self, batch: Batch, watermark: int, clamp: bool) -> tuple[Batch, dict[str, int]]:
        kept = Batch()
        late: dict[str, int] = {}
        least: i64 = watermark
        for index in range(len(batch.items)):
            key, item = batch.keys[index], batch.items[index]
            if item.time < least:
                late[key] = late.get(key, 0) + 1
                if not clamp:
                    continue
                item.time = least
            kept.add(key, item)
        return kept, late

    @cython.cfunc
    def next_event(self, watermark: i64) -> Event | None:
        event = self.pending.first()
        return event if event is not None and event.time + self.margin <= watermark else None

    @cython.cfunc
    def release(self, event: Event) -> str:
        """Takes the next event out of `pending`, and gives its key."""
        key = event.key
        assert key is not None
        self.pending.remove(event)
        self.cursor, event.key = event, None
        self.waiting -= 1
        return key

    # Storing. An event is known by its stamp, so one that is stored twice is loaded once.

    @cython.cfunc
    def record(self, kind: str, batch: Batch) -> None:
        if self.journal is not None and batch.items:
            self.journal.add(kind, self.codec.encode(batch), len(batch.items), self.horizon(batch))

    @cython.cfunc
    def horizon(self, batch: Batch) -> i64:
        raise NotImplementedError

    def begin_snapshot(self) -> list[str]:
        batch = Batch()
        for event in self.pending.run[self.pending.head :] + self.pending.stragglers:
            assert event.key is not None
            batch.add(event.key, event)
        self.record("events", batch)
        return super().begin_snapshot()

    @cython.cfunc
    def stamp(self, event: Event) -> list[Any]:
        return [event.time, event.origin, event.arrival]

    @cython.cfunc
    def marker(self, stamp: list[Any]) -> Event:
        event: Event = Event.__new__(Event)
        event.time, event.origin, event.arrival = stamp
        event.parts = event.key = None
        return event

    @cython.cfunc
    def in_order(self, events: list[Any]) -> list[Any]:
        """Sorted, and each once."""
        if len(events) < 2:
            return events
        events.sort()
        unique = events[:1]
        for index in range(1, len(events)):
            if events[index - 1] < events[index]:
                unique.append(events[index])
        return unique

    @cython.cfunc
    def settle_pending(self) -> None:
        """While loading, `pending.run` gathers the events past the cursor in any order."""
        self.pending.run = self.in_order(self.pending.run)
        self.waiting = len(self.pending.run)
        self.items += self.waiting
