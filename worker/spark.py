"""A replay on Spark, which only moves the engine's own blocks of bytes between three passes.

The first reads events and labels, and deals them out by key. The second sorts and windows each
part. The third makes columns, whose types are known only once all parts are done. Each other
key of a pipeline adds a pass before the second, which gives that key's columns.
"""

import pickle
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain, count, islice
from typing import Any

from worker.api import PipelineFile, Tables, entries_of, pipeline_of
from worker.base.errors import ConfigError
from worker.engine.plan.routing import split
from worker.pipeline.model import Pipeline
from worker.replaying.arrow.types import ArrowType
from worker.replaying.collector import RUN_EVENTS, Collector
from worker.replaying.formats.inputs import Input
from worker.replaying.history import History, NothingUsable, check_usable
from worker.replaying.one_key import NO_KEY, OneKey, number_items
from worker.replaying.options import ReplayOptions
from worker.replaying.report import Losses
from worker.replaying.sheet import Sheet, Types, in_batches
from worker.replaying.sorted_replay import NO_MATCH
from worker.replaying.sorting import BLOCK_ITEMS
from worker.replaying.tables import Entries
from worker.state.batch import Batch
from worker.state.log.codec import Codec

_BLOCKS = "part long, input long, source long, number long, data binary"
_LABELS, _REPORT, _REPLIES = -1, -2, -3  # in place of the number of an input of events
_SAMPLE_ROWS = 1000


def replay_on_spark(
    pipeline: PipelineFile,
    events: Any,
    *,
    at: Any = None,
    label_time: str | None = None,
    arrival_field: str | None = None,
    inclusive: bool = False,
    key_field: str | None = None,
    time_field: str | None = None,
    tables: Tables | None = None,
    parts: int = 200,
) -> Any:
    """As `replay`, from Spark's DataFrames to one. The keys are split into so many `parts`."""
    from pyspark import StorageLevel

    loaded = pipeline_of(pipeline)
    if at is None and (loaded.sink.top or loaded.rollup):
        what = "sink.top compares keys" if loaded.sink.top else "rollup adds keys up"
        raise ConfigError(f"replay_on_spark splits the work by key, but {what}. Use replay.")
    frames = dict(events) if isinstance(events, Mapping) else {None: events}
    inputs = [Input(topic or "events", topic, []) for topic in frames]
    labels = [] if at is None else [Input("at", None, [])]
    named = key_field, time_field, label_time, arrival_field, inclusive
    options = ReplayOptions(inputs, labels, *named, packs_rows=True, from_python=True)
    options.check(loaded)
    report = _Report(Losses(), [])
    job = _Job(loaded, options, entries_of(loaded, tables, report.notes.append), time.time(), parts)
    numbered = dict(enumerate(frames.values())) | ({} if at is None else {_LABELS: at})
    sheet = job.trial({n: each.limit(_SAMPLE_ROWS).toArrow() for n, each in numbered.items()})
    dealt = (x.mapInArrow(partial(job.deal_out, n), _BLOCKS) for n, x in numbered.items())
    blocks = reduce(lambda all, more: all.union(more), dealt)
    if loaded.other_keys:
        if loaded.source.dedupe or arrival_field:
            judged = job.by_part(blocks.where(blocks.input >= 0), partial(job.for_key, NO_KEY))
            blocks = blocks.where(blocks.input < 0).union(judged)
        blocks = whole = blocks.persist(StorageLevel.DISK_ONLY)
        for key in job.history({}, []).plan.other_keys:
            dealt_again = whole.mapInArrow(partial(job.deal_again, key.id), _BLOCKS)
            blocks = blocks.union(job.by_part(dealt_again, partial(job.for_key, key.id)))
    done = job.by_part(blocks, partial(job.window, sheet)).persist(StorageLevel.DISK_ONLY)
    for row in done.where(done.input == _REPORT).collect():
        report.add(pickle.loads(row.data))
    report.tell(at is not None)
    table = sheet.table_type(report.types or sheet.types_in([]))
    rows = done.where(done.input != _REPORT)
    return rows.mapInArrow(partial(_columns, sheet, table), _spark_schema(table))


