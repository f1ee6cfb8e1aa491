"""Approximate distinct counts: HyperLogLog with Ertl's improved estimator (arXiv:1702.01284).

A value's hash gives a coupon, `register << 6 | rank`. A partial is just a string of coupons, three
bytes each, so its size follows the values that it holds. A window counts how many of its partials
hold each coupon. Those counts subtract exactly, so a row costs only what came and went.
"""

from __future__ import annotations

from math import log, sqrt
from typing import Any

import cython
from cython import longlong as i64
from xxhash import xxh3_64_intdigest

from worker.aggregates.monoid import Monoid, Slider, Stamp
from worker.aggregates.multiset import ExactDistinct
from worker.aggregates.op import Op, Option
from worker.aggregates.words import Words
from worker.values import as_text

TWO_LN_2 = cython.declare(cython.double, 2 * log(2))


@cython.final
@cython.no_gc
@cython.cclass
class Coupons:
    """An open partial: `count` coupons, and room for more."""

    data: bytearray
    count: i64

    @cython.cfunc
    def append(self, coupon: i64) -> None:
        data, at = self.data, 3 * self.count
        data[at], data[at + 1], data[at + 2] = coupon >> 16, coupon >> 8 & 255, coupon & 255
        self.count += 1

    @cython.cfunc
    def used(self) -> bytes:
        start: cython.p_char = self.data  # type: ignore[assignment]
        return bytes(start[: 3 * self.count])  # type: ignore[index]


