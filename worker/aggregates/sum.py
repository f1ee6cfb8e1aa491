"""Sums that are exact for integers and compensated for floats, and the mean built on them."""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Numeric, Stamp
from worker.aggregates.op import Op


@cython.final
@cython.no_gc
@cython.cclass
class Compensated:
    """The number `whole + high + low`. Integers stay in `whole`, so they are never rounded."""

    whole: Any
    high: float
    low: float  # what rounding took from `high`

    @cython.cfunc
    def add(self, term: Any) -> None:
        if type(term) is float:
            self.add_float(term)
        elif type(term) is int:
            self.whole += term
        else:
            other: Compensated = term
            if other.whole:
                self.whole += other.whole
            self.add_float(other.high)
            self.low += other.low

    @cython.cfunc
    def add_float(self, term: float) -> None:
        total: float = self.high + term
        # Knuth's two-sum. Past the finite numbers it would turn an infinity into NaN.
        if total - total == 0:
            taken: float = total - self.high
            self.low += (self.high - (total - taken)) + (term - taken)
        self.high = total


@cython.final
@cython.cclass
class Sum(Numeric):
    """A partial is an int, a lone float, or a Compensated."""

    def __init__(self) -> None:
        super().__init__("sum")
        self.takes_numbers = self.integral = True

    @cython.ccall
    def join(self, a: Any, b: Any) -> Any:
        if type(a) is int and type(b) is int:
            return a + b
        total = self.compensated(0, 0.0, 0.0)
        total.add(a)
        total.add(b)
        return total

    @cython.ccall
    def fold(self, partial: Any, prepared: Any, at: Stamp) -> Any:
        return self.merge(partial, prepared)

    @cython.ccall
    def merge(self, partial: Any, other: Any) -> Any:
        if other is None:
            return partial
        if partial is None:
            return self.join(0, other) if type(other) is Compensated else other
        if type(partial) is not Compensated:
            return self.join(partial, other)
        total: Compensated = partial
        total.add(other)
        return total

    @cython.cfunc
    def join_integers(self, a: i64, b: i64) -> i64:
        return a + b

    @cython.ccall
    def finalize(self, partial: Any) -> Any:
        if type(partial) is not Compensated:
            return 0 if partial is None else partial
        total: Compensated = partial
        if total.whole:
            whole, rounded = total.whole, self.real(total.whole)
            total = self.compensated(0, total.high, total.low)
            total.add_float(rounded)
            if rounded - rounded == 0:
                exact: Any = rounded
                total.add_float(whole - int(exact))
        return total.high + total.low

    @cython.ccall
    def encode(self, partial: Any) -> Any:
        if type(partial) is not Compensated:
            return partial
        total: Compensated = partial
        return (total.whole, total.high, total.low)

    @cython.ccall
    def decode(self, data: Any) -> Any:
        if type(data) is not list:
            return Numeric.decode(self, data)
        whole, high, low = data
        self.require(type(whole) is int)
        return self.compensated(whole, high + 0.0, low + 0.0)

    @cython.cfunc
    def compensated(self, whole: Any, high: float, low: float) -> Compensated:
        total: Compensated = Compensated.__new__(Compensated)
        total.whole, total.high, total.low = whole, high, low
        return total


@cython.final
@cython.cclass
class Mean(Numeric):
    """A partial is (count, a partial of Sum)."""

    sum: Sum

    def __init__(self) -> None:
        super().__init__("mean")
        self.takes_numbers = True
        self.sum = Sum()

    @cython.ccall
    def fold(self, partial: Any, prepared: Any, at: Stamp) -> Any:
        if partial is None:
            return (1, prepared)
        return (partial[0] + 1, self.sum.join(partial[1], prepared))

    @cython.ccall
    def join(self, a: Any, b: Any) -> Any:
        return (a[0] + b[0], self.sum.join(a[1], b[1]))

    @cython.ccall
    def finalize(self, partial: Any) -> Any:
        if partial is None:
            return None
        total = self.sum.finalize(partial[1])
        try:
            return total / partial[0]
        except OverflowError:
            return self.real(total)

    @cython.ccall
    def encode(self, partial: Any) -> Any:
        return (partial[0], self.sum.encode(partial[1]))

    @cython.ccall
    def decode(self, data: Any) -> Any:
        count: i64 = data[0]
        self.require(count > 0)
        return (count, self.sum.decode(data[1]))


SUM = Op(Sum, "The sum: exact for integers, compensated for floats.")
MEAN = Op(Mean, "The arithmetic mean.")
