"""Dotted paths into a decoded record."""

from collections import deque
from collections.abc import Iterable
from functools import cache
from typing import Any

from worker.base.values import splits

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
    """Chains of names that spell the same share one object, as there are exponentially many."""

    @cache
    def level(own: tuple[str, ...]) -> Wanted:
        if WHOLE in own:
            return None
        rests: dict[str, list[str]] = {}
        for path in own:
            for name, rest in (*reversed(splits(path)), (path, WHOLE)):
                rests.setdefault(name, []).append(rest)
        return {name: level(tuple(inner)) for name, inner in rests.items()}

    return level(tuple(paths))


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
