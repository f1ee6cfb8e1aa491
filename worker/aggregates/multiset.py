"""Exact counts of each value: distinct values, and the most frequent ones."""

from __future__ import annotations

from heapq import heapify, heappop, heappush, nsmallest
from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Monoid, Slider, Stamp
from worker.aggregates.op import Op, Option
from worker.values import as_text


@cython.cclass
class Multiset(Monoid):
    """A partial is the text of a lone value, or a dict from text to count."""

    def __init__(self) -> None:
        super().__init__("multiset")
        self.small = False

    @cython.ccall
    def prepare(self, value: Any) -> Any:
        return value if type(value) is str else as_text(value)

    @cython.ccall
    def fold(self, partial: Any, prepared: Any, at: Stamp) -> Any:
        return self.merge(partial, prepared)

    @cython.ccall
    def merge(self, partial: Any, other: Any) -> Any:
        if other is None:
            return partial
        if partial is None:
            return other if type(other) is str else dict(other)
        counts = self.counts(partial)
        if type(other) is str:
            counts[other] = counts.get(other, 0) + 1
        else:
            for text, count in self.counts(other).items():
                counts[text] = counts.get(text, 0) + count
        return counts

    @cython.ccall
    def join(self, a: Any, b: Any) -> Any:
        return self.merge(self.merge(None, a), b)

    @cython.ccall
    def slider(self) -> Slider | None:
        return Ranking()

    @cython.ccall
    def decode(self, data: Any) -> Any:
        if type(data) is not str:
            self.require(type(data) is dict)
            for text, count in data.items():
                self.require(type(text) is str and type(count) is int and count > 0)
        return data

    @cython.cfunc
    def counts(self, partial: Any) -> dict[Any, Any]:
        if type(partial) is dict:
            return partial
        if type(partial) is Ranking:
            ranking: Ranking = partial
            return ranking.counts
        return {} if partial is None else {partial: 1}


@cython.final
@cython.cclass
class Ranking(Slider):
    """A window's counts, with a heap that finds the top few without reading them all."""

    counts: dict[Any, Any]
    # Holds (-count, text) for every current count, among outdated ones. None until it is needed.
    heap: list[Any] | None

    def __init__(self) -> None:
        self.counts = {}
        self.heap = None

    @cython.ccall
    def push(self, partial: Any) -> None:
        self.add_partial(partial, 1)

    @cython.ccall
    def pop(self, partial: Any) -> None:
        self.add_partial(partial, -1)

    @cython.ccall
    def total(self) -> Any:
        return self

    def top(self, k: int) -> list[tuple[int, str]]:
        if self.heap is None:
            self.heap = [(-count, text) for text, count in self.counts.items()]
            heapify(self.heap)
        best: list[tuple[int, str]] = []
        while self.heap and len(best) < k:
            entry = heappop(self.heap)
            repeated = best and best[len(best) - 1] == entry
            if self.counts.get(entry[1]) == -entry[0] and not repeated:
                best.append(entry)
        for entry in best:
            heappush(self.heap, entry)
        return best

    @cython.cfunc
    def add_partial(self, partial: Any, sign: i64) -> None:
        if type(partial) is str:
            self.add(partial, sign)
        elif partial is not None:
            for text, count in partial.items():
                self.add(text, sign * count)

    @cython.cfunc
    def add(self, text: Any, change: Any) -> None:
        count = self.counts.get(text, 0) + change
        if count:
            self.counts[text] = count
        else:
            del self.counts[text]
        if self.heap is not None:
            if len(self.heap) > 2 * len(self.counts) + 16:
                self.heap = None
            elif count:
                heappush(self.heap, (-count, text))


@cython.final
@cython.cclass
class ExactDistinct(Multiset):
    @cython.ccall
    def finalize(self, partial: Any) -> Any:
        return len(self.counts(partial))


@cython.final
@cython.cclass
class TopK(Multiset):
    k: Any

    def __init__(self, k: int) -> None:
        if k < 1:
            raise ValueError("k must be at least 1")
        super().__init__()
        self.k = k

    @cython.ccall
    def finalize(self, partial: Any) -> Any:
        if type(partial) is Ranking:
            best = partial.top(self.k)
        else:
            best = nsmallest(self.k, [(-n, text) for text, n in self.counts(partial).items()])
        return [{"value": text, "count": -negated} for negated, text in best]


TOP_K = Op(
    TopK,
    "The most frequent values with their counts, exactly; ties by value.",
    "top_k",
    options={"k": Option(int, "How many values.", None, 1)},
)
