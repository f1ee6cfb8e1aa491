# cython: nonecheck=False
"""Where regrouped `at_once` events wait, so that source partitions with a backlog merge by time."""

from __future__ import annotations

from collections import deque
from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.base.time_bounds import FOREVER
from worker.sliding.items import ARRIVAL, ORIGIN, TIME, Items
from worker.state.batch import Batch
from worker.windows.agenda import Agenda
from worker.windows.per_event.inbox import Replies


@cython.final
@cython.cclass
class HeldEvents:
    """Events of one source partition, which stay in the batch that brought them."""

    batch: Batch
    next: i64
    end: i64
    least_turn: i64  # of these events, and of those that wait behind them
    is_saved: bint

    def __init__(self, batch: Batch, first: i64, is_saved: bint) -> None:
        self.batch, self.next, self.end = batch, first, first
        self.least_turn, self.is_saved = FOREVER, is_saved

    @cython.cfunc
    def word(self, index: i64, word: i64) -> i64:
        return self.batch.words.at[index * self.batch.items.width + word]


@cython.final
@cython.cclass
class Backlog:
    """A line for each source partition, in order of arrival. The earliest first event goes next."""

    items: Items
    lines: dict[Any, Any]  # by origin, a deque of `HeldEvents` that is never empty
    firsts: Agenda  # the time and origin of each line's first event
    count: i64
    least_turn: i64  # no waiting event's row ends before this
    awaited: Replies | None  # if an event leaves only once it has those

    def __init__(self, items: Items) -> None:
        self.items, self.lines, self.firsts = items, {}, Agenda(3)
        self.count, self.least_turn, self.awaited = 0, FOREVER, None

    @cython.cfunc
    def hold(self, batch: Batch, is_saved: bint) -> None:
        held = HeldEvents(batch, 0, is_saved)
        for index in range(batch.keys.size):
            if held.word(index, ORIGIN) != held.word(held.next, ORIGIN):
                self.append(held)
                held = HeldEvents(batch, index, is_saved)
            held.end, held.least_turn = index + 1, min(held.least_turn, batch.turn(index))
        if batch.keys.size:
            self.append(held)

    @cython.cfunc
    def append(self, held: HeldEvents) -> None:
        origin = held.word(held.next, ORIGIN)
        if origin not in self.lines:
            self.lines[origin] = deque()
            self.line_up(held)
        earlier: HeldEvents
        for earlier in reversed(self.lines[origin]):
            if earlier.least_turn <= held.least_turn:
                break
            earlier.least_turn = held.least_turn
        self.lines[origin].append(held)
        self.count += held.end - held.next
        self.least_turn = min(self.least_turn, held.least_turn)

    @cython.cfunc
    def line_up(self, held: HeldEvents) -> None:
        entry = self.firsts.entry.at
        entry[0] = held.word(held.next, TIME)
        entry[1] = entry[2] = held.word(held.next, ORIGIN)
        self.firsts.push()

    @cython.cfunc
    def is_due(self, bound: i64) -> bint:
        """A partition that has just reached a time may have more events of that time."""
        if self.firsts.first_time >= bound or self.awaited is None:
            return self.firsts.first_time < bound
        held: HeldEvents = self.lines[self.firsts.first_id()][0]
        values = held.next * self.items.width + self.items.plain
        return self.awaited.are_in(held.batch.words.at, values, held.batch.turn(held.next))

    @cython.cfunc
    def release(self, bound: i64, most: i64) -> Batch:
        released = Batch(self.items)
        held: HeldEvents
        while self.is_due(bound) and released.keys.size < most:
            origin = self.firsts.pop()
            line = self.lines[origin]
            held = line[0]
            released.take(held.batch, held.next)
            held.next += 1
            if held.next == held.end:
                line.popleft()
            if line:
                self.line_up(line[0])
            else:
                del self.lines[origin]
        self.count -= released.keys.size
        self.least_turn = FOREVER
        for line in self.lines.values():
            held = line[0]
            self.least_turn = min(self.least_turn, held.least_turn)
        return released

    # Storing. Most events leave before a checkpoint, and so are never stored as waiting.

    def first_arrivals(self) -> list[int]:
        """Each line's origin, followed by the arrival of its first event."""
        numbers: list[int] = []
        held: HeldEvents
        for origin, line in self.lines.items():
            held = line[0]
            numbers += [origin, held.word(held.next, ARRIVAL)]
        return numbers

    def unsave(self) -> None:
        held: HeldEvents
        for line in self.lines.values():
            for held in line:
                held.is_saved = False

    @cython.cfunc
    def take_unsaved(self) -> Batch:
        unsaved = Batch(self.items)
        held: HeldEvents
        for line in self.lines.values():
            pieces = []
            for held in reversed(line):
                if held.is_saved:
                    break
                pieces.append(held)
            for held in reversed(pieces):
                held.is_saved = True
                for index in range(held.next, held.end):
                    unsaved.borrow(held.batch, index)
        return unsaved

    @cython.cfunc
    def load(self, batch: Batch, next_arrivals: dict[Any, Any]) -> None:
        """Holds the events from each origin's next arrival on, and moves that past them."""
        waiting, words = Batch(self.items), batch.words.at
        for index in range(batch.keys.size):
            item = index * self.items.width
            origin, arrival = words[item + ORIGIN], words[item + ARRIVAL]
            if arrival >= next_arrivals.get(origin, FOREVER):
                next_arrivals[origin] = arrival + 1
                waiting.take(batch, index)
        self.hold(waiting, True)
