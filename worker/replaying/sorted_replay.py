"""The second half of a sorted replay: the events are windowed, and any labels answered."""

from collections import Counter
from collections.abc import Iterator

from worker.base.time_bounds import FOREVER, NEVER
from worker.engine.answers import Answerer
from worker.engine.messages import Counts
from worker.engine.partition_windows import PartitionWindows
from worker.replaying.asking import Asking, AskingAsLive
from worker.replaying.collector import Collector
from worker.replaying.labels import Labels
from worker.replaying.one_key import OneKey
from worker.replaying.replayer import KeyShare, ShareTask, Step, take_rows
from worker.replaying.timeline import Timeline
from worker.windows.time.bounds import Bounds

_EVENTS_A_STEP = 4096
_BLOCKS_A_STEP = 8  # which is fewer events, if they are large
NO_MATCH = (
    "No label has an event in its windows, so all answers are empty. Check that the labels spell"
    " their keys and times as the events do."
)


def row_steps(events: Collector, now: int, one_key: OneKey | None) -> Iterator[Step]:
    windows = _Windows(events, now)
    if one_key:
        one_key.attach(windows.task, windows.timeline, None)
    while windows.timeline.admit_before(FOREVER, windows.at_once):
        if one_key:
            one_key.feed(windows.timeline.next_time)
        yield from windows.settle("the rows", events)
    windows.task.finish()
    yield from windows.settle("the rows", events)


def answer_steps(
    events: Collector, labels: Labels, inclusive: bool, now: int, one_key: OneKey | None
) -> Iterator[Step]:
    answerer = Answerer(events.plan)
    windows = _Windows(events, now, answerer.windowing)
    kind = AskingAsLive if events.plan.pipeline.time.arrival else Asking
    asked = labels.sorter.more, labels.plan, inclusive
    asking, has_more = kind(windows.task, windows.timeline, answerer, *asked), True
    if one_key:
        one_key.attach(windows.task, windows.timeline, asking.answerer)
        asking.feed, asking.fed_to = one_key.feed, NEVER
    while has_more:
        has_more, answers = asking.step(windows.at_once), asking.take()
        counts, asking.answers = Counts(rows=Counter(answers=asking.answers)), 0
        if answers:
            yield Step(answers, [], counts, "the answers", labels.sorter.progress())
        for step in windows.settle("the answers", labels):
            # Only rows can be missed.
            step.counts.stragglers, step.counts.grace_needed = Counter(), 0
            yield step
    if labels.has_events and not asking.is_found:
        yield Step(b"", [], Counts(warnings=[NO_MATCH]), "the answers", 1)


class _Windows:
    def __init__(
        self, events: Collector, now: int, windowing: PartitionWindows | None = None
    ) -> None:
        place = events.plan.pipeline.source.topics[0], 0
        self._share = events.share if events.sorts_all else KeyShare()
        self.task = ShareTask(events.plan, place, now, self._share, windowing)
        self.timeline = Timeline(self.task.source.admission, events.sorter.more, now)
        self.at_once = min(_EVENTS_A_STEP, _BLOCKS_A_STEP * events.sorter.block_items)

    def settle(self, doing: str, measure: Collector) -> Iterator[Step]:
        """Writes the rows that are due."""
        task = self.task
        task.follow(Bounds.at(self.timeline.watermark))
        self._share.after_input(task)
        while True:
            rows = take_rows(task, self.at_once)
            yield Step(rows, [], task.take_counts(), doing, measure.sorter.progress())
            if not task.rows_due:
                return
