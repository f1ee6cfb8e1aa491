# cython: nonecheck=False
"""The terms that compare values. `operators.py` says what that means between different kinds."""

from __future__ import annotations

from typing import Any, Final, final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.values import Unusable
from worker.expressions import operators
from worker.expressions.scope import Scope
from worker.expressions.terms import Making, Term
from worker.words.index import Index
from worker.words.numbers import number_in
from worker.words.times import TimeScanner
from worker.words.word import (
    Block,
    Word,
    bool_word,
    float_of,
    int_word,
    is_bool,
    is_exact,
    is_float,
    is_int,
    is_less,
    is_number,
    is_same_text,
    is_text,
    real_of,
    value_of,
    word_of,
)

LARGE: Final = 1 << 62  # from here on, an integer is an object


@cython.cclass
class Ordering(Term):
    """Beside a number, what is no number is reported."""

    scope: Scope
    times: TimeScanner
    apply: Any
    is_reversed: bint  # > and >=
    takes_equal: bint
    left: Term
    right: Term
    as_text: bint  # one side is a quoted literal
    operands: tuple[Any, Any]

    def __init__(
        self, scope: Scope, name: str, sides: list[Term], operands: Any, as_text: bool
    ) -> None:
        self.scope, self.times = scope, scope.read_time.scanner
        self.apply = operators.ORDERINGS[name]
        self.is_reversed, self.takes_equal = ">" in name, "=" in name
        self.left, self.right = sides
        self.as_text, self.operands = as_text, tuple(operands)

    @cython.cfunc
    def value(self, values: Block) -> Word:
        a = self.left.value(values)
        b = self.right.value(values)
        if not (a and b):
            return bool_word(False)
        if not (self.as_text and is_text(a) and is_text(b)):
            first: Word = a if is_number(a) else self.times.as_number(a)
            second: Word = b if is_number(b) else self.times.as_number(b)
            if not (first and second) or is_nan(first) or is_nan(second):
                return bool_word(self.of_objects(value_of(a), value_of(b)))
            a, b = first, second
        if self.is_reversed:
            a, b = b, a
        return bool_word(not is_less(b, a) if self.takes_equal else is_less(a, b))

    @final
    @cython.cfunc
    def of_objects(self, a: Any, b: Any) -> bint:
        are_texts = type(a) is str and type(b) is str
        if not (are_texts and self.as_text):
            first, second = self.scope.number(a), self.scope.number(b)
            if first is not None and second is not None:
                if first != first or second != second:
                    operand = self.operands[0] if first != first else self.operands[1]
                    self.scope.note_unusable(operand, Unusable("NaN is not a number"))
                return bool(self.apply(first, second))
            if first is not None:
                self.scope.number_for(b, self.operands[1])
            elif second is not None:
                self.scope.number_for(a, self.operands[0])
        return bool(are_texts and self.apply(a, b))


@cython.cfunc
@cython.inline
def is_nan(word: Word) -> bint:
    return float_of(word) != float_of(word)


@cython.cclass
class Equality(Term):
    scope: Scope
    left: Term
    right: Term

    def __init__(self, scope: Scope, left: Term, right: Term) -> None:
        self.scope, self.left, self.right = scope, left, right

    @cython.cfunc
    def value(self, values: Block) -> Word:
        a = self.left.value(values)
        b = self.right.value(values)
        if is_text(a) and is_text(b):
            return bool_word(is_same_text(a, b))
        if not (a and b) or (is_int(a) and is_int(b)) or (is_bool(a) and is_bool(b)):
            return bool_word(a == b)
        first, second = number_in(a), number_in(b)
        if is_exact(first) and is_exact(second):
            return bool_word(real_of(first) == real_of(second))
        return bool_word(operators.equal(self.scope, value_of(a), value_of(b)))


@cython.cclass
class AmongLiterals(Making):
    """`in` a list of literals, at a cost that does not depend on the list's length."""

    item: Term
    literals: list[Any]
    has_booleans: bint
    has_null: bint
    texts: Index
    numbers: Index
    any_number: Index  # those that the texts hold, too

    def __init__(self, scope: Scope, item: Term, literals: list[Any]) -> None:
        super().__init__(scope)
        self.item, self.literals = item, literals
        self.has_booleans, self.has_null = bool in map(type, literals), None in literals
        self.texts, self.numbers, self.any_number = Index(), Index(), Index()
        for literal in literals:
            if type(literal) is str:
                self.texts.find_or_add(self.keep(word_of(literal)))
            number = scope.number(literal)
            if number is not None and number == number:
                key = self.keep(word_of(int(number) if number % 1 == 0 else number))
                self.any_number.find_or_add(key)
                if type(literal) is not str:
                    self.numbers.find_or_add(key)

    @cython.cfunc
    def value(self, values: Block) -> Word:
        return bool_word(self.has(self.item.value(values)))

    @final
    @cython.cfunc
    def has(self, item: Word) -> bint:
        if not item:
            return self.has_null
        if self.has_booleans or not (is_text(item) or is_number(item)):
            return operators.contained(self.scope, value_of(item), self.literals)
        if not is_text(item):
            return self.has_number(self.any_number, item)
        if self.texts.find(item) >= 0:
            return True
        if not self.numbers.used:
            return False
        number: Word = number_in(item) or self.keep(word_of(self.scope.number(value_of(item))))
        return number != 0 and self.has_number(self.numbers, number)

    @final
    @cython.cfunc
    def has_number(self, numbers: Index, number: Word) -> bint:
        """A whole float is listed as an integer."""
        real = float_of(number)
        if is_float(number) and real % 1 == 0:
            is_small: bint = abs(real) < LARGE
            number = self.keep(int_word(cython.cast(i64, real)) if is_small else word_of(int(real)))
        return numbers.find(number) >= 0
