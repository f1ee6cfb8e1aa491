"""A checked expression, and what can be known of it before it runs."""

import json
from collections.abc import Callable, Iterator

from worker.expressions.functions import FUNCTIONS
from worker.expressions.operators import COMPARISONS, ORDERINGS
from worker.expressions.syntax import LEAVES, Tree, is_text, parse


class Expression:
    """Raises ValueError for text outside the allowed syntax."""

    def __init__(self, text: str) -> None:
        self.text, self.tree = text, parse(text)
        self.canonical = canonical(self.tree)
        self.leaves = tuple(dict.fromkeys(leaves(self.tree)))
        self.fields: tuple[str, ...] = tuple(name for kind, name in self.leaves if kind == "field")
        self.facts: tuple[str, ...] = tuple(name for kind, name in self.leaves if kind == "fact")

    @property
    def tables(self) -> list[str]:
        return [tree[1][1] for tree in subtrees(self.tree) if tree[0] == "lookup"]

    @property
    def members(self) -> list[str]:
        """The names that follow a call, as in `lookup("plans", id).price`."""
        return [tree[2][1] for tree in subtrees(self.tree) if tree[0] == "member"]

    def lone_texts(self) -> list[str]:
        """Texts tested against no field, like "b" in `x == "a" or "b"`, or in `"b" > 1`."""
        return list(_lone_texts(self.tree))

    def ordered_texts(self) -> list[str]:
        """The quoted literals in its `<`, `<=`, `>` and `>=`."""
        orderings = (tree for tree in subtrees(self.tree) if tree[0] in ORDERINGS)
        return [side[1] for tree in orderings for side in tree[1:] if is_text(side)]

    def passed_on(self) -> list[str]:
        """The fields whose values it may give unchanged."""
        return list(_passed_on(self.tree))

    def read_as_text(self) -> list[str]:
        """The fields that it hands to text functions."""
        calls = (tree for tree in subtrees(self.tree) if _is_textual(tree[0]))
        return [name for call in calls for part in call[1:] for name in _passed_on(part)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self.canonical == other.canonical

    def __hash__(self) -> int:
        return hash(self.canonical)

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"


def canonical(tree: Tree) -> str:
    """It identifies stored state, so a tree's shape and names must never change."""
    return json.dumps(tree, separators=(",", ":"))


def subtrees(tree: Tree) -> Iterator[Tree]:
    yield tree
    if tree[0] not in (*LEAVES, "value", "list"):
        for child in tree[1:]:
            yield from subtrees(child)


def leaves(tree: Tree) -> Iterator[Tree]:
    return (each for each in subtrees(tree) if each[0] in LEAVES)


def with_leaves(tree: Tree, change: Callable[[Tree], Tree]) -> Tree:
    if tree[0] in LEAVES:
        return change(tree)
    if tree[0] in ("value", "list"):
        return tree
    return (tree[0], *(with_leaves(child, change) for child in tree[1:]))


def _lone_texts(tree: Tree) -> Iterator[str]:
    if tree[0] in ("and", "or", "not"):
        for child in tree[1:]:
            yield from _lone_texts(child)
    elif tree[0] in COMPARISONS and not any(leaves(tree)):
        yield from _lone_texts(tree[1])
    elif is_text(tree):
        yield tree[1]


def _is_textual(name: str) -> bool:
    return name == "slice" or (name in FUNCTIONS and FUNCTIONS[name].textual)


def _passed_on(tree: Tree) -> Iterator[str]:
    if tree[0] == "field":
        yield tree[1]
    elif tree[0] in ("coalesce", "and", "or", "if"):
        for child in tree[2:] if tree[0] == "if" else tree[1:]:
            yield from _passed_on(child)
