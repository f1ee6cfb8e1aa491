# cython: nonecheck=False
"""Per-event windows with `panes`, which keep each of their spans as panes and not as events."""

from __future__ import annotations

from typing import Any, Final, final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.time_bounds import FOREVER, NEVER
from worker.sliding.items import COUNT, TIME, WINDOWS, Items
from worker.sliding.queue import Queue
from worker.state.batch import Batch
from worker.state.log.log import Journal
from worker.state.store.pane_store import PaneStore
from worker.state.store.snapshot import Extent
from worker.state.store.store import CLOSED, Store
from worker.windows.agenda import Agenda
from worker.windows.pane_windows import PaneWindows
from worker.windows.peek import Peek
from worker.windows.time.bounds import Bounds
from worker.windows.time.grid import Grid
from worker.windows.view import Column, Output, View
from worker.words.array import Words
from worker.words.index import Index
from worker.words.word import Block, Word, move

MOST_UNSAVED: Final = 4096


@cython.cclass
class SpanPanes(PaneWindows):
    """One span's panes. Its one view has that span's columns, and writes no rows of its own.

    An event joins its pane as its row is made, so every pane is closed. A pane's
    time is its last, so it stays until all of it has left, whatever its width.
    """

    expiry: Agenda  # one entry for each key, at a time no later than its newest pane's horizon
    unit: Batch  # the event in hand, as a pane
    unsaved: Batch  # what has been folded since the journal last heard
    unsaved_at: Index  # the place there of each key's newest pane
    waiting_queue: Queue  # has the same parts as its own queue, for its window's events

    def __init__(self, view: View, items: Items, grid: Grid) -> None:
        self.bounds = grid
        super().__init__([view], items)
        self.expiry, self.unit = Agenda(2), Batch(items)
        self.unit.add(0, 0)
        self.unsaved, self.unsaved_at = Batch(items), Index()

    def new_store(self, items: Items, queues: list[Queue]) -> Store:
        self.panes = PaneStore(items, queues, 0)
        return self.panes

    @final
    @cython.cfunc
    def open(self, key: Word, end: i64) -> i64:
        """Gives the key's id, with just the panes that a row up to `end` covers."""
        store = self.panes
        id = store.find(key)
        if id < 0:
            id = store.find_or_add(key)
            self.schedule(id, end)
        ring, start = store.ring(id), end - self.bounds.size
        gone: i64 = 0
        while gone < ring[CLOSED] and store.items.time(ring, gone) < start:
            gone += 1
        store.drop(id, gone)
        return id

    @final
    @cython.cfunc
    def gather(self, id: i64, end: i64) -> None:
        ring = self.panes.ring(id)
        self.views[0].gather(ring, self.bounds.start(end), end, ring[CLOSED])

    @final
    @cython.cfunc
    def fold(self, id: i64, key: Word, events: Items, ring: Block, event: i64, end: i64) -> None:
        """`end` is that of the event's row."""
        items, time = self.panes.items, ring[event + TIME]
        pane = self.bounds.after(time) - 1
        if pane < end - self.bounds.size:
            return
        if time + 1 == end and time <= self.newest(id):
            pane = self.newest(id)  # which has another width, if the file has changed
        if self.journal is not None:
            item = self.unsaved_pane(key, pane)
            items.fold_event(self.unsaved.words.at, item, events, ring, event)
        items.fold_event(self.unit.words.at, 0, events, ring, event)
        self.add_unit(id, pane)

    @final
    @cython.cfunc
    def add_unit(self, id: i64, pane: i64) -> None:
        self.begin_pane(self.unit.words.at, 0, pane)
        self.panes.add(id, self.unit.words.at, 0)
        self.panes.close(id, FOREVER, FOREVER, True)
        self.panes.items.release(self.unit.words.at, 0)

    @final
    @cython.cfunc
    def unsaved_pane(self, key: Word, pane: i64) -> i64:
        id = self.unsaved_at.find(key)
        item: i64 = -1 if id < 0 else self.unsaved_at.entries.at[2 * id + 1]
        if item < 0 or self.unsaved.words.at[item + TIME] != pane:
            if self.unsaved.keys.size >= MOST_UNSAVED:
                self.save()
            item = self.unsaved.add(key, 0)
            id = self.unsaved_at.find_or_add(key)
            self.unsaved_at.entries.at[2 * id + 1] = item
            self.begin_pane(self.unsaved.words.at, item, pane)
        return item

    @final
    @cython.cfunc
    def begin_pane(self, block: Block, item: i64, time: i64) -> None:
        block[item + TIME], block[item + WINDOWS] = time, 1
        self.panes.items.set_rows(block, item, time + 1, time + 1)

    @final
    @cython.cfunc
    def schedule(self, id: i64, time: i64) -> None:
        self.expiry.entry.at[0], self.expiry.entry.at[1] = time, id
        self.expiry.push()

    def is_due(self, bounds: Bounds) -> bool:
        return self.store.count > 0 and self.expiry.first_time <= self.reached(bounds)

    def advance(self, bounds: Bounds, limit: int) -> int:
        """Its window goes first, and leaves some of the limit only once it has every event."""
        watermark = self.reached(bounds)
        work = 0
        while work < limit and self.is_due(bounds):
            id = self.expiry.pop()
            if self.needed_until(id) <= watermark:
                self.store.forget(id)
            else:
                self.schedule(id, self.needed_until(id))
            work += 1
        if limit > 0:
            self.done = max(self.done, watermark)
        return work

    @final
    @cython.cfunc
    def newest(self, id: i64) -> i64:
        ring = self.panes.ring(id)
        return self.panes.items.time(ring, ring[COUNT] - 1) if ring[COUNT] else NEVER

    @final
    @cython.cfunc
    def needed_until(self, id: i64) -> i64:
        return self.horizon(self.newest(id))

    # Answering.

    @cython.cfunc
    def first_answer(self, id: i64, due: i64) -> i64:
        return self.done

    @final
    @cython.cfunc
    def gather_peeking(self, events: Peek, stragglers: list[Any], end: i64) -> None:
        """The key's waiting events become spare panes, each of which follows its namesake."""
        peek, ring, start = self.peek, events.ring, end - self.bounds.size
        first = ring[CLOSED]
        index: i64
        for index, time in stragglers:
            self.fold_run(events, first, index, start)
            pane, first = self.bounds.after(time) - 1, index + 1
            if pane >= start:
                events.time_limit.use()
                event = Words(events.items.width)  # which only borrows its values
                move(event.at, 0, ring, events.items.place(ring, index), event.size)
                event.at[TIME] = time
                self.panes.items.fold_event(self.unit.words.at, 0, events.items, event.at, 0)
                self.add_unit(peek.own_id(), pane)
        self.fold_run(events, first, events.wanted_end(), start)
        peek.arrange(peek.items.first_from(peek.ring, start, peek.ring[COUNT]), [])
        self.views[0].gather_peeking(peek, self.bounds.start(end), end, False)

    @final
    @cython.cfunc
    def fold_run(self, events: Peek, first: i64, end: i64, start: i64) -> None:
        """Of events that are in order. Those of one pane are totalled together."""
        peek, items, ring, own = self.peek, events.items, events.ring, self.views[0].stretches[0]
        newest = NEVER
        if peek.ring[COUNT]:
            newest = peek.items.time(peek.ring, peek.ring[COUNT] - 1)
        first = items.first_among(ring, start - self.bounds.size, first, end)
        while first < end:
            time = items.time(ring, first)
            pane = newest if time <= newest else self.bounds.after(time) - 1
            following = items.first_among(ring, pane + 1, first, end)
            if pane >= start:
                unit = self.unit.words.at
                events.condense(self.waiting_queue, first, following, own.queue, unit, 0)
                self.add_unit(peek.own_id(), pane)
            first = following

    # Storing.

    def save(self) -> None:
        self.record(self.unsaved)
        self.unsaved, self.unsaved_at = Batch(self.store.items), Index()

    def take_journal(self) -> Journal:
        self.save()
        return super().take_journal()

    def snapshot(self, batch: Batch, extent: Extent) -> None:
        self.save()  # the snapshot holds all that, and drops only what comes before it
        super().snapshot(batch, extent)

    @cython.cfunc
    def horizon(self, time: i64) -> i64:
        return time + self.bounds.size

    @cython.cfunc
    def fits(self, block: Block, pane: i64) -> bint:
        """Its partials may come from several earlier spans, each with a bit while it is loaded."""
        return block[pane + WINDOWS] == 1

    @cython.cfunc
    def fit(self, block: Block, pane: i64) -> None:
        block[pane + WINDOWS] = 1

    def progress(self, view: View) -> list[Any]:
        return [self.done]

    def resume(self, progress: dict[View, list[Any]]) -> None:
        (self.done,) = progress[self.views[0]]

    @cython.cfunc
    def settle_key(self, id: i64) -> None:
        self.refit(id)
        self.panes.close(id, FOREVER, FOREVER, True)
        self.schedule(id, self.needed_until(id))


