"""Approximate distinct counts: HyperLogLog with Ertl's estimator (arXiv:1702.01284)."""

from __future__ import annotations

from math import log, sqrt
from typing import Any

import cython
from cython import longlong as i64
from xxhash import xxh3_64_intdigest

from worker.aggregates.coupons import CouponCounts, Coupons, Registers
from worker.aggregates.monoid import Monoid, Slider, Stamp
from worker.aggregates.multiset import ExactDistinct
from worker.aggregates.op import Op, Option
from worker.aggregates.words import Words
from worker.values import as_text

TWO_LN_2 = cython.declare(cython.double, 2 * log(2))


@cython.final
@cython.cclass
class Distinct(Monoid):
    """A partial is Coupons while open, and bytes with one coupon a register once sealed."""

    precision: i64
    registers: Registers

    def __init__(self, precision: int = 12) -> None:
        if not 4 <= precision <= 18:
            raise ValueError("precision must be from 4 to 18")
        super().__init__("hyperloglog", precision)
        self.precision, self.small = precision, False
        self.registers = Registers(precision)

    @cython.ccall
    def prepare(self, value: Any) -> Any:
        text: str = str(value) if type(value) is str or type(value) is int else as_text(value)
        digest: cython.ulonglong = xxh3_64_intdigest(text.encode())
        register: i64 = digest >> (64 - self.precision)
        rank: i64 = 1
        while rank <= 64 - self.precision and not digest & 1:
            digest >>= 1
            rank += 1
        return register << 6 | rank

    @cython.ccall
    def fold(self, partial: Any, prepared: Any, at: Stamp) -> Any:
        coupons = self.registers.with_room(partial, 1)
        coupons.append(prepared)
        return coupons

    @cython.ccall
    def merge(self, partial: Any, other: Any) -> Any:
        if other is None:
            return partial
        more: bytes = self.registers.as_bytes(other)
        coupons = self.registers.with_room(partial, len(more) // 3)
        coupons.data[3 * coupons.count : 3 * coupons.count + len(more)] = more
        coupons.count += len(more) // 3
        return coupons

    @cython.ccall
    def join(self, a: Any, b: Any) -> Any:
        return self.registers.highest(self.registers.as_bytes(a) + self.registers.as_bytes(b))

    @cython.ccall
    def seal(self, partial: Any) -> Any:
        if type(partial) is not Coupons:
            return partial
        return self.registers.highest(self.registers.as_bytes(partial))

    @cython.ccall
    def finalize(self, partial: Any) -> Any:
        if partial is None:
            return 0
        if type(partial) is Words:
            return self.estimate(partial)
        coupons: bytes = self.seal(partial)
        ranks = Words(64)
        for index in range(2, len(coupons), 3):
            last: i64 = coupons[index]
            ranks.at[last & 63] += 1
        ranks.at[0] = (1 << self.precision) - len(coupons) // 3
        return self.estimate(ranks)

    @cython.ccall
    def slider(self) -> Slider | None:
        return CouponCounts(self.registers)

    @cython.ccall
    def encode(self, partial: Any) -> Any:
        return self.registers.as_bytes(partial)

    @cython.ccall
    def decode(self, data: Any) -> Any:
        self.require(type(data) is bytes and len(data) % 3 == 0)
        for index in range(len(data) // 3):
            coupon = self.registers.coupon(data, index)
            self.require(coupon >> 6 >> self.precision == 0)
            self.require(0 < coupon & 63 <= 65 - self.precision)
        return self.registers.highest(data)

    @cython.cfunc
    def estimate(self, ranks: Words) -> Any:
        """From how many registers hold each rank."""
        registers: float = 1 << self.precision
        unused: float = ranks.at[0] / registers
        if unused == 1:
            return 0
        top = 65 - self.precision
        total: float = registers * self.tau(1 - ranks.at[top] / registers)
        for rank in range(top - 1, 0, -1):
            total = (total + ranks.at[rank]) / 2
        total += registers * self.sigma(unused)
        # The estimator is unbiased only for many registers. It runs high by 0.5 / registers when
        # they are nearly empty and by 1.079 / registers when full, which at precision 4 is 7%.
        bias: float = 1 + (1.079 - 0.579 * unused) / registers
        return round(registers * registers / (max(total, 1e-20) * bias) / TWO_LN_2)

    @cython.cfunc
    def sigma(self, x: float) -> float:
        total, weight, before = x, 1.0, -1.0
        while total != before:
            before = total
            x *= x
            total += x * weight
            weight *= 2
        return total

    @cython.cfunc
    def tau(self, x: float) -> float:
        if x == 0 or x == 1:
            return 0.0
        total, weight, before = 1 - x, 1.0, -1.0
        while total != before:
            before = total
            x = sqrt(x)
            weight /= 2
            total -= (1 - x) * (1 - x) * weight
        return total / 3


def distinct(precision: int = 12, exact: bool = False) -> Monoid:
    return ExactDistinct() if exact else Distinct(precision)


DISTINCT = Op(
    distinct,
    "How many different values, by HyperLogLog unless `exact`.",
    "integer",
    options={
        "precision": Option(int, "The standard error is about 1.04/√(2^precision).", 12, 4, 18),
        "exact": Option(bool, "Count exactly, keeping every distinct value in memory.", False),
    },
)
