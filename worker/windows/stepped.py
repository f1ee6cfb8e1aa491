"""Tumbling, hopping and cumulative windows.

Each key is on the agenda for the next end at which it may have a row. So empty steps cost nothing,
and under `emit: changes` neither does a quiet key.
"""

from __future__ import annotations

from collections.abc import Iterator
from heapq import heappop, heappush
from operator import attrgetter
from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.packing import pack, unpack
from worker.errors import StateError
from worker.windows import watermark as times
from worker.windows.history import Aggregation, History
from worker.windows.items import Batch, Codec, Pane
from worker.windows.panes import Grid
from worker.windows.window import Output, Window

FOREVER = cython.declare(i64, times.FOREVER)
# With more keys than this, waiting panes are kept packed: slower, but smaller and of steady size.
MANY_KEYS = 20_000
_KEY = attrgetter("key")
_SOME_ROW: list[Any] = []


@cython.cclass
class Stepped(Window):
    """A key's waiting panes are sorted by the end at which they are due, then by start."""

    grid: Grid
    changes_only: bint
    closing_row: bint
    one_pane: bint  # whether closed panes collapse into one
    packs_above: i64  # keys
    agenda: dict[Any, Any]  # end to histories; those whose `due` has moved on are passed over
    ends: list[Any]  # the agenda's ends, as a heap
    # The step after `done` is written in the order of its keys, so one key marks its progress.
    queue: list[History]
    last_key: str | None
    newly_written: dict[str, Any]  # changes of `History.written` since the last checkpoint

    def __init__(
        self, aggregation: Aggregation, output: Output, grid: Grid, changes: bool, closing: bool
    ) -> None:
        super().__init__(aggregation, output)
        self.grid, self.changes_only, self.closing_row = grid, changes, closing
        self.agenda, self.ends, self.queue, self.newly_written = {}, [], [], {}
        self.last_key = None
        # A cumulative window's panes all leave together. Sketches still keep theirs, since for them
        # a slider's push is much cheaper than a combine.
        monoids = self.codec.monoids
        plain = all(m.commutative and m.small for m in monoids)
        self.one_pane = grid.cumulative and plain
        self.packs_above = MANY_KEYS if plain else FOREVER

    def absorb(self, batch: Batch) -> None:
        self.record(batch)
        for index in range(len(batch.items)):
            pane: Pane = batch.items[index]  # type: ignore[assignment]
            history = self.add_pane(batch.keys[index], pane, len(self.keys) > self.packs_above)
            if pane.due < history.due:
                self.schedule(history, pane.due)

    def screen(self, batch: Batch, watermark: int, clamp: bool) -> tuple[Batch, dict[str, int]]:
        kept = Batch()
        late: dict[str, int] = {}
        next_end = self.grid.floor(watermark) + self.grid.step
        for index in range(len(batch.items)):
            key = batch.keys[index]
            pane: Pane = batch.items[index]  # type: ignore[assignment]
            pane.due = max(pane.due, next_end)
            if pane.due > self.grid.last_end(pane.time):
                late[key] = late.get(key, 0) + pane.events
                if not clamp:
                    continue
                pane.time = next_end - self.grid.step
            kept.add(key, pane)
        return kept, late

    def is_due(self, watermark: int) -> bool:
        return bool(self.queue or (self.ends and self.ends[0] <= watermark))

    def advance(self, watermark: int, limit: int) -> int:
        most: i64 = limit
        work: i64 = 0
        while work < most and (self.queue or self.begin_step(watermark)):
            history: History = self.queue.pop()
            end = self.done + self.grid.step
            if history.due == end:
                self.visit(history, end)
                self.last_key = history.key
            work += 1
            if not self.queue:
                self.done, self.last_key = end, None
        if not self.is_due(watermark):
            self.done, self.last_key = self.grid.floor(watermark), None
            if not self.keys:
                self.keys = {}  # a dict never gives its memory back
        return work

    @cython.cfunc
    def begin_step(self, watermark: i64) -> bint:
        if not self.ends or self.ends[0] > watermark:
            return False
        end: i64 = heappop(self.ends)
        if end != self.done + self.grid.step:
            self.done, self.last_key = end - self.grid.step, None
        self.queue = self.agenda.pop(end)
        self.queue.sort(key=_KEY)
        self.queue.reverse()
        return True

    @cython.cfunc
    def visit(self, history: History, end: i64) -> None:
        start = self.grid.start(end)
        self.close_panes(history, end)
        self.items -= self.aggregation.slide(history, start, end, FOREVER)
        due: i64 = FOREVER
        if not self.aggregation.is_empty(history):
            due = self.write_row(history, start, end)
        elif history.written is not None:
            if self.closing_row:
                self.fill_row(history, start, end, end)
                self.output.write(history.key)
            self.remember(history, None)
        if history.closed < len(history.items):
            due = min(due, self.waiting_pane(history, history.closed).due)
        history.due = FOREVER
        if due == FOREVER:
            del self.keys[history.key]
        else:
            self.schedule(history, due)

    @cython.cfunc
    def close_panes(self, history: History, end: i64) -> None:
        while history.closed < len(history.items):
            pane = self.waiting_pane(history, history.closed)
            if pane.due > end:
                return
            parts = pane.parts = self.codec.parts(pane)
            for slot in range(len(parts)):
                parts[slot] = self.codec.monoids[slot].seal(parts[slot])
            self.waiting -= 1
            if self.one_pane:
                pane.time = self.grid.start(pane.time + 1)
            if not self.aggregation.admit(history):
                self.items -= 1

    @cython.cfunc
    def write_row(self, history: History, start: i64, end: i64) -> i64:
        """For a window that holds events. Gives the next end at which its row can differ."""
        step = self.grid.step
        last_end = self.grid.last_end(self.aggregation.newest(history))
        if start >= self.complete_from:
            self.fill_row(history, start, end, last_end + step)
            if self.output.is_wanted():
                values = self.comparable() if self.changes_only else _SOME_ROW
                if not self.changes_only or values != history.written:
                    self.output.write(history.key)
                    if self.changes_only or (self.closing_row and history.written is None):
                        self.remember(history, values)
        if last_end == end and history.written is None:
            self.items -= self.aggregation.slide(history, end, end, 0)
            return FOREVER
        if not self.changes_only or self.output.uses_bounds or self.is_filling(start):
            return end + step
        last_same = self.grid.last_end(self.aggregation.oldest_from(history, start))
        for column in self.aggregation.lanes:
            if column.span != FOREVER:
                oldest = self.aggregation.oldest_from(history, end - column.span)
                last_same = min(last_same, oldest + column.span)
        return last_same + step

    @cython.cfunc
    def fill_row(self, history: History, start: i64, end: i64, expires: i64) -> None:
        self.aggregation.evaluate(history, start, end, self.output.row, self.output.first_value)
        self.output.complete(history.key, start, end, expires)

    @cython.cfunc
    def is_filling(self, start: i64) -> bint:
        """Whether the window or a column is new, so that rows change just by time passing."""
        for column in self.aggregation.columns:
            if start < column.complete_from:
                return True
        return start < self.complete_from

    @cython.cfunc
    def comparable(self) -> list[Any]:
        """The row's values, equal where they are written alike: NaN is null, and true is not 1."""
        values = self.output.row[self.output.first_value :]
        for index in range(len(values)):
            value = values[index]
            if type(value) is float and value - value != 0:
                values[index] = None
            elif type(value) is bool:
                values[index] = b"true" if value else b"false"
        return values

    @cython.cfunc
    def remember(self, history: History, written: Any) -> None:
        self.items += (written is not None) - (history.written is not None)
        history.written = written
        if self.journal is not None:
            self.newly_written[history.key] = written

    @cython.cfunc
    def schedule(self, history: History, end: i64) -> None:
        history.due = end
        histories: list[History] | None = self.agenda.get(end)
        if histories is None:
            self.agenda[end] = [history]
            heappush(self.ends, end)
        else:
            histories.append(history)

    @cython.cfunc
    def waiting_pane(self, history: History, index: i64) -> Pane:
        return history.items[index]  # type: ignore[return-value]

    @cython.cfunc
    def add_pane(self, key: str, pane: Pane, packed: bint) -> History:
        history: History | None = self.keys.get(key)
        if history is None:
            history = self.keys[key] = self.aggregation.new_history(key, pane)
        else:
            index = self.place(history, pane)
            if index > history.closed:
                before = self.waiting_pane(history, index - 1)
                if before.due == pane.due and before.time == pane.time:
                    before.parts = self.codec.parts(before)
                    self.merge(before.parts, pane.parts)
                    if packed:
                        self.codec.shrink(before)
                    return history
            history.items.insert(index, pane)
        if packed:
            self.codec.shrink(pane)
        self.items += 1
        self.waiting += 1
        return history

    @cython.cfunc
    def place(self, history: History, pane: Pane) -> i64:
        """The index after every waiting pane that does not sort later."""
        low: i64 = history.closed
        high: i64 = len(history.items)
        middle = high - 1  # nearly always right at once
        while low < high:
            other = self.waiting_pane(history, middle)
            if other.due < pane.due or (other.due == pane.due and other.time <= pane.time):
                low = middle + 1
            else:
                high = middle
            middle = (low + high) >> 1
        return low

    # Storing.

    @cython.cfunc
    def record(self, batch: Batch) -> None:
        if self.journal is not None and batch.items:
            horizon = self.grid.last_end(batch.newest())
            self.journal.add("panes", self.codec.encode(batch), len(batch.items), horizon)

    def take_journal(self) -> Any:
        if self.newly_written and self.journal is not None:
            changes, self.newly_written = self.newly_written, {}
            self.journal.add("written", pack(changes), len(changes), FOREVER)
        return super().take_journal()

    def progress(self) -> list[Any]:
        return [self.done, self.last_key]

    def snapshot(self, keys: list[str], entries: int) -> None:
        batch = Batch()
        whole: list[str] = []
        while keys and len(batch.items) + len(whole) < entries:
            history: History | None = self.keys.get(keys.pop())
            if history is not None:
                whole.append(history.key)
                self.aggregation.collect(history, batch)
                if history.written is not None:
                    self.newly_written[history.key] = history.written
        if whole and self.journal is not None:
            # Panes add up, so those that the snapshot repeats must first be dropped.
            self.journal.add("drop", pack(whole), 0, self.done)
            self.record(batch)

    def resume(self, progress: list[Any]) -> None:
        self.done, self.last_key = progress

    def load(self, kind: str, data: bytes, codec: Codec) -> None:
        history: History | None
        if kind == "panes":
            batch = codec.decode(data)
            for index in range(len(batch.items)):
                key = batch.keys[index]
                pane: Pane = batch.items[index]  # type: ignore[assignment]
                if self.grid.floor(pane.time) != pane.time or self.grid.floor(pane.due) != pane.due:
                    raise StateError("a stored pane is not on its window's steps")
                if self.grid.last_end(pane.time) > self.written_to(key):
                    self.add_pane(key, pane, False)
        elif kind == "drop":
            for key in unpack(data):
                history = self.keys.get(key)
                if history is not None:
                    self.items -= len(history.items)
                    self.waiting -= len(history.items)
                    history.items = []
        else:
            for key, written in unpack(data).items():
                history = self.keys.get(key)
                if history is None:
                    history = self.keys[key] = self.aggregation.new_history(key, None)
                self.remember(history, written)
            self.newly_written = {}

    def settle(self) -> Iterator[None]:
        """Restored panes all wait. A key's next visit closes those that were closed before."""
        history: History
        for count, history in enumerate(list(self.keys.values()), 1):
            due = self.written_to(history.key) + self.grid.step
            if history.written is not None:
                self.schedule(history, due)
            elif history.items:
                self.schedule(history, max(due, self.waiting_pane(history, 0).due))
            else:
                del self.keys[history.key]
            if count % 50_000 == 0:
                yield

    @cython.cfunc
    def written_to(self, key: str) -> i64:
        if self.last_key is not None and key <= self.last_key:
            return self.done + self.grid.step
        return self.done
