"""What the group loop reports, kept as plain numbers and turned into samples when scraped."""

import dataclasses
import itertools
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from prometheus_client import (
    CollectorRegistry,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.metrics_core import Metric
from prometheus_client.samples import Sample

from worker.base.build import release
from worker.base.hints import many
from worker.engine.messages import Counts, DeadLetter, Exports, Place
from worker.monitoring import catalog
from worker.monitoring.catalog import MetricSpec
from worker.monitoring.exports import ExportTable, key_labels
from worker.monitoring.holds import HoldWatch
from worker.monitoring.incomplete import Announcer, latest
from worker.monitoring.progress import key_behind, lateness, progress_line, why_no_rows
from worker.monitoring.status import PartitionStatus
from worker.pipeline.model import Pipeline, key_name
from worker.state.overflow import Overflow

_log = logging.getLogger("twostack")

_FIRST_REPORT_SECONDS = 10
_REPORT_SECONDS = 30
_REPEAT_EXPLANATION_SECONDS = 300
_REBUILD_SECONDS = 5
_STALLED_SECONDS = 120

# Label values after `pipeline`, and the sample's value.
_Series = Iterable[tuple[tuple[str, ...], float]]


class PipelineMetrics:
    """One pipeline's figures. Its loop calls the public methods; scrapes come from any thread."""

    def __init__(self, pipeline: Pipeline, clock: Callable[[], float], commits: Histogram) -> None:
        self.pipeline = pipeline
        self.log = logging.LoggerAdapter(_log, {"pipeline": pipeline.name})
        self.ready = self.file_differs = False
        self.overflow: Overflow | None = None
        self._clock = clock
        self._lock = threading.Lock()
        self._totals = Counts()
        self._partitions: dict[Place, PartitionStatus] = {}
        self._exports = ExportTable(pipeline.export, pipeline.key) if pipeline.export else None
        self._commits = commits
        self.queries: Counter[str] = Counter()  # by outcome, and then the keys and the forwarded
        self._failures = 0
        self._rebalances = 0
        self._turned_at = clock()
        self._period = _Period(self._turned_at, self._turned_at + _FIRST_REPORT_SECONDS)
        self._explained = ("", 0.0)
        self._announcer = Announcer(pipeline, self.log)
        self._holds = HoldWatch(pipeline, self.log)
        self._rereads = (0, 0.0)  # as last logged, and when

    def turned(self, ready: bool, obstacle: str | None = None) -> None:
        """Call on every turn of the loop. `ready`: in the group, with every partition restored.

        `obstacle` is why there are no rows, if the partitions can't show that.
        """
        self.ready = ready and not self._holds.has_stopped_reading
        self._turned_at = now = self._clock()
        if now >= self._period.end:
            self._report(now, obstacle)

    def warn(self, warning: str) -> None:
        _log.warning("%s", warning, extra={"pipeline": self.pipeline.name, "kind": warning})

    def committed(self, counts: Counts, seconds: float) -> None:
        """Call after each successful commit, with the sum of its tasks' counts."""
        for warning in counts.warnings:
            self.warn(warning)
        if counts.warnings or counts.incomplete or counts.short:
            self._announcer.hear_of_first_run(counts.short)
            self._announcer.hear(counts.incomplete, self._clock())
            counts = dataclasses.replace(counts, warnings=[], incomplete=[], short=[])
        self._period.counts.add(counts)
        with self._lock:
            self._totals.add(counts)
        self._commits.observe(seconds)

    def commit_failed(self) -> None:
        self._failures += 1
        self._period.failures += 1

    def rebalanced(self) -> None:
        self._rebalances += 1

    def set_partitions(self, statuses: Iterable[PartitionStatus]) -> None:
        """Give all the partitions now owned. One that is left out loses its series."""
        partitions = {(status.topic, status.partition): status for status in statuses}
        with self._lock:
            if self._exports and self._partitions.keys() - partitions.keys():
                self._exports.keep_only(partitions)
            self._partitions = partitions
        now = self._clock()
        self._announcer.hear((gap for each in partitions.values() for gap in each.incomplete), now)
        self._holds.hear(partitions.values(), now)
        if self.overflow and (notice := self.overflow.take_notice()):
            self.log.info("%s", notice)
        left, (said, said_at) = sum(each.rereads for each in partitions.values()), self._rereads
        if (left or said) and (not left or now - said_at >= _REBUILD_SECONDS):
            self._rereads = left, now
            self.log.info(
                "rebuilding: %s to go", many(left, "source record") if left else "nothing more"
            )

    def export(self, topic: str, partition: int, exports: Exports, watermark: int | None) -> None:
        """Call after a commit for each windowed partition in it, even with no new values."""
        if self._exports:
            with self._lock:
                self._exports.update((topic, partition), exports, watermark)

    def note_dead_letters(self, letters: Iterable[DeadLetter]) -> None:
        """Log one example of each reason in each period. The progress line has the count."""
        seen = self._period.reasons
        for letter in letters:
            if letter.reason not in seen:
                seen.add(letter.reason)
                self.log.warning(
                    "dead letter (%s) at offset %d of %s partition %d: %s",
                    *(letter.reason, letter.offset, letter.topic, letter.partition, letter.detail),
                )

    @property
    def stalled(self) -> bool:
        return self._clock() - self._turned_at > _STALLED_SECONDS

    def _report(self, now: float, obstacle: str | None) -> None:
        period, self._period = self._period, _Period(now, now + _REPORT_SECONDS)
        partitions = list(self._partitions.values())
        line = progress_line(period.counts, now - period.start, partitions, int(now * 1000))
        self.log.info("%s", line)
        if warning := lateness(self.pipeline, period.counts):
            self.log.warning("%s", warning)
        behind = key_behind(self.pipeline, (each.keys_behind for each in partitions))
        if behind and period.counts.rows:
            self.log.warning("%s.", behind)
        for what, count in period.counts.early_in_words().items():
            self.log.warning("records %s: %s", what, f"{count:,}")
        if period.counts.rows.total():
            return
        cause, text = why_no_rows(self.pipeline, period.counts, period.failures, partitions)
        if obstacle:
            cause = text = obstacle
        last_cause, last_at = self._explained
        if cause != last_cause or now - last_at >= _REPEAT_EXPLANATION_SECONDS:
            self._explained = (cause, now)
            self.log.info("no rows: %s.", text)

    def snapshot(self) -> dict[MetricSpec, _Series]:
        """Every series but the histogram's. Known labels start at 0, for the sake of `rate`."""
        totals = Counts()
        with self._lock:
            totals.add(self._totals)
            partitions = list(self._partitions.values())
            exported = self._exports.series() if self._exports else ()
        windows = self.pipeline.windows
        single: dict[MetricSpec, float] = {
            catalog.RECORDS: totals.records,
            catalog.SKIPPED: totals.skipped,
            catalog.FILTERED: totals.filtered,
            catalog.BEFORE_HISTORY: totals.before_history,
            catalog.EMPTY: totals.empty,
            catalog.DUPLICATES: totals.duplicates,
            catalog.SUPPRESSED: totals.suppressed,
            catalog.KEYS: sum(status.keys for status in partitions),
            catalog.KEYS_ON_DISK: sum(status.keys_on_disk for status in partitions),
            catalog.DISK_BYTES: self.overflow.shelf.file.size if self.overflow else 0,
            catalog.DISK_READS: self.overflow.reads if self.overflow else 0,
            catalog.WAITING: sum(status.waiting for status in partitions),
            catalog.PARTITIONS: len(partitions),
            catalog.RESTORE_REMAINING: sum(s.restore_remaining or 0 for s in partitions),
            catalog.REREADS: sum(status.rereads for status in partitions),
            catalog.QUERIED_KEYS: self.queries["keys"],
            catalog.FORWARDED: self.queries["forwarded"],
            catalog.COMMIT_FAILURES: self._failures,
            catalog.REBALANCES: self._rebalances,
            catalog.READY: self.ready,
            catalog.FILE_DIFFERS: self.file_differs,
            catalog.UNPUBLISHED: self._exports.unpublished if self._exports else 0,
        }
        withholds = self.pipeline.sink.withholds
        gaps = latest(gap for status in partitions for gap in status.incomplete if withholds)
        until = {gap.window: gap.until for gap in sorted(gaps, key=lambda gap: gap.until)}
        readers = [*self.pipeline.aggregates, *self.pipeline.expressions()]
        placed = [((status.topic, str(status.partition)), status) for status in partitions]
        keys = (self.pipeline.key, *self.pipeline.other_keys) if self.pipeline.other_keys else ()
        behind = {
            x: max([0, *(s.keys_behind.get(x, 0) for s in partitions)]) for x in map(key_name, keys)
        }
        return {
            **{spec: [((), value)] for spec, value in single.items()},
            catalog.ROWS: _by_label(windows, totals.rows),
            catalog.LATE: _by_label(windows, totals.late),
            catalog.STRAGGLERS: _by_label(windows, totals.stragglers),
            catalog.UNUSABLE: _by_label(readers, totals.unusable),
            catalog.EARLY_LOOKUPS: _by_label(self.pipeline.topic_tables, totals.early_lookups),
            catalog.DEAD_LETTERS: _by_label(catalog.DEAD_LETTER_REASONS, totals.dead_letters),
            catalog.QUERIES: [((each,), self.queries[each]) for each in catalog.QUERY_OUTCOMES],
            catalog.LAG: [(at, s.lag) for at, s in placed if s.lag is not None],
            catalog.WATERMARK: [
                (at, s.watermark / 1000) for at, s in placed if s.watermark is not None
            ],
            catalog.HELD: [((at[0], str(at[1])), x) for at, x in self._holds.seconds.items()],
            catalog.KEY_BEHIND: [((key,), by / 1000) for key, by in behind.items()],
            catalog.INCOMPLETE: [((window,), time / 1000) for window, time in until.items()],
            catalog.AGGREGATE: exported,
        }


@dataclasses.dataclass
class _Period:
    """What happened since the last progress line."""

    start: float
    end: float
    counts: Counts = dataclasses.field(default_factory=Counts)
    failures: int = 0
    reasons: set[str] = dataclasses.field(default_factory=set)


class Metrics:
    """The metrics and health of one process."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.memory_limit: int | None = None
        self.registry = CollectorRegistry()
        self._clock = clock
        self._pipelines: list[PipelineMetrics] = []
        self._version = release()
        self.registry.register(self)
        # Otherwise the histogram brings a metric that the catalog lacks.
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._commits = self._histogram(catalog.COMMIT_DURATION, catalog.COMMIT_BUCKETS)
        self._queries = self._histogram(catalog.QUERY_DURATION, catalog.QUERY_BUCKETS)
        ProcessCollector(registry=self.registry)

    def pipeline(self, pipeline: Pipeline) -> PipelineMetrics:
        added = PipelineMetrics(pipeline, self._clock, self._commits.labels(pipeline.name))
        self._queries.labels(pipeline.name)
        self._pipelines.append(added)
        return added

    def queried(self, name: str, outcome: str, keys: int, forwarded: bool, seconds: float) -> None:
        counts = next(each.queries for each in self._pipelines if each.pipeline.name == name)
        counts[outcome] += 1
        if outcome == "ok":
            counts.update(keys=keys, forwarded=forwarded)
            self._queries.labels(name).observe(seconds)

    def _histogram(self, spec: MetricSpec, buckets: tuple[float, ...]) -> Histogram:
        labels = ["pipeline"]
        return Histogram(spec.name, spec.summary, labels, registry=self.registry, buckets=buckets)

    def stalled(self) -> list[str]:
        """The pipelines whose loops have stopped turning."""
        return [each.pipeline.name for each in self._pipelines if each.stalled]

    def unready(self) -> list[str]:
        if not self._pipelines:
            return ["starting"]
        return [each.pipeline.name for each in self._pipelines if each.stalled or not each.ready]

    def collect(self) -> Iterator[Metric]:
        """Exported values are many, so their samples are made as they are read, and only once."""
        sources: dict[MetricSpec, list[Iterator[Sample]]] = {each: [] for each in catalog.CATALOG}
        for source in list(self._pipelines):
            name = source.pipeline.name
            snapshot = source.snapshot()
            snapshot[catalog.INFO] = [((self._version,), 1)]
            if self.memory_limit is not None:
                snapshot[catalog.MEMORY_LIMIT] = [((), self.memory_limit)]
            for spec, series in snapshot.items():
                more = key_labels(source.pipeline.key) if spec is catalog.AGGREGATE else ()
                sources[spec].append(_samples(spec, (*spec.labels, *more), name, series))
        for each, parts in sources.items():
            samples = itertools.chain(*parts)
            if first := next(samples, None):
                family = Metric(each.name.removesuffix("_total"), each.summary, each.kind)
                samples = itertools.chain([first], samples)
                lazy = each is catalog.AGGREGATE
                family.samples = samples if lazy else list(samples)  # type: ignore[assignment]
                yield family


def _samples(
    spec: MetricSpec, names: tuple[str, ...], pipeline: str, series: _Series
) -> Iterator[Sample]:
    for values, value in series:
        labels = dict(zip(names, values, strict=True), pipeline=pipeline)
        yield Sample(spec.name, labels, float(value))


def _by_label(known: Iterable[str], counted: Mapping[str, int]) -> _Series:
    values = Counter(dict.fromkeys(known, 0))
    values.update(counted)
    return [((label,), value) for label, value in values.items()]
