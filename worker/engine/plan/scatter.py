# cython: nonecheck=False
"""Makes whole events into those of each of a pipeline's keys."""

from __future__ import annotations

from typing import Any, Final

import cython
from cython import bint
from cython import longlong as i64

from worker.sliding.items import ARRIVAL, ORIGIN, Items
from worker.state.batch import Batch
from worker.words.array import Words
from worker.words.word import Block, Word, int_word, move, put, share, word_of

# The first values of another key's event.
TICKET: Final = 0
ASKER: Final = 1

SOURCE_BITS: Final = 20
SMALL_ARRIVAL: Final = 1 << 41


@cython.final
@cython.cclass
class Scatter:
    own: Items
    keys: list[Any]
    key_at: Words  # for each other key, among an event's values
    ticket_at: i64
    topics: i64
    asks: bint  # or else no row is wanted, and no event gets a ticket
    only: str | None  # the id of the one key that gets events, empty for the pipeline's

    def __init__(self, plan: Any, asks: bool) -> None:
        self.own, self.keys, self.key_at = plan.stores[0].items, plan.other_keys, Words()
        for key in plan.other_keys:
            self.key_at.append(key.slot.value_at)
        self.ticket_at = plan.whole.plain + plan.ticket_at
        self.topics, self.asks, self.only = len(plan.pipeline.source.topics), asks, None

    @cython.cfunc
    def ticket(self, origin: i64, arrival: i64) -> Word:
        """Makes a word that no other event of the pipeline has."""
        if not self.asks:
            return 0
        source = (origin & 0xFFFFFFFF) * self.topics + (origin >> 32)
        if 0 <= arrival < SMALL_ARRIVAL:
            return int_word((arrival << SOURCE_BITS) + source)
        large: Any = arrival
        return word_of(large * (1 << SOURCE_BITS) + source)

    def spread(self, whole: Batch) -> list[Batch]:
        """For the pipeline's key, and then for each other one."""
        own = Batch(self.own) if self.only else self.for_own_key(whole)
        return [own, *[self.for_other_key(whole, key) for key in self.keys]]

    @cython.cfunc
    def for_own_key(self, whole: Batch) -> Batch:
        own, width = Batch(self.own), whole.items.width
        own.turns = whole.turns.copy()
        for index in range(whole.keys.size):
            own.lend(whole.keys.at[index], 1, whole.words.at, index * width)
            words, item = own.words.at, index * self.own.width
            for number in range(self.key_at.size):
                at = item + self.own.plain + self.key_at.at[number]
                if words[at]:
                    put(words, at, self.ticket_of(whole.words.at, index * width))
        return own

    @cython.cfunc
    def for_other_key(self, whole: Batch, key: Any) -> Batch:
        other, plain, moves = Batch(key.store.items), whole.items.plain, Words()
        if self.only is not None and self.only != key.id:
            return other
        for pair in key.moves:
            moves.append(pair[0] + plain)
            moves.append(pair[1] + plain)
        key_at: i64 = plain + key.slot.value_at
        events = whole.words.at
        for index in range(whole.keys.size):
            event = index * whole.items.width
            if not events[event + key_at]:
                continue
            other.copy_turn(whole, index)
            item = other.add(events[event + key_at], 1)
            words = other.words.at
            move(words, item, events, event, plain)
            if self.asks:
                words[item + plain + TICKET] = self.ticket_of(events, event)
                words[item + plain + ASKER] = share(whole.keys.at[index])
            for at in range(0, moves.size, 2):
                words[item + moves.at[at + 1]] = share(events[event + moves.at[at]])
        return other

    @cython.cfunc
    def ticket_of(self, block: Block, item: i64) -> Word:
        if self.asks and block[item + self.ticket_at]:
            return share(block[item + self.ticket_at])
        return self.ticket(block[item + ORIGIN], block[item + ARRIVAL])
