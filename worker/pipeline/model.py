"""A validated pipeline, with defaults filled in. Durations and times are whole milliseconds."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from worker.expressions import Expression
from worker.expressions.facts import RECORD_KEY as RECORD_KEY
from worker.expressions.facts import WHOLE_VALUE as WHOLE_VALUE
from worker.expressions.facts import leaf_named

WINDOW_COLUMNS = ("window", "window_start", "window_end")
AS_OF = "as_of"
REVISED = "revised"
DEFAULT_IDLE = 120_000
MSK = "aws-msk-iam"

WindowKind = Literal["tumbling", "hopping", "cumulative", "event", "session"]
Format = Literal["json", "avro", "protobuf", "text"]


def key_column(name: str) -> str:
    return "key" if name == RECORD_KEY else name


def key_name(key: tuple[str, ...]) -> str:
    """For a message, or a label."""
    return key[0] if len(key) == 1 else f"[{', '.join(key)}]"


def mark_column(emit: str | None, ranks: bool, revises: bool) -> str | None:
    """A row's last column. No two of these features go together."""
    marks = {"state": emit == "transitions", "rank": ranks, REVISED: revises}
    return next(filter(marks.get, marks), None)


def avro_name(column: str) -> str:
    """Avro allows only ASCII letters, digits and underscores, and no digit first."""
    return re.sub(r"^(?=\d)|\W", "_", column, flags=re.ASCII)


def computed_prefix(path: str, computed: Container[str]) -> str | None:
    """The computed field that a dotted path names, or lies inside."""
    while path and path not in computed:
        path = path.rpartition(".")[0]
    return path or None


@dataclass(frozen=True)
class Dedupe:
    by: tuple[str, ...]
    within: int


@dataclass(frozen=True)
class Source:
    topics: tuple[str, ...]
    format: Format = "json"
    start: Literal["earliest", "latest"] = "earliest"
    where: Expression | None = None
    partitioned_by_key: bool = False
    transform: str | None = None  # "package.module:function"
    explode: str | None = None
    by_entry: bool = False  # whether that names an object, whose members are the elements
    dedupe: Dedupe | None = None
    follows: str | None = None  # the pipeline whose sink the topic is

    @property
    def array_path(self) -> str | None:
        """What `explode` names: empty if that is the record itself."""
        if self.explode == WHOLE_VALUE:
            return ""
        return self.explode and self.explode.removeprefix(f"{WHOLE_VALUE}.")

    @property
    def filters(self) -> str:
        """What may drop events, for a message."""
        return "source.transform or source.where" if self.transform else "source.where"

    @property
    def is_reshaped(self) -> bool:
        """Whether a record may give any number of events."""
        return bool(self.transform or self.explode)


@dataclass(frozen=True)
class LookupTable:
    """It has a `topic`, or else a `file` and its `key`."""

    topic: str | None = None
    format: Format = "json"
    file: str | None = None
    key: str | None = None  # a file's column, or the field of a record's key
    value: str | None = None  # the field of a record's value that holds the entry


@dataclass(frozen=True)
class Time:
    field: str | None = None  # None: the record's timestamp
    unit: Literal["auto", "s", "ms", "us", "ns"] = "auto"
    zone: str = "UTC"
    format: str | None = None
    grace: int = 5_000
    idle: int | None = DEFAULT_IDLE  # None: never
    patience: int = 10_000
    late: Literal["keep", "reject", "clamp"] = "keep"
    max_ahead: int = 3_600_000
    revise: int = 0
    arrival: str | None = None  # in a replay: the field that says when an event became known


@dataclass(frozen=True)
class Window:
    kind: WindowKind
    size: int  # a session's gap. It and `every` may be Months.
    every: int = 0  # stepped kinds only; equal to size when tumbling
    offset: int = 0  # at least 0 and below size, unless that is in months
    max_events: int | None = None  # makes an "event" window a last-N one
    algorithm: Literal["two_stack", "daba"] = "two_stack"
    zone: str | None = None
    at_once: bool = False
    current: Literal["include", "exclude"] = "include"
    panes: int | None = None
    every_events: int = 1


@dataclass(frozen=True)
class Aggregate:
    op: str  # a name in the registry, or "package.module:name"
    options: Mapping[str, Any] = field(default_factory=dict)  # every option, or a user's `args`
    field: str | tuple[str, ...] | None = None  # a tuple only for a user's own
    by: str | None = None
    where: Expression | None = None
    over: int | None = None
    nan: Literal["propagate", "skip"] = "propagate"
    ago: int = 0
    key: tuple[str, ...] | None = None  # sorted. None: the pipeline's

    @property
    def fields(self) -> tuple[str, ...]:
        return (self.field,) if isinstance(self.field, str) else self.field or ()


@dataclass(frozen=True)
class Enrich:
    function: str  # "package.module:function"
    columns: tuple[str, ...]


@dataclass(frozen=True)
class Top:
    n: int
    by: str
    per: tuple[str, ...] = ()
    order: Literal["desc", "asc"] = "desc"


