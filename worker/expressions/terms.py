# cython: nonecheck=False
"""An expression, ready to run: a tree of terms over a list of values. Nothing is ever `eval`ed."""

from __future__ import annotations

from math import isfinite
from typing import Any, Final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.route import Route
from worker.base.values import Unusable
from worker.expressions import operators
from worker.expressions.scope import Scope

MEMO_ENTRIES: Final = 20_000
MEMO_TEXT: Final = 256  # longer texts seldom come again
FALSE_TEXTS: Any = cython.declare(object, operators.FALSE_TEXTS)
HIGHEST: Any = cython.declare(object, operators.INT_LIMIT)
LOWEST: Any = cython.declare(object, -operators.INT_LIMIT)


@cython.cfunc
@cython.inline
def is_number(value: Any) -> bint:
    return type(value) is int or type(value) is float


@cython.cfunc
@cython.inline
def is_nan(value: Any) -> bint:
    if type(value) is not float:
        return False
    real: float = value
    return real != real


@cython.cfunc
@cython.inline
def is_true(value: Any) -> bint:
    return value not in FALSE_TEXTS if type(value) is str else bool(value)


@cython.cclass
class Term:
    """It raises only Rejected, past a limit of its scope."""

    @cython.ccall
    def value(self, values: list[Any]) -> Any:
        raise NotImplementedError

    @cython.ccall
    def holds(self, values: list[Any]) -> bint:
        return is_true(self.value(values))


@cython.cclass
class Cell(Term):
    position: i64

    def __init__(self, position: int) -> None:
        self.position = position

    @cython.ccall
    def value(self, values: list[Any]) -> Any:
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
    literal: Any

    def __init__(self, literal: Any) -> None:
        self.literal = literal

    @cython.ccall
    def value(self, values: list[Any]) -> Any:
        return self.literal


@cython.cclass
class Not(Term):
    operand: Term

    def __init__(self, operand: Term) -> None:
        self.operand = operand

    @cython.ccall
    def value(self, values: list[Any]) -> Any:
        return not self.operand.holds(values)


@cython.cclass
class Logic(Term):
    """As in Python, the result is the operand that decided it, so `x or 0` gives a default."""

    parts: list[Term]
    stop_at: bint

    def __init__(self, parts: list[Term], stop_at: bool) -> None:
        self.parts, self.stop_at = parts, stop_at

    @cython.ccall
    def value(self, values: list[Any]) -> Any:
        value = None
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

    @cython.ccall
    def value(self, values: list[Any]) -> Any:
        for part in self.parts:
            value = part.value(values)
            if value is not None:
                return value
        return None


@cython.cclass
class Choice(Term):
    test: Term
    then: Term
    otherwise: Term

    def __init__(self, test: Term, then: Term, otherwise: Term) -> None:
        self.test, self.then, self.otherwise = test, then, otherwise

    @cython.ccall
    def value(self, values: list[Any]) -> Any:
        if self.test.holds(values):
            return self.then.value(values)
        return self.otherwise.value(values)


@cython.cclass
class AsNumber(Term):
    """Gives a number or null, and reports a value that is neither."""

    scope: Scope
    inner: Term
    operand: Any  # None if the expression only asks whether there is a number

    def __init__(self, scope: Scope, inner: Term, operand: Any) -> None:
        self.scope, self.inner, self.operand = scope, inner, operand

    @cython.ccall
    def value(self, values: list[Any]) -> Any:
        value = self.inner.value(values)
        if type(value) is float or type(value) is int:
            return value
        return self.scope.number_for(value, self.operand)


@cython.cclass
class AsFinite(AsNumber):
    """For what makes an integer of it."""

    @cython.ccall
    def value(self, values: list[Any]) -> Any:
        number = self.scope.number_for(self.inner.value(values), self.operand)
        if type(number) is float and not isfinite(number):
            self.scope.note_unusable(self.operand, Unusable(f"{number} is not a finite number"))
            return None
        return number


@cython.cclass
class Pair(Term):
    scope: Scope
    apply: Any
    left: Term
    right: Term

    def __init__(self, scope: Scope, apply: Any, left: Term, right: Term) -> None:
        self.scope, self.apply, self.left, self.right = scope, apply, left, right


@cython.cclass
class Arithmetic(Pair):
    """Its sides give numbers or null."""

    @cython.ccall
    def value(self, values: list[Any]) -> Any:
        a, b = self.left.value(values), self.right.value(values)
        if a is None or b is None:
            return None
        try:
            result = self.apply(a, b)
        except ArithmeticError:
            return None
        return None if type(result) is int and not LOWEST < result < HIGHEST else result