@cython.final
@cython.cclass
class Distinct(Monoid):
    """A partial is Coupons while open, and bytes with one coupon a register once sealed."""

    precision: i64
    scratch: bytearray  # one rank a register; all zero between calls

    def __init__(self, precision: int = 12) -> None:
        if not 4 <= precision <= 18:
            raise ValueError("precision must be from 4 to 18")
        super().__init__("hyperloglog", precision)
        self.precision, self.small = precision, False
        self.scratch = bytearray(1 << precision)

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
        coupons = self.with_room(partial, 1)
        coupons.append(prepared)
        return coupons

    @cython.ccall
    def merge(self, partial: Any, other: Any) -> Any:
        if other is None:
            return partial
        more: bytes = self.encode(other)
        coupons = self.with_room(partial, len(more) // 3)
        coupons.data[3 * coupons.count : 3 * coupons.count + len(more)] = more
        coupons.count += len(more) // 3
        return coupons

    @cython.ccall
    def join(self, a: Any, b: Any) -> Any:
        return self.highest(self.encode(a) + self.encode(b))

    @cython.ccall
    def seal(self, partial: Any) -> Any:
        return self.highest(self.encode(partial)) if type(partial) is Coupons else partial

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
        return CouponCounts(self)

    @cython.ccall
    def encode(self, partial: Any) -> Any:
        if type(partial) is not Coupons:
            return partial
        coupons: Coupons = partial
        return coupons.used()

    @cython.ccall
    def decode(self, data: Any) -> Any:
        self.require(type(data) is bytes and len(data) % 3 == 0)
        for index in range(len(data) // 3):
            coupon = self.coupon(data, index)
            self.require(coupon >> 6 >> self.precision == 0)
            self.require(0 < coupon & 63 <= 65 - self.precision)
        return self.highest(data)

    @cython.cfunc
    def coupon(self, coupons: bytes, index: i64) -> i64:
        """`index` must be below a third of the length."""
        data: cython.p_const_uchar = coupons  # type: ignore[assignment]
        return data[3 * index] << 16 | data[3 * index + 1] << 8 | data[3 * index + 2]

    @cython.cfunc
    def with_room(self, partial: Any, more: i64) -> Coupons:
        """A full partial drops its beaten coupons and doubles, so a coupon is amortised O(1)."""
        if type(partial) is Coupons:
            coupons: Coupons = partial
            if 3 * (coupons.count + more) <= len(coupons.data):
                return coupons
        kept: bytes = b"" if partial is None else self.seal(partial)
        return self.new_coupons(kept, max(len(kept) // 3 + more, 16))

    @cython.cfunc
    def new_coupons(self, start: bytes, room: i64) -> Coupons:
        coupons: Coupons = Coupons.__new__(Coupons)
        coupons.data, coupons.count = bytearray(start.ljust(len(start) + 3 * room)), len(start) // 3
        return coupons

    @cython.cfunc
    def highest(self, coupons: bytes) -> bytes:
        """Only the highest coupon of each register."""
        count: i64 = len(coupons) // 3
        scratch, beaten = self.scratch, False
        for index in range(count):
            coupon = self.coupon(coupons, index)
            held: i64 = scratch[coupon >> 6]
            scratch[coupon >> 6] = max(held, coupon & 63)
            beaten = beaten or held > 0
        kept: Coupons | None = self.new_coupons(b"", count) if beaten else None
        for index in range(count):
            coupon = self.coupon(coupons, index)
            if scratch[coupon >> 6] == coupon & 63:
                scratch[coupon >> 6] = 0
                if kept is not None:
                    kept.append(coupon)
        return coupons if kept is None else kept.used()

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


@cython.final
@cython.no_gc
@cython.cclass
class CouponCounts(Slider):
    """A hash table of `count << 24 | coupon`, with linear probing, at most half full.

    A coupon's home slot follows from its register alone. So all coupons of a register lie between
    that slot and the next free one, and one scan finds both a coupon and its best rival.
    """

    sketch: Distinct
    table: Words
    used: i64
    ranks: Words  # how many registers hold each rank

    def __init__(self, sketch: Distinct) -> None:
        self.sketch = sketch
        self.table = Words(32)
        self.used = 0
        self.ranks = Words(64)
        self.ranks.at[0] = 1 << sketch.precision

    @cython.ccall
    def push(self, partial: Any) -> None:
        if partial is not None:
            for index in range(len(partial) // 3):
                self.change(self.sketch.coupon(partial, index), 1)

    @cython.ccall
    def pop(self, partial: Any) -> None:
        if partial is not None:
            for index in range(len(partial) // 3):
                self.change(self.sketch.coupon(partial, index), -1)

    @cython.ccall
    def amend(self, index: i64, old: Any, extra: Any, new: Any) -> None:
        # Joining drops beaten coupons, and the counts must match what `pop` will be given.
        self.push(new)
        self.pop(old)

    @cython.ccall
    def total(self) -> Any:
        return self.ranks

    @cython.cfunc
    def home(self, entry: i64) -> i64:
        register = (entry & 0xFFFFFF) >> 6
        return (register * self.table.size) >> self.sketch.precision

    @cython.cfunc
    def change(self, coupon: i64, by: i64) -> None:
        table, mask = self.table.at, self.table.size - 1
        slot, found = self.home(coupon), -1
        rival: i64 = 0
        while table[slot]:
            held: i64 = table[slot] & 0xFFFFFF
            if held == coupon:
                found = slot
            elif held >> 6 == coupon >> 6:
                rival = max(rival, held & 63)
            slot = (slot + 1) & mask
        if found < 0:
            table[slot] = 1 << 24 | coupon
        else:
            table[found] += by * (1 << 24)
            if table[found] >> 24:
                return
            self.vacate(found)
        if coupon & 63 > rival:
            self.ranks.at[coupon & 63] += by
            self.ranks.at[rival] -= by
        self.used += by
        if 2 * self.used > self.table.size:
            self.grow()

    @cython.cfunc
    def vacate(self, hole: i64) -> None:
        """Frees a slot, moving back each later entry that the hole would cut off from its home."""
        table, mask = self.table.at, self.table.size - 1
        slot = (hole + 1) & mask
        while table[slot]:
            if (slot - self.home(table[slot])) & mask >= (slot - hole) & mask:
                table[hole] = table[slot]
                hole = slot
            slot = (slot + 1) & mask
        table[hole] = 0

    @cython.cfunc
    def grow(self) -> None:
        old, self.table = self.table, Words(2 * self.table.size)
        for index in range(old.size):
            if old.at[index]:
                slot = self.home(old.at[index])
                while self.table.at[slot]:
                    slot = (slot + 1) & (self.table.size - 1)
                self.table.at[slot] = old.at[index]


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
