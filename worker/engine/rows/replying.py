# cython: nonecheck=False
"""Another key's window writes no rows, but replies to the owners of its events' rows."""

from __future__ import annotations

import cython
from cython import bint
from cython import longlong as i64

from worker.base.errors import StateError
from worker.engine.plan.other_keys import OtherKey
from worker.engine.plan.scatter import ASKER, TICKET
from worker.sliding.items import TIME
from worker.state.batch import Batch
from worker.windows.view import Output
from worker.words.array import Words
from worker.words.word import Block, Word, clear, is_text, put, share, value_of


@cython.cclass
class ReplyWriter(Output):
    """It borrows the row of the pipeline's own window, in which it has its own columns."""

    places: Words  # pairs: a column's position in the row, and its place in a reply
    replies: Batch
    reply: i64  # the place of the one in hand, or -1

    def __init__(self, key: OtherKey, own: Output) -> None:
        super().__init__()
        self.row, self.last, self.first_value = own.row, own.last, own.first_value
        self.places, self.replies, self.reply = Words(), Batch(key.reply), -1
        for column, slot in key.columns.items():
            self.places.append(own.first_value + column)
            self.places.append(key.reply.plain + slot.value_at)

    def take_replies(self) -> Batch:
        replies, self.replies = self.replies, Batch(self.replies.items)
        return replies

    @cython.cfunc
    def copy_fields(self, ring: Block, values: i64) -> None:
        if ring[values + TICKET]:
            self.begin_reply(ring[values + ASKER], ring[values + TICKET])
            clear(ring, values, ASKER + 1)

    @cython.cfunc
    def begin_reply(self, asker: Word, ticket: Word) -> None:
        if not (is_text(asker) or type(value_of(asker)) is str):
            raise StateError("a stored event's key is no text")
        self.reply = self.replies.add(asker, 1)
        self.replies.words.at[self.reply + self.replies.items.plain] = share(ticket)

    @cython.cfunc
    def complete(self, key: Word, start: i64, end: i64, expires: i64) -> None:
        if self.reply >= 0:
            words, places = self.replies.words.at, self.places.at
            words[self.reply + TIME] = end
            for at in range(0, self.places.size, 2):
                put(words, self.reply + places[at + 1], share(self.row.at[places[at]]))
            self.reply = -1

    @cython.cfunc
    def clear_columns(self) -> None:
        for at in range(0, self.places.size, 2):
            put(self.row.at, self.places.at[at], 0)

    @cython.cfunc
    def is_wanted(self) -> bint:
        return False

    @cython.cfunc
    def write(self, key: Word) -> None:
        """An answer's columns are in the row already."""
