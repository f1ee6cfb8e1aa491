"""Exact counts of each value: distinct values, and the most frequent ones."""

from __future__ import annotations

from heapq import heapify, heappop, heappush
from typing import Any, Final, final

import cython
from cython import longlong as i64

from worker.aggregates.op import Op, Option
from worker.aggregates.stored import is_count, require
from worker.aggregates.subtracting import Sketch
from worker.words.array import Words
from worker.words.index import Index
from worker.words.packer import Packer
from worker.words.repeats import Repeats
from worker.words.texts import spelled
from worker.words.unpacker import Unpacker
from worker.words.word import (
    Block,
    Word,
    int_word,
    is_int,
    is_same_text,
    is_text,
    put,
    share,
    value_of,
    word_of,
)

COUNT: Final = 1  # in a tally's entry, after the text


@cython.final
@cython.no_gc
@cython.cclass
class Tally(Index):
    """How often each text occurs, with a heap that finds the top few without reading them all."""

    # Holds (-count, text) for every current count, among outdated ones. None until it is needed.
    heap: list[Any] | None

    def __init__(self) -> None:
        Index.__init__(self)
        self.heap = None

    @cython.cfunc
    def count_of(self, id: i64) -> i64:
        return self.entries.at[id * self.width + COUNT]

    @cython.cfunc
    def add_partial(self, partial: Word, sign: i64) -> None:
        other = tally_in(partial)
        if other is None:
            self.change(partial, sign)
            return
        for id in range(other.ids):
            if other.key(id):
                self.change(other.key(id), sign * other.count_of(id))

    @cython.cfunc
    def change(self, text: Word, by: i64) -> None:
        id = self.find_or_add(text)
        count = self.entries.at[id * self.width + COUNT] = self.count_of(id) + by
        if self.heap is not None:
            if len(self.heap) > 2 * self.used + 16:
                self.heap = None
            elif count:
                heappush(self.heap, (-count, value_of(text)))
        if not count:
            self.remove(id)

    @cython.cfunc
    def counts(self) -> dict[Any, Any]:
        return {value_of(self.key(id)): self.count_of(id) for id in range(self.ids) if self.key(id)}

    @cython.cfunc
    def top(self, k: Any) -> list[Any]:
        if self.heap is None:
            self.heap = [(-count, text) for text, count in self.counts().items()]
            heapify(self.heap)
        best: list[Any] = []
        while self.heap and len(best) < k:
            entry = heappop(self.heap)
            repeated = best and best[len(best) - 1] == entry
            id = self.find_text(entry[1])
            if id >= 0 and self.count_of(id) == -entry[0] and not repeated:
                best.append(entry)
        for entry in best:
            heappush(self.heap, entry)
        return best


@cython.cfunc
def tally_in(partial: Word) -> Tally | None:
    held = None if is_text(partial) else value_of(partial)
    return held if type(held) is Tally else None


@cython.cclass
class Multiset(Sketch):
    """A partial is the text of a lone value, or a Tally."""

    repeats: Repeats  # for the events of every partition

    def __init__(self) -> None:
        super().__init__("multiset")
        self.repeats = Repeats()

    @cython.cfunc
    def prepare(self, value: Word) -> Word:
        return spelled(value)

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        if not into[at] and tally_in(other[source]) is None:
            into[at] = share(other[source])
        else:
            self.tally(into, at).add_partial(other[source], 1)

    @cython.cfunc
    def leave(self, total: Block, at: i64, other: Block, source: i64) -> None:
        self.tally(total, at).add_partial(other[source], -1)

    @cython.cfunc
    def write(self, block: Block, at: i64, out: Packer) -> None:
        tally = tally_in(block[at])
        if tally is None:
            out.word(block[at])
            return
        out.map(tally.used)
        for id in range(tally.ids):
            if tally.key(id):
                out.word(tally.key(id))
                out.integer(tally.count_of(id))

    @cython.cfunc
    def read(self, into: Block, at: i64, source: Unpacker) -> None:
        if not source.has_map():
            self.read_value(into, at, source)
            return
        tally, text = self.tally(into, at), Words(1, True)
        for _ in range(source.map()):
            self.read_value(text.at, 0, source)
            count = source.integer()
            require(is_count(int_word(count)))
            tally.change(text.at[0], count)

    @cython.cfunc
    def read_value(self, into: Block, at: i64, source: Unpacker) -> None:
        put(into, at, source.word())
        require(is_text(into[at]) or type(value_of(into[at])) is str)

    @final
    @cython.cfunc
    def tally(self, block: Block, at: i64) -> Tally:
        """The partial, made a Tally where it lies."""
        tally = tally_in(block[at])
        if tally is None:
            tally = Tally()
            if block[at]:
                tally.change(block[at], 1)
            put(block, at, word_of(tally))
        return tally


@cython.cclass
class ExactDistinct(Multiset):
    @final
    @cython.cfunc
    def total_of_few(self, values: Block, count: i64) -> Word:
        """Stands in for the partial of a few values, which would cost more than all their row."""
        distinct = count
        for index in range(count):
            for earlier in range(index):
                if is_same_text(values[earlier], values[index]):
                    distinct -= 1
                    break
        return int_word(distinct)

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Word:
        if is_int(block[at]):
            return block[at]
        tally = tally_in(block[at])
        return int_word((1 if block[at] else 0) if tally is None else tally.used)


@cython.cclass
class TopK(Multiset):
    k: Any

    def __init__(self, k: int) -> None:
        if k < 1:
            raise ValueError("k must be at least 1")
        super().__init__()
        self.k = k

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Word:
        tally = tally_in(block[at])
        if tally is None:
            return word_of([{"value": value_of(block[at]), "count": 1}] if block[at] else [])
        return word_of([{"value": text, "count": -negated} for negated, text in tally.top(self.k)])


TOP_K = Op(
    TopK,
    "The most frequent values with their counts, exactly; ties by value.",
    "top_k",
    options={"k": Option(int, "How many values.", None, 1)},
)
