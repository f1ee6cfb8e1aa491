# cython: nonecheck=False
"""The terms that give a number, or null."""

from __future__ import annotations

from typing import Any, Final, final

import cython
from cython import longlong as i64
from cython.cimports.libc.math import floor, fmod

from worker.base.values import Unusable
from worker.expressions import operators
from worker.expressions.scope import Scope
from worker.expressions.terms import Making, Term
from worker.words.times import TimeScanner
from worker.words.word import (
    Block,
    Word,
    float_of,
    float_word,
    int_of,
    int_word,
    is_exact,
    is_int,
    is_number,
    real_of,
    value_of,
    word_of,
)

HIGHEST: Any = cython.declare(object, operators.INT_LIMIT)
LOWEST: Any = cython.declare(object, -operators.INT_LIMIT)
SAFE_PRODUCT: Final = 1 << 62


@cython.cclass
class AsNumber(Making):
    """Reports a value that is neither a number nor null."""

    inner: Term
    times: TimeScanner
    operand: Any  # None if the expression only asks whether there is a number

    def __init__(self, scope: Scope, inner: Term, operand: Any) -> None:
        super().__init__(scope)
        self.inner, self.times, self.operand = inner, scope.read_time.scanner, operand

    @cython.cfunc
    def value(self, values: Block) -> Word:
        value = self.inner.value(values)
        if is_number(value) or not value:
            return value
        number = self.times.as_number(value)
        return number or self.keep(word_of(self.scope.number_for(value_of(value), self.operand)))


@cython.cclass
class AsFinite(AsNumber):
    """For what makes an integer of it."""

    @cython.cfunc
    def value(self, values: Block) -> Word:
        number = AsNumber.value(self, values)
        if float_of(number) - float_of(number) != 0:
            problem = Unusable(f"{value_of(number)} is not a finite number")
            self.scope.note_unusable(self.operand, problem)
            return 0
        return number


@cython.cclass
class Arithmetic(Making):
    """Its sides give numbers or null."""

    sign: i64  # the operator's character; 0 for //
    apply: Any
    left: Term
    right: Term

    def __init__(self, scope: Scope, name: str, left: Term, right: Term) -> None:
        super().__init__(scope)
        self.sign, self.apply = ord(name) if len(name) == 1 else 0, operators.ARITHMETIC[name]
        self.left, self.right = left, right

    @cython.cfunc
    def value(self, values: Block) -> Word:
        a = self.left.value(values)
        b = self.right.value(values)
        if not (a and b):
            return 0
        if is_int(a) and is_int(b) and self.sign != ord("/"):
            return self.keep(self.of_integers(int_of(a), int_of(b)))
        if is_exact(a) and is_exact(b):
            return self.keep(self.of_floats(real_of(a), real_of(b)))
        return self.keep(self.of_objects(value_of(a), value_of(b)))

    @final
    @cython.cfunc
    def of_integers(self, a: i64, b: i64) -> Word:
        if self.sign == ord("+"):
            return int_word(a + b)
        if self.sign == ord("-"):
            return int_word(a - b)
        if self.sign != ord("*"):
            return int_word(a % b if self.sign else a // b) if b else 0
        return int_word(a * b) if abs(1.0 * a * b) < SAFE_PRODUCT else self.of_objects(a, b)

    @final
    @cython.cfunc
    def of_floats(self, a: float, b: float) -> Word:
        if self.sign == ord("+"):
            return float_word(a + b)
        if self.sign == ord("-"):
            return float_word(a - b)
        if self.sign == ord("*"):
            return float_word(a * b)
        if not b:
            return 0
        if self.sign == ord("/"):
            return float_word(a / b)
        if not (b - b == 0 and abs(a / b) < SAFE_PRODUCT):
            return self.of_objects(a, b)
        # Python's rule, down to the sign of a zero. Cython's own // says that 1 // 0.1 is 10.
        rest: float = fmod(a, b)
        times: float = (a - rest) / b
        if rest and (rest < 0) != (b < 0):
            rest, times = rest + b, times - 1
        if self.sign:
            return float_word(rest if rest else 0.0 * b)
        whole: float = 1.0 * floor(times)
        return float_word(whole + (times - whole > 0.5) if times else 0.0 * (a / b))

    @final
    @cython.cfunc
    def of_objects(self, a: Any, b: Any) -> Word:
        try:
            result = self.apply(a, b)
        except ArithmeticError:
            return 0
        return 0 if type(result) is int and not LOWEST < result < HIGHEST else word_of(result)
