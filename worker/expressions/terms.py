# cython: nonecheck=False
"""An expression, ready to run: a tree of terms over a block of values. Nothing is ever `eval`ed."""

from __future__ import annotations

from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64

from worker.expressions import operators
from worker.expressions.scope import Scope
from worker.words.array import Words
from worker.words.index import Index
from worker.words.word import (
    Block,
    Word,
    bool_word,
    is_bool,
    is_exact,
    is_text,
    is_true_word,
    put,
    real_of,
    value_of,
)

FALSE_TEXTS = cython.declare(Index, Index())


@cython.cfunc
def list_false_texts() -> None:
    texts = Words(len(operators.FALSE_TEXTS), True)
    texts.fill(list(operators.FALSE_TEXTS))
    for index in range(texts.size):
        FALSE_TEXTS.find_or_add(texts.at[index])


list_false_texts()


@cython.cfunc
def is_true(word: Word) -> bint:
    if is_bool(word):
        return is_true_word(word)
    if is_text(word):
        return FALSE_TEXTS.find(word) < 0
    return real_of(word) != 0 if is_exact(word) else bool(value_of(word))


@cython.cclass
class Term:
    """It raises only Rejected, past a limit of its scope."""

    @cython.cfunc
    def value(self, values: Block) -> Word:
        """Lent, until the term runs again or those values change."""
        raise NotImplementedError

    @final
    @cython.cfunc
    def holds(self, values: Block) -> bint:
        return is_true(self.value(values))

    def evaluate(self, values: list[Any]) -> Any:
        """For objects, of which there must be one for each position that it reads."""
        words = Words(len(values), True)
        words.fill(values)
        return value_of(self.value(words.at))


@cython.cclass
class Making(Term):
    """A term whose result is a new word. It owns the last one."""

    scope: Scope
    _made: Words

    def __init__(self, scope: Scope) -> None:
        self.scope, self._made = scope, Words(1, True)

    @final
    @cython.cfunc
    @cython.inline
    def keep(self, word: Word) -> Word:
        put(self._made.at, 0, word)
        return word


@cython.cclass
class Cell(Term):
    position: i64

    def __init__(self, position: int) -> None:
        self.position = position

    @cython.cfunc
    def value(self, values: Block) -> Word:
        return values[self.position]


@cython.final
@cython.cclass
class Fill:
    """Works out one of the values."""

    position: i64
    term: Term

    def __init__(self, position: int, term: Term) -> None:
        self.position, self.term = position, term


@cython.cclass
class Constant(Term):
    _literal: Words

    def __init__(self, literal: Any) -> None:
        self._literal = Words(1, True)
        self._literal.fill([literal])

    @cython.cfunc
    def value(self, values: Block) -> Word:
        return self._literal.at[0]


@cython.cclass
class Not(Term):
    operand: Term

    def __init__(self, operand: Term) -> None:
        self.operand = operand

    @cython.cfunc
    def value(self, values: Block) -> Word:
        return bool_word(not self.operand.holds(values))


@cython.cclass
class Logic(Term):
    """As in Python, the result is the operand that decided it, so `x or 0` gives a default."""

    parts: list[Term]
    stop_at: bint

    def __init__(self, parts: list[Term], stop_at: bool) -> None:
        self.parts, self.stop_at = parts, stop_at

    @cython.cfunc
    def value(self, values: Block) -> Word:
        value: Word = 0
        for part in self.parts:
            value = part.value(values)
            if is_true(value) == self.stop_at:
                break
        return value


@cython.cclass
class Coalesce(Term):
    parts: list[Term]

    def __init__(self, parts: list[Term]) -> None:
        self.parts = parts

    @cython.cfunc
    def value(self, values: Block) -> Word:
        for part in self.parts:
            value = part.value(values)
            if value:
                return value
        return 0


@cython.cclass
class Choice(Term):
    test: Term
    then: Term
    otherwise: Term

    def __init__(self, test: Term, then: Term, otherwise: Term) -> None:
        self.test, self.then, self.otherwise = test, then, otherwise

    @cython.cfunc
    def value(self, values: Block) -> Word:
        if self.test.holds(values):
            return self.then.value(values)
        return self.otherwise.value(values)


@cython.cclass
class Probe(Term):
    """Counts how often a term is null before it first has a value, and keeps that value."""

    inner: Term
    misses: i64
    first: Any

    def __init__(self, inner: Term) -> None:
        self.inner, self.misses, self.first = inner, 0, None

    @cython.cfunc
    def value(self, values: Block) -> Word:
        value = self.inner.value(values)
        if self.first is None:
            self.first = value_of(value)
            self.misses += not value
        return value
