# cython: nonecheck=False
"""What per-event and session windows share: single events, held back until they are in order.

Events are taken by their turn (see `Turns`), and while one waits, its TIME is its turn. The clock
may have taken later ones already, so one that comes behind the cursor is also noted in `Turns`.
"""

from __future__ import annotations

from typing import Any, Final, final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.time_bounds import FOREVER, NEVER
from worker.sliding.items import ARRIVAL, COUNT, TIME, Items
from worker.sliding.queue import Queue
from worker.state.batch import Batch
from worker.state.log.log import Journal
from worker.state.store.event_store import EventStore
from worker.state.store.snapshot import Snapshot
from worker.state.store.store import CLOSED, Store
from worker.state.store.turns import Turns
from worker.windows.agenda import Agenda
from worker.windows.per_event.inbox import Replies
from worker.windows.time.bounds import Bounds
from worker.windows.view import View
from worker.windows.window import Late, WindowSet
from worker.words.array import Words
from worker.words.word import Block, Word, move, value_of

STAMP_WORDS: Final = 3  # time, origin and arrival
MANY_EACH: Final = 16  # items for each key, so that a ring's first words are not all of it
AHEAD: Final = 4  # keys, whose rings are fetched while an earlier one is worked on


@cython.cclass
class EventWindows(WindowSet):
    events: EventStore
    size: i64  # how long any window needs an item
    # 1 after a shuffle, where another partition may yet send an earlier event of the same time.
    margin: i64
    pending: Agenda  # the stamp of every waiting event
    # For each key with closed items, a stamp that was its newest. Only sessions need more of it
    # than the time, since they give rows in this order.
    expiry: Agenda
    expires_by_clock: bint  # since that writes a row
    order_word: i64  # the first of the stamp by which events are taken
    age_word: i64  # and of that by which a key expires
    cursor: Words  # the latest stamp of any event taken
    turns: Turns
    awaited: Replies | None  # if an event waits for those at its turn

    def __init__(self, views: list[View], items: Items, shuffled: bool) -> None:
        super().__init__(views, items)
        self.size, self.margin = max([view.reach for view in views]), shuffled
        self.order_word = self.age_word = TIME
        self.expires_by_clock = items.folded
        self.pending = Agenda(STAMP_WORDS + 1)
        self.expiry = Agenda(STAMP_WORDS + 1 if items.folded else 2)
        self.cursor = self.as_stamp([NEVER, 0, 0])
        self.turns, self.awaited = Turns(), None

    def new_store(self, items: Items, queues: list[Queue]) -> Store:
        self.events = EventStore(items, queues)
        return self.events

    @property
    def entries(self) -> int:
        return self.store.held + len(self.turns.ends)

    @cython.cfunc
    def take(self, id: i64, ring: Block) -> None:
        """The key's newest closed item is an event that has just been taken."""
        raise NotImplementedError

    @cython.cfunc
    def expire(self, id: i64, ring: Block) -> None:
        """`size` has passed since the item that the key expires by."""
        self.drop(id, self.spare(id, ring[CLOSED], self.done + 1 - self.size))

    @cython.cfunc
    def expiring(self, ring: Block) -> i64:
        """The place of that item."""
        return self.events.items.place(ring, ring[CLOSED] - 1)

    def absorb(self, batch: Batch) -> None:
        items, words = batch.items, batch.words.at
        for index in range(batch.keys.size):
            item = index * items.width
            was_behind: bint = bool(batch.turns) and index in batch.turns
            if was_behind or self.is_passed(words, item):
                origin, arrival = items.origin(words, item), words[item + ARRIVAL]
                self.turns.add(origin, arrival, words[item + TIME], batch.turn(index), was_behind)
        self.save_turns()
        super().absorb(batch)

    @cython.cfunc
    def add(self, id: i64, batch: Batch, index: i64) -> None:
        words, item = batch.words.at, index * batch.items.width
        words[item + TIME] = batch.turn(index)
        self.await_event(id, words, item)
        self.events.add(id, words, item)

    def screen(self, batch: Batch, watermark: int, clamp: bool, late: Late) -> Batch:
        kept, words = Batch(batch.items), batch.words.at
        least: i64 = watermark
        for index in range(batch.keys.size):
            item = index * batch.items.width
            if batch.turn(index) < least:
                key = value_of(batch.keys.at[index])
                for counts in late.values():
                    counts[key] = counts.get(key, 0) + 1
                if not clamp:
                    continue
                words[item + TIME] = words[item + self.age_word] = least
                batch.turns.pop(index, None)
                self.stale_readings += batch.items.forget_readings(words, item)
            kept.take(batch, index)
        return kept

    def is_due(self, bounds: Bounds) -> bool:
        expired = bounds.due if self.expires_by_clock else bounds.watermark
        return self.has_event(bounds.due) or self.expiry.first_time + self.size <= expired

    def first_owed(self, watermark: int) -> int:
        return min(self.pending.first_time, watermark)

    def advance(self, bounds: Bounds, limit: int) -> int:
        watermark: i64 = bounds.watermark
        due: i64 = bounds.due
        most: i64 = limit
        work: i64 = 0
        while work < most:
            has_event = self.has_event(due)
            now = self.next_time() if has_event else due
            self.done = max(self.done, min(now, watermark))
            expired = now if self.expires_by_clock else min(now, watermark)
            if self.expiry.first_time + self.size <= expired:
                self.check_expiry(self.next_id(self.expiry))
                work += 1
            elif has_event and (self.awaited is None or not self.lacks_replies()):
                self.take_event(self.next_id(self.pending))
                work += len(self.views)
            else:
                break
        if not self.has_event(due):
            self.done = max(self.done, watermark)
        self.turns.forget_ends(self.done)
        return work

    @final
    @cython.cfunc
    def next_id(self, agenda: Agenda) -> i64:
        self.events.warm_ids(agenda.upcoming(AHEAD), agenda.upcoming(2 * AHEAD))
        if self.events.held > MANY_EACH * self.events.count:
            self.events.warm_ends(agenda.upcoming(1))
        return agenda.pop()

    @cython.cfunc
    def next_time(self) -> i64:
        """The watermark that the next event waits for."""
        return self.pending.first_time

    @final
    @cython.cfunc
    def has_event(self, watermark: i64) -> bint:
        return self.next_time() < min(watermark + 1 - self.margin, FOREVER)

    @cython.cfunc
    def is_held(self, due: i64) -> bint:
        """Whether all that keeps the next event from its row is a reply."""
        return self.awaited is not None and self.has_event(due) and self.lacks_replies()

    @final
    @cython.cfunc
    def lacks_replies(self) -> bint:
        id = self.pending.first_id()
        if not self.events.is_live(id):
            return False
        ring, items = self.events.in_order(id), self.events.items
        item, turn = items.place(ring, ring[CLOSED]), self.pending.first_time
        replies: Replies = self.awaited  # type: ignore[assignment]
        is_next: bint = ring[CLOSED] < ring[COUNT] and ring[item + TIME] == turn
        return is_next and not replies.are_in(ring, item + items.plain, turn)

    @final
    @cython.cfunc
    def take_event(self, id: i64) -> None:
        if not self.events.is_live(id):
            return
        ring, stamp = self.events.in_order(id), self.pending.entry.at
        item = self.events.items.place(ring, ring[CLOSED])
        # An event that came twice is stored once, and its second entry finds another or none.
        if ring[CLOSED] < ring[COUNT] and self.compare(ring, item, self.order_word, stamp) == 0:
            if not self.is_passed(ring, item):
                move(self.cursor.at, 0, stamp, 0, STAMP_WORDS)
            is_first = not ring[CLOSED] or (
                self.last_readings is not None and self.has_expired(ring)
            )
            self.events.close_next(ring)
            self.take(id, ring)
            if is_first:
                ring = self.events.ring(id)
                self.await_expiry(id, ring, self.expiring(ring))

    @final
    @cython.cfunc
    def lets(self, view: View, key: Word, turn: i64, ring: Block, item: i64) -> bint:
        """Asks a gate that is not open about the item's row."""
        if view.gate.is_shut:
            return False
        origin = self.events.items.origin(ring, item)
        return view.gate.lets_event(
            value_of(key), turn, origin, ring[item + ARRIVAL], self.cursor.at
        )

    @final
    @cython.cfunc
    def has_expired(self, ring: Block) -> bint:
        """So that its closed items are just its last readings, and it has left `expiry`."""
        return ring[self.expiring(ring) + TIME] + self.size <= self.done

    @final
    @cython.cfunc
    def is_passed(self, block: Block, item: i64) -> bint:
        """Whether the cursor has reached the item."""
        return self.compare(block, item, self.order_word, self.cursor.at) <= 0

    @final
    @cython.cfunc
    def take_turn(self, ring: Block, event: i64) -> i64:
        """For an event that has just been taken. Gives its own time."""
        if not self.turns.waiting:
            return ring[event + TIME]
        origin = self.events.items.origin(ring, event)
        return self.turns.take(origin, ring[event + ARRIVAL], ring[event + TIME])

    @final
    @cython.cfunc
    def time_and_turn(self, block: Block, item: i64) -> Any:
        """None unless the item is one of the waiting events that `turns` knows."""
        if not self.turns.waiting:
            return None
        origin = self.events.items.origin(block, item)
        return self.turns.waiting.get((origin, block[item + ARRIVAL]))

    @final
    @cython.cfunc
    def check_expiry(self, id: i64) -> None:
        if not (self.events.is_live(id) and self.events.ring(id)[CLOSED]):
            return
        ring, entry = self.events.ring(id), self.expiry.entry.at
        item = self.expiring(ring)
        newer_by = ring[item + self.age_word] - entry[0]
        if self.expiry.width > STAMP_WORDS:
            newer_by = self.compare(ring, item, self.age_word, entry)
        if newer_by > 0:
            self.await_expiry(id, ring, item)
        elif newer_by == 0:
            self.expire(id, ring)

    @final
    @cython.cfunc
    def drop(self, id: i64, count: i64) -> None:
        if count == self.events.ring(id)[COUNT]:
            self.events.forget(id)
        else:
            self.events.drop(id, count)

    @final
    @cython.cfunc
    def await_event(self, id: i64, block: Block, item: i64) -> None:
        self.schedule(self.pending, id, block, item, self.order_word)

    @final
    @cython.cfunc
    def await_expiry(self, id: i64, block: Block, item: i64) -> None:
        self.schedule(self.expiry, id, block, item, self.age_word)

    @final
    @cython.cfunc
    def schedule(self, agenda: Agenda, id: i64, block: Block, item: i64, word: i64) -> None:
        entry = agenda.entry.at
        entry[0], entry[agenda.width - 1] = block[item + word], id
        if agenda.width > STAMP_WORDS:
            entry[1], entry[2] = self.events.items.origin(block, item), block[item + ARRIVAL]
        agenda.push()

    @final
    @cython.cfunc
    def compare(self, block: Block, item: i64, word: i64, stamp: Block) -> i64:
        """Negative, zero or positive as the item is before, at or after the stamp."""
        origin = self.events.items.origin(block, item)
        return (
            block[item + word] - stamp[0] or origin - stamp[1] or block[item + ARRIVAL] - stamp[2]
        )

    # Answering.

    @cython.cfunc
    def newest_time(self, id: i64) -> i64:
        ring, items, newest = self.events.in_order(id), self.events.items, NEVER
        if ring[CLOSED]:
            newest = ring[items.place(ring, ring[CLOSED] - 1) + self.age_word]
        for index in range(ring[COUNT] - 1, ring[CLOSED] - 1, -1):
            if items.time(ring, index) <= newest:  # its turn, which is not before its time
                break
            newest = max(newest, ring[items.place(ring, index) + self.age_word])
        return newest

    @final
    @cython.cfunc
    def take_waiting(self, id: i64) -> Block:
        ring = self.events.ring(id)
        while ring[CLOSED] < ring[COUNT]:
            self.events.close_next(ring)
            self.take(id, ring)
            ring = self.events.ring(id)
        return ring

    # Storing. An event that is stored twice is loaded once, so a snapshot drops nothing.

    def as_stamp(self, numbers: list[Any]) -> Words:
        stamp = Words(STAMP_WORDS)
        stamp.at[0], stamp.at[1], stamp.at[2] = numbers
        return stamp

    def as_list(self, stamp: Words) -> list[Any]:
        return [stamp.at[0], stamp.at[1], stamp.at[2]]

    def save_turns(self) -> None:
        """A restore must hear of an event's turn before it meets the event."""
        if self.turns.unsaved_events or self.turns.unsaved_ends:
            data, entries, latest = self.turns.take_changes()
            if self.journal is not None:
                self.journal.add(self.ids, "turns", data, entries, self.horizon(latest))

    def take_journal(self) -> Journal:
        self.save_turns()
        return super().take_journal()

    def begin_snapshot(self) -> Snapshot:
        self.turns.unsave()
        self.save_turns()
        return super().begin_snapshot()

    def load(self, kind: str, data: bytes, slots: list[str], heirs: list[int]) -> None:
        if kind == "turns":
            self.turns.load(data)
            return
        batch: Batch = self.read(data, slots, heirs)
        for index in range(batch.keys.size):
            words, item = batch.words.at, index * batch.items.width
            self.events.warm(batch.keys, index)
            if self.horizon(words[item + TIME]) > self.done or not self.was_taken(words, item):
                self.events.add(self.events.find_or_add(batch.keys.at[index]), words, item)

    @final
    @cython.cfunc
    def was_taken(self, block: Block, item: i64) -> bint:
        return self.is_passed(block, item) and self.time_and_turn(block, item) is None

    @cython.cfunc
    def settle_key(self, id: i64) -> None:
        store, items, ring = self.events, self.events.items, self.events.in_order(id)
        is_sorted = True
        for index in range(ring[COUNT]):
            item = items.place(ring, index)
            if self.was_taken(ring, item):
                if index > ring[CLOSED]:
                    items.swap(ring, index, ring[CLOSED])
                    is_sorted = False
                store.close_next(ring)
                continue
            noted = self.time_and_turn(ring, item)
            if noted is not None:
                ring[item + TIME], is_sorted = noted[1], False
            self.await_event(id, ring, item)
        if not is_sorted:
            store.sort_from(ring, ring[CLOSED])
        self.drop(id, self.retake(id, ring))
        if store.is_live(id) and store.ring(id)[CLOSED]:
            ring = store.ring(id)
            self.await_expiry(id, ring, self.expiring(ring))

    @cython.cfunc
    def retake(self, id: i64, ring: Block) -> i64:
        """Goes over a key's restored closed items. Gives how many of the oldest can go."""
        raise NotImplementedError
