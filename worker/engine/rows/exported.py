# cython: nonecheck=False
"""One window's newest values for each key, for `export`, since they were last taken."""

from __future__ import annotations

import cython
from cython import longlong as i64

from worker.engine.messages import Exports
from worker.words.array import Words
from worker.words.index import Index
from worker.words.word import Block, Word, put, share, value_of


@cython.final
@cython.cclass
class Exported:
    positions: Words  # in a row
    newest: Index  # after the key come its values, and last the watermark at which they go

    def __init__(self, positions: list[int]) -> None:
        self.positions = Words()
        for position in positions:
            self.positions.append(position)
        self.newest = Index(len(positions) + 2, len(positions) + 1)

    @cython.cfunc
    def note(self, key: Word, row: Block, expires: i64) -> None:
        at = self.newest.width * self.newest.find_or_add(key)
        entries = self.newest.entries.at
        for index in range(self.positions.size):
            put(entries, at + 1 + index, share(row[self.positions.at[index]]))
        entries[at + self.newest.values] = expires

    def take(self, window: str) -> Exports:
        taken, exports = self.newest, {}
        self.newest = Index(taken.width, taken.values)
        for id in range(taken.ids):
            at, entries = id * taken.width, taken.entries.at
            values = [value_of(entries[at + 1 + index]) for index in range(self.positions.size)]
            exports[window, value_of(taken.key(id))] = entries[at + taken.values], tuple(values)
        return exports
