# cython: nonecheck=False
"""Where a queue keeps one slot, and where it leaves that slot's total."""

from __future__ import annotations

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Monoid
from worker.aggregates.multiset import ExactDistinct
from worker.aggregates.pick import Last
from worker.aggregates.subtracting import Subtracting
from worker.sliding.items import Items, Slot
from worker.words.word import Block


@cython.final
@cython.cclass
class Part:
    """One slot in a queue."""

    monoid: Monoid
    source: i64  # where it is in an item
    always: bint  # whether every item counts, with no value to say so
    at: i64  # where it is in a row
    backwards: bint  # whether to read events newest first, so that it touches only one value
    # Where `Queue.gather` has left its total.
    block: Block
    found: i64
    subtracting: Subtracting  # the monoid, if the part is among the subtracted
    distinct: ExactDistinct | None  # the monoid, if that is all that reads the slot

    def __init__(self, items: Items, slot: Slot, at: int) -> None:
        self.monoid, self.source, self.at = slot.monoid, items.offset(slot), at
        self.always, self.distinct = not (items.folded or slot.arity), None
        self.backwards = isinstance(slot.monoid, Last)
        if isinstance(slot.monoid, Subtracting):
            self.subtracting = slot.monoid
