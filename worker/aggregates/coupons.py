"""How HyperLogLog's registers are held: as coupons, each `register << 6 | rank`.

A partial is just a string of coupons, three bytes each, so its size follows the values that it
holds. A window counts how many of its partials hold each coupon. Those counts subtract exactly, so
a row costs only what came and went.
"""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Slider
from worker.aggregates.words import Words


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
class Registers:
    """Work on strings of coupons, for sketches of one precision."""

    precision: i64
    scratch: bytearray  # one rank a register; all zero between calls

    def __init__(self, precision: int) -> None:
        self.precision = precision
        self.scratch = bytearray(1 << precision)

    @cython.cfunc
    def as_bytes(self, partial: Any) -> bytes:
        if type(partial) is not Coupons:
            return partial  # type: ignore[no-any-return]
        coupons: Coupons = partial
        return coupons.used()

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
        kept: bytes = b"" if partial is None else self.highest(self.as_bytes(partial))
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


@cython.final
@cython.no_gc
@cython.cclass
class CouponCounts(Slider):
    """A hash table of `count << 24 | coupon`, with linear probing, at most half full.

    A coupon's home slot follows from its register alone. So all coupons of a register lie between
    that slot and the next free one, and one scan finds both a coupon and its best rival.
    """

    registers: Registers
    table: Words
    used: i64
    ranks: Words  # how many registers hold each rank
    touched: i64  # never read; it keeps the compiler from dropping the loop that fills the cache

    def __init__(self, registers: Registers) -> None:
        self.registers = registers
        self.table = Words(32)
        self.used = self.touched = 0
        self.ranks = Words(64)
        self.ranks.at[0] = 1 << registers.precision

    @cython.ccall
    def push(self, partial: Any) -> None:
        if partial is not None:
            self.change_all(partial, 1)

    @cython.ccall
    def pop(self, partial: Any) -> None:
        if partial is not None:
            self.change_all(partial, -1)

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
        return (register * self.table.size) >> self.registers.precision

    @cython.cfunc
    def change_all(self, coupons: bytes, by: i64) -> None:
        count: i64 = len(coupons) // 3
        if cython.compiled:  # cache misses overlap in a loop without branches
            for index in range(count):
                self.touched ^= self.table.at[self.home(self.registers.coupon(coupons, index))]
        for index in range(count):
            self.change(self.registers.coupon(coupons, index), by)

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
