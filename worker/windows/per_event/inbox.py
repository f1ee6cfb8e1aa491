# cython: nonecheck=False
"""What other keys' owners have said of events that wait here, by each event's ticket.

None of it is stored. A restore reads it again, from the offset of the oldest that is still needed.
"""

from __future__ import annotations

from collections import deque
from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.base.time_bounds import FOREVER, NEVER
from worker.sliding.items import Items
from worker.state.batch import Batch
from worker.words.array import Words
from worker.words.index import Index
from worker.words.word import Block, Word, put, share


@cython.final
@cython.cclass
class Bundle:
    tickets: Words
    used: i64  # those before this one have been
    offset: i64
    mark: i64  # once its reader is past this, the rest never will be

    def __init__(self, offset: int, mark: int) -> None:
        self.tickets, self.used, self.offset, self.mark = Words(0, True), 0, offset, mark


@cython.final
@cython.cclass
class Inbox:
    """For one key. An item of its batches is a ticket and then its values."""

    items: Items
    ticket_at: i64  # among the values of an event that waits
    places: Words  # pairs: where a value goes in a row, and which it is
    found: Index
    deliveries: Any
    lost_to: i64  # nothing may ever come for the events whose turn is by then

    def __init__(self, items: Items, ticket_at: int, places: dict[int, int]) -> None:
        self.items, self.ticket_at, self.places = items, ticket_at, Words()
        for position, value in places.items():
            self.places.append(position)
            self.places.append(value)
        count = items.width - items.plain
        self.found, self.deliveries, self.lost_to = Index(count + 1, count), deque(), NEVER

    @property
    def offset(self) -> int:
        return self.deliveries[0].offset if self.deliveries else FOREVER

    def receive(self, batch: Batch, offset: int, mark: int) -> None:
        delivery, items, found = Bundle(offset, mark), self.items, self.found
        for index in range(batch.keys.size):
            words, first = batch.words.at, index * items.width + items.plain
            if words[first]:
                delivery.tickets.append(share(words[first]))
                at = found.width * found.find_or_add(words[first])
                for value in range(1, found.values):
                    put(found.entries.at, at + value, share(words[first + value]))
        self.deliveries.append(delivery)

    def tidy(self, reached: int) -> None:
        """Its reader has nothing left that is before `reached`."""
        while self.deliveries:
            first: Bundle = self.deliveries[0]
            is_past: bint = first.mark < reached
            while first.used < first.tickets.size:
                id = self.found.find(first.tickets.at[first.used])
                if id >= 0 and not is_past:
                    return
                if id >= 0:
                    self.found.remove(id)
                first.used += 1
            self.deliveries.popleft()

    @cython.cfunc
    def is_in(self, block: Block, values: i64, turn: i64) -> bint:
        """Whether the event whose values begin there need wait no longer."""
        ticket = block[values + self.ticket_at]
        return not ticket or turn <= self.lost_to or self.found.find(ticket) >= 0

    @cython.cfunc
    def collect(self, ticket: Word, row: Block) -> None:
        """Puts its values in the row, or nulls."""
        id = self.found.find(ticket) if ticket else -1
        entries, places = self.found.entries.at, self.places.at
        for at in range(0, self.places.size, 2):
            value = share(entries[id * self.found.width + places[at + 1]]) if id >= 0 else 0
            put(row, places[at], value)
        if id >= 0:
            self.found.remove(id)

    def has_all(self, batch: Batch) -> bool:
        items = batch.items
        for index in range(batch.keys.size):
            if not self.is_in(batch.words.at, index * items.width + items.plain, batch.turn(index)):
                return False
        return True

    def approved(self, batch: Batch) -> Batch:
        """The events that have a first value here, and those that asked for none."""
        kept, items, verdict = Batch(batch.items), batch.items, Words(1, True)
        for index in range(batch.keys.size):
            ticket = batch.words.at[index * items.width + items.plain + self.ticket_at]
            self.collect(ticket, verdict.at)
            if verdict.at[0] or not ticket:
                kept.take(batch, index)
        return kept


@cython.final
@cython.cclass
class Replies:
    """The inboxes of all the other keys."""

    inboxes: list[Inbox]
    # As last found: for each key, whether the next event waits for it. And that event's turn.
    missing: Words
    turn: i64

    def __init__(self, inboxes: list[Inbox]) -> None:
        self.inboxes, self.missing, self.turn = inboxes, Words(len(inboxes)), NEVER

    @cython.cfunc
    def are_in(self, block: Block, values: i64, turn: i64) -> bint:
        are_in: bint = True
        self.turn = turn
        for number in range(len(self.inboxes)):
            self.missing.at[number] = not self.inboxes[number].is_in(block, values, turn)
            are_in = are_in and not self.missing.at[number]
        return are_in

    @cython.cfunc
    def collect(self, block: Block, values: i64, row: Block) -> None:
        for inbox in self.inboxes:
            inbox.collect(block[values + inbox.ticket_at], row)
            put(block, values + inbox.ticket_at, 0)

    def awaited(self) -> list[int]:
        return [number for number in range(self.missing.size) if self.missing.at[number]]
