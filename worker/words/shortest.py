# cython: nonecheck=False, cdivision=True
"""The fewest decimal digits that read back as a float. Only for compiled code.

Python and msgspec can tell them only to an object. The method is Giulietti's, from "The Schubfach
way to render doubles": scale the float's rounding interval by a power of ten that leaves one or two
candidates in it, and choose among those.
"""

from __future__ import annotations

from typing import Final

import cython
from cython import bint
from cython import longlong as i64
from cython import ulonglong as u64

from worker.words.array import Words
from worker.words.word import float_bits, high_product

LEAST_POWER: Final = -292
POWERS: Final = 617
FRACTION_BITS: Final = 52
LEADING_BIT: Final = 1 << FRACTION_BITS
LEAST_BINARY_EXPONENT: Final = -1074


@cython.final
@cython.cclass
class Shortest:
    """After `find`, the float's size is `digits * 10 ** exponent`."""

    digits: i64
    exponent: i64
    _powers: Words  # of ten: the first 128 bits of each, rounded up, in two words

    def __init__(self) -> None:
        self._powers = Words()
        for half in _leading_bits(LEAST_POWER, POWERS):
            self._powers.append(half)

    @cython.cfunc
    def find(self, number: float) -> None:
        """It must be finite, and not zero."""
        biased: i64 = float_bits(number) >> FRACTION_BITS & 0x7FF
        whole: i64 = float_bits(number) & LEADING_BIT - 1 | (LEADING_BIT if biased else 0)
        binary: i64 = max(biased - 1, 0) + LEAST_BINARY_EXPONENT
        is_lopsided: bint = whole == LEADING_BIT and biased > 1  # the float below is nearer
        # Integer forms of log10(2), log10(4 / 3) and log2(10).
        self.exponent = binary * 1262611 - 524031 * is_lopsided >> 22
        shift: i64 = binary + (-self.exponent * 1741647 >> 19) + 1
        # All in quarters. The interval's ends belong to it only if the float is even.
        low = self.scaled(4 * whole - 2 + is_lopsided << shift) + (whole & 1)
        high = self.scaled(4 * whole + 2 << shift) - (whole & 1)
        self.choose(low, self.scaled(4 * whole << shift), high)
        if self.digits % 100_000_000 == 0:
            self.digits, self.exponent = self.digits // 100_000_000, self.exponent + 8
        while self.digits % 100 == 0:
            self.digits, self.exponent = self.digits // 100, self.exponent + 2
        if self.digits % 10 == 0:
            self.digits, self.exponent = self.digits // 10, self.exponent + 1

    @cython.cfunc
    def choose(self, low: i64, exact: i64, high: i64) -> None:
        below: i64 = exact >> 2
        tens: i64 = below - below % 10
        if tens and (low <= 4 * tens) != (4 * tens + 40 <= high):
            self.digits = tens if low <= 4 * tens else tens + 10
        elif (low <= 4 * below) != (4 * below + 4 <= high):
            self.digits = below if low <= 4 * below else below + 1
        else:  # the nearer, or the even one
            self.digits = below + ((exact & 3) + (below & 1) > 2)

    @cython.cfunc
    def scaled(self, number: u64) -> i64:
        """Times 10 ** -exponent. The last bit is set if anything was cut off."""
        at: i64 = 2 * (-self.exponent - LEAST_POWER)
        upper: u64 = self._powers.at[at]
        carried: u64 = high_product(self._powers.at[at + 1], number)
        middle: u64 = upper * number + carried
        return high_product(upper, number) + (middle < carried) | (middle > 1)


def _leading_bits(first: int, count: int) -> list[int]:
    halves = []
    for power in range(first, first + count):
        ten = pow(10, abs(power))
        above, below = (
            (ten, 1 << ten.bit_length()) if power >= 0 else (1 << ten.bit_length() - 1, ten)
        )
        bits = (-(-(above << 128) // below)).to_bytes(16)
        halves += [int.from_bytes(half, signed=True) for half in (bits[:8], bits[8:])]
    return halves
