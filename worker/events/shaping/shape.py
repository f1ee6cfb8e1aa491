"""Where each of an event's values comes from, and in which order they are worked out.

An event is one list of values: first those at the paths that are read, then the facts of its
record, and then the computed ones. Only what the pipeline reads is in it.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from graphlib import TopologicalSorter

from xxhash import xxh3_64_hexdigest

from worker.base.zones import zone_named
from worker.events.json.decoder import JsonDecoder
from worker.events.paths import WHOLE, joined
from worker.events.time_reader import TimeReader
from worker.events.unlikely_times import mistaken_time
from worker.expressions import Expression
from worker.expressions.binding import Binder, Search
from worker.expressions.expression import canonical, with_leaves
from worker.expressions.facts import EVENT_TIME, TIMESTAMP, WHOLE_VALUE, leaf_named
from worker.expressions.lookup import Lookup
from worker.expressions.scope import Scope
from worker.expressions.syntax import LEAVES, Tree
from worker.expressions.terms import Cell, Fill, Probe, Term
from worker.expressions.time_calls import Millis
from worker.pipeline.model import RECORD_KEY, REVISED, Pipeline, computed_prefix


@dataclass(eq=False)
class Origin:
    """One value of an event. It has a `path`, a `fact` or a `term`."""

    name: str  # as a message calls it
    definition: Tree  # the same whatever the names of the computed fields that it goes through
    path: str | None = None
    fact: str | None = None
    term: Term | None = None
    member: str = WHOLE  # the only part that it reads of what it needs
    needs: list["Origin"] = field(default_factory=list)
    searches: list[Search] = field(default_factory=list)
    lookups: list[Lookup] = field(default_factory=list)
    is_time: bool = False  # sure to be epoch milliseconds
    cell: Cell = field(default_factory=lambda: Cell(-1))


def new_scope(pipeline: Pipeline, tables: Mapping[str, dict[str, object]]) -> Scope:
    time = pipeline.time
    read, mistaken = TimeReader(time, "the value"), partial(mistaken_time, time)
    return Scope(zone_named(time.zone), read, mistaken, JsonDecoder([WHOLE]).tree, tables)


class Shape:
    def __init__(self, pipeline: Pipeline, scope: Scope, whole: bool = False) -> None:
        """With `whole`, it keeps all of an event, and computes the fields that nothing reads."""
        self.pipeline, self.scope = pipeline, scope
        self._origins: dict[Tree, Origin] = {}
        self.computed: dict[str, Origin] = {}
        self.revised = self._resolve(("field", REVISED)) if pipeline.source.follows else None
        for name, expression in pipeline.fields.items():
            self.computed[name] = self._compute(f"fields.{name}", expression.tree)
        self._plan_time()
        self._named = {name: self._resolve(leaf_named(name)) for name in self._read_names()}
        self._conditions = {
            each: self._compute(place, each.tree, is_field=False)
            for place, each in pipeline.conditions().items()
        }

        time, where = pipeline.time.field, pipeline.source.where
        deciding = self._conditions[where].needs if where else []
        timing = [self._named[time]] if time else []
        read = [*self._named.values(), *(self.computed.values() if whole else ())]
        read += [self.revised] if self.revised else []
        read += [need for each in self._conditions.values() for need in each.needs]
        self._lay_out(in_order(deciding), in_order(timing), in_order(read))
        self._plan_decoding(read, whole)
        if time:
            self._date_lookups(in_order(timing))

    def origin(self, name: str) -> Origin:
        return self._named[name]

    def position(self, name: str) -> int:
        """Of what `key`, `field` or `by` names."""
        return self._named[name].cell.position

    def condition(self, expression: Expression | None) -> Term | None:
        return None if expression is None else self._conditions[expression].term

    def definition(self, name: str | None) -> str | None:
        """What identifies a name's values in stored state. For a plain field, that is the name."""
        if name is None or name == RECORD_KEY:
            return name
        kind, text = self._named[name].definition
        return str(text) if leaf_named(text) == (kind, text) else f"{kind} {text}"

    def condition_definition(self, expression: Expression | None) -> str | None:
        return None if expression is None else canonical(self._conditions[expression].definition)

    def required_paths(self) -> list[str]:
        """The record's own fields without which no event has a key or a time."""
        names = [self.time.field, self.time.arrival, *self.pipeline.key]
        names = [] if self.pipeline.source.transform else names
        paths = (self._named[name].path for name in names if name in self._named)
        return [path for path in paths if path]

    def watched(self) -> list[Origin]:
        """Everything that is worked out for an event."""
        return [*self.origins, *self._conditions.values()]

    def _read_names(self) -> Iterator[str]:
        for place, names in self.pipeline.names().items():
            # The engine reads that itself, so that it can say why a record has none.
            yield from (name for name in names if (place, name) != ("key", RECORD_KEY))

    def _resolve(self, leaf: Tree) -> Origin:
        """A field is looked for among those computed so far, and then in the event."""
        kind, name = leaf
        if kind == "field" and (prefix := computed_prefix(name, self.computed)):
            outer, rest = self.computed[prefix], name[len(prefix) + 1 :]
            return self._member(outer, rest, name) if rest else outer
        if kind == "field" or name == WHOLE_VALUE:
            made = Origin(name, leaf, path=name if kind == "field" else WHOLE)
        else:
            fact = None if name == EVENT_TIME else name
            made = Origin(name, leaf, fact=fact, is_time=name in (EVENT_TIME, TIMESTAMP))
        return self._origins.setdefault(leaf, made)

    def _member(self, outer: Origin, path: str, name: str) -> Origin:
        tree = ("member", ("field", name.removesuffix(f".{path}")), ("value", path))
        made = self._compute(name, tree, is_field=False)
        made.member, made.definition = path, _digest(made.definition)
        return self._origins.setdefault((outer, path), made)

    def _compute(self, place: str, tree: Tree, is_field: bool = True) -> Origin:
        if is_field and tree[0] in LEAVES:
            return self._resolve(tree)
        needs: dict[Tree, Origin] = {}
        definition = with_leaves(
            tree, lambda leaf: needs.setdefault(leaf, self._resolve(leaf)).definition
        )
        times = {leaf for leaf, origin in needs.items() if origin.is_time}
        binder = Binder(self.scope, place, lambda leaf: needs[leaf].cell, times)
        term = binder.bind(tree)
        return Origin(
            place,
            _digest(definition) if is_field else definition,
            term=Probe(term) if is_field else term,
            needs=list(needs.values()),
            searches=binder.searches,
            lookups=binder.lookups,
            is_time=binder.is_time(tree),
        )

    def _plan_time(self) -> None:
        self.time = self.pipeline.time
        name = self.time.field
        source = self._resolve(("fact", TIMESTAMP) if name is None else leaf_named(name))
        reading = self.scope
        if source.is_time:
            self.time = replace(self.time, unit="ms", format=None)
            reading = new_scope(replace(self.pipeline, time=self.time), {})
        time = self._resolve(("fact", EVENT_TIME))
        time.term, time.needs = Millis(reading, source.cell), [source]

    def _lay_out(self, deciding: list[Origin], timing: list[Origin], read: list[Origin]) -> None:
        if self.pipeline.source.where and self.pipeline.topic_tables:
            # A lookup in it may need the event's time.
            deciding = list(dict.fromkeys([*timing, *deciding]))
        early = list(dict.fromkeys([*deciding, *timing]))
        origins = list(dict.fromkeys([*early, *read]))
        self.origins = sorted(origins, key=lambda each: (each.path is None, each.fact is None))
        for position, origin in enumerate(self.origins):
            origin.cell.position = position
        self.paths = tuple(each.path for each in self.origins if each.path is not None)
        self.facts = {each.fact: each.cell.position for each in self.origins if each.fact}
        # An event that `where` drops needs the first, and the second because its time still counts.
        self.where_steps = _steps(deciding)
        self.time_steps = _steps(early[len(deciding) :])
        self.other_steps = _steps(origins[len(early) :])

    def _date_lookups(self, timing: list[Origin]) -> None:
        """Those that the event's time is made from can't go by it."""
        event_time = self._resolve(("fact", EVENT_TIME)).term
        for origin in self.watched():
            for lookup in () if origin in timing else origin.lookups:
                lookup.event_time = event_time

    def _plan_decoding(self, read: list[Origin], whole: bool) -> None:
        source = self.pipeline.source
        self.takes_any_value = WHOLE in self.paths or source.array_path == WHOLE
        # Whether a record is decoded to a tree, which events are then picked from.
        self.splits = bool(whole or source.is_reshaped or self.takes_any_value)
        if not self.splits:
            self.kept = self.decoded = self.paths
            return
        parts = [(each, WHOLE) for each in read]
        parts += [(need, each.member) for each in self.origins for need in each.needs]
        kept = [joined(each.path, part) for each, part in parts if each.path is not None]
        if source.by_entry:
            kept.append(source.array_path or WHOLE)
        elif source.array_path:  # its elements count, even if nothing is read from them
            kept.append(joined(source.array_path, "$"))
        self.kept = (WHOLE,) if whole else tuple(dict.fromkeys(kept))
        self.decoded = (WHOLE,) if source.transform else self.kept


def _digest(definition: Tree) -> Tree:
    return ("computed", xxh3_64_hexdigest(canonical(definition).encode()))


def in_order(wanted: list[Origin]) -> list[Origin]:
    """They, and all that they need, each after its needs."""
    needs, unvisited = {}, wanted[::-1]
    while unvisited:
        if (origin := unvisited.pop()) not in needs:
            needs[origin] = origin.needs
            unvisited += origin.needs
    return list(TopologicalSorter(needs).static_order())


def _steps(origins: Iterable[Origin]) -> list[Fill]:
    return [Fill(each.cell.position, each.term) for each in origins if each.term is not None]