@cython.cclass
class Ordering(Pair):
    """Beside a number, what is no number is reported."""

    as_text: bint  # one side is a quoted literal
    operands: tuple[Any, Any]

    def __init__(
        self, scope: Scope, apply: Any, sides: list[Term], operands: Any, as_text: bool
    ) -> None:
        super().__init__(scope, apply, *sides)
        self.as_text, self.operands = as_text, tuple(operands)

    @cython.ccall
    def value(self, values: list[Any]) -> Any:
        a, b = self.left.value(values), self.right.value(values)
        if a is None or b is None:
            return False
        are_texts = type(a) is str and type(b) is str
        if not (are_texts and self.as_text):
            first = a if is_number(a) else self.scope.number(a)
            second = b if is_number(b) else self.scope.number(b)
            if first is not None and second is not None:
                if is_nan(first) or is_nan(second):
                    operand = self.operands[0] if is_nan(first) else self.operands[1]
                    self.scope.note_unusable(operand, Unusable("NaN is not a number"))
                return self.apply(first, second)
            if first is not None:
                self.scope.number_for(b, self.operands[1])
            elif second is not None:
                self.scope.number_for(a, self.operands[0])
        return self.apply(a, b) if are_texts else False


@cython.cclass
class Equality(Pair):
    """`apply` is for values of different kinds."""

    @cython.ccall
    def value(self, values: list[Any]) -> Any:
        a, b = self.left.value(values), self.right.value(values)
        if type(a) is type(b) or a is None or b is None:
            return a == b
        return self.apply(self.scope, a, b)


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
        self.numbers = {each for each in literals if is_number(each)}
        self.any_number = (self.numbers | {scope.number(each) for each in self.texts}) - {None}

    @cython.ccall
    def value(self, values: list[Any]) -> Any:
        value = self.item.value(values)
        if not self.has_booleans:
            if type(value) is str:
                if value in self.texts:
                    return True
                return len(self.numbers) > 0 and self.scope.number(value) in self.numbers
            if is_number(value):
                return value in self.any_number
        return operators.contained(self.scope, value, self.literals)


@cython.cclass
class Within(Term):
    """What lies at a dotted path inside a value."""

    outer: Term
    route: Route

    def __init__(self, outer: Term, path: str) -> None:
        self.outer, self.route = outer, Route(path)

    @cython.ccall
    def value(self, values: list[Any]) -> Any:
        return self.route.follow(self.outer.value(values))


@cython.cclass
class Call(Term):
    function: Any
    scope: Scope
    parts: list[Term]

    def __init__(self, function: Any, scope: Scope, parts: list[Term]) -> None:
        self.function, self.scope, self.parts = function, scope, parts

    @cython.ccall
    def value(self, values: list[Any]) -> Any:
        arguments: list[Any] = [self.scope]
        for part in self.parts:
            arguments.append(part.value(values))
        return self.function(*arguments)


@cython.cclass
class Memo(Term):
    """A slow call whose other arguments are literals. It remembers its results for short texts."""

    function: Any
    scope: Scope
    subject: Term
    literals: list[Any]
    known: dict[
        str, Any
    ]  # the result and its cost, so that limits don't depend on what came before

    def __init__(self, function: Any, scope: Scope, subject: Term, literals: list[Any]) -> None:
        self.function, self.scope, self.subject = function, scope, subject
        self.literals, self.known = literals, {}

    @cython.ccall
    def value(self, values: list[Any]) -> Any:
        subject, scope = self.subject.value(values), self.scope
        if type(subject) is not str or len(subject) > MEMO_TEXT:
            return self.function(scope, subject, *self.literals)
        found: tuple[Any, Any] | None = self.known.get(subject)
        if found is not None:
            scope.spend(found[1])
            return found[0]
        room = scope.room
        result = self.function(scope, subject, *self.literals)
        if len(self.known) >= MEMO_ENTRIES:
            self.known = {}
        if type(result) is not str or len(result) <= 2 * MEMO_TEXT:
            self.known[subject] = (result, room - scope.room)
        return result


@cython.cclass
class Probe(Term):
    """Counts how often a term is null before it first has a value, and keeps that value."""

    inner: Term
    misses: i64
    first: Any

    def __init__(self, inner: Term) -> None:
        self.inner, self.misses, self.first = inner, 0, None

    @cython.ccall
    def value(self, values: list[Any]) -> Any:
        value = self.inner.value(values)
        if self.first is None:
            self.first = value
            self.misses += value is None
        return value
