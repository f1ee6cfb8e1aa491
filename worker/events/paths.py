"""Dotted paths into a decoded record."""

from collections import deque
from collections.abc import Mapping
from typing import Any

# A record may use data as names, and a list of paths only serves to suggest one.
_MOST_PATHS = 2000


def pick(record: Any, path: str) -> Any:
    """The value at `path`, or None. At each level, a name that holds the dots wins."""
    while type(record) is dict:
        if path in record:
            return record[path]
        name, dot, path = path.partition(".")
        if not dot:
            break
        record = record.get(name)
    return None


def paths_in(record: Mapping[str, Any]) -> list[str]:
    """The paths of a record, outermost first."""
    found: list[str] = []
    levels = deque([("", record)])
    while levels:
        prefix, level = levels.popleft()
        for name, value in level.items():
            if len(found) == _MOST_PATHS:
                return found
            found.append(prefix + name)
            if type(value) is dict:
                levels.append((f"{prefix}{name}.", value))
    return found
