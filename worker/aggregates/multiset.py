"""Exact counts of each value: distinct values, and the most frequent ones."""

from __future__ import annotations

from heapq import heapify, heappop, heappush
from typing import Any, final

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Monoid
from worker.aggregates.op import Op, Option
from worker.base.values import as_text
from worker.words.word import Block, is_same_text, put, share, value_of, word_of


@cython.final
@cython.no_gc
@cython.cclass
class Tally:
    """How often each text occurs, with a heap that finds the top few without reading them all."""

    counts: dict[Any, Any]
    # Holds (-count, text) for every current count, among outdated ones. None until it is needed.
    heap: list[Any] | None

    def __init__(self) -> None:
        self.counts, self.heap = {}, None

    @cython.cfunc
    def add(self, partial: Any, sign: i64) -> None:
        if type(partial) is str:
            self.change(partial, sign)
            return
        other: Tally = partial
        if not self.counts and sign > 0:
            self.counts, self.heap = other.counts.copy(), None
        else:
            for text, count in other.counts.items():
                self.change(text, sign * count)

    @cython.cfunc
    def change(self, text: Any, by: Any) -> None:
        count = self.counts.get(text, 0) + by
        if count:
            self.counts[text] = count
        else:
            del self.counts[text]
        if self.heap is not None:
            if len(self.heap) > 2 * len(self.counts) + 16:
                self.heap = None
            elif count:
                heappush(self.heap, (-count, text))

    @cython.cfunc
    def top(self, k: Any) -> list[Any]:
        if self.heap is None:
            self.heap = [(-count, text) for text, count in self.counts.items()]
            heapify(self.heap)
        best: list[Any] = []
        while self.heap and len(best) < k:
            entry = heappop(self.heap)
            repeated = best and best[len(best) - 1] == entry
            if self.counts.get(entry[1]) == -entry[0] and not repeated:
                best.append(entry)
        for entry in best:
            heappush(self.heap, entry)
        return best


@cython.cclass
class Multiset(Monoid):
    """A partial is the text of a lone value, or a Tally."""

    def __init__(self) -> None:
        super().__init__("multiset")
        self.small, self.subtracts = False, True

    @cython.cfunc
    def prepare(self, value: Any) -> Any:
        return value if type(value) is str else as_text(value)

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        partial = value_of(other[source])
        if not into[at] and type(partial) is str:
            into[at] = share(other[source])
        else:
            self.tally(into, at).add(partial, 1)

    @cython.cfunc
    def leave(self, total: Block, at: i64, other: Block, source: i64) -> None:
        self.tally(total, at).add(value_of(other[source]), -1)

    @cython.cfunc
    def to_data(self, block: Block, at: i64) -> Any:
        partial = value_of(block[at])
        return partial if type(partial) is str else self.as_tally(partial).counts

    @cython.cfunc
    def from_data(self, data: Any) -> Any:
        if type(data) is str:
            return data
        self.require(type(data) is dict)
        tally = self.as_tally(None)
        tally.counts = data.copy()
        for text, count in tally.counts.items():
            self.require(type(text) is str and type(count) is int and count > 0)
        return tally

    @final
    @cython.cfunc
    def as_tally(self, partial: Any) -> Tally:
        if type(partial) is Tally:
            return partial
        tally: Tally = Tally.__new__(Tally)
        tally.counts, tally.heap = {} if partial is None else {partial: 1}, None
        return tally

    @final
    @cython.cfunc
    def tally(self, block: Block, at: i64) -> Tally:
        """The partial, made a Tally where it lies."""
        tally = self.as_tally(value_of(block[at]))
        put(block, at, word_of(tally))
        return tally


@cython.cclass
class ExactDistinct(Multiset):
    def __init__(self) -> None:
        super().__init__()
        self.reads_values = True

    @cython.cfunc
    def result_of(self, values: Block, count: i64) -> Any:
        distinct = count
        for index in range(count):
            for earlier in range(index):
                if is_same_text(values[earlier], values[index]):
                    distinct -= 1
                    break
        return distinct

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Any:
        return len(self.as_tally(value_of(block[at])).counts)


@cython.cclass
class TopK(Multiset):
    k: Any

    def __init__(self, k: int) -> None:
        if k < 1:
            raise ValueError("k must be at least 1")
        super().__init__()
        self.k = k

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Any:
        best = self.as_tally(value_of(block[at])).top(self.k)
        return [{"value": text, "count": -negated} for negated, text in best]


TOP_K = Op(
    TopK,
    "The most frequent values with their counts, exactly; ties by value.",
    "top_k",
    options={"k": Option(int, "How many values.", None, 1)},
)
