# cython: nonecheck=False
"""The terms that hand objects to a function."""

from __future__ import annotations

from sys import intern
from typing import Any, Final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.route import Route
from worker.expressions.scope import Scope
from worker.expressions.terms import Making, Term
from worker.words.array import Words
from worker.words.index import Index
from worker.words.word import Block, Word, is_text, share, text_size, value_of, word_of

MEMO_ENTRIES: Final = 20_000
MEMO_TEXT: Final = 256  # bytes; longer texts seldom come again
# After its subject, a memo's entry has these.
RESULT: Final = 1
COST: Final = 2  # so that limits don't depend on what came before
MEMO_WORDS: Final = 3


@cython.cclass
class Within(Making):
    """What lies at a dotted path inside a value."""

    outer: Term
    route: Route

    def __init__(self, scope: Scope, outer: Term, path: str) -> None:
        super().__init__(scope)
        self.outer, self.route = outer, Route(path)

    @cython.cfunc
    def value(self, values: Block) -> Word:
        return self.keep(word_of(self.route.follow(value_of(self.outer.value(values)))))


@cython.cclass
class Call(Making):
    function: Any
    parts: list[Term]
    count: i64
    _arguments: Words  # lent by the parts

    def __init__(self, function: Any, scope: Scope, parts: list[Term]) -> None:
        super().__init__(scope)
        self.function, self.parts = function, parts
        self.count, self._arguments = len(parts), Words(len(parts))

    @cython.cfunc
    def value(self, values: Block) -> Word:
        for index in range(self.count):
            part: Term = self.parts[index]
            self._arguments.at[index] = part.value(values)
        return self.keep(self.result(self._arguments.at))

    @cython.cfunc
    def result(self, arguments: Block) -> Word:
        objects: list[Any] = [self.scope]
        for index in range(self.count):
            objects.append(value_of(arguments[index]))
        return word_of(self.function(*objects))


@cython.cclass
class Shortcut(Call):
    """A call that needs no objects for ordinary arguments. The function defines its result."""

    name: str
    if_null: Word  # its result if any argument is null

    def __init__(self, name: str, function: Any, scope: Scope, parts: list[Term]) -> None:
        super().__init__(function, scope, parts)
        self.name, self.if_null = intern(name), 0

    @cython.cfunc
    def result(self, arguments: Block) -> Word:
        for index in range(self.count):
            if not arguments[index]:
                return self.if_null
        return self.of_words(arguments) or Call.result(self, arguments)

    @cython.cfunc
    def of_words(self, arguments: Block) -> Word:
        """Makes the result, or gives up with an empty word."""
        raise NotImplementedError


@cython.cclass
class Memo(Making):
    """A slow call whose other arguments are literals. It remembers its results for short texts."""

    function: Any
    subject: Term
    literals: list[Any]
    known: Index

    def __init__(self, function: Any, scope: Scope, subject: Term, literals: list[Any]) -> None:
        super().__init__(scope)
        self.function, self.subject = function, subject
        self.literals, self.known = literals, Index(MEMO_WORDS, COST)

    @cython.cfunc
    def value(self, values: Block) -> Word:
        subject, scope = self.subject.value(values), self.scope
        is_short: bint = is_text(subject) and text_size(subject) <= MEMO_TEXT
        at = MEMO_WORDS * self.known.find(subject) if is_short else -1
        if at >= 0:
            scope.spend(self.known.entries.at[at + COST])
            return self.known.entries.at[at + RESULT]
        room = scope.room
        made = self.function(scope, value_of(subject), *self.literals)
        result = self.keep(word_of(made))
        if is_short and (type(made) is not str or len(made) <= 2 * MEMO_TEXT):
            if self.known.used >= MEMO_ENTRIES:
                self.known = Index(MEMO_WORDS, COST)
            at = MEMO_WORDS * self.known.find_or_add(subject)
            self.known.entries.at[at + RESULT] = share(result)
            self.known.entries.at[at + COST] = room - scope.room
        return result
