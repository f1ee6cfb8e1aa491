"""What every aggregate is: a monoid whose partials are a few words, changed in place."""

from __future__ import annotations

from math import inf
from typing import Any, Final, final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.errors import StateError
from worker.base.values import as_number
from worker.words.array import Words
from worker.words.word import Block, put, value_of, word_of

LATEST_TIME: Final = 2**58
MOST_EVENTS: Final = 2**53  # a stored count is below this, so that adding counts can't overflow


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
class Monoid:
    """A partial is `width()` value words, from `at` on in a block. It is empty if the first is.

    A subclass gives `merge` and `from_data`, and whatever else differs from the defaults. With a
    width of one, an event's prepared value is itself a partial, unless it says otherwise.
    """

    # Names the partial in stored state. Monoids with one identity share their partials.
    identity: tuple[Any, ...]
    prepares: tuple[Any, ...]  # monoids with the same give the same from `prepare`
    commutative: bint
    small: bint  # False if a partial grows with its values
    subtracts: bint  # whether it has `leave`, which must be exact. If not, the two stacks run it.
    is_numeric: bint  # whether it reads its values as numbers
    value_is_partial: bint  # with a width of one
    reads_values: bint  # whether it has `result_of`
    lookback: i64  # if not 0, it has `result_after`, and needs its values in order
    drifts: bint  # whether that result changes with the row's bounds, over the same values

    def __init__(self, *identity: Any) -> None:
        self.identity = self.prepares = identity
        self.commutative = self.small = self.value_is_partial = True
        self.subtracts, self.is_numeric, self.lookback = False, False, 0
        self.drifts = False
        self.reads_values = False

    # The public four. Their partials are the stored form, which is checked whenever it is read.

    def empty(self) -> Any:
        return None

    def unit(self, value: Any) -> Any:
        return self.unit_at(value, 0)

    def unit_at(self, value: Any, time: int) -> Any:
        stamp = Stamp()
        stamp.time = time
        prepared = None if value is None else self.prepare(value)
        if prepared is None:
            return None
        words = Words(self.width() + 2, True)
        for index in range(self.arity()):
            words.at[index] = word_of(prepared[index] if self.arity() > 1 else prepared)
        self.fold(words.at, 2, words.at, 0, stamp)
        return self.save(words.at, 2)

    def combine(self, a: Any, b: Any) -> Any:
        if a is None or b is None:
            return b if a is None else a
        words = Words(2 * self.width(), True)
        self.load(a, words.at, 0)
        self.load(b, words.at, self.width())
        self.merge(words.at, 0, words.at, self.width())
        self.seal(words.at, 0, True)
        return self.save(words.at, 0)

    def finalize(self, partial: Any) -> Any:
        words = Words(self.width(), True)
        self.load(partial, words.at, 0)
        return self.result(words.at, 0)

    @cython.cfunc
    def width(self) -> i64:
        return 1

    @cython.cfunc
    def arity(self) -> i64:
        """How many words a prepared value takes: 1, or 2 for a pair."""
        return 1

    @cython.cfunc
    def prepare(self, value: Any) -> Any:
        """The work on a value that all windows share. None skips it; `Unusable` reports it."""
        return value

    @cython.cfunc
    def finite(self, value: Any) -> bint:
        """False for the values that `nan: skip` ignores."""
        return not isinstance(value, float) or value - value == 0

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        """Adds one prepared value."""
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
    def unseal(self, into: Block, at: i64, time: i64) -> None:
        """Hears that the pane of that time is about to join another, which may be open."""

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Any:
        return value_of(block[at])

    @cython.cfunc
    def result_of(self, values: Block, count: i64) -> Any:
        """What `result` would give for a few prepared values, each later than the one before.

        It needs no partial, and so suits those whose partials are costly to build for one row.
        """
        raise NotImplementedError

    # For those that look back.

    @cython.cfunc
    def result_after(self, block: Block, at: i64, earlier: Any, start: i64, end: i64) -> Any:
        """Over a row's bounds. `earlier` is the partial of what came just before it, or None."""
        raise NotImplementedError

    @cython.cfunc
    def last_time(self, partial: Any) -> i64:
        raise NotImplementedError

    @cython.cfunc
    def first_unmeasured(self, block: Block, at: i64, start: i64) -> i64:
        """The time of the partial's first value, if the result needs one before it; or NEVER."""
        raise NotImplementedError

    # For those that subtract. A running total starts empty, and `result` reads it as a partial.

    @cython.cfunc
    def enter(self, total: Block, at: i64, other: Block, source: i64) -> None:
        self.merge(total, at, other, source)

    @cython.cfunc
    def leave(self, total: Block, at: i64, other: Block, source: i64) -> None:
        raise NotImplementedError

    @cython.cfunc
    def move_value(self, total: Block, at: i64, values: Block, source: i64, sign: i64) -> None:
        """Has one event's prepared value enter, or leave."""
        if sign > 0:
            self.enter(total, at, values, source)
        else:
            self.leave(total, at, values, source)

    @cython.cfunc
    def grow(self, total: Block, at: i64, block: Block, old: i64, extra: i64) -> None:
        """Hears that the partial `extra` is about to be merged into `old`, which has entered."""
        self.enter(total, at, block, extra)

    # Storing.

    @cython.cfunc
    def to_data(self, block: Block, at: i64) -> Any:
        """A partial that is not empty, as MessagePack data."""
        if self.width() == 1:
            return value_of(block[at])
        return [value_of(block[at + index]) for index in range(self.width())]

    @cython.cfunc
    def from_data(self, data: Any) -> Any:
        """The value of the first word, or a list for several. It checks all that is relied on."""
        raise NotImplementedError

    @cython.cfunc
    def checked_value(self, data: Any, index: i64) -> Any:
        """One word of a stored event's prepared value."""
        return self.from_data(data) if self.stores_values() else self.number(data)

    @final
    @cython.cfunc
    def stores_values(self) -> bint:
        """Whether an event's prepared value is stored as a partial is."""
        return self.value_is_partial and self.width() == 1

    @final
    @cython.cfunc
    def save(self, block: Block, at: i64) -> Any:
        return self.to_data(block, at) if block[at] else None

    @final
    @cython.cfunc
    def load(self, data: Any, into: Block, at: i64) -> None:
        if data is None:
            return
        values = self.from_data(data)
        if type(values) is not list or self.width() == 1:
            put(into, at, word_of(values))
            return
        for index in range(self.width()):
            put(into, at + index, 0 if values[index] is None else word_of(values[index]))

    @final
    @cython.cfunc
    def require(self, sound: bint) -> None:
        if not sound:
            raise StateError(f"a {self.identity[0]} partial is damaged")

    @final
    @cython.cfunc
    def number(self, data: Any) -> Any:
        self.require(type(data) is int or type(data) is float)
        return data

    @final
    @cython.cfunc
    def time(self, data: Any) -> Any:
        self.require(type(data) is int and -LATEST_TIME < data < LATEST_TIME)
        return data

    @final
    @cython.cfunc
    def real(self, number: Any) -> float:
        """As a float, where an integer too large for one is infinite."""
        try:
            return float(number)
        except OverflowError:
            return inf if number > 0 else -inf

    @final
    @cython.cfunc
    def count(self, data: Any) -> Any:
        self.require(type(data) is int)
        count: i64 = data
        self.require(0 < count < MOST_EVENTS)
        return data


@cython.cclass
class Numeric(Monoid):
    """A monoid over numbers, which may come as text or booleans."""

    def __init__(self, *identity: Any) -> None:
        super().__init__(*identity)
        self.prepares, self.is_numeric = ("number",), True

    @cython.cfunc
    def prepare(self, value: Any) -> Any:
        return value if type(value) is int or type(value) is float else as_number(value)

    @cython.cfunc
    def finite(self, value: Any) -> bint:
        return Monoid.finite(self, Numeric.prepare(self, value))
