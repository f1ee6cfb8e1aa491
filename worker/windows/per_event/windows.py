# cython: nonecheck=False
"""Windows that give a row for every event: the last `size` of time, or the last N events of it.

A row ends at its event's turn, or where its key's last row did if that is later. The event then
goes among the key's closed ones by its own time, which for a straggler is before both.
"""

from __future__ import annotations

from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.time_bounds import FOREVER, NEVER
from worker.sliding.items import CAPACITY, COUNT, TIME, Items
from worker.sliding.memos import TimeLimit
from worker.state.batch import Batch
from worker.state.store.snapshot import Extent, Snapshot
from worker.state.store.store import CLOSED
from worker.state.store.turns import stored_overtaken
from worker.windows.event_windows import EventWindows
from worker.windows.per_event.counting import Counting
from worker.windows.per_event.inbox import Replies
from worker.windows.positions import event_position
from worker.windows.stragglers import stragglers_in
from worker.windows.time.bounds import Bounds
from worker.windows.view import View
from worker.windows.window import Late, WindowSet
from worker.words.word import Block, Word, value_of


@cython.cclass
class PerEventWindows(EventWindows):
    late: str  # the setting
    takes_all: bint  # even an event that is too old for its own row has one
    slack: i64  # events stay so much longer than rows need them, for questions about recent times
    replies: Replies | None  # if its rows have other keys' columns
    walk: Snapshot | None  # the latest
    stragglers: list[Any]  # of the key that it peeks at

    def __init__(self, views: list[View], items: Items, shuffled: bool, late: str) -> None:
        super().__init__(views, items, shuffled)
        self.late, self.walk, self.stragglers = late, None, []
        self.takes_all, self.slack, self.replies = False, 0, None

    def await_replies(self, replies: Replies) -> None:
        self.replies = self.awaited = replies

    def first_waiting(self) -> int:
        """No event that is yet to be taken has an earlier turn."""
        return self.first_owed(FOREVER)

    def awaits_replies(self, bounds: Bounds) -> bool:
        return self.is_held(bounds.due)

    @cython.cfunc
    def add(self, id: i64, batch: Batch, index: i64) -> None:
        ring = self.events.ring(id)
        if ring[COUNT] == ring[CAPACITY] and ring[CLOSED]:
            # Rather than grow. The newest stays, since the key's expiry goes by it.
            self.events.drop(id, self.unneeded(id, ring, self.done, ring[CLOSED] - 1))
        EventWindows.add(self, id, batch, index)

    def is_due(self, bounds: Bounds) -> bool:
        if self.is_held(bounds.due):
            return False
        return super().is_due(bounds) or self.has_lapse(bounds.watermark + 1 - self.size)

    def advance(self, bounds: Bounds, limit: int) -> int:
        work = super().advance(bounds, limit)
        while work < limit and self.has_lapse(self.done + 1 - self.size):
            id = self.next_lapse()
            if self.events.is_live(id):
                ring = self.events.ring(id)
                self.drop(id, self.unneeded(id, ring, self.done, ring[CLOSED]))
            work += 1
        return work

    def screen(self, batch: Batch, watermark: int, clamp: bool, late: Late) -> Batch:
        if self.late != "keep":
            return super().screen(batch, watermark, clamp, late)
        words = batch.words.at
        least: i64 = watermark
        for index in range(batch.keys.size):
            item = index * batch.items.width
            time, turn = words[item + TIME], batch.turn(index)
            if turn >= least:
                continue
            for view in self.views:
                if not self.refuses(view, time, least):
                    view.stragglers += time == turn
                elif view in late and not self.refuses(view, time, turn):
                    key = value_of(batch.keys.at[index])
                    late[view][key] = late[view].get(key, 0) + 1
            batch.turns[index] = least
            self.stale_readings += batch.items.forget_readings(words, item)
        return batch

    @cython.cfunc
    def take(self, id: i64, ring: Block) -> None:
        store, key, count = self.events, self.events.key(id), ring[CLOSED]
        event = store.items.place(ring, count - 1)
        turn, time = ring[event + TIME], self.take_turn(ring, event)
        if self.replies is not None:
            self.replies.collect(ring, event + store.items.plain, self.views[0].output.row.at)
        previous = store.items.time(ring, count - 2) if count > 1 else NEVER
        ring[event + TIME], end = time, max(turn, previous)
        if self.turns.ends:
            end = max(end, self.turns.end_of(key))
        if end > max(time, previous, self.done):
            self.turns.note_end(value_of(key), end)
        if time <= previous and store.is_displaced(ring, count - 1):
            if store.memos:
                store.will_change(id, store.items.first_from(ring, time, count - 1))
            self.take_displaced(key, ring, turn, end)
        else:
            for view in self.views:
                self.write(view, key, ring, event, count - view.excludes, turn, end)
        if time < turn and self.walk is not None and self.walk.id == id:
            self.save_moved(key, ring, time)
        store.drop(id, self.unneeded(id, ring, self.kept_for(end), ring[CLOSED] - 1))

    @final
    @cython.cfunc
    def take_displaced(self, key: Word, ring: Block, turn: i64, end: i64) -> None:
        """The rows that leave the event out are made while it is still at the end."""
        store, count = self.events, ring[CLOSED]
        event = store.items.place(ring, count - 1)
        is_needed = self.kept_for(end) - ring[event + TIME] < self.size + self.views[0].lookback
        for view in self.views:
            if view.excludes or not is_needed:
                self.write(view, key, ring, event, count - 1, turn, end)
        if not is_needed:
            store.remove_item(ring, count - 1)
            return
        event = store.items.place(ring, store.put_in_place(ring))
        for view in self.views:
            if not view.excludes:
                self.write(view, key, ring, event, count, turn, end)

    @final
    @cython.cfunc
    def write(
        self, view: View, key: Word, ring: Block, event: i64, count: i64, turn: i64, end: i64
    ) -> None:
        """An event's row, over the ring's first `count` events."""
        time = ring[event + TIME]
        if time < turn and self.refuses(view, time, turn):
            return
        is_new: bint = view.gate.is_open or self.lets(view, key, turn, ring, event)
        if is_new and time < end:
            self.count_straggler(view, time, turn, end)
        # Times are whole milliseconds, so (end - size, end] is [start, end + 1).
        has_row: bint = is_new and view.gate.shows(view.start_for(end + 1))
        counting: Counting | None = view.counting
        if counting is not None and not counting.count(key, time, end):
            has_row = False
        view.take(key, ring, event, count, end + 1, has_row)
        if has_row:
            view.count_lost_steps(key)
            output = view.output
            output.copy_fields(ring, event + self.events.items.plain)
            output.complete(key, end - view.size, end, end + view.size)
            if output.is_wanted():
                output.write(key)

    @final
    @cython.cfunc
    def last_end(self, key: Word) -> i64:
        """That of the key's last row, if it is past the watermark."""
        id, end = self.events.find(key), self.turns.end_of(key)
        if id < 0 or not self.events.ring(id)[CLOSED]:
            return end
        ring = self.events.ring(id)
        return max(end, self.events.items.time(ring, ring[CLOSED] - 1))

    @final
    @cython.cfunc
    def kept_for(self, end: i64) -> i64:
        """The earliest end that a key keeps its events for, once it has had a row with this one."""
        return max(end - self.slack, min(end, self.done))

    @final
    @cython.cfunc
    def refuses(self, view: View, time: i64, turn: i64) -> bint:
        """Whether the event is in the store only for the sake of longer windows."""
        return not self.takes_all and time < view.start_for(turn + 1)

    @cython.cfunc
    def count_straggler(self, view: View, time: i64, turn: i64, end: i64) -> None:
        """One that came behind the watermark was counted then."""
        view.stragglers += time == turn

    @final
    @cython.cfunc
    def unneeded(self, id: i64, ring: Block, time: i64, most: i64) -> i64:
        """How many of the `most` oldest events can go, once rows are done up to that time."""
        return self.spare(id, min(self.in_no_row(ring, time), most), time + 1 - self.size)

    @final
    @cython.cfunc
    def in_no_row(self, ring: Block, time: i64) -> i64:
        """How many of the oldest events no window holds at that time."""
        items, closed = self.events.items, ring[CLOSED]
        for index in range(closed):
            age = time - items.time(ring, index)
            for view in self.views:
                if age < view.reach and closed - index <= view.most:
                    return index
        return closed

    # Answering.

    @cython.cfunc
    def newest_time(self, id: i64) -> i64:
        """What was too old for the key's last row is gone, so no answer can be before that row."""
        return max(EventWindows.newest_time(self, id), self.turns.end_of(self.events.key(id)))

    @cython.cfunc
    def first_answer(self, id: i64, due: i64) -> i64:
        return (
            self.done
            if id < 0
            else max(self.done, self.kept_for(self.last_end(self.events.key(id))))
        )

    @cython.cfunc
    def open_key(self, other: WindowSet, key: Word, time_limit: TimeLimit) -> None:
        original: PerEventWindows = other  # type: ignore[assignment]
        peek, store = self.peek, self.events
        peek.open(other.store, key, time_limit)
        self.stragglers, copied = stragglers_in(original, peek.id), []
        for index, time in self.stragglers:
            item = peek.copy(index, False)
            store.ring(peek.spare_id)[item + TIME] = time
            copied.append(index)
        if copied:
            store.sort_from(store.ring(peek.spare_id), 0)
        peek.arrange(0, copied)

    @cython.cfunc
    def answer_peeking(self, view: View, key: Word, as_of: i64) -> bint:
        view.look_peeking(self.peek, self.stragglers, as_of + 1)
        return self.give(view, key, as_of)

    @cython.cfunc
    def answer_from(self, view: View, id: i64, key: Word, as_of: i64) -> bint:
        ring = self.take_waiting(id)
        view.look(key, ring, ring[CLOSED], as_of + 1)
        return self.give(view, key, as_of)

    @final
    @cython.cfunc
    def give(self, view: View, key: Word, as_of: i64) -> bint:
        is_whole = view.gate.shows(view.start_for(as_of + 1))
        view.give(key, as_of - view.size, as_of, as_of, is_whole)
        return True

    # Storing.

    @cython.cfunc
    def horizon(self, time: i64) -> i64:
        return time + self.size + self.views[0].lookback

    def begin_snapshot(self) -> Snapshot:
        self.walk = super().begin_snapshot()
        return self.walk

    def snapshot(self, batch: Batch, extent: Extent) -> None:
        """An event is always stored with its own time, by which a restore knows it again."""
        words = batch.words.at
        for index in range(batch.keys.size if self.turns.waiting else 0):
            noted = self.time_and_turn(words, index * batch.items.width)
            if noted is not None:
                words[index * batch.items.width + TIME] = noted[0]
        self.record(batch)

    @final
    @cython.cfunc
    def save_moved(self, key: Word, ring: Block, time: i64) -> None:
        """A snapshot is within this key, and may be past the time that an event has moved to."""
        items, moved = self.events.items, Batch(self.events.items)
        end = items.first_from(ring, time + 1, ring[CLOSED])
        for index in range(items.first_from(ring, time, end), end):
            moved.lend(key, 0, ring, items.place(ring, index))
        self.record(moved)

    def progress(self, view: View) -> list[Any]:
        return [self.done, self.as_list(self.cursor), *stored_overtaken(self.turns.overtaken())]

    def resume(self, progress: dict[View, list[Any]]) -> None:
        self.done = min([int(own[0]) for own in progress.values()])
        self.cursor = self.as_stamp(list(min(map(event_position, progress.values()))))

    @cython.cfunc
    def retake(self, id: i64, ring: Block) -> i64:
        newest = self.events.items.time(ring, ring[CLOSED] - 1) if ring[CLOSED] else NEVER
        return self.unneeded(id, ring, max(self.done, self.kept_for(newest)), ring[CLOSED])
