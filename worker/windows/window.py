"""The parts that every kind of window has.

An `Intake` judges events by their partition's watermark and folds them into batches. A `Window`
absorbs batches and, as a separate step, turns them into rows. Between the two a batch may cross the
shuffle topic. It is also what a checkpoint stores, so all three paths carry the same thing.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Monoid, Stamp
from worker.windows.history import Aggregation
from worker.windows.items import Batch, Codec
from worker.windows.watermark import FOREVER, NEVER


@cython.cclass
class Intake:
    monoids: list[Monoid]
    clamp: bint
    late: i64  # events, since it was last cleared
    first_due: i64  # the watermark from which a row needs what is held here
    panes: i64  # held here

    def __init__(self, monoids: list[Monoid], clamp: bool) -> None:
        self.monoids, self.clamp = monoids, clamp
        self.late = self.panes = 0
        self.first_due = FOREVER

    @cython.cfunc
    def add(self, key: str, values: list[Any], at: Stamp, watermark: i64, ceiling: i64) -> bint:
        """False if the event is late and so left out.

        `values` are prepared, by slot. `ceiling` is the earlier of the record's timestamp and the
        wall clock. `at` may be changed.
        """
        raise NotImplementedError

    def take(self, watermark: int) -> Batch:
        """Hands over at least what the rows that are due at `watermark` need."""
        raise NotImplementedError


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


@cython.final
@cython.cclass
class Journal:
    """A window's changes since the last checkpoint, already encoded."""

    sections: list[Any]  # (kind, bytes)
    entries: i64
    horizon: i64  # a restore needs none of it once the window is done up to here

    def __init__(self) -> None:
        self.sections = []
        self.entries = 0
        self.horizon = NEVER

    def add(self, kind: str, data: bytes, entries: int, horizon: int) -> None:
        self.sections.append((kind, data))
        self.entries += entries
        self.horizon = max(self.horizon, horizon)


@cython.cclass
class Window:
    aggregation: Aggregation
    codec: Codec
    output: Output
    journal: Journal | None  # None if nothing is ever stored
    keys: dict[str, Any]
    items: i64  # held in all
    waiting: i64  # of those, the ones that no row has yet included
    done: i64  # every row that is due at this watermark has been written
    complete_from: i64  # it has missed events before this time, so it writes no such rows

    def __init__(self, aggregation: Aggregation, output: Output) -> None:
        self.aggregation, self.codec, self.output = aggregation, aggregation.codec, output
        self.journal = None
        self.keys = {}
        self.items = self.waiting = 0
        self.done = self.complete_from = NEVER

    def absorb(self, batch: Batch) -> None:
        """Takes ownership of a batch. No item in it may be late."""
        raise NotImplementedError

    def screen(self, batch: Batch, watermark: int, clamp: bool) -> tuple[Batch, dict[str, int]]:
        """Judges a shuffled batch again. Gives what can count, and events too late, by key."""
        raise NotImplementedError

    def is_due(self, watermark: int) -> bool:
        raise NotImplementedError

    def advance(self, watermark: int, limit: int) -> int:
        """Writes due rows. Stops after `limit` units of work, and gives how many it did."""
        raise NotImplementedError

    @cython.cfunc
    def merge(self, parts: list[Any], others: list[Any]) -> None:
        for slot in range(len(parts)):
            parts[slot] = self.codec.monoids[slot].merge(parts[slot], others[slot])

    # Storing. The journal alone can rebuild the window; a snapshot lets older journals go.

    def take_journal(self) -> Journal:
        journal, self.journal = self.journal, Journal()
        assert journal is not None
        return journal

    def progress(self) -> list[Any]:
        """How far rows are written."""
        raise NotImplementedError

    def begin_snapshot(self) -> list[str]:
        """The keys to pass to `snapshot`, over any number of checkpoints."""
        return list(self.keys)

    def snapshot(self, keys: list[str], entries: int) -> None:
        """Pops keys, and journals all that they hold, until about `entries` items are written."""
        raise NotImplementedError

    def resume(self, progress: list[Any]) -> None:
        """Begins a restore. Then comes `load` for each section, in order, and last `settle`."""
        raise NotImplementedError

    def load(self, kind: str, data: bytes, codec: Codec) -> None:
        raise NotImplementedError

    def settle(self) -> Iterator[None]:
        """Ends a restore, in short steps."""
        raise NotImplementedError
