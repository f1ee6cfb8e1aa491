"""Session windows. A key's closed items are its open sessions, each with its last event's stamp.

An event that waits is a session of one. A straggler is taken in its turn too: its stamp has the
watermark that it came at, and not its time.

Events are taken in time order, so a key has one open session, and a restore makes it again from
the stored events. Neither holds where the clock has gone ahead of events that were still to come.
A checkpoint then lists the key's open sessions, and a restore starts from those.
"""

from __future__ import annotations

from typing import Any, final

import cython
import msgspec
from cython import bint
from cython import longlong as i64

from worker.base.message_pack import pack, unpack
from worker.base.time_bounds import FOREVER, NEVER, NO_START
from worker.sliding.items import ARRIVAL, COUNT, ORIGIN, SINCE, TIME, UNTIL, Items
from worker.sliding.memos import TimeLimit
from worker.sliding.queue import Queue
from worker.state.batch import Batch
from worker.state.log.log import Journal
from worker.state.log.sections import Listing
from worker.state.store.snapshot import Extent
from worker.state.store.store import CLOSED
from worker.state.store.turns import stored_overtaken
from worker.windows.event_windows import STAMP_WORDS, EventWindows
from worker.windows.stragglers import stragglers_in
from worker.windows.view import View
from worker.windows.window import WindowSet
from worker.words.array import Words
from worker.words.word import Block, Word, move, value_of


