# cython: nonecheck=False
"""Shortcuts for the functions of numbers."""

from __future__ import annotations

from typing import Final

import cython
from cython import bint
from cython import longlong as i64
from cython.cimports.libc.math import copysign, exp, floor, log, sqrt
from cython.cimports.libc.math import pow as c_pow

from worker.expressions.calls import Shortcut
from worker.words.word import (
    Block,
    Word,
    float_of,
    float_word,
    int_of,
    int_word,
    is_exact,
    is_float,
    is_int,
    is_less,
    real_of,
    share,
)

EXACT_POWERS: Final = 22  # of ten, as floats
# Below this, a half has fewer than 15 digits.
ROUNDS_PLAINLY: Final = 10**13


@cython.cclass
class Signed(Shortcut):
    """`-x`, `+x` and `abs`."""

    @cython.cfunc
    def of_words(self, arguments: Block) -> Word:
        number = arguments[0]
        if self.name == "positive":
            return share(number)
        is_abs: bint = self.name == "abs"
        if is_int(number):
            return int_word(abs(int_of(number)) if is_abs else -int_of(number))
        if is_float(number):
            return float_word(abs(float_of(number)) if is_abs else -float_of(number))
        return 0


@cython.cclass
class Extreme(Shortcut):
    """`min` and `max`. It never gives up. A NaN wins, wherever it stands."""

    @cython.cfunc
    def of_words(self, arguments: Block) -> Word:
        best = arguments[0]
        is_min: bint = self.name == "min"
        for index in range(self.count):
            other = arguments[index]
            if float_of(other) != float_of(other):
                return share(other)
            if is_less(other, best) if is_min else is_less(best, other):
                best = other
        return share(best)


@cython.cclass
class OfPositive(Shortcut):
    """`sqrt` and `log`."""

    @cython.cfunc
    def of_words(self, arguments: Block) -> Word:
        number: float = real_of(arguments[0]) if is_exact(arguments[0]) else -1.0
        if self.name == "sqrt":
            return float_word(sqrt(number)) if number >= 0 else 0
        return float_word(log(number)) if number > 0 else 0


@cython.cclass
class Power(Shortcut):
    """`exp` and `pow`, where the result is a finite float."""

    @cython.cfunc
    def of_words(self, arguments: Block) -> Word:
        first, last = arguments[0], arguments[self.count - 1]
        if not (cython.compiled and is_exact(first) and is_exact(last)):
            return 0
        if self.count > 1 and is_int(first) and is_int(last):
            return 0
        real: float = (
            c_pow(real_of(first), real_of(last)) if self.count > 1 else exp(real_of(first))
        )
        return float_word(real) if real - real == 0 else 0


@cython.cclass
class Rounding(Shortcut):
    """`floor`, `ceil` and `round`, where it is plain what `rounding.py`'s 15 digits would be."""

    @cython.cfunc
    def of_words(self, arguments: Block) -> Word:
        places: Word = arguments[1] if self.count > 1 else int_word(0)
        if not (is_int(places) and 0 <= int_of(places) <= EXACT_POWERS):
            return 0
        if not is_float(arguments[0]):
            return share(arguments[0])
        scale: float = 1.0
        for _ in range(int_of(places)):
            scale *= 10
        number: float = float_of(arguments[0]) * scale
        if not abs(number) < ROUNDS_PLAINLY:
            return 0
        half: float = floor(2 * number + 0.5) / 2
        if abs(number - half) <= abs(number) * 3e-16:  # too little to show in 15 digits
            number = half
        elif abs(number - half) <= abs(number) * 1e-14:
            return 0
        whole: i64 = cython.cast(i64, floor(number))
        if self.name == "round":
            whole += number > whole + 0.5 or (number == whole + 0.5 and whole % 2 == 1)
        elif self.name == "ceil":
            whole += number > whole
        if self.count == 1:
            return int_word(whole)
        return float_word(copysign(whole / scale, float_of(arguments[0])))
