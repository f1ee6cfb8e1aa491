"""Approximate distinct counts: HyperLogLog with Ertl's estimator (arXiv:1702.01284)."""

from __future__ import annotations

from math import log, sqrt
from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64
from xxhash import xxh3_64_intdigest

from worker.aggregates.coupons import CouponCounts, Coupons, Registers
from worker.aggregates.monoid import Monoid
from worker.aggregates.multiset import ExactDistinct
from worker.aggregates.op import Op, Option
from worker.base.values import as_text
from worker.words.array import Words
from worker.words.word import Block, int_of, is_int, put, share, value_of, word_of

TWO_LN_2 = cython.declare(cython.double, 2 * log(2))
digest_of: Any = cython.declare(object, xxh3_64_intdigest)


@cython.cclass
class Distinct(Monoid):
    precision: i64
    registers: Registers

    def __init__(self, precision: int = 12) -> None:
        if not 4 <= precision <= 18:
            raise ValueError("precision must be from 4 to 18")
        super().__init__("hyperloglog", precision)
        self.precision, self.small, self.subtracts = precision, False, True
        self.registers = Registers(precision)

    @cython.cfunc
    def prepare(self, value: Any) -> Any:
        text: str = str(value) if type(value) is str or type(value) is int else as_text(value)
        digest: cython.ulonglong = digest_of(text.encode())
        register: i64 = digest >> 1 >> (63 - self.precision)  # C can't shift by all 64
        rank: i64 = 1
        while rank <= 64 - self.precision and not digest & 1:
            digest >>= 1
            rank += 1
        return register << 6 | rank

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        if not into[at] and (is_int(other[source]) or type(value_of(other[source])) is bytes):
            into[at] = share(other[source])
            return
        if is_int(other[source]):
            coupons = self.registers.with_room(value_of(into[at]), 1)
            coupons.append(int_of(other[source]))
        else:
            more = self.registers.as_bytes(value_of(other[source]))
            coupons = self.registers.with_room(value_of(into[at]), len(more) // 3)
            coupons.data[3 * coupons.count : 3 * coupons.count + len(more)] = more
            coupons.count += len(more) // 3
        put(into, at, word_of(coupons))

    @cython.cfunc
    def seal(self, into: Block, at: i64, for_good: bint) -> None:
        partial = value_of(into[at])
        if type(partial) is Coupons:
            put(into, at, word_of(self.registers.highest(self.registers.as_bytes(partial))))

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Any:
        partial = value_of(block[at])
        if partial is None:
            return 0
        if type(partial) is CouponCounts:
            return self.estimate(self.counts(block, at).ranks)
        coupons = self.registers.as_bytes(partial)
        if type(partial) is Coupons:
            coupons = self.registers.highest(coupons)
        ranks = Words(64)
        for index in range(len(coupons) // 3):
            ranks.at[self.registers.coupon(coupons, index) & 63] += 1
        ranks.at[0] = (1 << self.precision) - len(coupons) // 3
        return self.estimate(ranks)

    @cython.cfunc
    def enter(self, total: Block, at: i64, other: Block, source: i64) -> None:
        self.counts(total, at).change_all(value_of(other[source]), 1)

    @cython.cfunc
    def leave(self, total: Block, at: i64, other: Block, source: i64) -> None:
        self.counts(total, at).change_all(value_of(other[source]), -1)

    @cython.cfunc
    def grow(self, total: Block, at: i64, block: Block, old: i64, extra: i64) -> None:
        # Sealing drops beaten coupons, and the counts must match what `leave` will be given.
        both = self.registers.as_bytes(value_of(block[extra]))
        if block[old]:
            both = self.registers.as_bytes(value_of(block[old])) + both
        self.counts(total, at).change_all(self.registers.highest(both), 1)
        if block[old]:
            self.leave(total, at, block, old)

    @cython.cfunc
    def to_data(self, block: Block, at: i64) -> Any:
        partial = value_of(block[at])
        return partial if type(partial) is int else self.registers.as_bytes(partial)

    @cython.cfunc
    def from_data(self, data: Any) -> Any:
        if type(data) is int:
            self.check(data)
            return data
        self.require(type(data) is bytes and len(data) % 3 == 0)
        for index in range(len(data) // 3):
            self.check(self.registers.coupon(data, index))
        return self.registers.highest(data)

    @final
    @cython.cfunc
    def check(self, coupon: i64) -> None:
        self.require(coupon >> 6 >> self.precision == 0 and 0 < coupon & 63 <= 65 - self.precision)

    @final
    @cython.cfunc
    def counts(self, total: Block, at: i64) -> CouponCounts:
        if not total[at]:
            total[at] = word_of(CouponCounts(self.registers))
        return value_of(total[at])  # type: ignore[no-any-return]

    @cython.cfunc
    def estimate(self, ranks: Words) -> Any:
        """From how many registers hold each rank."""
        registers: float = 1 << self.precision
        unused: float = ranks.at[0] / registers
        if unused == 1:
            return 0
        top = 65 - self.precision
        total: float = registers * self.tau(1 - ranks.at[top] / registers)
        while not total and top > 1 and not ranks.at[top - 1]:  # most high ranks are unused
            top -= 1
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