@cython.cclass
class Sessions(EventWindows):
    """It has one window, whose `size` is the gap."""

    last_closed: Words  # the latest stamp, by UNTIL, of any session written
    to_list: dict[str, Any]  # the keys whose sessions the next checkpoint lists
    listed: dict[str, Any]  # during a restore, what the last listing of each key said
    waiting_queue: Queue  # has a part for each slot

    def __init__(self, views: list[View], items: Items, shuffled: bool) -> None:
        super().__init__(views, items, shuffled)
        self.age_word, self.last_closed = UNTIL, self.as_stamp([NEVER, 0, 0])
        self.to_list, self.listed = {}, {}
        self.waiting_queue = Queue(items, items.slots, 0, 0, 0)

    def expect_news(self, batch: Batch, closed: list[Any]) -> None:
        """After a shuffle, there is no telling whose sessions had been closed."""
        view = self.views[0]
        for index in range(batch.keys.size):
            end = FOREVER if self.margin else self.turns.end_of(batch.keys.at[index])
            view.stragglers += batch.turn(index) < min(end, view.gate.written_to)

    @cython.cfunc
    def take(self, id: i64, ring: Block) -> None:
        items, index = self.events.items, ring[CLOSED] - 1
        event = items.place(ring, index)
        turn, time = self.take_turn(ring, event), ring[event + UNTIL]
        is_overtaken = self.compare(ring, event, TIME, self.cursor.at) < 0
        is_overtaken = is_overtaken or turn < self.last_closed.at[0] + self.size
        if is_overtaken:
            self.note_overtaken(self.events.key(id), turn)
        while index and ring[items.place(ring, index - 1) + SINCE] - time >= self.size:
            items.swap(ring, index, index - 1)
            index -= 1
        if index > 1 and turn - ring[items.place(ring, index - 2) + UNTIL] < self.size:
            self.join(ring, index - 1)  # the event bridges two sessions
        self.extend(ring, index, 0)
        if is_overtaken or (time < turn and self.margin and index):
            # It may leave the session's end as it was, and give it a stamp that comes sooner.
            self.await_expiry(id, ring, items.place(ring, index))
        self.events.drop(id, index)

    @final
    @cython.cfunc
    def note_overtaken(self, key: Word, turn: i64) -> None:
        self.to_list[value_of(key)], view = None, self.views[0]
        if turn < self.turns.end_of(key) and turn > view.gate.written_to:
            view.stragglers += 1

    @final
    @cython.cfunc
    def has_session_near(self, key: Word, time: i64, watermark: i64) -> bint:
        """Whether one that is not due at the watermark starts less than a gap after the time."""
        id = self.events.find(key)
        if id < 0:
            return False
        items, ring, since, until = self.events.items, self.events.in_order(id), FOREVER, NEVER
        for index in range(ring[COUNT]):
            item = items.place(ring, index)
            if ring[item + TIME] > watermark:
                if index >= ring[CLOSED]:
                    break
                if ring[item + SINCE] - time < self.size:  # the clock has taken it on
                    return True
                continue
            if ring[item + TIME] - until >= self.size:
                since = FOREVER
            since = min(since, ring[item + SINCE], ring[item + UNTIL])
            until = max(until, ring[item + UNTIL])
        return until + self.size > watermark and since - time < self.size

    @final
    @cython.cfunc
    def extend(self, ring: Block, index: i64, first: i64) -> None:
        """Makes the event at `index` a session, taking over the one before it if that is near.

        The items before `first` don't count.
        """
        items = self.events.items
        event, session = items.place(ring, index), items.place(ring, max(index - 1, 0))
        if ring[event + SINCE] != NO_START:  # from a snapshot, so it has all that came before
            return
        ring[event + SINCE] = ring[event + UNTIL]
        if index > first and ring[event + TIME] - ring[session + UNTIL] < self.size:
            self.join(ring, index)

    @final
    @cython.cfunc
    def join(self, ring: Block, index: i64) -> None:
        """The session at `index` takes over the one before it, and leaves that empty."""
        items = self.events.items
        newer, older = items.place(ring, index), items.place(ring, index - 1)
        ring[older + SINCE] = min(ring[older + SINCE], ring[newer + SINCE])
        ring[older + UNTIL] = max(ring[older + UNTIL], ring[newer + UNTIL])
        items.merge(ring, older, ring, newer)
        items.release(ring, newer)
        move(ring, older, ring, newer, STAMP_WORDS)
        items.transfer(ring, newer, ring, older)

    @cython.cfunc
    def expiring(self, ring: Block) -> i64:
        return self.events.items.place(ring, 0)

    @cython.cfunc
    def expire(self, id: i64, ring: Block) -> None:
        key, session = self.events.key(id), self.expiring(ring)
        if self.is_overdue(ring):
            self.to_list[value_of(key)] = None
        else:
            self.last_closed.at[0] = ring[session + UNTIL]
            self.last_closed.at[1] = ring[session + ORIGIN]
            self.last_closed.at[2] = ring[session + ARRIVAL]
        if ring[session + UNTIL] + self.size > self.done:
            self.turns.note_end(value_of(key), ring[session + UNTIL] + self.size)
        self.write(self.views[0], key, ring, session)
        if ring[CLOSED] > 1:
            self.await_expiry(id, ring, self.events.items.place(ring, 1))
        self.drop(id, 1)

    @final
    @cython.cfunc
    def is_overdue(self, ring: Block) -> bint:
        """Whether a later session than the key's first has been written."""
        return self.compare(ring, self.expiring(ring), UNTIL, self.last_closed.at) <= 0

    @final
    @cython.cfunc
    def write(self, view: View, key: Word, ring: Block, session: i64) -> None:
        start, end = ring[session + SINCE], ring[session + UNTIL] + self.size
        # One that starts within a gap of unseen time may be the tail of a longer session.
        if not view.gate.shows(start - self.size + 1):
            return
        if not (view.gate.is_open or self.lets(view, key, end, ring, session)):
            return
        view.evaluate(ring, start, end, 1)
        view.output.complete(key, start, end, end + self.size)
        if view.output.is_wanted():
            view.output.write(key)

    @cython.cfunc
    def open_key(self, other: WindowSet, key: Word, time_limit: TimeLimit) -> None:
        """Its open sessions are copied, and take its waiting events."""
        original: Sessions = other  # type: ignore[assignment]
        peek = self.peek
        peek.open(other.store, key, time_limit)
        alone, ring = set(dict(stragglers_in(original, peek.id))), peek.ring
        end = peek.wanted_end()
        index: i64
        for index in range(end):
            item = peek.items.place(ring, index)
            if index < ring[CLOSED]:
                peek.copy(index, True)
            elif ring[item + UNTIL] != ring[item + TIME]:
                alone.add(index)
        first = ring[CLOSED]
        for index in sorted(alone):
            self.take_run(first, index)
            self.take_run(index, index + 1)
            first = index + 1
        self.take_run(first, end)

    @final
    @cython.cfunc
    def take_run(self, first: i64, end: i64) -> None:
        """Of events that are in order, only those since the last gap count. They come as one."""
        if first >= end:
            return
        peek, items, queue = self.peek, self.events.items, self.waiting_queue
        since, earlier = end, end - 1
        while earlier < since:
            since = earlier
            near = items.time(peek.ring, since) - self.size + 1
            earlier = items.first_among(peek.ring, near, first, since)
        item = peek.copy(since, False)
        peek.condense(queue, since + 1, end, queue, self.events.ring(peek.spare_id), item)
        ring = self.take_waiting(peek.spare_id)
        if since + 1 < end:
            ring[items.place(ring, ring[CLOSED] - 1) + UNTIL] = items.time(peek.ring, end - 1)

    @cython.cfunc
    def answer_peeking(self, view: View, key: Word, as_of: i64) -> bint:
        return self.answer_from(view, self.peek.own_id(), key, as_of)

    @cython.cfunc
    def answer_from(self, view: View, id: i64, key: Word, as_of: i64) -> bint:
        self.events.drop(id, max(0, self.take_waiting(id)[CLOSED] - 1))
        ring = self.events.ring(id)
        session = self.events.items.place(ring, 0)
        if not ring[CLOSED] or ring[session + UNTIL] + self.size <= as_of:
            return False
        start, end = ring[session + SINCE], ring[session + UNTIL] + self.size
        view.evaluate(ring, start, end, 1)
        view.give(key, start, end, as_of, view.gate.shows(start - self.size + 1))
        return True

    def first_owed(self, watermark: int) -> int:
        return min(self.expiry.first_time + self.size, self.pending.first_time, watermark)

    # Storing.

    @cython.cfunc
    def horizon(self, time: i64) -> i64:
        return FOREVER + 1  # a session can go on for ever, so only a snapshot frees its events

    def snapshot(self, batch: Batch, extent: Extent) -> None:
        self.record(batch)
        for key in extent[0]:
            ring = self.events.glance(self.events.index.find_text(key))
            if ring[CLOSED] > 1 or (ring[CLOSED] and self.is_overdue(ring)):
                self.to_list[key] = None

    def take_journal(self) -> Journal:
        if self.to_list:
            sessions, stamps = Batch(self.events.items), {}
            for key in self.to_list:
                stamps[key] = self.lend_open(key, sessions)
            self.record(sessions)
            listing = pack([self.as_list(self.cursor), self.as_list(self.last_closed), stamps])
            self.journal.add(self.ids, "open", listing, len(stamps), self.horizon(NEVER))
            self.to_list = {}
        return super().take_journal()

    @final
    @cython.cfunc
    def lend_open(self, key: str, sessions: Batch) -> list[Any]:
        """Gives the stamps of the key's open sessions."""
        id, items = self.events.index.find_text(key), self.events.items
        stamps: list[Any] = []
        if id >= 0:
            ring = self.events.ring(id)
            for index in range(ring[CLOSED]):
                sessions.lend(self.events.key(id), 0, ring, items.place(ring, index))
                stamps.append(self.stamp_at(ring, index))
        return stamps

    @final
    @cython.cfunc
    def stamp_at(self, ring: Block, index: i64) -> Any:
        item = self.events.items.place(ring, index)
        return ring[item + TIME], ring[item + ORIGIN], ring[item + ARRIVAL]

    def progress(self, view: View) -> list[Any]:
        stamps = [self.as_list(self.cursor), self.as_list(self.last_closed)]
        return stamps + stored_overtaken(self.overtaken())

    def overtaken(self) -> list[Any]:
        """Those of `turns`, and the open sessions that end before one that is written."""
        found = self.turns.overtaken()
        for id in self.expiry.ids_due(self.last_closed.at[0]):
            if self.events.is_live(id) and self.events.ring(id)[CLOSED]:
                ring = self.events.ring(id)
                if self.is_overdue(ring):
                    end = ring[self.expiring(ring) + UNTIL] + self.size
                    found.append((*self.stamp_at(ring, 0)[1:], end))
        return found

    def resume(self, progress: dict[View, list[Any]]) -> None:
        self.cursor, self.last_closed = map(self.as_stamp, progress[self.views[0]][:2])

    def load(self, kind: str, data: bytes, slots: list[str], heirs: list[int]) -> None:
        if kind != "open":
            super().load(kind, data, slots, heirs)
            return
        cursor, last_closed, stamps = msgspec.convert(unpack(data), Listing)
        for key, own in stamps.items():
            self.listed[key] = cursor, last_closed, own

    @cython.cfunc
    def retake(self, id: i64, ring: Block) -> i64:
        items, closed = self.events.items, ring[CLOSED]
        listing = self.listed.pop(value_of(self.events.key(id)), None) if self.listed else None
        first: i64 = 0
        if listing is not None:
            cursor, last_closed, stamps = listing
            first = self.set_aside(ring, cursor, stamps)
            if first == closed or self.stamp_at(ring, closed - 1) <= cursor:
                return self.first_unwritten(ring, first, last_closed)
        for index in range(first, closed):
            self.extend(ring, index, first)
        newest = items.place(ring, max(closed - 1, 0))
        return closed - (closed > 0 and self.compare(ring, newest, UNTIL, self.last_closed.at) > 0)

    @final
    @cython.cfunc
    def set_aside(self, ring: Block, cursor: Any, stamps: Any) -> i64:
        """Moves to the front what was taken before a listing and is not in it. Gives how much."""
        first = ring[CLOSED]
        for index in range(ring[CLOSED] - 1, -1, -1):
            stamp = self.stamp_at(ring, index)
            if stamp > cursor or stamp in stamps:
                first -= 1
                self.events.items.swap(ring, index, first)
        return first

    @final
    @cython.cfunc
    def first_unwritten(self, ring: Block, first: i64, closed_then: Any) -> i64:
        """Of listed sessions. Those that were overdue get a new listing when they are written."""
        closed_now = tuple(self.as_list(self.last_closed))
        while first < ring[CLOSED]:
            until = ring[self.events.items.place(ring, first) + UNTIL]
            if not closed_then < (until, *self.stamp_at(ring, first)[1:]) <= closed_now:
                break
            first += 1
        return first
