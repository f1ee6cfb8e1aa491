"""A dotted path, cut up beforehand for compiled code. It finds what `values.pick` finds."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.base.values import splits


@cython.final
@cython.cclass
class Route:
    path: str
    # Its splits. What follows a name is the route at the same index.
    names: list[str]
    rests: list[Any]

    def __init__(self, path: str, made: dict[str, Any] | None = None) -> None:
        """`made` has the routes so far by their paths, so that each is made once."""
        made = {} if made is None else made
        self.path, self.names, self.rests = path, [], []
        for name, rest in splits(path):
            self.names.append(name)
            self.rests.append(made.get(rest) or Route(rest, made))
        made[path] = self

    @cython.cfunc
    def follow(self, value: Any) -> Any:
        if type(value) is not dict:
            return None
        level: dict[str, Any] = value
        found = level.get(self.path)
        index: i64 = 0
        while found is None and index < len(self.names):
            inner = level.get(self.names[index])
            if inner is not None:
                rest: Route = self.rests[index]
                found = rest.follow(inner)
            index += 1
        return found

    @cython.cfunc
    def split_in(self, level: dict[str, Any]) -> i64:
        """The index of the split that wins in an object, also through arrays; -1 for no split.

        The last one has no rival left, so it is not searched.
        """
        if level.get(self.path) is not None:
            return -1
        last: i64 = len(self.names) - 1
        for index in range(last):
            rest: Route = self.rests[index]
            if rest.finds_any(level.get(self.names[index])):
                return index
        return last

    @cython.cfunc
    def finds_any(self, value: Any) -> bint:
        """Whether it leads to a value in an object, or in any of an array of them."""
        for level in value if type(value) is list else [value]:
            if type(level) is dict:
                if level.get(self.path) is not None:
                    return True
                for index in range(len(self.names)):
                    rest: Route = self.rests[index]
                    if rest.finds_any(level.get(self.names[index])):
                        return True
        return False
