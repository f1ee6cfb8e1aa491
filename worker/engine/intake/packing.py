# cython: nonecheck=False
"""Keeps events as items, to be admitted elsewhere or later: after a shuffle, or once sorted."""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Stamp
from worker.base.errors import StateError
from worker.sliding.items import ARRIVAL, ORIGIN, TIME, Items
from worker.state.batch import Batch
from worker.words.array import Words
from worker.words.word import Block, Word, is_text, put, share, value_of


@cython.final
@cython.cclass
class EventPacker:
    """An item has its event's stamp, values and id for `dedupe`. Others may follow those."""

    first_value: i64
    id_at: i64
    values: Words  # of the event that was last unpacked

    def __init__(self, plan: Any) -> None:
        items: Items = plan.packed
        self.first_value, self.id_at = items.plain, items.width - 1
        self.values = Words(self.id_at - self.first_value, True)

    @cython.cfunc
    def pack(self, batch: Batch, key: Word, id: Word, values: Block, stamp: Stamp) -> i64:
        """Gives the item's place."""
        item = batch.add(key, 1)
        words = batch.words.at
        words[item + TIME], words[item + ARRIVAL] = stamp.time, stamp.arrival
        words[item + ORIGIN] = stamp.origin
        for word in range(self.values.size):
            words[item + self.first_value + word] = share(values[word])
        words[item + self.id_at] = share(id)
        return item

    @cython.cfunc
    def unpack(self, words: Block, item: i64, stamp: Stamp) -> Word:
        """Fills `values` and the stamp's time, origin and arrival. Lends the id."""
        stamp.time, stamp.arrival = words[item + TIME], words[item + ARRIVAL]
        stamp.origin = words[item + ORIGIN]
        for word in range(self.values.size):
            put(self.values.at, word, share(words[item + self.first_value + word]))
        id = words[item + self.id_at]
        if id and not (is_text(id) or type(value_of(id)) is str):
            raise StateError("a stored event's id is no text")
        return id
