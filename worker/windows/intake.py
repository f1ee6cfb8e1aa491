# cython: nonecheck=False
"""Judges events by their partition's watermark, and gathers them into batches."""

from __future__ import annotations

from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Stamp
from worker.base.time_bounds import FOREVER, NEVER, NO_START
from worker.sliding.items import ARRIVAL, ORIGIN, SINCE, TIME, UNTIL, Items
from worker.state.batch import Batch
from worker.windows.per_event.windows import PerEventWindows
from worker.windows.sessions import Sessions
from worker.windows.time.grid import Grid
from worker.words.word import Block, Word, share


@cython.cclass
class Intake:
    """One for each set of windows that share a store."""

    items: Items
    clamp: bint
    leeway: i64  # how far behind the watermark an event is sure to be taken
    takes_future: bint
    late: list[Any]  # events for each window, since it was last cleared
    stragglers: list[Any]  # likewise
    was_late: bint  # set when a window finds one late, or a straggler
    first_due: i64  # the watermark from which a row needs what is held here
    panes: i64  # held here

    def __init__(self, items: Items, windows: int, clamp: bool) -> None:
        self.items, self.clamp, self.late, self.was_late = items, clamp, [0] * windows, False
        self.first_due, self.panes, self.leeway, self.takes_future = FOREVER, 0, 0, False
        self.stragglers = [0] * windows

    @cython.cfunc
    def add(self, key: Word, values: Block, stamp: Stamp) -> bint:
        """False if the event is too late for every window, and so left out.

        `values` are prepared, as in an event. The stamp's time may be changed.
        """
        raise NotImplementedError

    @cython.cfunc
    def refuses(self, time: i64, watermark: i64) -> bint:
        """Whether `add` may leave such an event out."""
        return time + self.leeway < watermark and not self.clamp

    def follow(self, windows: Any, watermark: int) -> None:
        """Hears of its own set of windows, and how far that has come."""

    def close(self, closed: list[Any]) -> None:
        """After `follow`: for each window, more Ends whose rows can take no events."""

    def take(self, watermark: int) -> Batch:
        """Hands over at least what the rows that are due at `watermark` need."""
        raise NotImplementedError


@cython.cclass
class EventIntake(Intake):
    batch: Batch

    def __init__(self, items: Items, windows: int, clamp: bool) -> None:
        super().__init__(items, windows, clamp)
        self.batch = Batch(items)

    @cython.cfunc
    def add(self, key: Word, values: Block, stamp: Stamp) -> bint:
        stamp.is_stale = stamp.time < stamp.watermark
        if stamp.is_stale and not self.note_late():
            return False
        if self.clamp:
            stamp.time = max(min(stamp.time, stamp.ceiling), stamp.watermark)
        if stamp.is_stale:
            self.batch.turns[self.batch.keys.size] = stamp.time
        self.keep(key, values, stamp)
        return True

    @final
    @cython.cfunc
    def note_late(self) -> bint:
        """Gives whether the event counts all the same."""
        self.late, self.was_late = [count + 1 for count in self.late], True
        return self.clamp

    @final
    @cython.cfunc
    def keep(self, key: Word, values: Block, stamp: Stamp) -> None:
        items, item = self.items, self.begin_item(key, stamp.time, stamp)
        words = self.batch.words.at
        for word in range(items.width - items.plain):
            words[item + items.plain + word] = share(values[word])
        if stamp.is_stale:
            items.forget_readings(words, item)

    @final
    @cython.cfunc
    def begin_item(self, key: Word, time: i64, stamp: Stamp) -> i64:
        item = self.batch.add(key, 1)
        words = self.batch.words.at
        words[item + TIME], words[item + ARRIVAL] = time, stamp.arrival
        if self.items.plain > ORIGIN:
            words[item + ORIGIN] = stamp.origin
        self.first_due = min(self.first_due, time)
        return item

    def take(self, watermark: int) -> Batch:
        batch, self.batch, self.first_due = self.batch, Batch(self.items), FOREVER
        return batch


@cython.cclass
class KeepingIntake(EventIntake):
    """Under `late: keep`, an event behind the watermark counts wherever its row can hold it."""

    grids: list[Grid]  # of each window
    windows: PerEventWindows | None  # unless the events are regrouped

    def __init__(self, items: Items, grids: list[Grid]) -> None:
        super().__init__(items, len(grids), False)
        self.grids, self.windows = grids, None

    def follow(self, windows: Any, watermark: int) -> None:
        own: PerEventWindows = windows
        self.windows = None if own.margin else own

    @cython.cfunc
    def refuses(self, time: i64, watermark: i64) -> bint:
        oldest = FOREVER
        for grid in self.grids:
            oldest = min(oldest, grid.start(watermark + 1))
        return time < oldest

    @cython.cfunc
    def add(self, key: Word, values: Block, stamp: Stamp) -> bint:
        stamp.is_stale = stamp.time < stamp.watermark
        if stamp.is_stale:
            last_end = NEVER if self.windows is None else self.windows.last_end(key)
            if self.refuses(stamp.time, max(stamp.watermark, last_end)):
                return self.note_late()
            for number in range(len(self.grids)):
                is_late = stamp.time < self.grids[number].start(stamp.watermark + 1)
                (self.late if is_late else self.stragglers)[number] += 1
            self.batch.turns[self.batch.keys.size], self.was_late = stamp.watermark, True
        self.keep(key, values, stamp)
        return True


@cython.cclass
class AtOnceIntake(EventIntake):
    """It moves no event forward, and refuses none: the rest is for the key's owner."""

    def __init__(self, items: Items, windows: int) -> None:
        super().__init__(items, windows, False)
        self.takes_future = True

    @cython.cfunc
    def refuses(self, time: i64, watermark: i64) -> bint:
        return False

    @cython.cfunc
    def add(self, key: Word, values: Block, stamp: Stamp) -> bint:
        stamp.time, stamp.is_stale = min(stamp.time, stamp.ceiling), False
        if stamp.time < stamp.watermark:
            self.batch.turns[self.batch.keys.size] = stamp.watermark
        self.keep(key, values, stamp)
        self.first_due = NEVER
        return True


@cython.cclass
class SessionIntake(EventIntake):
    """Only the key's owner can tell whether an old event has a session to join."""

    sessions: Sessions | None
    least: i64  # the owner's own watermark, which a partition that was left out may be behind

    def __init__(self, items: Items, clamp: bool, gap: int) -> None:
        super().__init__(items, 1, clamp)
        self.sessions, self.least, self.leeway = None, NEVER, gap - 1

    def follow(self, windows: Any, watermark: int) -> None:
        self.sessions, self.least = windows, watermark

    @cython.cfunc
    def add(self, key: Word, values: Block, stamp: Stamp) -> bint:
        watermark = max(stamp.watermark, self.least)
        if stamp.time + self.leeway < watermark and not self.joins(key, stamp.time, watermark):
            if not self.note_late():
                return False
            stamp.time = watermark
        item = self.begin_item(key, max(stamp.time, watermark), stamp)
        words = self.batch.words.at
        words[item + SINCE], words[item + UNTIL] = NO_START, stamp.time
        stamp.in_order, stamp.is_stale = True, False
        self.items.fold(words, item, values, stamp)
        return True

    @final
    @cython.cfunc
    def joins(self, key: Word, time: i64, watermark: i64) -> bint:
        if self.sessions is None:
            return False
        if self.batch.keys.size:
            self.sessions.absorb(self.take(FOREVER))
        return self.sessions.has_session_near(key, time, watermark)
