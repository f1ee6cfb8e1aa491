# cython: nonecheck=False
"""Which of a key's stepped rows are written: `when`, `emit` and `on_empty`."""

from __future__ import annotations

from typing import Any, Final, final

import cython
import msgspec
from cython import bint
from cython import longlong as i64

from worker.base.time_bounds import FOREVER, NEVER
from worker.sliding.items import Items
from worker.state.log.numbers import ItemTime
from worker.windows.time.grid import Grid
from worker.windows.view import Output, View
from worker.words.array import held
from worker.words.word import Block, Word

FIRING: Final = -(2**57)  # in place of the start of a run
_SOME_ROW: list[Any] = []
# With `fill` or `transitions`: the values last written, `fill_to` and `run_start`.
_LongNote = tuple[Any, ItemTime, ItemTime]


@cython.final
@cython.cclass
class Emitter:
    """What a window remembers of a key's rows is its *note*, which is None until they start."""

    changes_only: bint
    transitions: bint
    closing_row: bint
    fill_for: i64
    hold_for: i64
    remembers: bint
    has_long_notes: bint  # or else a note is just the values last written
    # Of the key in hand.
    note: Any
    written: Any
    fill_to: i64  # the end of its last empty row
    run_start: i64  # the end of the first of its latest rows that all passed `when`

    def __init__(self, sink: Any) -> None:
        self.changes_only, self.transitions = sink.emit == "changes", sink.emit == "transitions"
        self.closing_row, self.fill_for, self.hold_for = (
            sink.on_empty == "row",
            sink.fill_for,
            sink.hold_for,
        )
        self.has_long_notes = self.transitions or self.fill_for > 0
        self.remembers = self.changes_only or self.closing_row or self.has_long_notes
        self.note = self.written = None
        self.fill_to = self.run_start = NEVER

    def checked(self, note: Any) -> Any:
        return (
            msgspec.convert(note, _LongNote) if self.has_long_notes and note is not None else note
        )

    @cython.cfunc
    def step(
        self, view: View, grid: Grid, ring: Block, count: i64, key: Word, end: i64, newest: i64
    ) -> i64:
        """Takes the row at `end`, and changes `note`. Gives the next end that needs a look.

        `newest` is the time of the newest pane in the window, or NEVER.
        """
        start, output = grid.start(end), view.output
        self.read_note()
        last_end = self.fill_to if newest == NEVER else grid.last_end(newest)
        if last_end < end:
            if self.note is not None and not view.gate.shows(start):  # it may only seem empty
                return grid.after(end)
            if (self.closing_row and self.written is not None) or self.run_start == FIRING:
                view.evaluate(ring, start, end, count)
                output.complete(key, start, end, end)
                self.write(output, key, "expired")
            self.note = None
            return FOREVER
        if self.fill_for and newest != NEVER:
            last_end = self.fill_to = grid.floor(last_end + self.fill_for)
        if view.gate.shows(start):
            view.evaluate(ring, start, end, count)
            output.complete(key, start, end, grid.after(last_end))
            self.judge(output, key, end)
            view.count_lost_steps(key)
        self.write_note()
        if last_end == end and self.note is None:
            return FOREVER
        skips = self.changes_only or self.transitions
        if not skips or output.uses_bounds or view.decays or view.is_filling(start):
            return grid.after(end)
        if view.lookback:
            last_end = min(last_end, self.last_same_readings(view, grid, end))
        return grid.after(self.last_same(view, grid, ring, count, last_end))

    @cython.cfunc
    def judge(self, output: Output, key: Word, end: i64) -> None:
        if not output.is_wanted():
            if self.run_start == FIRING:
                self.write(output, key, "resolved")
            self.run_start = NEVER
        elif self.transitions:
            if self.run_start == NEVER:
                self.run_start = end
            if self.run_start != FIRING and end - self.run_start >= self.hold_for:
                self.write(output, key, "firing")
                self.run_start = FIRING
        elif not self.changes_only:
            output.write(key)
            self.written = _SOME_ROW if self.closing_row and self.written is None else self.written
        elif (values := output.comparable()) != self.written:
            output.write(key)
            self.written = values

    @cython.cfunc
    def write(self, output: Output, key: Word, state: str) -> None:
        if self.transitions:
            mark = held(state)
            output.write_as(key, mark.at[0])
        else:
            output.write(key)

    @cython.cfunc
    def last_same(self, view: View, grid: Grid, ring: Block, count: i64, last_end: i64) -> i64:
        """Up to when nothing new can come of the panes that the window holds now."""
        if self.run_start != NEVER and self.run_start != FIRING:
            last_end = min(last_end, self.run_start + self.hold_for - 1)
        for stretch in view.stretches:
            items: Items = stretch.queue.items
            oldest = items.first_from(ring, stretch.start, count)
            if oldest < count:
                own = grid if stretch.grid is None else stretch.grid
                last_end = min(last_end, own.last_end(items.time(ring, oldest)))
            if stretch.ending is not None:
                coming = items.first_from(ring, stretch.end, count)
                if coming < count:
                    last_end = min(last_end, stretch.ending.last_end(items.time(ring, coming)))
        return last_end

    @cython.cfunc
    def last_same_readings(self, view: View, grid: Grid, end: i64) -> i64:
        """Up to when time alone changes no column that looks back."""
        last_end = FOREVER
        for column in view.columns:
            if column.drifts:
                return end
            if column.held_to != FOREVER:
                own = grid if column.stretch.grid is None else column.stretch.grid
                last_end = min(last_end, own.last_end(own.floor(column.held_to)))
        return last_end

    @final
    @cython.cfunc
    def read_note(self) -> None:
        self.written, self.fill_to, self.run_start = self.note, NEVER, NEVER
        if self.has_long_notes and self.note is not None:
            self.written, self.fill_to, self.run_start = self.note

    @final
    @cython.cfunc
    def write_note(self) -> None:
        """An unchanged note stays the same object, and so is not stored again."""
        if not self.has_long_notes:
            self.note = self.written
        elif self.written is None and self.fill_to == NEVER and self.run_start == NEVER:
            self.note = None
        elif (note := (self.written, self.fill_to, self.run_start)) != tuple(self.note or ()):
            self.note = note