@cython.cclass
class ViewInPanes(View):
    """The window itself. Its store holds just the events that wait, and each key's last."""

    grid: Grid
    events: Items
    spans: list[SpanPanes]

    def __init__(
        self,
        id: str,
        shape: Any,
        columns: list[Column],
        output: Output,
        grid: Grid,
        spans: list[SpanPanes],
    ) -> None:
        super().__init__(id, shape, columns, output)
        self.grid, self.spans, self.reach, self.most = grid, spans, 1, 1

    def attach(self, items: Items, number: int, queues: list[Queue]) -> None:
        self.events = items
        self.stretches = [span.views[0].stretches[0] for span in self.spans]
        for span in self.spans:
            columns = span.views[0].columns
            slots = list(dict.fromkeys([column.slot for column in columns]))
            span.waiting_queue = Queue(items, slots, 0, 0, 0)

    def dependents(self) -> list[Any]:
        return [*View.dependents(self), *self.spans]

    @cython.cfunc
    def start_for(self, end: i64) -> i64:
        return self.grid.start(end)

    @cython.cfunc
    def take(self, key: Word, ring: Block, event: i64, count: i64, end: i64, has_row: bint) -> None:
        for span in self.spans:
            id = span.open(key, end)
            if not self.excludes:
                span.fold(id, key, self.events, ring, event, end)
            if has_row:
                span.gather(id, end)
        if has_row:
            self.fill(end)
        if self.excludes:
            for span in self.spans:
                span.fold(span.panes.find(key), key, self.events, ring, event, end)

    @cython.cfunc
    def look(self, key: Word, ring: Block, count: i64, end: i64) -> None:
        for span in self.spans:
            span.gather(span.open(key, end), end)
        self.fill(end)

    @cython.cfunc
    def look_peeking(self, peek: Peek, stragglers: list[Any], end: i64) -> None:
        for span in self.spans:
            span.gather_peeking(peek, stragglers, end)
        self.fill(end)
