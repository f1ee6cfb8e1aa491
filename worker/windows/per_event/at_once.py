# cython: nonecheck=False
"""Per-event windows that wait for no watermark.

The key's owner numbers its events, and takes them in that order. After a shuffle they first pass
through a `Backlog`. None has an earlier turn than its key's last, so a key's rows are in order.
"""

from __future__ import annotations

from typing import Any, Final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.time_bounds import FOREVER, NEVER
from worker.sliding.items import ARRIVAL, COUNT, ORIGIN, TIME, Items
from worker.state.batch import Batch
from worker.state.log.log import Journal
from worker.state.store.snapshot import Snapshot
from worker.windows.per_event.backlog import Backlog
from worker.windows.per_event.inbox import Replies
from worker.windows.per_event.windows import PerEventWindows
from worker.windows.time.bounds import Bounds
from worker.windows.view import View
from worker.windows.window import Late
from worker.words.index import Index
from worker.words.word import Word, value_of

MOST_RELEASED: Final = 4096  # from the backlog at a time


@cython.cclass
class AtOnce(PerEventWindows):
    arrivals: i64
    is_shuffled: bint
    backlog: Backlog
    next_arrivals: dict[Any, Any]  # during a restore: by origin, the next event of the backlog

    def __init__(self, views: list[View], items: Items, shuffled: bool, late: str) -> None:
        super().__init__(views, items, False, late)
        self.order_word, self.arrivals = ARRIVAL, 0
        self.is_shuffled, self.backlog, self.next_arrivals = shuffled, Backlog(items), {}
        self.takes_all = True

    def await_replies(self, replies: Replies) -> None:
        """In the backlog, where a rebuild can tell that an event's row is still owed."""
        self.replies = self.backlog.awaited = replies

    def first_waiting(self) -> int:
        return NEVER if self.pending.first_time < FOREVER else self.backlog.least_turn

    def awaits_replies(self, bounds: Bounds) -> bool:
        return self.first_in_backlog() < bounds.backlog and not self.backlog.is_due(bounds.backlog)

    @property
    def entries(self) -> int:
        return super().entries + self.backlog.count

    @property
    def waiting(self) -> int:
        return self.store.waiting + self.backlog.count

    @cython.cfunc
    def next_time(self) -> i64:
        return NEVER if self.pending.first_time < FOREVER else FOREVER

    def first_owed(self, watermark: int) -> int:
        return min(watermark, self.backlog.least_turn)

    def first_in_backlog(self) -> int:
        """The time of the event that is next to leave it, or FOREVER."""
        return self.backlog.firsts.first_time

    def is_due(self, bounds: Bounds) -> bool:
        return self.backlog.is_due(bounds.backlog) or super().is_due(self.held_back(bounds))

    def advance(self, bounds: Bounds, limit: int) -> int:
        work: int = super().advance(self.held_back(bounds), limit)
        while work < limit and self.backlog.is_due(bounds.backlog):
            self.number(self.backlog.release(bounds.backlog, min(limit - work, MOST_RELEASED)))
            work += super().advance(self.held_back(bounds), limit - work)
        return work

    def held_back(self, bounds: Bounds) -> Bounds:
        """No state may go that a waiting event's row needs."""
        return Bounds.at(self.first_owed(bounds.watermark))

    @cython.cfunc
    def count_straggler(self, view: View, time: i64, turn: i64, end: i64) -> None:
        if time < view.start_for(end + 1):
            view.late += 1
        else:
            view.stragglers += 1

    def screen(self, batch: Batch, watermark: int, clamp: bool, late: Late) -> Batch:
        least: i64 = watermark
        for index in range(batch.keys.size):
            if batch.turn(index) < least:
                batch.turns[index] = least
        return batch

    def absorb(self, batch: Batch) -> None:
        if self.is_shuffled:
            self.backlog.hold(batch, False)
        else:
            self.number(batch)

    def number(self, batch: Batch) -> None:
        """Gives each event its place in the order of rows, and its turn, and stores it."""
        store, words = self.events, batch.words.at
        latest = Index()  # each key's turn so far
        for index in range(batch.keys.size):
            key, item = batch.keys.at[index], index * batch.items.width
            store.warm(batch.keys, index)
            known = latest.used
            at = 2 * latest.find_or_add(key) + 1
            previous = self.last_turn(key) if latest.used > known else latest.entries.at[at]
            turn = max(batch.turn(index), previous)
            self.arrivals += 1
            for view in self.views:
                if not view.gate.is_open:
                    origin = store.items.origin(words, item)
                    view.gate.renumber(
                        value_of(key), turn, origin, words[item + ARRIVAL], self.arrivals
                    )
            if batch.items.plain > ORIGIN:
                words[item + ORIGIN] = 0
            words[item + ARRIVAL], latest.entries.at[at] = self.arrivals, turn
            if self.late == "clamp":
                words[item + TIME] = turn
            if turn > words[item + TIME] or (batch.turns and index in batch.turns):
                batch.turns[index] = turn
        super().absorb(batch)

    @cython.cfunc
    def last_turn(self, key: Word) -> i64:
        id = self.events.find(key)
        end = self.turns.end_of(key)
        if id < 0:
            return end
        ring = self.events.ring(id)
        return max(end, self.events.items.time(ring, ring[COUNT] - 1))

    # Storing. An event of the backlog is stored again when it gets its number.

    def take_journal(self) -> Journal:
        self.record_as("backlog", self.backlog.take_unsaved())
        return super().take_journal()

    def begin_snapshot(self) -> Snapshot:
        self.backlog.unsave()
        return super().begin_snapshot()

    def progress(self, view: View) -> list[Any]:
        return [*super().progress(view)[:2], self.backlog.first_arrivals()]

    def resume(self, progress: dict[View, list[Any]]) -> None:
        super().resume(progress)
        self.arrivals = max(0, self.cursor.at[0])
        for own in progress.values():
            self.next_arrivals |= waiting_from(own)

    def load(self, kind: str, data: bytes, slots: list[str], heirs: list[int]) -> None:
        if kind == "backlog" and self.is_shuffled:
            self.backlog.load(self.read(data, slots, heirs), self.next_arrivals)
        else:
            super().load(kind, data, slots, heirs)

    @cython.cfunc
    def settle_key(self, id: i64) -> None:
        ring = self.events.ring(id)
        for index in range(ring[COUNT]):
            arrival = ring[self.events.items.place(ring, index) + ARRIVAL]
            self.arrivals = max(self.arrivals, arrival)
        PerEventWindows.settle_key(self, id)


def waiting_from(progress: Any) -> dict[int, int]:
    """From a window's stored progress: by origin, the first arrival that is in the backlog."""
    numbers = progress[2] if len(progress) > 2 else []
    return dict(zip(numbers[::2], numbers[1::2], strict=True))
