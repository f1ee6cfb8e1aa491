# cython: nonecheck=False
"""Where a queue keeps one slot, and where it leaves that slot's total."""

from __future__ import annotations

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Monoid
from worker.sliding.items import Items, Slot
from worker.words.array import Words
from worker.words.word import Block


@cython.final
@cython.cclass
class Part:
    """One slot in a queue."""

    monoid: Monoid
    source: i64  # where it is in an item
    always: bint  # whether every item counts, with no value to say so
    at: i64  # where it is in a row
    # Where `Queue.gather` has left its total.
    block: Block
    found: i64
    # If all that read it have `result_of`, a few events' values are listed in place of a total.
    may_list: bint
    values: Words  # borrowed from the ring
    listed: i64  # how many, or -1 if there is a total

    def __init__(self, items: Items, slot: Slot, at: int, few: int) -> None:
        self.may_list, self.values, self.listed = False, Words(few), -1
        self.monoid, self.source, self.at = slot.monoid, items.offset(slot), at
        self.always = not (items.folded or slot.arity)