@dataclass
class _Report:
    losses: Losses
    notes: list[str]
    types: Types | None = None
    is_found: bool = False

    def add(self, other: "_Report") -> None:
        self.losses.merge(other.losses)
        self.notes += other.notes
        self.is_found |= other.is_found
        for name, kind in (other.types or {}).items() if self.types else ():
            self.types[name].merge(kind)  # type: ignore[index]
        self.types = self.types or other.types

    def tell(self, has_labels: bool) -> None:
        try:
            for what, counts in self.losses.counts.items():
                check_usable(counts, what)
        except NothingUsable as error:
            raise NothingUsable("\n".join([str(error), *self.losses.lines()])) from None
        notes = [*self.notes, *[NO_MATCH] * (has_labels and not self.is_found)]
        if lines := [*self.losses.lines(), *dict.fromkeys(notes)]:
            warnings.warn("\n".join(lines), stacklevel=3)


@dataclass(frozen=True)
class _Job:
    pipeline: Pipeline
    options: ReplayOptions
    tables: Mapping[str, Entries]
    began: float  # so that all agree on what is in the future
    parts: int

    def trial(self, samples: Mapping[int, Any]) -> Sheet:
        """On the driver, where a missing column is told best. It also learns the columns."""
        history = self.history(samples, [])
        with history.collecting() as events:
            for _ in chain(history.read_labels(), history.read_events(events)):
                pass
            return history.sheet()

    def deal_out(self, input: int, batches: Iterator[Any]) -> Iterator[Any]:
        import pyarrow
        from pyspark import TaskContext

        if (head := next(batches, None)) is None:
            return
        stream = pyarrow.RecordBatchReader.from_batches(head.schema, chain([head], batches))
        report, numbers = _Report(Losses(), []), count()
        history, source = (
            self.history({input: stream}, report.notes),
            TaskContext.get().partitionId(),
        )
        with history.collecting() as events:
            is_label = input == _LABELS
            for step in history.read_labels() if is_label else history.read_events(events):
                report.losses.add(is_label, step.counts, step.letters)
                report.notes += step.counts.warnings
            sorter = _collector(history, events, input).sorter
            blocks = iter(sorter.more, None)
            plan, first = _collector(history, events, input).plan, 0
            while run := list(islice(blocks, RUN_EVENTS // BLOCK_ITEMS)):
                for batch in run if plan.other_keys else ():
                    number_items(plan, batch, source, first)
                    first += len(batch)
                for part, batch in split(tuple(run), self.parts, None).items():
                    yield _block(part, input, source, next(numbers), sorter.codec.encode(batch))
        yield _block(source % self.parts, _REPORT, source, 0, pickle.dumps(report))

    def by_part(self, blocks: Any, work: Callable[[Iterator[Any]], Iterator[Any]]) -> Any:
        together = blocks.repartition(self.parts, "part")
        return together.sortWithinPartitions("input", "source", "number").mapInArrow(work, _BLOCKS)

    def deal_again(self, key: str, batches: Iterator[Any]) -> Iterator[Any]:
        """By another key."""
        history = self.history({}, [])
        fields = next(each.fields for each in history.plan.other_keys if each.id == key)
        with history.collecting() as events:
            for row in (row for row in _rows(batches) if row["input"] != _REPORT):
                own = _collector(history, events, row["input"])
                items, by = own.sorter.decode(row["data"]), own.plan.key_slots[fields].value_at
                yield from self._dealt((items,), row["input"], 0, by)

    def for_key(self, key: str, batches: Iterator[Any]) -> Iterator[Any]:
        """Gives another key's replies or, for NO_KEY, the events that count."""
        history, report = self.history({}, []), _Report(Losses(), [])
        ids, made = [each.id for each in history.plan.other_keys], list[Batch]()
        place = (0, 0) if key == NO_KEY else (_REPLIES, ids.index(key))
        with history.collecting() as events:
            one_key = OneKey(history.plan, key)
            _collect(history, events, one_key, batches, report)
            for step in history.window(events, one_key):
                report.notes += [note for note in step.counts.warnings if note != NO_MATCH]
                made += one_key.take()
                if sum(map(len, made)) >= RUN_EVENTS:
                    yield from self._dealt(tuple(made), *place)
                    made = []
        yield from self._dealt(tuple(made), *place)
        yield _block(0, _REPORT, 0, 0, pickle.dumps(report))

    def _dealt(
        self, run: tuple[Batch, ...], input: int, source: int, by: int = -1
    ) -> Iterator[Any]:
        """Of items that are numbered, so that the order of blocks does not matter."""
        for part, batch in split(run, self.parts, None, by).items():
            yield _block(part, input, source, 0, Codec(batch.items).encode(batch))

    def window(self, sheet: Sheet, batches: Iterator[Any]) -> Iterator[Any]:
        report = _Report(Losses(), [], sheet.types_in([]))
        history = self.history({}, report.notes)
        with history.collecting() as events, closing(OneKey(history.plan, "")) as one_key:
            _collect(history, events, one_key, batches, report)

            def pieces() -> Iterator[bytes]:
                for step in history.window(events, one_key if one_key.replies else None):
                    report.notes += step.counts.warnings
                    yield step.rows

            for piece in filter(None, in_batches(pieces())):
                report.add(_Report(Losses(), [], sheet.types_in([piece])))
                yield _block(0, 0, 0, 0, piece)
            has_labels = bool(history.labels and history.labels.sorter.count)
        report.is_found = has_labels and NO_MATCH not in report.notes
        report.notes = [note for note in report.notes if note != NO_MATCH]
        yield _block(0, _REPORT, 0, 0, pickle.dumps(report))

    def history(self, tables: Mapping[int, Any], notes: list[str]) -> History:
        """Of these inputs. The others are empty."""
        events = [x._replace(table=tables.get(n, [])) for n, x in enumerate(self.options.events)]
        labels = [x._replace(table=tables.get(_LABELS, [])) for x in self.options.labels]
        options = replace(self.options, events=events, labels=labels)
        return History(self.pipeline, options, self.tables, notes.append, lambda: self.began)


def _rows(batches: Iterator[Any]) -> Iterator[dict[str, Any]]:
    return chain.from_iterable(batch.to_pylist() for batch in batches)


def _collect(
    history: History, events: Collector, one_key: OneKey, batches: Iterator[Any], report: _Report
) -> None:
    for row in _rows(batches):
        if row["input"] == _REPORT:
            report.add(pickle.loads(row["data"]))
            continue
        if row["input"] == _REPLIES:
            sorter = list(one_key.replies.values())[row["source"]]
        else:
            sorter = _collector(history, events, row["input"]).sorter
        sorter.add(sorter.decode(row["data"]), len(row["data"]))


def _collector(history: History, events: Collector, input: int) -> Collector:
    return history.labels if history.labels and input == _LABELS else events


def _block(*values: Any) -> Any:
    import pyarrow

    names = [column.split()[0] for column in _BLOCKS.split(",")]
    return pyarrow.record_batch([[value] for value in values], names)


def _columns(sheet: Sheet, table: ArrowType, blocks: Iterator[Any]) -> Iterator[Any]:
    import pyarrow

    pieces = (piece for block in blocks for piece in block["data"].to_pylist())
    return map(pyarrow.record_batch, sheet.batches(pieces, table, _plain(table)))


def _plain(kind: ArrowType) -> ArrowType:
    """With no extension: Spark takes JSON as text."""
    return ArrowType(kind.format, tuple((name, _plain(inner)) for name, inner in kind.fields))


def _spark_schema(table: ArrowType) -> Any:
    import pyarrow
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(pyarrow.schema(_plain(table).schema()), prefer_timestamp_ntz=True)
