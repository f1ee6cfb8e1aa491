"""Session windows. Events are taken in time order, so a key has at most one open session.

That is its closed item, with the stamp of its last event. An event that waits is a session of one.
A straggler is taken in its turn too: its stamp has the watermark that it came at, and not its time.
"""

from __future__ import annotations

from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64

from worker.sliding.items import COUNT, SINCE, TIME, UNTIL, Items
from worker.state.store import CLOSED
from worker.times import FOREVER, NEVER, NO_START
from worker.windows.ordered import STAMP_WORDS, Ordered
from worker.windows.view import View
from worker.words.array import Words
from worker.words.word import Block, move


@cython.cclass
class Sessions(Ordered):
    """It has one window, whose `size` is the gap."""

    last_closed: Words  # a stamp

    def __init__(self, views: list[View], items: Items, shuffled: bool) -> None:
        super().__init__(views, items, shuffled)
        self.age_word, self.last_closed = UNTIL, self.as_stamp([NEVER, 0, 0])

    @cython.cfunc
    def take(self, id: i64, ring: Block) -> None:
        event = self.events.items.place(ring, ring[CLOSED] - 1)
        is_straggler = ring[event + UNTIL] < ring[event + TIME]
        self.extend(ring, ring[CLOSED] - 1)
        if is_straggler and self.margin and ring[CLOSED] > 1:
            # It may leave the session's end as it was, and give it a stamp that comes sooner.
            self.await_expiry(id, ring, event)
        self.events.drop(id, ring[CLOSED] - 1)

    @final
    @cython.cfunc
    def has_session_near(self, key: str, time: i64, watermark: i64) -> bint:
        """Whether one that is not due at the watermark starts less than a gap after the time."""
        id = self.events.find(key)
        if id < 0:
            return False
        items, ring, since, until = self.events.items, self.events.in_order(id), FOREVER, NEVER
        for index in range(ring[COUNT]):
            item = items.place(ring, index)
            if ring[item + TIME] > watermark:
                break
            if ring[item + TIME] - until >= self.size:
                since = FOREVER
            since = min(since, ring[item + SINCE], ring[item + UNTIL])
            until = max(until, ring[item + UNTIL])
        return until + self.size > watermark and since - time < self.size

    @final
    @cython.cfunc
    def extend(self, ring: Block, index: i64) -> None:
        """Makes the event at `index` a session, taking over the one before it if that is near."""
        items = self.events.items
        event, session = items.place(ring, index), items.place(ring, max(index - 1, 0))
        if ring[event + SINCE] != NO_START:  # from a snapshot, so it has all that came before
            return
        ring[event + SINCE] = ring[event + UNTIL]
        if index and ring[event + TIME] - ring[session + UNTIL] < self.size:
            ring[session + SINCE] = min(ring[session + SINCE], ring[event + UNTIL])
            ring[session + UNTIL] = max(ring[session + UNTIL], ring[event + UNTIL])
            items.merge(ring, session, ring, event)
            items.release(ring, event)
            move(ring, session, ring, event, STAMP_WORDS)
            items.transfer(ring, event, ring, session)

    @cython.cfunc
    def expire(self, id: i64, ring: Block) -> None:
        move(self.last_closed.at, 0, self.expiry.entry.at, 0, STAMP_WORDS)
        view, session = self.views[0], self.events.items.place(ring, 0)
        start, end = ring[session + SINCE], ring[session + UNTIL] + self.size
        # One that starts within a gap of unseen time may be the tail of a longer session.
        if start - self.size + 1 >= view.complete_from and not view.is_silent:
            key, stamp = self.events.key(id), self.last_closed.at
            if end <= view.muted_to and view.mute(key, end, (stamp[1], stamp[2])):
                return
            view.evaluate(ring, start, end, ring[CLOSED])
            view.output.complete(key, start, end, end + self.size)
            if view.output.is_wanted():
                view.output.write(key)

    @cython.cfunc
    def answer_from(self, view: View, id: i64, key: str, as_of: i64) -> bint:
        ring = self.take_waiting(id)
        session = self.events.items.place(ring, 0)
        if not ring[CLOSED] or ring[session + UNTIL] + self.size <= as_of:
            return False
        start, end = ring[session + SINCE], ring[session + UNTIL] + self.size
        view.evaluate(ring, start, end, 1)
        view.give(key, start, end, as_of, start - self.size + 1 >= view.complete_from)
        return True

    def first_owed(self, watermark: int) -> int:
        return min(self.expiry.first_time + self.size, self.pending.first_time, watermark)

    # Storing.

    @cython.cfunc
    def horizon(self, time: i64) -> i64:
        return FOREVER + 1  # a session can go on for ever, so only a snapshot frees its events

    def progress(self, view: View) -> list[Any]:
        return [self.as_list(self.cursor), self.as_list(self.last_closed)]

    def resume(self, progress: dict[View, list[Any]]) -> None:
        self.cursor, self.last_closed = map(self.as_stamp, progress[self.views[0]])

    @cython.cfunc
    def retake(self, ring: Block) -> i64:
        closed = ring[CLOSED]
        for index in range(closed):
            self.extend(ring, index)
        newest = self.events.items.place(ring, max(closed - 1, 0))
        return closed - (closed > 0 and self.compare(ring, newest, UNTIL, self.last_closed.at) > 0)
