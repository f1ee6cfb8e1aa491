"""Approximate distinct counts: HyperLogLog with Ertl's estimator (arXiv:1702.01284)."""

from __future__ import annotations

from typing import final

import cython
from cython import bint
from cython import longlong as i64
from cython.cimports.libc.math import log, sqrt

from worker.aggregates.coupons import COUPON_BYTES, RANKS, CouponCounts, Coupons, Registers
from worker.aggregates.monoid import Monoid
from worker.aggregates.multiset import ExactDistinct
from worker.aggregates.op import Op, Option
from worker.aggregates.stored import require
from worker.aggregates.subtracting import Sketch
from worker.words.array import Words
from worker.words.packer import Packer
from worker.words.texts import spelled, xxh3
from worker.words.unpacker import Unpacker
from worker.words.word import (
    Block,
    Word,
    int_of,
    int_word,
    is_int,
    let_go,
    put,
    share,
    value_of,
    word_of,
)

TWO_LN_2 = cython.declare(cython.double, 2 * log(2))


@cython.cclass
class Distinct(Sketch):
    precision: i64
    registers: Registers
    ranks: Words

    def __init__(self, precision: int = 12) -> None:
        if not 4 <= precision <= 18:
            raise ValueError("precision must be from 4 to 18")
        super().__init__("hyperloglog", precision)
        self.precision, self.ranks = precision, Words(RANKS)
        self.registers = Registers(precision)

    @cython.cfunc
    def prepare(self, value: Word) -> Word:
        text = spelled(value)
        try:
            digest: cython.ulonglong = xxh3(text)
        finally:
            let_go(text)
        register: i64 = digest >> 1 >> (63 - self.precision)  # C can't shift by all 64
        rank: i64 = 1
        while rank <= 64 - self.precision and not digest & 1:
            digest >>= 1
            rank += 1
        return int_word(register << 6 | rank)

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        partial = other[source]
        if not into[at] and (is_int(partial) or type(value_of(partial)) is bytes):
            into[at] = share(partial)
        else:
            self.registers.add(self.opened(into, at), partial)

    @cython.cfunc
    def seal(self, into: Block, at: i64, for_good: bint) -> None:
        if not is_int(into[at]) and type(value_of(into[at])) is Coupons:
            coupons = self.opened(into, at)
            self.registers.thin_out(coupons)
            put(into, at, word_of(coupons.piece(0, coupons.size)))

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Word:
        if not block[at]:
            return int_word(0)
        if not is_int(block[at]) and type(value_of(block[at])) is CouponCounts:
            return self.estimate(self.counts(block, at).ranks)
        self.registers.count_ranks(block[at], self.ranks.at)
        return self.estimate(self.ranks)

    @cython.cfunc
    def enter(self, total: Block, at: i64, other: Block, source: i64) -> None:
        self.counts(total, at).change_all(other[source], 1)

    @cython.cfunc
    def leave(self, total: Block, at: i64, other: Block, source: i64) -> None:
        self.counts(total, at).change_all(other[source], -1)

    @cython.cfunc
    def grow(self, total: Block, at: i64, block: Block, old: i64, extra: i64) -> None:
        # Sealing drops beaten coupons, and the counts must match what `leave` will be given.
        both = Words(1, True)
        if block[old]:
            self.merge(both.at, 0, block, old)
        self.merge(both.at, 0, block, extra)
        self.seal(both.at, 0, True)
        self.enter(total, at, both.at, 0)
        if block[old]:
            self.leave(total, at, block, old)

    @cython.cfunc
    def write(self, block: Block, at: i64, out: Packer) -> None:
        if is_int(block[at]):
            out.word(block[at])
            return
        self.registers.open(block[at])
        out.blob(self.registers._data, COUPON_BYTES * self.registers.count)

    @cython.cfunc
    def read(self, into: Block, at: i64, source: Unpacker) -> None:
        put(into, at, source.word())
        if is_int(into[at]):
            self.check(int_of(into[at]))
            return
        data = value_of(into[at])
        require(type(data) is bytes and len(data) % COUPON_BYTES == 0)
        self.registers.open(into[at])
        for index in range(self.registers.count):
            self.check(self.registers.coupon(index))
        self.opened(into, at)
        self.seal(into, at, True)

    @final
    @cython.cfunc
    def opened(self, block: Block, at: i64) -> Coupons:
        """The partial, made Coupons where it lies."""
        held = None if is_int(block[at]) else value_of(block[at])
        if type(held) is Coupons:
            return held
        coupons = Coupons()
        if block[at]:
            self.registers.add(coupons, block[at])
        put(block, at, word_of(coupons))
        return coupons

    @final
    @cython.cfunc
    def check(self, coupon: i64) -> None:
        require(coupon >> 6 >> self.precision == 0 and 0 < coupon & 63 <= 65 - self.precision)

    @final
    @cython.cfunc
    def counts(self, total: Block, at: i64) -> CouponCounts:
        if not total[at]:
            total[at] = word_of(CouponCounts(self.registers))
        return value_of(total[at])  # type: ignore[no-any-return]

    @cython.cfunc
    def estimate(self, ranks: Words) -> Word:
        """From how many registers hold each rank."""
        registers: float = 1 << self.precision
        unused: float = ranks.at[0] / registers
        if unused == 1:
            return int_word(0)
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
        estimate: float = registers * registers / (max(total, 1e-20) * bias) / TWO_LN_2
        whole: i64 = cython.cast(i64, min(estimate, 1e18))
        if whole >> 52 or estimate - whole == 0.5:
            return word_of(round(estimate))
        return int_word(whole + (estimate - whole > 0.5))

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
