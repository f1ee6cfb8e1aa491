# cython: nonecheck=False
"""One window's view of a store: its columns, the queues that total them, and where rows go."""

from __future__ import annotations

from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.decaying import Decaying
from worker.aggregates.monoid import Monoid
from worker.aggregates.multiset import ExactDistinct
from worker.aggregates.readings import Readings, lookback_of
from worker.base.time_bounds import FOREVER, NEVER
from worker.sliding.daba import SpreadStacks
from worker.sliding.items import Items, Slot
from worker.sliding.latest import Latest
from worker.sliding.part import Part
from worker.sliding.queue import Queue
from worker.sliding.two_stack import Stacks
from worker.state.store.store import CACHES
from worker.windows.gate import Gate
from worker.windows.peek import Peek
from worker.windows.time.grid import Grid
from worker.words.array import Words
from worker.words.word import Block, Word, clear, int_word, put, share, value_of

# Up to this many items are simply combined for each row. Panes can hold large sketches.
FEW_PANES = 4
FEW_EVENTS = 8


@cython.cclass
class Output:
    """Where a window puts its rows. It holds one row at a time."""

    row: Words
    last: i64  # the position of its last column
    first_value: i64  # where the aggregates begin
    values: i64  # how many those are
    uses_bounds: bint  # whether an expression reads window_start or window_end
    is_repeat: bint  # the row in hand exists already, and is only to be remembered
    has_written: bint  # since this was last cleared

    def __init__(self) -> None:
        self.is_repeat = self.has_written = False

    @cython.cfunc
    def copy_fields(self, ring: Block, values: i64) -> None:
        """Copies what the row shows of its own event, whose values begin at that place."""
        raise NotImplementedError

    @cython.cfunc
    def complete(self, key: Word, start: i64, end: i64, expires: i64) -> None:
        """Fills in the row around its aggregates.

        They are the key's newest until the watermark `expires`. With NEVER, they are not even now.
        """
        raise NotImplementedError

    @cython.cfunc
    def is_wanted(self) -> bint:
        raise NotImplementedError

    @cython.cfunc
    def write(self, key: Word) -> None:
        raise NotImplementedError

    @cython.cfunc
    def write_revised(self, key: Word) -> None:
        raise NotImplementedError

    @cython.cfunc
    def write_as(self, key: Word, mark: Word) -> None:
        """With a value for the last column: its `state`, or that it is `revised`."""
        usual, self.row.at[self.last] = self.row.at[self.last], share(mark)
        try:
            self.write(key)
        finally:
            put(self.row.at, self.last, usual)

    @cython.cfunc
    def end_group(self) -> None:
        """Hears that it has been given all the rows that are ranked together."""

    @cython.cfunc
    def comparable(self) -> list[Any]:
        """The row's values, equal where they are written alike: NaN is null, and true is not 1."""
        values = self.row.listed()[self.first_value : self.last + 1]
        for index in range(len(values)):
            value = values[index]
            if type(value) is float or type(value) is bool or type(value) is list:
                values[index] = as_written(value)
        return values


@cython.cfunc
def as_written(value: Any) -> Any:
    if type(value) is list:
        return [as_written(inner) for inner in value]
    if type(value) is bool:
        return b"true" if value else b"false"
    return None if type(value) is float and value - value != 0 else value


@cython.final
@cython.cclass
class Stretch:
    """The part of a window that some of its columns cover: all of it, or what `over` says."""

    span: Any  # how far back it reaches
    grid: Grid | None  # which gives its start; None if that is the window's
    ending: Grid | None  # whose start is its end, under `ago`
    start: i64  # in the row in hand, as is the next
    end: i64
    queue: Queue
    earlier: Queue | None  # finds the last readings before it, for the columns that look back

    def __init__(self, span: Any, grid: Grid | None, ending: Grid | None) -> None:
        self.span, self.grid, self.ending = span, grid, ending
        self.start, self.end, self.earlier = NEVER, NEVER, None

    @cython.cfunc
    @cython.inline
    def place_in(self, start: i64, end: i64) -> None:
        self.start = start if self.grid is None else self.grid.start(end)
        self.end = end if self.ending is None else self.ending.start(end)


