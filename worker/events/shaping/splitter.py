"""One decoded record to its events, through `transform` and `explode`."""

from __future__ import annotations

from typing import Any, Final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.errors import Rejected
from worker.base.route import Route
from worker.base.values import entries_of
from worker.events.decoder import not_an_object
from worker.events.paths import WHOLE
from worker.events.shaping.transform import Transform

MOST_EVENTS: Final = 100_000
# Each event has its own share of the outer fields, so a small record could make endless work.
MOST_BYTES: Final = 64 << 20
ENTRY_BYTES: Final = 16


@cython.cfunc
def size_of(value: Any) -> i64:
    if type(value) is str:
        return len(value)
    size: i64 = 0
    if type(value) is list:
        for inner in value:
            size += ENTRY_BYTES + size_of(inner)
    elif type(value) is dict:
        for name, inner in value.items():
            size += ENTRY_BYTES + len(name) + size_of(inner)
    elif type(value) is int:
        size = value.bit_length() >> 3
    return size


@cython.final
@cython.cclass
class Splitter:
    """All of a record's events are made before any is taken, so one past a limit gives none."""

    routes: list[Any]  # None for the whole event
    array: Route | None
    explodes: bint
    by_entry: bint  # whether it names an object, and not an array
    takes_any_value: bint
    transform: Any
    # Of the last record.
    events: list[Any]
    values: list[Any]  # for each event, a list of those at the paths
    transformed: bytes  # its first event, as the transform gave it
    empty: i64  # arrays, and those that are missing
    room: i64

    def __init__(self, shape: Any) -> None:
        source, folder = shape.pipeline.source, shape.pipeline.folder
        self.routes = [None if path == WHOLE else Route(path) for path in shape.paths]
        self.array = Route(source.array_path) if source.array_path else None
        self.explodes, self.takes_any_value = source.explode is not None, shape.takes_any_value
        self.by_entry = source.by_entry
        self.transform = source.transform and Transform(source.transform, folder, shape.kept)
        self.clear()

    @cython.ccall
    def clear(self) -> None:
        self.events, self.values, self.transformed = [], [], b""
        self.empty, self.room = 0, MOST_BYTES

    @cython.cfunc
    def has_elements(self) -> bint:
        return self.explodes or (self.transform is not None and self.transform.gave_several)

    @cython.cfunc
    def split(self, value: Any, facts: list[Any]) -> None:
        """Fills `events` and `values`. Every event will read the `facts` too."""
        self.clear()
        if self.transform is None:
            self.add_root(value)
        else:
            for text in self.transform.events(value):
                self.spend(len(text))
                self.transformed = self.transformed or text
                self.add_root(self.transform.decoder.tree(text))
        self.pick_values(size_of(facts))

    @cython.cfunc
    def add_root(self, value: Any) -> None:
        if self.by_entry and self.array is None:
            value = self.entries(value)
        is_array = self.explodes and type(value) is list
        if type(value) is not dict and not is_array and not self.takes_any_value:
            raise not_an_object(value)
        for element in self.elements(value) if is_array else [value]:
            self.events += [element] if self.array is None else self.exploded(element, self.array)
            self.check_count(len(self.events))

    @cython.cfunc
    def exploded(self, outer: Any, route: Route) -> list[Any]:
        """Copies of an object, each with one element in the place of every array on the route."""
        is_object = type(outer) is dict
        split: i64 = route.split_in(outer) if is_object else -1
        name = route.path if split < 0 else route.names[split]
        copies: list[Any] = []
        found = outer.get(name) if is_object else None
        for element in self.elements(self.entries(found) if self.by_entry and split < 0 else found):
            for inner in [element] if split < 0 else self.exploded(element, route.rests[split]):
                self.spend(ENTRY_BYTES * len(outer))
                copy = outer.copy()
                copy[name] = inner
                copies.append(copy)
            self.check_count(len(copies))
        return copies

    @cython.cfunc
    def entries(self, value: Any) -> list[Any]:
        """A list of objects gives those of each."""
        objects = value if type(value) is list else [value]
        return [entry for each in objects if type(each) is dict for entry in entries_of(each)]

    @cython.cfunc
    def elements(self, value: Any) -> list[Any]:
        elements: list[Any] = value if type(value) is list else [] if value is None else [value]
        self.empty += not elements
        return elements

    @cython.cfunc
    def pick_values(self, facts_size: i64) -> None:
        route: Route | None
        is_limited = len(self.events) > 1  # one event is no larger than its record
        for event in self.events:
            values = []
            for route in self.routes:
                values.append(event if route is None else route.follow(event))
            if is_limited:
                self.spend(facts_size + size_of(values) - ENTRY_BYTES * len(values))
            self.values.append(values)

    @cython.cfunc
    def check_count(self, count: i64) -> None:
        if count > MOST_EVENTS:
            raise Rejected("too_large", f"the record gives more than {MOST_EVENTS:,} events")

    @cython.cfunc
    def spend(self, size: i64) -> None:
        self.room -= size
        if self.room < 0:
            limit = f"more than {MOST_BYTES >> 20} MiB"
            raise Rejected("too_large", f"what is read from the record's events adds up to {limit}")
