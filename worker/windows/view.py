"""One window's view of a store: its columns, the queues that total them, and where rows go."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Monoid
from worker.sliding.daba import SpreadStacks
from worker.sliding.items import Items, Slot
from worker.sliding.queue import Part, Queue
from worker.sliding.two_stack import Stacks
from worker.state.store import CACHES, CLOSED
from worker.times import FOREVER, NEVER
from worker.words.word import Block

# Up to this many items are simply combined for each row. Panes can hold large sketches.
FEW_PANES = 4
FEW_EVENTS = 8


@cython.cclass
class Output:
    """Where a window puts its rows. It holds one row at a time."""

    row: list[Any]
    first_value: i64  # where the aggregates begin
    uses_bounds: bint  # whether an expression reads window_start or window_end

    @cython.cfunc
    def complete(self, key: str, start: i64, end: i64, expires: i64) -> None:
        """Fills in the row around its aggregates. Its values hold until the watermark `expires`."""
        raise NotImplementedError

    @cython.cfunc
    def is_wanted(self) -> bint:
        raise NotImplementedError

    @cython.cfunc
    def write(self, key: str) -> None:
        raise NotImplementedError

    @cython.cfunc
    def comparable(self) -> list[Any]:
        """The row's values, equal where they are written alike: NaN is null, and true is not 1."""
        values = self.row[self.first_value :]
        for index in range(len(values)):
            value = values[index]
            if type(value) is float and value - value != 0:
                values[index] = None
            elif type(value) is bool:
                values[index] = b"true" if value else b"false"
        return values


@cython.final
@cython.cclass
class Column:
    """One aggregate of a window."""

    monoid: Monoid
    slot: Slot
    span: i64  # its `over`
    part: Part | None
    complete_from: i64  # it has missed events before this time, so such rows show null

    def __init__(self, monoid: Monoid, slot: Slot, over: int | None) -> None:
        self.monoid, self.slot, self.span = monoid, slot, FOREVER if over is None else over
        self.part, self.complete_from = None, NEVER


@cython.final
@cython.cclass
class View:
    id: str
    size: i64  # a session's gap
    most: i64  # items
    daba: bint
    bit: i64  # among a pane's WINDOWS
    output: Output
    columns: list[Column]
    queues: list[Queue]  # one for each span
    complete_from: i64  # it has missed events before this time, so it writes no such rows
    ahead: Any  # its stored progress, while that is past the other windows'; or else None

    def __init__(self, id: str, shape: Any, columns: list[Column], output: Output) -> None:
        self.id, self.size, self.columns, self.output = id, shape.size, columns, output
        self.most, self.daba = min(shape.max_events or FOREVER, FOREVER), shape.algorithm == "daba"
        self.queues, self.bit, self.complete_from, self.ahead = [], 0, NEVER, None

    def attach(self, items: Items, number: int, queues: list[Queue]) -> None:
        """Becomes a store's window of that number, and adds to the store's queues."""
        self.bit = 1 << number if items.panes else 0
        kind, few = SpreadStacks if self.daba else Stacks, FEW_PANES if items.panes else FEW_EVENTS
        for span in dict.fromkeys([column.span for column in self.columns]):
            columns = [column for column in self.columns if column.span == span]
            slots = list(dict.fromkeys([column.slot for column in columns]))
            queue: Queue = kind(items, slots, CACHES + len(queues), self.bit, span, few)
            for column in columns:
                column.part = queue.parts[slots.index(column.slot)]
            self.queues.append(queue)
            queues.append(queue)

    @cython.cfunc
    def is_filling(self, start: i64) -> bint:
        """Whether the window or a column is new, so that rows change just by time passing."""
        for column in self.columns:
            if start < column.complete_from:
                return True
        return start < self.complete_from

    @cython.cfunc
    def evaluate(self, ring: Block, start: i64, end: i64) -> None:
        """Puts the aggregates of the closed items from `start` on into the output's row."""
        closed, row, at = ring[CLOSED], self.output.row, self.output.first_value
        for queue in self.queues:
            queue.gather(ring, max(start, end - queue.span), max(0, closed - self.most), closed)
        for column in self.columns:
            part: Part = column.part  # type: ignore[assignment]
            if max(start, end - column.span) < column.complete_from:
                row[at] = None
            else:
                row[at] = column.monoid.result(part.block, part.found)
            at += 1
        for queue in self.queues:
            queue.release()
