"""What every aggregate is: a monoid, with the extra operations that let windows run it cheaply."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.errors import StateError
from worker.values import as_number


@cython.final
@cython.cclass
class Stamp:
    """An event's place in the order of time, then arrival."""

    time: i64
    origin: i64  # ranks the source's topic and partition
    arrival: i64  # rises with the offset
    behind: bint  # its pane had closed when it came

    def __init__(self) -> None:
        self.time = self.origin = self.arrival = 0
        self.behind = False


@cython.cclass
class Slider:
    """The total of a queue of partials, kept up to date as they come and go.

    The queue's owner keeps the partials and passes them back, so a slider need not.
    """

    @cython.ccall
    def push(self, partial: Any) -> None:
        raise NotImplementedError

    @cython.ccall
    def pop(self, partial: Any) -> None:
        """Removes the oldest partial, which is `partial`."""
        raise NotImplementedError

    @cython.ccall
    def total(self) -> Any:
        """Something that `finalize` reads as the combination of all partials. It is only lent."""
        raise NotImplementedError

    # The two defaults below suit a slider that can add and remove in any order.

    @cython.ccall
    def insert(self, index: i64, partial: Any) -> None:
        """Adds a partial with `index` older ones before it."""
        self.push(partial)

    @cython.ccall
    def amend(self, index: i64, old: Any, extra: Any, new: Any) -> None:
        """Replaces the partial `old` at `index` by `new`, which is `combine(old, extra)`."""
        self.push(extra)


@cython.cclass
class Monoid:
    """`empty`, `unit`, `combine` and `finalize`, where the empty partial is None.

    A subclass gives `join`, and `prepare`, `fold`, `finalize`, `encode` and `decode` where the
    value, the partial, the result and the stored form differ. A partial is open while its one owner
    grows it by `fold` and `merge`. After `seal` it may be shared, and never changes.
    """

    # Names the partial in stored state. Monoids with one identity share their partials.
    identity: tuple[Any, ...]
    commutative: bint
    small: bint  # False if a partial grows with its values
    takes_numbers: bint  # a promise that `prepare` changes no int or float, which saves the call
    integral: bint  # whether it has `join_integers`

    def __init__(self, *identity: Any) -> None:
        self.identity = identity
        self.commutative = self.small = True
        self.takes_numbers = self.integral = False

    @cython.ccall
    def empty(self) -> Any:
        return None

    def unit(self, value: Any) -> Any:
        prepared = None if value is None else self.prepare(value)
        return None if prepared is None else self.seal(self.fold(None, prepared, Stamp()))

    @cython.ccall
    def combine(self, a: Any, b: Any) -> Any:
        if a is None:
            return b
        return a if b is None else self.join(a, b)

    @cython.ccall
    def finalize(self, partial: Any) -> Any:
        return partial

    @cython.ccall
    def join(self, a: Any, b: Any) -> Any:
        """`combine`, for two partials that are not empty."""
        raise NotImplementedError

    @cython.cfunc
    def join_integers(self, a: i64, b: i64) -> i64:
        """`join`, commutative and no larger in size than |a| + |b|, for partials that are ints."""
        raise NotImplementedError

    @cython.ccall
    def prepare(self, value: Any) -> Any:
        """The work on a value that all windows share. None skips it; `Unusable` reports it."""
        return value

    @cython.ccall
    def finite(self, value: Any) -> bint:
        """False for the values that `nan: skip` ignores."""
        return not isinstance(value, float) or value - value == 0

    @cython.ccall
    def fold(self, partial: Any, prepared: Any, at: Stamp) -> Any:
        """Adds one prepared value to an open partial, perhaps in place."""
        return prepared if partial is None else self.join(partial, prepared)

    @cython.ccall
    def merge(self, partial: Any, other: Any) -> Any:
        """`combine` into an open partial, perhaps in place. `other` is left alone."""
        return self.combine(partial, other)

    @cython.ccall
    def seal(self, partial: Any) -> Any:
        return partial

    @cython.ccall
    def slider(self) -> Slider | None:
        """A slider that subtracts, where that is exact. None leaves it to the two stacks."""
        return None

    @cython.ccall
    def encode(self, partial: Any) -> Any:
        """A partial that is not empty, as MessagePack data."""
        return partial

    @cython.ccall
    def decode(self, data: Any) -> Any:
        """The reverse of `encode`. It checks all that compiled code will rely on."""
        raise NotImplementedError

    @cython.ccall
    def require(self, sound: bint) -> None:
        if not sound:
            raise StateError(f"a stored {self.identity[0]} partial is damaged")


@cython.cclass
class Numeric(Monoid):
    """A monoid over numbers, which may come as text or booleans."""

    @cython.ccall
    def prepare(self, value: Any) -> Any:
        return value if type(value) is int or type(value) is float else as_number(value)

    @cython.ccall
    def finite(self, value: Any) -> bint:
        return Monoid.finite(self, self.prepare(value))

    @cython.ccall
    def decode(self, data: Any) -> Any:
        self.require(type(data) is int or type(data) is float)
        return data

    @cython.cfunc
    def real(self, number: Any) -> float:
        """As a float, where an integer too large for one is infinite."""
        try:
            return float(number)
        except OverflowError:
            return float("inf") if number > 0 else float("-inf")
