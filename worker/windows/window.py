# cython: nonecheck=False
"""What every kind of window does with its store.

Windows with one step form a `WindowSet`, and share their items. It absorbs batches and, as a
separate step, turns them into rows. Before that a batch may cross the shuffle topic. It is also
what a checkpoint stores, so all three paths carry the same thing.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Final, final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.time_bounds import NEVER
from worker.sliding.items import Items
from worker.sliding.memos import TimeLimit
from worker.sliding.queue import Queue
from worker.state.batch import Batch
from worker.state.log.codec import Codec
from worker.state.log.log import Journal
from worker.state.store.snapshot import Extent, Snapshot
from worker.state.store.store import Store
from worker.windows.last_readings import LastReadings
from worker.windows.peek import Peek
from worker.windows.time.bounds import Bounds
from worker.windows.view import View
from worker.words.word import Word

KEYS_A_STEP: Final = 10_000  # of a restore

# For each window that found events too late, how many of each key's.
Late = dict[View, dict[str, int]]


@cython.cclass
class WindowSet:
    views: list[View]
    ids: list[str]
    store: Store
    last_readings: LastReadings | None  # if any column looks back
    peek: Peek  # at another set's keys, if this one is only asked
    codec: Codec
    journal: Any  # a Journal, or None if nothing is ever stored
    stale_readings: i64  # that `screen` has left out, since this was last cleared
    leader: WindowSet | None  # whose rows read this one, which has none of its own
    done: i64  # every row that is due at this watermark has been written

    def __init__(self, views: list[View], items: Items) -> None:
        queues: list[Queue] = []
        for number, view in enumerate(views):
            view.attach(items, number, queues)
        self.views, self.ids = views, [view.id for view in views]
        self.store, self.journal, self.done = self.new_store(items, queues), None, NEVER
        self.codec = self.store.codec
        self.stale_readings, self.peek, self.leader = 0, Peek(self.store), None
        self.last_readings = LastReadings(self.store, views) if views[0].lookback else None

    def new_store(self, items: Items, queues: list[Queue]) -> Store:
        raise NotImplementedError

    @property
    def entries(self) -> int:
        """How many a snapshot would write."""
        return self.store.held

    @property
    def waiting(self) -> int:
        """Panes and events held for rows that are not yet written."""
        return self.store.waiting

    def absorb(self, batch: Batch) -> None:
        """Takes a batch's items. None of them may be late."""
        self.record(batch)
        self.store_some(batch, 0, batch.keys.size)

    @final
    @cython.cfunc
    def store_some(self, batch: Batch, start: i64, end: i64) -> None:
        for index in range(start, end):
            self.store.warm(batch.keys, index)
            self.add(self.store.find_or_add(batch.keys.at[index]), batch, index)

    def expect_news(self, batch: Batch, closed: list[Any]) -> None:
        """Before it takes items that the rows up to a gate's `written_to` were written without.

        `closed` has, for each window, the Ends whose rows can take no more events.
        """

    @cython.cfunc
    def add(self, id: i64, batch: Batch, index: i64) -> None:
        """Stores one item of a batch, and sees that its key gets its rows."""
        raise NotImplementedError

    @final
    @cython.cfunc
    def spare(self, id: i64, old: i64, start: i64) -> i64:
        """How many of a key's oldest items can go, if `old` are in no row from `start` on."""
        return self.last_readings.spare(id, old, start) if self.last_readings is not None else old

    @final
    @cython.cfunc
    def has_lapse(self, start: i64) -> bint:
        """Whether some key's last readings may be too old for the rows from `start` on."""
        return self.last_readings is not None and self.last_readings.lapses.agenda.has_due(start)

    @final
    @cython.cfunc
    def next_lapse(self) -> i64:
        """That key's id."""
        readings: LastReadings = self.last_readings  # type: ignore[assignment]
        return readings.lapses.pop()

    def read(self, data: bytes, slots: list[str], heirs: list[int]) -> Batch:
        """For each window that the batch was made for, `heirs` has the bits of its takers."""
        return self.codec.decode(data, slots)

    def screen(self, batch: Batch, watermark: int, clamp: bool, late: Late) -> Batch:
        """Judges a shuffled batch again, for the windows in `late`. Gives what can count."""
        raise NotImplementedError

    def is_due(self, bounds: Bounds) -> bool:
        raise NotImplementedError

    def first_owed(self, watermark: int) -> int:
        """No row that is still to be written ends before this. Revisions are not meant."""
        raise NotImplementedError

    def reached(self, bounds: Bounds) -> int:
        """The watermark by which its items may go. Its leader's events may wait for longer."""
        return bounds.watermark if self.leader is None else self.leader.first_owed(bounds.watermark)

    def advance(self, bounds: Bounds, limit: int) -> int:
        """Writes due rows. Stops after `limit` units of work, and gives how many it did."""
        raise NotImplementedError

    def finish_early_rows(self, watermark: int) -> None:
        """Before it takes more items: those can't join rows that the clock has half written."""

    # Answering.

    def store_deferred(self) -> bool:
        """Puts with their keys some items that are not there yet. False if there are none."""
        return False

    @cython.cfunc
    def newest_time(self, id: i64) -> i64:
        """That of the key's newest event, if it is known here."""
        return NEVER

    @cython.cfunc
    def first_answer(self, id: i64, due: i64) -> i64:
        """The earliest time that the key can still be answered as of. Its id may be -1."""
        return due if id < 0 else max(due, self.newest_time(id))

    @cython.cfunc
    def open_key(self, other: WindowSet, key: Word, time_limit: TimeLimit) -> None:
        """Begins a peek at a key in a set of the same plan."""
        self.peek.open(other.store, key, time_limit)

    @cython.cfunc
    def answer_peeking(self, view: View, key: Word, as_of: i64) -> bint:
        """As `answer`, for that key."""
        raise NotImplementedError

    @final
    @cython.cfunc
    def answer(self, view: View, key: Word, as_of: i64) -> bint:
        """Closes all the key's items, and writes the window's answer, if it has one."""
        is_new = self.store.find(key) < 0
        id = self.store.find_or_add(key)
        has_row = self.answer_from(view, id, key, as_of)
        if is_new:
            self.store.forget(id)
        return has_row

    @cython.cfunc
    def answer_from(self, view: View, id: i64, key: Word, as_of: i64) -> bint:
        raise NotImplementedError

    # Storing. The journal alone can rebuild the store; a snapshot lets older journals go.

    @final
    @cython.cfunc
    def record(self, batch: Batch) -> None:
        self.record_as("items", batch)

    @final
    @cython.cfunc
    def record_as(self, kind: str, batch: Batch) -> None:
        if self.journal is not None and batch.keys.size:
            data, horizon = self.codec.encode(batch), self.horizon(batch.newest())
            self.journal.add(self.ids, kind, data, batch.keys.size, horizon)

    @cython.cfunc
    def horizon(self, time: i64) -> i64:
        """Once `done` is here, a restore needs no item of that time."""
        raise NotImplementedError

    def take_journal(self) -> Journal:
        journal: Journal = self.journal
        self.journal = Journal()
        return journal

    def progress(self, view: View) -> list[Any]:
        """How far the window's rows are written."""
        raise NotImplementedError

    def begin_snapshot(self) -> Snapshot:
        return Snapshot(self.store, False)

    def snapshot(self, batch: Batch, extent: Extent) -> None:
        """Journals what a snapshot has taken."""
        self.record(batch)

    def adapted(self, progress: list[Any], next_end: int) -> list[Any]:
        """The progress of a window with another step, whose next row ends then, as our own."""
        return progress

    def resume(self, progress: dict[View, list[Any]]) -> None:
        """Begins a restore. Then comes `load` for each section, in order, and last `settle`."""
        raise NotImplementedError

    def load(self, kind: str, data: bytes, slots: list[str], heirs: list[int]) -> None:
        raise NotImplementedError

    def settle(self) -> Iterator[None]:
        """Ends a restore, in short steps."""
        for id in range(self.store.index.ids):
            if self.store.is_live(id):
                self.settle_key(id)
            if id % KEYS_A_STEP == 0:
                yield

    @cython.cfunc
    def settle_key(self, id: i64) -> None:
        raise NotImplementedError