@dataclass(frozen=True)
class Sink:
    topic: str
    format: Literal["json", "avro"] = "json"
    key: tuple[str, ...] | None = None  # column names
    when: Expression | None = None
    emit: Literal["all", "changes", "transitions"] = "all"
    on_empty: Literal["nothing", "row", "fill"] = "nothing"
    hold_for: int = 0  # `for`
    fill_for: int = 0
    include: tuple[str, ...] = ()
    top: Top | None = None
    incomplete: Literal["withhold", "write"] = "withhold"

    @property
    def withholds(self) -> bool:
        return self.incomplete == "withhold"

    @property
    def rewrites(self) -> bool:
        """Whether a stepped row stands alone, so that another version can replace it."""
        return self.emit == "all" and self.on_empty == "nothing" and not self.top


@dataclass(frozen=True)
class Export:
    columns: tuple[str, ...]
    max_series: int = 10_000


@dataclass(frozen=True)
class OAuth:
    provider: str  # MSK, or "package.module:function"
    region: str | None = None


@dataclass(frozen=True)
class Serve:
    token: str | None = field(default=None, repr=False)

    @property
    def headers(self) -> dict[str, str]:
        """What a query must carry."""
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}


@dataclass(frozen=True)
class Pipeline:
    name: str
    source: Source
    key: tuple[str, ...]  # field paths or RECORD_KEY; empty for the global key
    windows: Mapping[str, Window]
    aggregates: Mapping[str, Aggregate]
    sink: Sink
    time: Time = Time()
    derive: Mapping[str, Expression] = field(default_factory=dict)  # each may use earlier ones
    commit_every: int = 100
    export: Export | None = None
    kafka: Mapping[str, str] = field(default_factory=dict, repr=False)
    schema_registry: Mapping[str, Any] | None = field(default=None, repr=False)
    folder: Path | None = None  # where users' code is imported from
    oauth: OAuth | None = None
    fields: Mapping[str, Expression] = field(default_factory=dict)  # each may use earlier ones
    tables: Mapping[str, LookupTable] = field(default_factory=dict)
    rollup: tuple[tuple[str, ...], ...] = ()
    serve: Serve | None = None
    enrich: Enrich | None = None
    fingerprint: str = field(default="", compare=False)  # of its file

    @property
    def topic_tables(self) -> list[str]:
        return [name for name, table in self.tables.items() if table.topic]

    @property
    def regroups(self) -> bool:
        """Whether one key's events may sit in several partitions."""
        across_keys = self.rollup or self.sink.top or self.other_keys
        return bool(across_keys) or not self.source.partitioned_by_key

    @property
    def other_keys(self) -> tuple[tuple[str, ...], ...]:
        """Those that aggregates have of their own."""
        return tuple(dict.fromkeys(x.key for x in self.aggregates.values() if x.key is not None))

    @property
    def computed(self) -> tuple[str, ...]:
        """The columns that are made from the others."""
        return *self.derive, *(self.enrich.columns if self.enrich else ())

    @property
    def owned_together(self) -> tuple[str, ...] | None:
        """The fields of the key that decide its owner, unless all of them do."""
        parts = [self.sink.top.per] if self.sink.top else self.rollup if self.source.dedupe else ()
        shared = tuple(name for name in self.key if all(name in part for part in parts))
        return None if shared == self.key else shared

    @property
    def is_at_once(self) -> bool:
        """Whether no row waits for a watermark."""
        return all(window.at_once for window in self.windows.values())

    @property
    def may_revise(self) -> bool:
        return self.sink.rewrites and any(window.every for window in self.windows.values())

    @property
    def mark_column(self) -> str | None:
        return mark_column(self.sink.emit, bool(self.sink.top), bool(self.time.revise))

    @property
    def key_columns(self) -> tuple[str, ...]:
        return tuple(map(key_column, self.key))

    @property
    def columns(self) -> tuple[str, ...]:
        """A row's columns, in order."""
        own = (*self.key_columns, *WINDOW_COLUMNS, *map(key_column, self.sink.include))
        return (*own, *self.aggregates, *self.computed, *filter(None, [self.mark_column]))

    def names(self) -> dict[str, tuple[str, ...]]:
        """The settings that name an event's fields, by their place in the file."""
        dedupe = self.source.dedupe
        names = {"key": self.key, "time.field": tuple(filter(None, [self.time.field]))}
        for name, aggregate in self.aggregates.items():
            names[f"aggregates.{name}.field"] = aggregate.fields
            names[f"aggregates.{name}.by"] = tuple(filter(None, [aggregate.by]))
            names[f"aggregates.{name}.key"] = aggregate.key or ()
        return names | {
            "source.dedupe.by": dedupe.by if dedupe else (),
            "sink.include": self.sink.include,
            "--arrival-field": tuple(filter(None, [self.time.arrival])),
        }

    def conditions(self) -> dict[str, Expression]:
        """Those that judge an event, by their place."""
        found = {f"aggregates.{name}.where": each.where for name, each in self.aggregates.items()}
        found = {"source.where": self.source.where} | found
        return {place: each for place, each in found.items() if each}

    def facts(self) -> set[str]:
        """Those of the record that it reads."""
        leaves = [leaf_named(name) for names in self.names().values() for name in names]
        leaves += [leaf for each in self.expressions().values() for leaf in each.leaves]
        return {name for kind, name in leaves if kind == "fact"}

    def expressions(self) -> dict[str, Expression]:
        """All of them, by their place."""
        fields = {f"fields.{name}": each for name, each in self.fields.items()}
        derived = {f"derive.{name}": each for name, each in self.derive.items()}
        when = {"sink.when": self.sink.when} if self.sink.when else {}
        return fields | self.conditions() | derived | when