@cython.final
@cython.cclass
class Column:
    """One aggregate of a window."""

    name: str
    at: i64  # among the pipeline's aggregates
    monoid: Monoid
    decaying: Decaying | None  # the monoid, if its result goes by the time
    lookback: i64
    slot: Slot
    stretch: Stretch
    part: Part | None
    earlier: Part | None
    shown_from: i64  # it is null in a row that starts earlier, for want of some events
    seen_from: i64  # it and its window have every event from this time on
    # Of the row in hand, if it looks back.
    held_to: i64  # the reading before it serves the rows that start by this time
    drifts: bint  # whether the next row differs, even with the same readings
    unmeasured: i64  # the time of its first reading, if that had none before it; or NEVER
    had_reading: bint  # whether it found one, but too old

    def __init__(self, name: str, at: int, monoid: Monoid, slot: Slot, stretch: Stretch) -> None:
        self.name, self.at, self.monoid, self.slot, self.stretch = name, at, monoid, slot, stretch
        self.decaying = monoid if isinstance(monoid, Decaying) else None
        self.lookback = lookback_of(monoid)
        self.part, self.earlier, self.shown_from = None, None, NEVER
        self.seen_from = self.unmeasured = NEVER
        self.held_to, self.had_reading, self.drifts = FOREVER, False, False


