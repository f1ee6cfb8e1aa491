# cython: nonecheck=False
"""The ids that `dedupe` has taken. To a checkpoint they are a window that writes no rows."""

from __future__ import annotations

from typing import Any, Final, final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.time_bounds import NEVER
from worker.sliding.items import ARRIVAL, COUNT, TIME, Items
from worker.sliding.queue import Queue
from worker.state.batch import Batch
from worker.state.log.log import Journal
from worker.state.store.store import Store
from worker.windows.agenda import Agenda
from worker.windows.time.bounds import Bounds
from worker.windows.view import View
from worker.windows.window import WindowSet
from worker.words.array import Words, held
from worker.words.json_text import JsonText
from worker.words.word import Word, int_word, is_text, put, text_bytes, text_size, value_of

MOST_UNSAVED: Final = 4096


@cython.cclass
class RememberedIds(WindowSet):
    """An id is a key of the store. Its one item's time is the watermark that forgets it."""

    expiry: Agenda  # one entry for each id, at that time or an earlier one that it had
    unsaved: Batch
    spelling: JsonText
    made: Words  # the last name
    spare_word: Words

    def __init__(self, view: View) -> None:
        super().__init__([view], Items([], "events", True))
        self.expiry, self.unsaved = Agenda(2), Batch(self.store.items)
        self.spelling, self.made, self.spare_word = JsonText(), Words(1, True), Words(1)

    def new_store(self, items: Items, queues: list[Queue]) -> Store:
        return Store(items, queues, 0)

    @final
    @cython.cfunc
    def name_of(self, key: Word, id: Word) -> Word:
        """Lent: the key's length in characters, a colon, the key and the id."""
        if not (is_text(key) and is_text(id)):
            self.made.fill([f"{len(value_of(key))}:{value_of(key)}{value_of(id)}"])
            return self.made.at[0]
        data = text_bytes(key, self.spare_word.at)
        length: i64 = 0
        for at in range(text_size(key)):
            length += data[at] & 0xC0 != 0x80
        self.spelling.add(int_word(length))
        self.spelling.add_byte(ord(":"))
        self.spelling.copy_word(key)
        self.spelling.copy_word(id)
        put(self.made.at, 0, self.spelling.take_word())
        return self.made.at[0]

    @final
    @cython.cfunc
    def knows(self, name: Word, watermark: i64) -> bint:
        id = self.store.find(name)
        return id >= 0 and watermark < self.store.items.time(self.store.ring(id), 0)

    @final
    @cython.cfunc
    def keep(self, name: Word, until: i64) -> None:
        self.keep_with(name, until, 0)

    @final
    @cython.cfunc
    def keep_with(self, name: Word, until: i64, number: i64) -> None:
        """Of two numbers with one time, the greater stays."""
        item = self.unsaved.add(name, 1)
        self.unsaved.words.at[item + TIME], self.unsaved.words.at[item + ARRIVAL] = until, number
        self.add(self.store.find_or_add(name), self.unsaved, self.unsaved.keys.size - 1)
        if self.unsaved.keys.size >= MOST_UNSAVED:
            self.save()

    def keep_all(self, names: list[str], until: int) -> None:
        for name in names:
            own = held(name)
            if not self.knows(own.at[0], until - 1):
                self.keep(own.at[0], until)

    def time_of(self, name: str) -> int:
        id = self.store.index.find_text(name)
        return NEVER if id < 0 else self.store.items.time(self.store.ring(id), 0)

    @cython.cfunc
    def add(self, id: i64, batch: Batch, index: i64) -> None:
        items, ring = self.store.items, self.store.ring(id)
        words, source = batch.words.at, index * items.width
        until, number, is_new = words[source + TIME], words[source + ARRIVAL], not ring[COUNT]
        if is_new:
            ring = self.store.insert_item(id, 0, True)
            self.schedule(id, until)
        item = items.place(ring, 0)
        if is_new or (until - ring[item + TIME] or number - ring[item + ARRIVAL]) > 0:
            ring[item + TIME], ring[item + ARRIVAL] = until, number

    def is_due(self, bounds: Bounds) -> bool:
        return self.store.count > 0 and self.expiry.first_time <= self.reached(bounds)

    def advance(self, bounds: Bounds, limit: int) -> int:
        reached: i64 = self.reached(bounds)
        most: i64 = limit
        work: i64 = 0
        while work < most and self.store.count and self.expiry.first_time <= reached:
            id = self.expiry.pop()
            until = self.store.items.time(self.store.ring(id), 0)
            if until <= reached:
                self.store.forget(id)
            else:
                self.schedule(id, until)
            work += 1
        self.done = max(self.done, reached)
        return work

    @final
    @cython.cfunc
    def schedule(self, id: i64, time: i64) -> None:
        self.expiry.entry.at[0], self.expiry.entry.at[1] = time, id
        self.expiry.push()

    # Storing. An id that is stored twice keeps the later time, so a snapshot drops nothing.

    def save(self) -> None:
        self.record(self.unsaved)
        self.unsaved = Batch(self.store.items)

    def take_journal(self) -> Journal:
        self.save()
        return WindowSet.take_journal(self)

    @cython.cfunc
    def horizon(self, time: i64) -> i64:
        return time

    def progress(self, view: View) -> list[Any]:
        return [self.done]

    def resume(self, progress: dict[View, list[Any]]) -> None:
        (self.done,) = progress[self.views[0]]

    def load(self, kind: str, data: bytes, slots: list[str], heirs: list[int]) -> None:
        batch: Batch = self.read(data, slots, heirs)
        for index in range(batch.keys.size):
            if batch.words.at[index * batch.items.width + TIME] > self.done:
                self.add(self.store.find_or_add(batch.keys.at[index]), batch, index)

    @cython.cfunc
    def settle_key(self, id: i64) -> None:
        """Loading has scheduled it."""
