"""What goes into and comes out of a task."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from worker.engine.records import Record
from worker.events.decoder import Headers
from worker.pipeline.model import Pipeline
from worker.state.batch import Batch
from worker.state.log.log import Records
from worker.state.log.parcel import MailKind
from worker.state.log.sources import Place as Place

# (window, key) to (the watermark at which the series goes, the values of `export.columns`).
Exports = dict[tuple[str, str], tuple[int, tuple[Any, ...]]]


@dataclass(frozen=True, slots=True)
class DeadLetter:
    reason: str
    detail: str
    key: bytes | None
    value: bytes | None
    topic: str
    partition: int
    offset: int
    elements: tuple[int, ...] = ()  # of a record that gave several events: the first that failed
    timestamp: int | None = None  # the record's own, as are the headers
    headers: Headers = None

    @staticmethod
    def of(
        record: Record, reason: str, detail: str, place: Place, elements: tuple[int, ...] = ()
    ) -> "DeadLetter":
        copied = record.key(), record.value(), *place, record.offset
        return DeadLetter(reason, detail, *copied, elements, record.timestamp(), record.headers())


class Incomplete(NamedTuple):
    """A window, or one column of it, lacks events in the rows that end before `until`."""

    window: str
    until: int
    column: str | None = None


@dataclass(slots=True)
class Counts:
    """What a task did since its counts were last taken."""

    records: int = 0  # source records, whatever became of them
    skipped: int = 0  # tombstones and blank records
    empty: int = 0  # arrays that source.explode found empty or missing
    filtered: int = 0  # events dropped by source.where, and records by source.transform
    before_history: int = 0  # events that were skipped, since `rebuild --history` had their time
    admitted: int = 0  # events that had a key and a time, and were not late for every window
    duplicates: int = 0  # those of them that source.dedupe dropped
    suppressed: int = 0  # rows dropped by sink.when
    rows: Counter[str] = field(default_factory=Counter)  # by window
    late: Counter[str] = field(default_factory=Counter)  # by window
    # By window: events that missed a written row, but count in others.
    stragglers: Counter[str] = field(default_factory=Counter)
    unusable: Counter[str] = field(default_factory=Counter)  # by aggregate, or expression's place
    # By table: records and rows that were older than all versions of a key, and got the oldest.
    early_lookups: Counter[str] = field(default_factory=Counter)
    dead_letters: Counter[str] = field(default_factory=Counter)  # by reason
    grace_needed: int = 0  # the grace that would have kept every late event and straggler
    warnings: list[str] = field(default_factory=list)  # for the log; a pipeline gives each once
    incomplete: list[Incomplete] = field(default_factory=list)  # newly so
    short: list[Incomplete] = field(default_factory=list)  # on a first run, and not withheld

    def dropped(self, pipeline: Pipeline) -> dict[str, int]:
        """What the pipeline left out on purpose, in words."""
        return {
            "empty or missing arrays in source.explode": self.empty,
            f"dropped by {pipeline.source.filters}": self.filtered,
            "duplicates dropped by source.dedupe": self.duplicates,
        }

    def early_in_words(self) -> dict[str, int]:
        what = "older than all of a key's versions in table {}, so given the oldest"
        return {what.format(table): count for table, count in self.early_lookups.items()}

    def add(self, other: "Counts") -> None:
        self.records += other.records
        self.skipped += other.skipped
        self.empty += other.empty
        self.filtered += other.filtered
        self.before_history += other.before_history
        self.admitted += other.admitted
        self.duplicates += other.duplicates
        self.suppressed += other.suppressed
        self.rows.update(other.rows)
        self.late.update(other.late)
        self.stragglers.update(other.stragglers)
        self.unusable.update(other.unusable)
        self.early_lookups.update(other.early_lookups)
        self.dead_letters.update(other.dead_letters)
        self.grace_needed = max(self.grace_needed, other.grace_needed)
        self.warnings += other.warnings
        self.incomplete += other.incomplete
        self.short += other.short


class Outgoing(NamedTuple):
    """Mail, for the owners of its batch's keys. With no batch, it is for all."""

    kind: MailKind
    key: str
    batch: Batch | None


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """One task's part of a transaction. Every checkpoint taken must be committed, in order."""

    number: int  # counts up over the life of the state, through restores
    oldest: int  # a restore needs no record of a checkpoint numbered below this
    offset: int  # the next input offset
    records: Records  # for the state topic: key, and value or tombstone
    folded: list[Batch]  # for the shuffle: one for each store that the plan ships, or none at all
    mail: list[Outgoing]
