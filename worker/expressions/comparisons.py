# cython: nonecheck=False
"""The terms that compare values. `operators.py` says what that means between different kinds."""

from __future__ import annotations

from typing import Any, final

import cython
from cython import bint

from worker.base.values import Unusable
from worker.expressions import operators
from worker.expressions.scope import Scope
from worker.expressions.terms import Term
from worker.words.word import (
    Block,
    Word,
    bool_word,
    float_of,
    is_bool,
    is_exact,
    is_int,
    is_less,
    is_number,
    is_same_text,
    is_text,
    real_of,
    value_of,
)


@cython.cclass
class Ordering(Term):
    """Beside a number, what is no number is reported."""

    scope: Scope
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
        self.scope, self.apply = scope, operators.ORDERINGS[name]
        self.is_reversed, self.takes_equal = ">" in name, "=" in name
        self.left, self.right = sides
        self.as_text, self.operands = as_text, tuple(operands)

    @cython.cfunc
    def value(self, values: Block) -> Word:
        a = self.left.value(values)
        b = self.right.value(values)
        if not (a and b):
            return bool_word(False)
        are_numbers: bint = is_number(a) and is_number(b) and not (is_nan(a) or is_nan(b))
        if not (are_numbers or (self.as_text and is_text(a) and is_text(b))):
            return bool_word(self.of_objects(value_of(a), value_of(b)))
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
        if is_exact(a) and is_exact(b):
            return bool_word(real_of(a) == real_of(b))
        return bool_word(operators.equal(self.scope, value_of(a), value_of(b)))


@cython.cclass
class AmongLiterals(Term):
    """`in` a list of literals, at a cost that does not depend on the list's length."""

    scope: Scope
    item: Term
    literals: list[Any]
    has_booleans: bint
    texts: set[Any]
    numbers: set[Any]
    any_number: set[Any]  # those that the texts hold, too

    def __init__(self, scope: Scope, item: Term, literals: list[Any]) -> None:
        self.scope, self.item, self.literals = scope, item, literals
        self.has_booleans = bool in map(type, literals)
        self.texts = {each for each in literals if type(each) is str}
        self.numbers = {each for each in literals if type(each) in (int, float)}
        self.any_number = (self.numbers | {scope.number(each) for each in self.texts}) - {None}

    @cython.cfunc
    def value(self, values: Block) -> Word:
        return bool_word(self.has(value_of(self.item.value(values))))

    @final
    @cython.cfunc
    def has(self, value: Any) -> bint:
        if not self.has_booleans:
            if type(value) is str:
                if value in self.texts:
                    return True
                return len(self.numbers) > 0 and self.scope.number(value) in self.numbers
            if type(value) is int or type(value) is float:
                return value in self.any_number
        return operators.contained(self.scope, value, self.literals)
