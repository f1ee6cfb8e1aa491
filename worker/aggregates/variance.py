"""Sample variance, by the pairwise update of Chan, Golub and LeVeque."""

from __future__ import annotations

from math import sqrt
from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Numeric, Stamp
from worker.aggregates.op import Op


@cython.final
@cython.no_gc
@cython.cclass
class Moments:
    """What the variance of some values needs."""

    count: i64
    # One of the values. The mean is kept relative to it, or far from zero it would lose the very
    # digits in which the values differ.
    anchor: Any
    mean: float
    squares: float  # summed squared distances from the mean


@cython.cclass
class Variance(Numeric):
    def __init__(self) -> None:
        super().__init__("moments")
        self.takes_numbers = True

    @cython.ccall
    def fold(self, partial: Any, prepared: Any, at: Stamp) -> Any:
        value = self.real(prepared)
        # The difference is NaN for a value that is not finite, and then stays so.
        return self.combine(partial, self.moments(1, prepared, 0.0, value - value))

    @cython.ccall
    def join(self, a: Any, b: Any) -> Any:
        left: Moments = a
        right: Moments = b
        count = left.count + right.count
        distance = self.distance(left.anchor, right.anchor) + (right.mean - left.mean)
        shift: float = distance * right.count / count
        squares: float = left.squares + right.squares + distance * shift * left.count
        return self.moments(count, left.anchor, left.mean + shift, squares)

    @cython.ccall
    def finalize(self, partial: Any) -> Any:
        if partial is None:
            return None
        moments: Moments = partial
        return moments.squares / (moments.count - 1) if moments.count > 1 else None

    @cython.ccall
    def encode(self, partial: Any) -> Any:
        moments: Moments = partial
        return (moments.count, moments.anchor, moments.mean, moments.squares)

    @cython.ccall
    def decode(self, data: Any) -> Any:
        count, anchor, mean, squares = data
        self.require(count > 0 and not squares < 0)
        return self.moments(count, Numeric.decode(self, anchor), mean + 0.0, squares)

    @cython.cfunc
    def distance(self, start: Any, end: Any) -> float:
        if type(start) is type(end):
            return self.real(end - start)
        return self.real(end) - self.real(start)

    @cython.cfunc
    def moments(self, count: i64, anchor: Any, mean: float, squares: float) -> Moments:
        moments: Moments = Moments.__new__(Moments)
        moments.count, moments.anchor = count, anchor
        moments.mean, moments.squares = mean, squares
        return moments


@cython.final
@cython.cclass
class Stddev(Variance):
    @cython.ccall
    def finalize(self, partial: Any) -> Any:
        variance = Variance.finalize(self, partial)
        return None if variance is None else sqrt(variance)


VARIANCE = Op(Variance, "The sample variance; null under two values.")
STDDEV = Op(Stddev, "The sample standard deviation; null under two values.")
