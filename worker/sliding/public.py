"""The public queues: the windows' own two algorithms, over any four functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final, final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Monoid
from worker.sliding.daba import SpreadStacks
from worker.sliding.items import COUNT, RING_WORDS, Items, Slot
from worker.sliding.queue import Queue
from worker.sliding.two_stack import Stacks
from worker.words.word import (
    Block,
    Word,
    boxed,
    free_block,
    let_go,
    new_block,
    put,
    share,
    value_of,
    word_of,
)

CACHE: Final = RING_WORDS


@cython.cfunc
def own_word(partial: Any) -> Word:
    """A partial may be None, and a text is kept as it is."""
    return word_of(partial) if type(partial) is int or type(partial) is float else boxed(partial)


@cython.cclass
class Functions(Monoid):
    empty_one: Any
    combine_two: Any

    def __init__(self, empty: Callable[[], Any], combine: Callable[[Any, Any], Any]) -> None:
        super().__init__("functions")
        self.empty_one, self.combine_two = empty, combine

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        if into[at]:
            put(into, at, own_word(self.combine_two(value_of(into[at]), value_of(other[source]))))
        else:
            into[at] = share(other[source])

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Word:
        return share(block[at]) if block[at] else own_word(self.empty_one())


@cython.cclass
class Sliding:
    _queue: Queue
    _ring: Block
    _unit: Any
    _finalize: Any
    _busy: bint  # so that a user's function, or another thread, can't move the words in use

    def __init__(
        self,
        empty: Callable[[], Any],
        unit: Callable[[Any], Any],
        combine: Callable[[Any, Any], Any],
        finalize: Callable[[Any], Any],
    ) -> None:
        """`combine` must be associative with `empty()` as its identity, and keep its arguments."""
        slots = [Slot("", Functions(empty, combine), "unit", [])]
        kind = SpreadStacks if isinstance(self, Daba) else Stacks
        queue: Queue = kind(Items(slots, "events", True), slots, CACHE, 0, 0)
        queue.items.lie_from(CACHE + 1)
        self._free()
        self._ring = new_block(CACHE + 1)
        self._unit, self._finalize, self._queue = unit, finalize, queue
        self._busy = False

    def __del__(self) -> None:
        self._free()

    @classmethod
    def of(cls, monoid: Any) -> Any:
        """A queue over an object with `empty`, `unit`, `combine` and `finalize` methods."""
        return cls(monoid.empty, monoid.unit, monoid.combine, monoid.finalize)

    def push(self, value: Any) -> None:
        """Adds a value as the newest."""
        unit = self._unit(value)
        items = self._begin()
        count = self._ring[COUNT]
        try:
            ring = self._ring = items.with_room(self._ring)
            item = items.insert(ring, count)
            ring[item + items.plain] = own_word(unit)
            self._queue.push_to(ring, 0, count + 1)
        except BaseException:
            self._queue.drop_cache(self._ring)
            if self._ring[COUNT] > count:
                items.remove(self._ring, count)
            raise
        finally:
            self._busy = False

    def pop(self) -> None:
        """Removes the oldest value."""
        items = self._begin()
        try:
            if not self._ring[COUNT]:
                raise IndexError("pop from an empty queue")
            self._queue.will_drop(self._ring, 1)
            items.remove(self._ring, 0)
            self._ring = items.trimmed(self._ring)
        except BaseException:
            self._queue.drop_cache(self._ring)
            raise
        finally:
            self._busy = False

    def eval(self) -> Any:
        """The result over all values, oldest first."""
        self._begin()
        try:
            self._queue.gather(self._ring, 0, 0, self._ring[COUNT])
            part = self._queue.parts[0]
            word = part.monoid.result(part.block, part.found)
            total = value_of(word)
            let_go(word)
        except BaseException:
            self._queue.drop_cache(self._ring)
            raise
        finally:
            self._queue.release()
            self._busy = False
        return self._finalize(total)

    def __len__(self) -> int:
        return 0 if self._queue is None else self._ring[COUNT]

    @final
    @cython.cfunc
    def _begin(self) -> Items:
        if self._busy:
            raise RuntimeError("the queue is in use: by its own functions, or by another thread")
        items = self._queue.items
        self._busy = True
        return items

    @final
    @cython.cfunc
    def _free(self) -> None:
        if (cython.compiled or hasattr(self, "_queue")) and self._queue is not None:
            items = self._begin()
            self._queue.drop_cache(self._ring)
            while self._ring[COUNT]:
                items.remove(self._ring, 0)
            free_block(self._ring)
            self._queue = None  # type: ignore[assignment]


@cython.cclass
class TwoStack(Sliding):
    """A sliding aggregate whose operations are amortised O(1)."""


@cython.cclass
class Daba(Sliding):
    """A sliding aggregate whose every single operation is O(1)."""