@cython.cclass
class View:
    id: str
    size: i64  # a session's gap
    lookback: i64  # how long before its start a row may need an item
    reach: i64  # how long a per-event window's rows hold an event
    most: i64  # items
    excludes: bint  # the row's own event
    shift: i64  # 1 if a row's bounds, (start, end], are each 1 ms before those of its items
    daba: bint
    decays: bint  # whether time alone changes every row
    as_of: i64  # of the answer in hand, or NEVER if it writes rows
    bit: i64  # among a pane's WINDOWS
    output: Output
    columns: list[Column]
    stretches: list[Stretch]
    gate: Gate
    counting: Any  # under `every: N events`; or else None
    lost_steps: Any  # the partition's LostSteps
    stragglers: i64  # that only the store could tell, since this was last cleared
    late: i64  # likewise

    def __init__(self, id: str, shape: Any, columns: list[Column], output: Output) -> None:
        self.id, self.size, self.columns, self.output = id, shape.size, columns, output
        self.lookback = max([0] + [column.lookback for column in columns])
        self.reach, self.shift = self.size, shape.kind == "event"
        self.most, self.daba = min(shape.max_events or FOREVER, FOREVER), shape.algorithm == "daba"
        self.excludes, self.as_of = shape.current == "exclude", NEVER
        self.decays = True in [column.decaying is not None for column in columns]
        self.stretches, self.bit, self.gate = [], 0, Gate()
        self.stragglers = self.late = 0
        self.lost_steps = self.counting = None

    def attach(self, items: Items, number: int, queues: list[Queue]) -> None:
        """Becomes a store's window of that number, and adds to the store's queues."""
        self.bit = 1 << number if items.panes else 0
        self.stretches = list(dict.fromkeys([column.stretch for column in self.columns]))
        for stretch in self.stretches:
            columns = [column for column in self.columns if column.stretch is stretch]
            kind = SpreadStacks if self.daba else Stacks
            stretch.queue, parts = self.new_queue(kind, items, columns, queues)
            whole = [each.slot for each in columns if not isinstance(each.monoid, ExactDistinct)]
            for column in columns:
                column.part = parts[column.slot]
                part: Part = parts[column.slot]
                part.distinct = None if column.slot in whole else column.monoid  # type: ignore[assignment]
            if columns := [column for column in columns if column.lookback]:
                stretch.earlier, parts = self.new_queue(Latest, items, columns, queues)
                for column in columns:
                    column.earlier = parts[column.slot]

    def new_queue(self, kind: Any, items: Items, columns: list[Column], queues: list[Queue]) -> Any:
        """Also gives its part for each slot."""
        few = FEW_PANES if items.panes else FEW_EVENTS
        slots = list(dict.fromkeys([column.slot for column in columns]))
        queue: Queue = kind(items, slots, CACHES + len(queues), self.bit, few)
        queues.append(queue)
        return queue, dict(zip(slots, queue.parts, strict=True))

    @final
    @cython.cfunc
    def is_filling(self, start: i64) -> bint:
        """Whether the window or a column is new, so that rows change just by time passing."""
        for column in self.columns:
            if start < column.shown_from:
                return True
        return not self.gate.shows(start)

    @final
    @cython.cfunc
    def evaluate(self, ring: Block, start: i64, end: i64, count: i64) -> None:
        """Puts into the output's row the aggregates of the first `count` items, from `start` on."""
        self.gather(ring, start, end, count)
        self.fill(end)

    @final
    @cython.cfunc
    def gather(self, ring: Block, start: i64, end: i64, count: i64) -> None:
        for stretch in self.stretches:
            stretch.place_in(start, end)
            last = (
                count if stretch.ending is None else stretch.queue.end_at(ring, stretch.end, count)
            )
            stretch.queue.gather(ring, stretch.start, max(0, count - self.most), last)
            if stretch.earlier is not None:
                before = stretch.queue.items.first_from(ring, stretch.start, count)
                stretch.earlier.gather(ring, NEVER, 0, before)

    @final
    @cython.cfunc
    def gather_peeking(self, peek: Peek, start: i64, end: i64, is_cut: bint) -> None:
        """`is_cut`: whether items that are dated from `end` on are left out."""
        for stretch in self.stretches:
            stretch.place_in(start, end)
            peek.gather(stretch.queue, stretch.start, stretch.end if is_cut else FOREVER, self.most)
            if stretch.earlier is not None:
                peek.gather_latest(stretch.earlier, stretch.start)

    @final
    @cython.cfunc
    def fill(self, end: i64) -> None:
        """After `gather`."""
        row = self.output.row.at
        for column in self.columns:
            part: Part = column.part  # type: ignore[assignment]
            at = self.output.first_value + column.at
            if column.stretch.start < column.shown_from:
                put(row, at, 0)
            elif column.decaying is not None:
                time = end - self.shift if self.as_of == NEVER else self.as_of
                put(row, at, column.decaying.result_at(part.block, part.found, time))
            elif column.earlier is None:
                put(row, at, column.monoid.result(part.block, part.found))
            else:
                put(row, at, self.looking_back(column, part, column.earlier))
        for stretch in self.stretches:
            stretch.queue.release()
            if stretch.earlier is not None:
                stretch.earlier.release()

    @final
    @cython.cfunc
    def looking_back(self, column: Column, part: Part, earlier: Part) -> Word:
        monoid: Readings = column.monoid  # type: ignore[assignment]
        start, end = column.stretch.start, column.stretch.end
        before = value_of(earlier.block[earlier.found])
        time = NEVER if before is None else monoid.last_time(before)
        column.held_to, column.unmeasured = time + monoid.lookback, NEVER
        # One from before the column missed events may not be the last.
        if before is None or column.held_to < start or time < column.shown_from:
            column.unmeasured = monoid.first_unmeasured(part.block, part.found, start - self.shift)
            column.had_reading = before is not None and column.held_to < start
            column.held_to, before = FOREVER, None
        column.drifts = monoid.drifts and part.block[part.found] != 0
        start, end = start - self.shift, end - self.shift
        return monoid.result_after(part.block, part.found, before, start, end)

    @final
    @cython.cfunc
    def count_lost_steps(self, key: Word) -> None:
        """After a row that is to be written. A key's very first reading has no step to lose."""
        if not self.lookback:
            return
        lost = self.lost_steps
        for column in self.columns:
            time, column.unmeasured = column.unmeasured, NEVER
            if time == NEVER or self.output.is_repeat:
                continue
            is_certain = column.had_reading or lost.had_reading(column.slot.id, value_of(key), time)
            if is_certain or column.stretch.start - column.lookback < column.seen_from:
                lost.count(column.name, value_of(key), time, is_certain)

    @final
    @cython.cfunc
    def give(self, key: Word, start: i64, end: i64, as_of: i64, is_whole: bint) -> None:
        """Writes the row in hand as an answer. One that would be withheld has only nulls."""
        output = self.output
        if not is_whole:
            clear(output.row.at, output.first_value, output.values)
        output.complete(key, start, end, NEVER)
        put(output.row.at, output.last, int_word(as_of))
        output.write(key)

    # For a per-event window.

    def dependents(self) -> list[Any]:
        """The other sets that its rows read."""
        return [] if self.counting is None else [self.counting]

    @cython.cfunc
    def start_for(self, end: i64) -> i64:
        return end - self.size

    @cython.cfunc
    def take(self, key: Word, ring: Block, event: i64, count: i64, end: i64, has_row: bint) -> None:
        """Evaluates an event's row, if it is to have one, over the ring's first `count` events."""
        if has_row:
            self.evaluate(ring, end - self.size, end, count)

    @cython.cfunc
    def look(self, key: Word, ring: Block, count: i64, end: i64) -> None:
        """Evaluates all its events, for an end that is no event's."""
        self.evaluate(ring, end - self.size, end, count)

    @cython.cfunc
    def look_peeking(self, peek: Peek, stragglers: list[Any], end: i64) -> None:
        """Likewise, for a key of another store. See `stragglers_in`."""
        self.gather_peeking(peek, end - self.size, end, True)
        self.fill(end)
