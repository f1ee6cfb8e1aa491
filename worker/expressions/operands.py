"""Names a part of an expression, for when its value can't be used."""

import json
from typing import NamedTuple

from worker.base.hints import spelled


class Operand(NamedTuple):
    place: str  # of the expression, such as fields.amount
    text: str  # as the expression would write it
    field: str | None  # if it is just one of the event's fields or the row's columns


def operand_at(place: str, tree: tuple[object, ...]) -> Operand:
    return Operand(place, _written(tree), str(tree[1]) if tree[0] == "field" else None)


def _written(tree: object) -> str:
    match tree:
        case ("field", str(name)):
            return spelled(name)
        case ("fact", str(name)):
            return spelled(name) if "." in name else name
        case ("value", literal):
            return json.dumps(literal)
        case ("member", outer, ("value", path)):
            return f"{_written(outer)}.{path}"
        case ("element", outer, which):
            return f"{_written(outer)}[{_written(which)}]"
        case ("slice", outer, first, *end):
            return f"{_written(outer)}[{_written(first)}:{''.join(map(_written, end))}]"
        case ("if", _, then, otherwise):
            return f"({_written(then)} if ... else {_written(otherwise)})"
        case ("negative" | "positive" as sign, inner):
            return f"{'-' if sign == 'negative' else '+'}{_written(inner)}"
        case ("list" | "any of", *_):
            return "[...]"
        case (str(name), *parts) if name in ("and", "or", "in") or not name.isidentifier():
            return f"({f' {name} '.join(map(_written, parts))})"
        case (name, *parts):
            return f"{name}({', '.join(map(_written, parts))})"
    raise TypeError(tree)
