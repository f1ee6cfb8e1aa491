"""The tasks that read a partition of a source topic."""

from collections.abc import Iterable

from worker.base.time_bounds import FOREVER, NEVER
from worker.engine.changing.inheritance import Horizon
from worker.engine.intake.admission import Admission
from worker.engine.intake.source import SourceReader
from worker.engine.messages import Counts, Incomplete
from worker.engine.partition_windows import PartitionWindows
from worker.engine.plan.plan import Plan
from worker.engine.records import Record, Records
from worker.engine.tasks.checkpointer import Checkpointer
from worker.engine.tasks.task import Task
from worker.state.batch import Batch
from worker.state.log.head import Head
from worker.state.log.stops import Rebuild
from worker.windows.time.bounds import Bounds
from worker.windows.window import WindowSet

# With more than this in an intake, memory would follow the time between commits.
OPEN_PANES = 10_000


class SourceTask(Task):
    """A task that reads a partition of a source topic."""

    source: SourceReader

    def __init__(self, admission: Admission, topic: str, partition: int, now: int) -> None:
        super().__init__(admission.plan, topic, partition)
        self.source = SourceReader(admission, topic, partition, now)
        self._dead_letters = self.source.dead_letters
        self._history_to, self._is_first_run = NEVER, False

    @property
    def offset(self) -> int:
        return self.source.offset

    @property
    def bounds(self) -> Bounds:
        watermark = self.source.watermark
        return Bounds(watermark.value, max(watermark.value, watermark.clock_bound))

    @property
    def left_out(self) -> bool:
        """It has never held an event, and has been idle."""
        return self.source.watermark.is_quiet and self.watermark is None

    def begin_first_run(self) -> None:
        self._is_first_run = True

    def cut_over(self, time: int, offset: int) -> None:
        """The events before that time came from files. With no offset, they have been let go."""
        self._history_to, self.source.history_offset = time, offset
        self.source.history_to = time if offset >= 0 else NEVER

    def begin_rebuild(self, rebuild: Rebuild) -> None:
        super().begin_rebuild(rebuild)
        self.source.watermark.load_waits((0, rebuild.longest_wait))
        self._follow_rebuild(rebuild)

    def _join_rebuild(self, rebuild: Rebuild) -> None:
        super()._join_rebuild(rebuild)
        self.source.reported_to, self.source.judged_to = rebuild.offset, rebuild.news_from
        if self.rereads_to:
            self.source.watermark.reread(rebuild.watermark[0] if rebuild.watermark else FOREVER)

    def feed(self, records: Iterable[Record], now: int) -> None:
        rebuild = self.rebuild
        records = records if isinstance(records, Records) else Records(records)
        if records and rebuild and self.rereads_to:
            for end in sorted({rebuild.offset, rebuild.news_from, *dict(rebuild.floors)}):
                before, records = records.split_at(end)
                self._feed(before, now)
                if before and end <= self.source.judged_to:
                    self.source.forget_lateness()
                self.skip_to(end if records else -1)
        self._feed(records, now)

    def _feed(self, records: Records, now: int) -> None:
        if records:
            self._changed = True
            self.source.feed(records, now)

    def skip_to(self, offset: int) -> None:
        self.source.offset = max(self.source.offset, offset)
        if self.rebuild and self.source.watermark.is_rereading:
            self._follow_rebuild(self.rebuild)

    def _follow_rebuild(self, rebuild: Rebuild) -> None:
        watermark = self.source.watermark
        for offset, floor in rebuild.floors:
            if offset <= self.offset:
                watermark.value = max(watermark.value, floor)
        if not self.rereads_to:
            watermark.end_rereading(rebuild.watermark, rebuild.waiting)

    def follow(self, bounds: Bounds) -> None:
        self._changed |= bounds.watermark > self._reached()
        self.source.watermark.follow(bounds.watermark, bounds.due)

    def tick(self, now: int) -> None:
        watermark = self.source.watermark
        before = watermark.value, watermark.is_quiet
        watermark.tick(now)
        self._changed |= (watermark.value, watermark.is_quiet) != before
        self.plan.advice.tick(now)

    def disturb(self, now: int) -> None:
        self.source.watermark.disturb(now)

    def finish(self) -> None:
        self.source.watermark.value = FOREVER
        self.plan.advice.conclude()

    def _take_input_counts(self) -> Counts:
        counts, since = self.source.take_counts(), self.source.first_time
        if self._is_first_run and since != NEVER:
            sized = (each for each in self.plan.windows if each.definition.kind != "session")
            counts.short = [Incomplete(each.name, each.grid.first_whole(since)) for each in sized]
            self._is_first_run = False
        return counts

    def _load(self, head: Head) -> Horizon:
        watermark, self.source.offset = self.source.watermark, head.offset
        self.source.load_clock(head.clock)
        self.source.times.load(head.previous_time)
        self.cut_over(head.history_to, head.history_offset)
        watermark.is_quiet, watermark.clock_bound = head.left_out, head.clock_bound
        watermark.load_waiting(head.waiting)
        watermark.load_waits(head.waits)
        return Horizon(self._reached(), self.source.watermark.seen(), True)

    def _save(self, head: Head) -> list[Batch]:
        watermark, head.clock = self.source.watermark, self.source.save_clock()
        head.left_out, head.clock_bound = watermark.is_quiet, watermark.clock_bound
        head.waiting, head.waits = watermark.save_waiting(), watermark.save_waits()
        head.previous_time = self.source.times.save()
        head.history_to, head.history_offset = self._history_to, self.source.history_offset
        return []


