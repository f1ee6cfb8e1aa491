"""What every aggregate is: a monoid whose partials are a few words, changed in place."""

from __future__ import annotations

from math import inf
from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.stored import Stored
from worker.base.values import as_number
from worker.words.array import Words
from worker.words.packer import Packer
from worker.words.unpacker import Unpacker
from worker.words.word import Block, Word, is_float, is_int, put, real_of, share, value_of


@cython.final
@cython.no_gc
@cython.cclass
class Stamp:
    """An event's place in the order of time, then arrival."""

    time: i64
    origin: i64  # ranks the source's topic and partition
    arrival: i64  # rises with the offset
    behind: bint  # its pane had closed when it came
    is_stale: bint  # likewise, even if it has been moved to a later time
    is_future: bint  # past time.max_ahead, so that only windows that are `at_once` take it
    in_order: bint  # whatever is folded after it will be later
    watermark: i64  # of its partition, just before it
    ceiling: i64  # the earlier of its record's timestamp and the wall clock

    def __init__(self) -> None:
        self.time = self.origin = self.arrival = self.watermark = self.ceiling = 0
        self.behind = self.is_stale = self.is_future = False
        self.in_order = True


@cython.cclass
class Monoid(Stored):
    """A partial is `width` value words, from `at` on in a block. It is empty if the first is.

    An aggregate gives `merge` and `is_sound`, and whatever else differs from the defaults.
    """

    # Monoids with the same share a prepared value. A numeric one that has a `prepare` must set it.
    prepares: tuple[Any, ...]
    arity: i64  # the words of a prepared value: 1, or 2 for a prepared `by` and then the value
    commutative: bint

    def __init__(self, *identity: Any, width: int = 1, is_numeric: bool = False) -> None:
        self.identity, self.width, self.is_numeric = identity, width, is_numeric
        self.prepares = ("number",) if is_numeric else identity
        self.arity, self.commutative = 1, True

    @cython.cfunc
    def prepare(self, value: Word) -> Word:
        """Makes the word that all windows fold. Empty skips the value; `Unusable` reports it."""
        return share(value)

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        """Adds one prepared value. By default, that is itself a partial, of one word."""
        if self.width > 1:
            raise NotImplementedError("a partial of several words needs a `fold` of its own")
        self.merge(into, at, values, source)

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        """Adds a newer partial, which is not empty, and shares nothing with it that can change."""
        raise NotImplementedError

    @cython.cfunc
    def seal(self, into: Block, at: i64, for_good: bint) -> None:
        """Hears that a pane has closed, and so will seldom change again.

        Unless `for_good`, more values may come that belong among its own.
        """

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Word:
        """Makes the word that a row shows. The partial may be empty."""
        return share(block[at])

    # The Python API, which follows from those. Its partials are the stored bytes.

    def empty(self) -> Any:
        return None

    def unit(self, value: Any) -> Any:
        return self.unit_at(value, 0)

    def unit_at(self, value: Any, time: int) -> Any:
        stamp, words = Stamp(), self.room(2)
        stamp.time = time
        if value is not None and self.arity == 2:
            words.fill([as_number(value[1]), value[0]])
        else:
            words.fill([as_number(value) if self.is_numeric else value])
        if words.at[0] and words.at[self.arity - 1]:
            put(words.at, 0, self.prepare(words.at[0]))
            if words.at[0]:
                self.fold(words.at, 2, words.at, 0, stamp)
        return self.as_bytes(words.at, 2)

    def combine(self, a: Any, b: Any) -> Any:
        if a is None or b is None:
            return b if a is None else a
        words = self.room(self.width)
        self.load(a, words.at, 0)
        self.load(b, words.at, self.width)
        self.merge(words.at, 0, words.at, self.width)
        self.seal(words.at, 0, True)
        return self.as_bytes(words.at, 0)

    def finalize(self, partial: Any) -> Any:
        words = self.room(1)
        self.load(partial, words.at, 1)
        put(words.at, 0, self.result(words.at, 1))
        return value_of(words.at[0])

    @final
    @cython.cfunc
    def room(self, before: i64) -> Words:
        """For a partial, after so many other words."""
        if self.width < 1:
            raise TypeError("the aggregate's __init__ has not run")
        return Words(before + self.width, True)

    @final
    @cython.cfunc
    def as_bytes(self, block: Block, at: i64) -> bytes | None:
        if not block[at]:
            return None
        out = Packer()
        self.write(block, at, out)
        return out.take()

    @final
    @cython.cfunc
    def load(self, partial: bytes | None, into: Block, at: i64) -> None:
        if partial is not None:
            self.read(into, at, Unpacker(partial))


@cython.cfunc
def as_real(number: Word) -> float:
    """As a float, where an integer too large for one is infinite."""
    return real_of(number) if is_int(number) or is_float(number) else big_as_real(value_of(number))


@cython.cfunc
def big_as_real(number: Any) -> float:
    """The same, for an object."""
    try:
        return float(number)
    except OverflowError:
        return inf if number > 0 else -inf
