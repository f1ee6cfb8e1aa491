"""`where`, `when` and `derive`: checked once, then run as closures. Nothing is ever `eval`ed."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

import cython  # noqa: F401 (conditions run for every event, so this module is compiled)

from worker.pipeline.expressions import operators
from worker.pipeline.expressions.operators import truth
from worker.pipeline.expressions.syntax import Tree, parse

Bound = Callable[[Sequence[Any]], Any]

_BOOLEAN = {*operators.COMPARISONS, "not", "startswith", "endswith"}


class Expression:
    """Raises ValueError for text outside the allowed syntax. A condition gives only booleans."""

    def __init__(self, text: str, *, condition: bool = False) -> None:
        self._tree = parse(text)
        self._condition = condition
        self.text = text
        # Identifies stored state, so the tree's shape and names must never change.
        self.canonical = json.dumps(self._tree, separators=(",", ":"))
        self.fields: tuple[str, ...] = tuple(dict.fromkeys(_fields(self._tree)))

    def bind(self, positions: Mapping[str, int]) -> Bound:
        """A function of the values, given where each field sits among them. It never raises."""
        return (_bind_condition if self._condition else _bind)(self._tree, positions)

    def lone_texts(self) -> list[str]:
        """Texts tested against no field, like "b" in `x == "a" or "b"`, or in `"b" > 1`."""
        return list(_lone_texts(self._tree))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self.canonical == other.canonical

    def __hash__(self) -> int:
        return hash(self.canonical)

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"


def _fields(tree: Tree) -> Iterator[str]:
    if tree[0] == "field":
        yield tree[1]
    elif tree[0] not in ("value", "list"):
        for child in tree[1:]:
            yield from _fields(child)


def _lone_texts(tree: Tree) -> Iterator[str]:
    if tree[0] in ("and", "or", "not"):
        for child in tree[1:]:
            yield from _lone_texts(child)
    elif tree[0] in operators.COMPARISONS and not any(_fields(tree)):
        yield from _lone_texts(tree[1])
    elif tree[0] == "value" and isinstance(tree[1], str):
        yield tree[1]


def _is_boolean(tree: Tree) -> bool:
    return all(map(_is_boolean, tree[1:])) if tree[0] in ("and", "or") else tree[0] in _BOOLEAN


def _bind_condition(tree: Tree, positions: Mapping[str, int]) -> Bound:
    bound = _bind(tree, positions)
    return bound if _is_boolean(tree) else lambda values: truth(bound(values))


def _bind(tree: Tree, positions: Mapping[str, int]) -> Bound:
    match tree:
        case ("field", path):
            return itemgetter(positions[path])
        case ("value", literal):
            return lambda values: literal
        case ("list", *literals):
            return lambda values: literals
        case ("not", operand):
            test = _bind_condition(operand, positions)
            return lambda values: not test(values)
        case ("in", item, ("list", *literals)):
            return _membership(_bind(item, positions), literals)
        case (symbol, ("field", path), ("value", literal)) if symbol in operators.PLAIN_COMPARISONS:
            return _field_against_literal(symbol, positions[path], literal)

    symbol, parts = tree[0], [_bind(child, positions) for child in tree[1:]]
    if symbol in ("and", "or"):
        return _logical(symbol == "or", parts, _is_boolean(tree))
    if symbol == "any of":
        return lambda values: [part(values) for part in parts]
    if symbol in operators.FUNCTIONS:
        call = operators.FUNCTIONS[symbol].call
        return lambda values: call(*[part(values) for part in parts])
    if symbol in operators.SIGNS:
        sign, (signed,) = operators.SIGNS[symbol], parts
        return lambda values: sign(signed(values))
    apply = operators.ARITHMETIC.get(symbol) or operators.COMPARISONS[symbol]
    left, right = parts
    return lambda values: apply(left(values), right(values))


def _field_against_literal(symbol: str, position: int, literal: Any) -> Bound:
    """The commonest condition. Two numbers, or two texts, compare as they do in Python."""
    plain, careful = operators.PLAIN_COMPARISONS[symbol], operators.COMPARISONS[symbol]
    alike = (str,) if type(literal) is str else () if literal is None else (int, float, bool)

    def compare(values: Sequence[Any]) -> Any:
        value = values[position]
        return plain(value, literal) if type(value) in alike else careful(value, literal)

    return compare


def _membership(item: Bound, literals: list[Any]) -> Bound:
    """`in` a list of literals, at a cost that does not depend on the list's length."""
    texts = {literal for literal in literals if type(literal) is str}
    numbers = {literal for literal in literals if type(literal) in (int, float)}
    numbers_in_texts = {operators.number(text) for text in texts} - {None}
    any_number = numbers | numbers_in_texts
    has_booleans = any(type(literal) is bool for literal in literals)

    def contains(values: Sequence[Any]) -> bool:
        value = item(values)
        if not has_booleans:
            if type(value) is str:
                return value in texts or (bool(numbers) and operators.number(value) in numbers)
            if type(value) is int or type(value) is float:
                return value in any_number
        return operators.contained(value, literals)

    return contains


def _logical(stop_at: bool, parts: list[Bound], boolean: bool) -> Bound:
    """As in Python, the result is the operand that decided it, so `x or 0` gives a default."""
    if boolean and len(parts) == 2:
        first, second = parts
        if stop_at:
            return lambda values: first(values) or second(values)
        return lambda values: first(values) and second(values)

    def decide(values: Sequence[Any]) -> Any:
        for part in parts:
            value = part(values)
            if (value if boolean else truth(value)) is stop_at:
                break
        return value

    return decide