class Local(SourceTask):
    """A source partition that is windowed on its own. Unless `durable`, it can't checkpoint."""

    windowing: PartitionWindows

    def __init__(
        self,
        plan: Plan,
        topic: str,
        partition: int,
        now: int,
        durable: bool = True,
        windowing: PartitionWindows | None = None,
    ) -> None:
        self.windowing = windowing or PartitionWindows(plan, shuffled=False, durable=durable)
        self._has_news = False  # in a rebuild: records that the rows written before did not have
        admission = Admission(plan, self.windowing)
        super().__init__(admission, topic, partition, now)
        self.checkpointer = Checkpointer(self.windowing, topic, partition) if durable else None
        admission.catch_up(NEVER)

    def feed(self, records: Iterable[Record], now: int) -> None:
        self.windowing.finish_early_rows(self._reached())
        try:
            super().feed(records, now)
        finally:
            self._hand_on(self.bounds.due)

    def _feed(self, records: Records, now: int) -> None:
        self.source.admission.catch_up(NEVER, self._has_news)
        super()._feed(records, now)

    def _join_rebuild(self, rebuild: Rebuild) -> None:
        super()._join_rebuild(rebuild)
        self._has_news = self._is_at_news(rebuild)

    def _follow_rebuild(self, rebuild: Rebuild) -> None:
        super()._follow_rebuild(rebuild)
        if self._is_at_news(rebuild) and not self._has_news:
            self._hand_on(FOREVER)
            self._has_news = True
            self.windowing.close_sessions_again(self._reached())

    def _is_at_news(self, rebuild: Rebuild) -> bool:
        return self.offset >= rebuild.news_from and self.topic not in rebuild.new_topics

    def tick(self, now: int) -> None:
        super().tick(now)
        self._hand_on(self.bounds.due)

    def skip_to(self, offset: int) -> None:
        super().skip_to(offset)
        self._hand_on(self.bounds.due)

    def follow(self, bounds: Bounds) -> None:
        super().follow(bounds)
        self._hand_on(self.bounds.due)

    def finish(self) -> None:
        super().finish()
        self._hand_on(FOREVER)

    def open_to_questions(self) -> tuple[PartitionWindows | None, int]:
        self._hand_on(FOREVER)
        return super().open_to_questions()

    def _save(self, head: Head) -> list[Batch]:
        self._hand_on(FOREVER)
        return super()._save(head)

    def _hand_on(self, watermark: int) -> None:
        """Panes that no due row needs stay in their intake, where folding is cheapest."""
        admission = self.source.admission
        for index, intake in enumerate(admission.intakes):
            reached = FOREVER if intake.panes > OPEN_PANES else watermark
            if intake.first_due <= reached and intake.first_due != FOREVER:
                batches = admission.take(index, reached)
                for windows, batch in zip(self.windowing.families[index], batches, strict=True):
                    self._absorb(windows, batch)

    def _absorb(self, windows: WindowSet, batch: Batch) -> None:
        self.windowing.absorb(windows, batch, self._has_news)
