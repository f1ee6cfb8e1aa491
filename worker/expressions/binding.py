"""Makes an expression's tree into terms that run."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass

from worker.base.zones import zone_named
from worker.expressions import (
    arithmetic,
    calls,
    comparisons,
    number_calls,
    operators,
    patterns,
    terms,
    text_calls,
)
from worker.expressions.decimals import DecimalColumn
from worker.expressions.functions import (
    CLOCK_FUNCTIONS,
    FUNCTIONS,
    OPERATIONS,
    PATTERN_FUNCTIONS,
    ROUNDING_FUNCTIONS,
)
from worker.expressions.lookup import Lookup
from worker.expressions.operands import Operand, operand_at
from worker.expressions.scope import Scope
from worker.expressions.syntax import LEAVES, Tree, is_text
from worker.expressions.terms import Probe, Term
from worker.expressions.time_calls import Millis, OnTheClock

# These give null for a misspelling just as for an event that rightly has nothing. The number is
# the place of the argument that they search in, or for.
_SEARCHES = {"extract": 1, "lookup": 2, "find": 1, "member": 1, "parse_json": 1}
_SHORTCUTS: dict[str, type[calls.Shortcut]] = {
    **dict.fromkeys(("negative", "positive", "abs"), number_calls.Signed),
    **dict.fromkeys(("min", "max"), number_calls.Extreme),
    **dict.fromkeys(("sqrt", "log"), number_calls.OfPositive),
    **dict.fromkeys(("exp", "pow"), number_calls.Power),
    **dict.fromkeys(ROUNDING_FUNCTIONS, number_calls.Rounding),
    **dict.fromkeys(("lower", "upper"), text_calls.Cased),
    **dict.fromkeys(("startswith", "endswith"), text_calls.Affix),
    "text": text_calls.OfTexts,
    "len": text_calls.Length,
    "concat": text_calls.Concat,
    "strip": text_calls.Stripped,
    "slice": text_calls.Sliced,
}


@dataclass(frozen=True)
class Search:
    """A call that may find nothing, and the argument that would show why."""

    tree: Tree
    result: Probe
    argument: Probe


class Binder:
    def __init__(
        self, scope: Scope, place: str, leaf: Callable[[Tree], Term], times: Container[Tree] = ()
    ) -> None:
        """`times` are the leaves that hold epoch milliseconds, whatever `time.unit` says."""
        self._scope, self._place, self._leaf, self._times = scope, place, leaf, times
        self.searches: list[Search] = []
        self.lookups: list[Lookup] = []

    def bind(self, tree: Tree) -> Term:
        match tree:
            case (kind, _) if kind in LEAVES:
                return self._leaf(tree)
            case ("value", literal):
                return terms.Constant(literal)
            case ("in", item, ("list", *literals)):
                return comparisons.AmongLiterals(self._scope, self.bind(item), literals)
            case ("==" | "!=" as test, ("number" | "millis", _) as reading, ("value", None)):
                # It asks whether the value can be used, so one that can't is no news.
                parts = [self._reading(reading, None), terms.Constant(None)]
                return self._equality(test, parts)
            case ("number" | "millis", value):
                return self._reading(tree, self._operand(value))
            case ("element", ("split", text, mark), ("value", int()) as which):
                return text_calls.SplitPiece(self._scope, list(map(self.bind, (text, mark, which))))
        parts = [self.bind(child) for child in tree[1:]]
        if tree[0] not in _SEARCHES:
            return self._operator(tree, parts) or self._call(tree, parts)
        at = _SEARCHES[tree[0]] - 1
        argument = parts[at] = Probe(parts[at])
        self.searches.append(Search(tree, Probe(self._call(tree, parts)), argument))
        return self.searches[-1].result

    def is_time(self, tree: Tree) -> bool:
        """Whether it is sure to give epoch milliseconds."""
        match tree:
            case ("coalesce" | "min" | "max", *parts) | ("if", _, *parts):
                return all(map(self.is_time, parts))
            case ("+" | "-", time, span):
                return self.is_time(time) and not self.is_time(span)
        return tree[0] == "millis" or (tree[0] in LEAVES and tree in self._times)

    def _operator(self, tree: Tree, parts: list[Term]) -> Term | None:
        name, scope = tree[0], self._scope
        if name in operators.ARITHMETIC:
            numbers = map(self._as_number, tree[1:], parts)
            return arithmetic.Arithmetic(scope, name, *numbers)
        if name in operators.ORDERINGS:
            operands, as_text = list(map(self._operand, tree[1:])), any(map(is_text, tree[1:]))
            return comparisons.Ordering(scope, name, parts, operands, as_text)
        match name:
            case "==" | "!=":
                return self._equality(name, parts)
            case "in":
                return text_calls.Contained(operators.contained, scope, parts)
            case "any of":
                return calls.Call(lambda _, *values: list(values), scope, parts)
            case "not":
                return terms.Not(*parts)
            case "and" | "or":
                return terms.Logic(parts, name == "or")
            case "if":
                return terms.Choice(*parts)
        return None

    def _call(self, tree: Tree, parts: list[Term]) -> Term:
        name, scope = tree[0], self._scope
        match tree:
            case ("coalesce", *_):
                return terms.Coalesce(parts)
            case ("member", _, ("value", path)):
                return calls.Within(scope, parts[0], path)
            case ("lookup", ("value", table), _):
                self.lookups.append(Lookup(scope, table, parts[1]))
                return self.lookups[-1]
            case ("decimal", value, scale, *spelling):
                column = DecimalColumn(self._operand(value), only_base64=bool(spelling))
                return calls.Call(column, scope, [parts[0], self._as_number(scale, parts[1])])
            case ("replace", _, ("value", pattern), ("value", str(text))):
                return calls.Memo(patterns.replace_with_groups, scope, parts[0], [pattern, text])
        function = OPERATIONS[name] if name in OPERATIONS else FUNCTIONS[name].call
        if name in PATTERN_FUNCTIONS and name != "replace":
            return calls.Memo(function, scope, parts[0], [tree[2][1]])
        if name in CLOCK_FUNCTIONS:
            parts[0] = self._as_time(tree[1], parts[0], self._operand(tree[1]))
            if len(parts) == 1 or is_text(tree[2]):
                zone = scope.zone if len(parts) == 1 else zone_named(tree[2][1])
                return OnTheClock(name, function, scope, parts, zone)
        elif name in ROUNDING_FUNCTIONS and len(parts) == 1:
            parts[0] = arithmetic.AsFinite(scope, parts[0], self._operand(tree[1]))
        elif name == "slice":
            parts[1:] = map(self._as_number, tree[2:], parts[1:])
        elif _is_numeric(name):
            parts = list(map(self._as_number, tree[1:], parts))
        if name in _SHORTCUTS:
            return _SHORTCUTS[name](name, function, scope, parts)
        return calls.Call(function, scope, parts)

    def _equality(self, test: str, parts: list[Term]) -> Term:
        equality = comparisons.Equality(self._scope, *parts)
        return equality if test == "==" else terms.Not(equality)

    def _operand(self, tree: Tree) -> Operand:
        return operand_at(self._place, tree)

    def _reading(self, call: Tree, operand: Operand | None) -> Term:
        """For `number` or `millis`."""
        name, value = call
        if name == "millis":
            return self._as_time(value, self.bind(value), operand)
        return arithmetic.AsNumber(self._scope, self.bind(value), operand)

    def _as_number(self, tree: Tree, term: Term) -> Term:
        is_literal = tree[0] == "value" and type(tree[1]) in (int, float)
        if is_literal or _is_numeric(tree[0]):
            return term
        return arithmetic.AsNumber(self._scope, term, self._operand(tree))

    def _as_time(self, tree: Tree, term: Term, operand: Operand | None) -> Term:
        return term if self.is_time(tree) else Millis(self._scope, term, operand)


def _is_numeric(name: str) -> bool:
    """Whether that operator or function takes numbers, and gives one or null."""
    is_operator = name in operators.ARITHMETIC or name in ("negative", "positive")
    return is_operator or (name in FUNCTIONS and FUNCTIONS[name].numeric)


def by_position(positions: Mapping[str, int]) -> Callable[[Tree], Term]:
    return lambda leaf: terms.Cell(positions[leaf[1]])
