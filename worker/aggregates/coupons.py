"""How HyperLogLog's registers are held: as coupons, each `register << 6 | rank`.

A partial is just a string of coupons, three bytes each, so its size follows the values that it
holds. A window counts how many of its partials hold each coupon. Those counts subtract exactly, so
a row costs only what came and went.
"""

from __future__ import annotations

from typing import Final, final

import cython
from cython import longlong as i64
from cython import p_const_uchar

from worker.words.array import Words
from worker.words.buffer import Buffer
from worker.words.table import PAYLOAD, Table
from worker.words.word import Block, Word, int_of, is_int, prefetch, value_of, zero

COUPON_BYTES: Final = 3
RANKS: Final = 64


@cython.final
@cython.no_gc
@cython.cclass
class Coupons(Buffer):
    """An open partial. Those that are beaten go when it has doubled, so each is amortised O(1)."""

    limit: i64  # the size at which that is due

    def __init__(self) -> None:
        Buffer.__init__(self)
        self.limit = 16 * COUPON_BYTES

    @cython.cfunc
    def append(self, coupon: i64) -> None:
        self.add_byte(coupon >> 16)
        self.add_byte(coupon >> 8 & 255)
        self.add_byte(coupon & 255)


@cython.final
@cython.cclass
class Registers:
    """Work on strings of coupons, for sketches of one precision."""

    precision: i64
    highest: bytearray  # one rank a register; all zero between calls
    lone: Coupons
    # The string in hand.
    _data: p_const_uchar
    count: i64

    def __init__(self, precision: int) -> None:
        self.precision, self.count = precision, 0
        self.highest, self.lone = bytearray(1 << precision), Coupons()

    @cython.cfunc
    def open(self, partial: Word) -> None:
        """Takes it in hand: a lone coupon, Coupons while open, or bytes once sealed."""
        coupons: Coupons = self.lone
        if is_int(partial):
            coupons.size = 0
            coupons.append(int_of(partial))
        elif type(held := value_of(partial)) is bytes:
            sealed: bytes = held
            self._data, self.count = sealed, len(sealed) // COUPON_BYTES  # type: ignore[assignment]
            return
        else:
            coupons = held
        self._data, self.count = coupons._start, coupons.size // COUPON_BYTES

    @cython.cfunc
    @cython.inline
    def coupon(self, index: i64) -> i64:
        at = COUPON_BYTES * index
        return self._data[at] << 16 | self._data[at + 1] << 8 | self._data[at + 2]

    @cython.cfunc
    def add(self, coupons: Coupons, partial: Word) -> None:
        if is_int(partial):
            coupons.append(int_of(partial))
        else:
            self.open(partial)
            coupons.copy_span(self._data, COUPON_BYTES * self.count)
        if coupons.size > coupons.limit:
            self.thin_out(coupons)

    @cython.cfunc
    def thin_out(self, coupons: Coupons) -> None:
        """Keeps only the highest coupon of each register."""
        self._data, self.count = coupons._start, coupons.size // COUPON_BYTES
        highest: cython.p_uchar = self.highest  # type: ignore[assignment]
        for index in range(self.count):
            coupon = self.coupon(index)
            highest[coupon >> 6] = max(highest[coupon >> 6], coupon & 63)
        kept: i64 = 0
        for index in range(self.count):
            coupon = self.coupon(index)
            if highest[coupon >> 6] == coupon & 63:
                highest[coupon >> 6] = 0
                for byte in range(COUPON_BYTES):
                    coupons._start[kept + byte] = self._data[COUPON_BYTES * index + byte]
                kept += COUPON_BYTES
        coupons.size, coupons.limit = kept, max(coupons.limit, 2 * kept)

    @cython.cfunc
    def count_ranks(self, partial: Word, ranks: Block) -> None:
        """How many registers hold each rank."""
        self.open(partial)
        highest: cython.p_uchar = self.highest  # type: ignore[assignment]
        for index in range(self.count):
            coupon = self.coupon(index)
            highest[coupon >> 6] = max(highest[coupon >> 6], coupon & 63)
        zero(ranks, 0, RANKS)
        ranks[0] = 1 << self.precision
        for index in range(self.count):
            at = self.coupon(index) >> 6
            ranks[highest[at]] += 1
            ranks[0], highest[at] = ranks[0] - 1, 0


@cython.no_gc
@cython.cclass
class CouponCounts(Table):
    """An entry's hash is a register, in the top bits, and a rank. Its payload is their count.

    So all coupons of a register have one home, and one scan finds both a coupon and its best rival.
    """

    registers: Registers
    ranks: Words  # how many registers hold each rank

    def __init__(self, registers: Registers) -> None:
        super().__init__()
        self.registers = registers
        self.ranks = Words(RANKS)
        self.ranks.at[0] = 1 << registers.precision

    @final
    @cython.cfunc
    def change_all(self, partial: Word, by: i64) -> None:
        registers = self.registers
        registers.open(partial)
        for index in range(registers.count):
            prefetch(self.slots.at, self.home(self.entry(registers.coupon(index))))
        for index in range(registers.count):
            self.change(self.entry(registers.coupon(index)), by)

    @final
    @cython.cfunc
    def entry(self, coupon: i64) -> i64:
        return (coupon >> 6) << (63 - self.registers.precision) | (coupon & 63) << 32

    @final
    @cython.cfunc
    def change(self, entry: i64, by: i64) -> None:
        slots, slot, rank = self.slots.at, self.home(entry), entry >> 32 & 63
        found: i64 = -1
        rival: i64 = 0
        while slots[slot]:
            if slots[slot] & ~PAYLOAD == entry:
                found = slot
            elif slots[slot] >> 38 == entry >> 38:
                rival = max(rival, slots[slot] >> 32 & 63)
            slot = (slot + 1) & self.mask
        if found < 0:
            self.add(entry + 1)
        else:
            slots[found] += by
            if slots[found] & PAYLOAD:
                return
            self.vacate(found)
        if rank > rival:
            self.ranks.at[rank] += by
            self.ranks.at[rival] -= by
