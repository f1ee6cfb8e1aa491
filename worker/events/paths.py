"""Dotted paths into a decoded record."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from worker.events.decoder import MAX_DEPTH

WHOLE = ""  # the path of the record itself
ARRAY = "[]"  # follows an array's name, in the paths of what its elements hold
JSON_TEXT = "{}"  # follows the name of a text that holds an object, in a path of its own

# A record may use data as names, and a list of paths only serves to suggest one.
_MOST_PATHS = 2000
_SAMPLED_ELEMENTS = 3

# The names to keep of an object, each with what to keep of its value. None keeps all.
Wanted = dict[str, "Wanted"] | None


def joined(outer: str, inner: str) -> str:
    return f"{outer}.{inner}" if outer and inner else outer or inner


def wanted_for(paths: Iterable[str]) -> Wanted:
    rests: dict[str, list[str]] = {}
    for path in paths:
        if path == WHOLE:
            return None
        names = path.split(".", MAX_DEPTH)
        rests.setdefault(names[0], []).append(".".join(names[1:MAX_DEPTH]))
        for count in range(2, len(names) + 1):  # a name may hold dots
            rests.setdefault(".".join(names[:count]), []).append(WHOLE)
    return {name: wanted_for(rest) for name, rest in rests.items()}


def cut_down(value: Any, wanted: Wanted) -> Any:
    """An array's elements are each cut as it would be."""
    if wanted is not None and type(value) is list:
        return [cut_down(each, wanted) if type(each) is dict else each for each in value]
    if wanted is not None and type(value) is dict:
        return {name: cut_down(value[name], wanted[name]) for name in wanted if name in value}
    return value


def paths_in(record: Any) -> list[str]:
    """The paths of a record, outermost first."""
    found: dict[str, None] = {}
    levels = deque([(WHOLE, record)])
    while levels:
        outer, level = levels.popleft()
        if type(level) is list:
            levels += ((outer + ARRAY, x) for x in level[:_SAMPLED_ELEMENTS] if type(x) is dict)
        for name, value in level.items() if type(level) is dict else ():
            if len(found) >= _MOST_PATHS:
                return list(found)
            found[path := f"{outer}.{name}" if outer else name] = None
            levels.append((path, value))
            if type(value) is str and value.startswith('{"'):
                found[path + JSON_TEXT] = None
    return list(found)
