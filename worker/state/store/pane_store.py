# cython: nonecheck=False
"""A store of panes, which several windows may share."""

from __future__ import annotations

from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64

from worker.sliding.items import COUNT, DUE, TIME, WINDOWS, Items
from worker.sliding.memos import KeyMemo
from worker.sliding.queue import Queue
from worker.state.batch import Batch
from worker.state.store.store import CLOSED, Store
from worker.words.array import Words
from worker.words.word import Block, Word, move


@cython.cclass
class PaneStore(Store):
    """Waiting panes are sorted by when they are due, then by time.

    A pane is seen by some of the store's windows, and nearly always by all. No window sees two
    closed panes of one time, or two waiting ones that also count in the same rows: they merge.
    """

    for_good: bint  # of the pane that is being closed
    cold_notes: Words  # by id

    def __init__(self, items: Items, queues: list[Queue], notes: int) -> None:
        super().__init__(items, queues, notes)
        self.for_good, self.cold_notes = False, Words()

    @final
    @cython.cfunc
    def first_note(self, id: i64) -> Word:
        """An integer's word, or 0. It stays in memory, so a step can list its keys by it."""
        return self.cold_notes.at[id] if self.is_cold(id) else self.glance(id)[self.notes]

    @cython.cfunc
    def went_cold(self, id: i64, ring: Block) -> None:
        Store.went_cold(self, id, ring)
        if self.notes < self.first_item:
            self.cold_notes.extend(max(0, id + 1 - self.cold_notes.size))
            self.cold_notes.at[id] = ring[self.notes]

    @cython.cfunc
    def add(self, id: i64, block: Block, source: i64) -> None:
        ring, items = self.ring(id), self.items
        due, time = block[source + DUE], block[source + TIME]
        low, high = ring[CLOSED], ring[COUNT]
        middle = high - 1  # nearly always right at once
        while low < high:
            item = items.place(ring, middle)
            if ring[item + DUE] < due or (ring[item + DUE] == due and ring[item + TIME] <= time):
                low = middle + 1
            else:
                high = middle
            middle = (low + high) >> 1
        if self.memos:
            self.will_change_from(id, low, time)
        if low > ring[CLOSED] and self.is_twin(ring, items.place(ring, low - 1), block, source):
            items.merge(ring, items.place(ring, low - 1), block, source)
            return
        ring = self.insert_item(id, low, False)
        items.transfer(ring, items.place(ring, low), block, source)
        if low > ring[CLOSED] and items.time(ring, low - 1) == time:
            self.share_out(id, low, low, False)

    @final
    @cython.cfunc
    def will_change_from(self, id: i64, index: i64, time: i64) -> None:
        """For a new pane at that index, which may join the waiting ones of its time before it."""
        ring = self.ring(id)
        while index > ring[CLOSED] and self.items.time(ring, index - 1) == time:
            index -= 1
        self.will_change(id, index)

    @final
    @cython.cfunc
    def close(self, id: i64, end: i64, collapse_to: i64, for_good: bint) -> None:
        """Closes a key's panes that are due at `end`. Those from `collapse_to` on become one.

        Unless `for_good`, they may yet be joined by events that are on time.
        """
        items, ring = self.items, self.ring(id)
        while ring[CLOSED] < ring[COUNT]:
            closed = ring[CLOSED]
            item = items.place(ring, closed)
            if ring[item + DUE] > end:
                return
            time = ring[item + TIME] = min(ring[item + TIME], collapse_to)
            if not closed or items.time(ring, closed - 1) < time:
                if self.memos and id in self.memos:
                    self.seal_among_memos(id, closed, for_good)
                else:
                    items.seal(ring, item, for_good)
                self.close_next(ring)
            else:
                if self.memos:
                    self.will_change(id, items.first_from(ring, time, closed))
                items.seal(ring, item, False)
                self.for_good = for_good
                self.share_out(id, closed, items.first_from(ring, time + 1, closed), True)
                ring = self.ring(id)

    @final
    @cython.cfunc
    def seal_among_memos(self, id: i64, index: i64, for_good: bint) -> None:
        ring = self.ring(id)
        memo: KeyMemo
        for memo in self.memos[id].values():
            memo.sealing(ring, index, -1)
        self.items.seal(ring, self.items.place(ring, index), for_good)
        for memo in self.memos[id].values():
            memo.sealing(ring, index, 1)

    @final
    @cython.cfunc
    def reopen(self, id: i64, due: i64, windows: i64) -> list[Any]:
        """Of the waiting panes due then, makes each due at its first row, if that is earlier.

        Gives those rows' ends, each with its pane's time.
        """
        items, ring, moved = self.items, self.ring(id), Batch(self.items)
        self.will_change(id, ring[CLOSED])
        for index in range(ring[COUNT] - 1, ring[CLOSED] - 1, -1):
            item = items.place(ring, index)
            if ring[item + DUE] < due:
                break
            is_straggler = items.first_row(ring, item) < due and ring[item + WINDOWS] & windows
            if ring[item + DUE] == due and is_straggler:
                copy = moved.add(0, 0)
                items.transfer(moved.words.at, copy, ring, item)
                self.remove_item(ring, index)
        found = []
        for index in range(moved.keys.size - 1, -1, -1):
            words, item = moved.words.at, index * items.width
            words[item + DUE] = items.first_row(words, item)
            found.append((words[item + DUE], words[item + TIME]))
            self.add(id, words, item)
        return found

    @final
    @cython.cfunc
    def take_waiting(self, id: i64) -> Batch:
        items, ring, moved = self.items, self.ring(id), Batch(self.items)
        while ring[COUNT] > ring[CLOSED]:
            copy = moved.add(0, 0)
            items.transfer(moved.words.at, copy, ring, items.place(ring, ring[CLOSED]))
            self.remove_item(ring, ring[CLOSED])
        return moved

    @final
    @cython.cfunc
    def hide(self, id: i64, start: i64, end: i64, windows: i64) -> None:
        """Takes a key's panes of some times from some windows. All its panes must be waiting."""
        ring = self.ring(id)
        for index in range(ring[COUNT] - 1, -1, -1):
            item = self.items.place(ring, index)
            if start <= ring[item + TIME] < end:
                ring[item + WINDOWS] &= ~windows
                if not ring[item + WINDOWS]:
                    self.remove_item(ring, index)

    @final
    @cython.cfunc
    def is_twin(self, ring: Block, item: i64, block: Block, source: i64) -> bint:
        return (
            ring[item + TIME] == block[source + TIME]
            and ring[item + DUE] == block[source + DUE]
            and ring[item + WINDOWS] == block[source + WINDOWS]
            and self.items.first_row(ring, item) == self.items.first_row(block, source)
        )

    @final
    @cython.cfunc
    def share_out(self, id: i64, extra: i64, after: i64, closed: bint) -> None:
        """Merges the waiting pane at index `extra` into those of its time just before `after`."""
        items, ring = self.items, self.ring(id)
        source = items.place(ring, extra)
        time, due, windows = ring[source + TIME], ring[source + DUE], ring[source + WINDOWS]
        first_row = items.first_row(ring, source)
        for index in range(after - 1, (0 if closed else ring[CLOSED]) - 1, -1):
            item = items.place(ring, index)
            if ring[item + TIME] != time or not (closed or ring[item + DUE] == due):
                break
            if not closed and items.first_row(ring, item) != first_row:
                continue
            common = ring[item + WINDOWS] & windows
            if common and common != ring[item + WINDOWS]:
                ring[item + WINDOWS] &= ~common
                ring, extra = self.add_pane(id, index, index, common, closed), extra + 1
                items.merge(ring, items.place(ring, index), ring, items.place(ring, index + 1))
                after += 1
                if closed:
                    self.drop_caches(ring)
            if common:
                self.merge_pane(ring, index, extra, False)
                windows &= ~common
        if windows:
            ring, extra = self.add_pane(id, after, extra, windows, closed), extra + 1
            self.merge_pane(ring, after, extra, True)
        self.remove_item(ring, extra)

    @final
    @cython.cfunc
    def add_pane(self, id: i64, index: i64, like: i64, windows: i64, closed: bint) -> Block:
        """An empty one, with the time and rows of the pane that was at `like`, at or after it."""
        ring = self.insert_item(id, index, closed)
        item = self.items.place(ring, index)
        move(ring, item, ring, self.items.place(ring, like + 1), self.items.plain)
        ring[item + WINDOWS] = windows
        return ring

    @final
    @cython.cfunc
    def merge_pane(self, ring: Block, index: i64, extra: i64, is_new: bint) -> None:
        item, source = self.items.place(ring, index), self.items.place(ring, extra)
        if index < ring[CLOSED]:
            for queue in self.queues:
                queue.will_merge(ring, index, source, is_new)
            self.items.unseal(ring, item)
            self.items.unseal(ring, source)
        self.items.merge(ring, item, ring, source)
        if ring[source + DUE] < ring[item + DUE]:  # or after a restore, a revision would miss it
            self.items.set_rows(ring, item, ring[source + DUE], ring[source + DUE])
        if index < ring[CLOSED]:
            self.items.seal(ring, item, self.for_good)
