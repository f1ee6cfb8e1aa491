"""During a rebuild, tells the rows that were written before it from those that are still owed."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain
from typing import NamedTuple

from worker.base.time_bounds import FOREVER, NEVER
from worker.engine.messages import Place
from worker.engine.plan.plan import Plan
from worker.engine.plan.routing import owner_of
from worker.engine.plan.stores import WindowPlan
from worker.engine.rows.completeness import Completeness
from worker.state.log.stops import Mark, Position, Rebuild, Stop, Stops
from worker.windows.dedupe import RememberedIds
from worker.windows.stepped.ends import Ends


class Rewrite(NamedTuple):
    """The ends of a window's rows that are to be written again."""

    asked: int
    whole: int  # the first for which every event can still be read
    last: int

    def joined(self, other: "Rewrite") -> "Rewrite":
        """Of two partitions. It claims only what both will do."""
        is_cut = any(each.asked < each.whole for each in (self, other))
        whole = (max if is_cut else min)(self.whole, other.whole)
        return Rewrite(min(self.asked, other.asked), whole, max(self.last, other.last))


def least_over(written: Iterable[Stops], measure: Callable[[Stop], int]) -> int:
    """How far every partition had come, by that measure, in the run that came furthest."""
    least = (min(max(map(measure, stop.runs())) for stop in each.stops) for each in written)
    return max(least, default=NEVER)


def last_written(written: Iterable[Stops], label: str) -> int:
    """No row of the window that ends after this time has been written."""
    marks = (run.mark(label) for run in runs_in(written))
    return max((FOREVER if mark.at_once else mark.time for mark in marks), default=NEVER)


def written_to(written: Iterable[Stops], window: WindowPlan) -> int:
    """Every row of the window that ends before this time has been written for good."""
    return least_over(written, lambda stop: stop.mark(window.outline.label).final_to)


def runs_in(written: Iterable[Stops]) -> Iterator[Stop]:
    return (run for each in written for stop in each.stops for run in stop.runs())


class AlreadyWritten:
    """`place` is the partition's own, if it is a source."""

    def __init__(
        self, rebuild: Rebuild, plan: Plan, place: Place | None, completeness: Completeness
    ) -> None:
        self.rebuild, self._plan, self._place = rebuild, plan, place
        self._completeness = completeness
        self.watermark = least_over(rebuild.written, lambda stop: stop.watermark)
        self._read_bounds = cache(self._find_read_bounds)
        # A pane does not know its source, so a key's is kept: as a time, that much after `until`.
        self.homes: RememberedIds | None = None
        self._sources = [{(x.topic, x.partition): x for x in own.stops} for own in rebuild.written]
        pairs = zip(rebuild.written, self._sources, strict=True)
        self._places = sorted({place for each, own in pairs if each.by == "home" for place in own})

    @property
    def needs_homes(self) -> bool:
        return bool(self._places)

    def rewrite_of(self, window: WindowPlan) -> Rewrite | None:
        label, grid = window.outline.label, window.grid
        asked, last = self.rebuild.rewrites.get(label), last_written(self.rebuild.written, label)
        if asked is None or last == NEVER or not self._plan.pipeline.sink.rewrites:
            return None
        first, last = asked if asked == NEVER else grid.end_after(asked - 1), grid.step_of(last)
        whole = max(first, self._first_whole(window))
        return Rewrite(first, whole, last) if first <= last else None

    def note_home(self, place: Place, keys: list[str]) -> None:
        if self.homes and place in self._places:
            self.homes.keep_all(keys, self.rebuild.until + 1 + self._places.index(place))

    def was_read(self, key: str, origin: int, arrival: int) -> bool:
        """Whether the event had reached its key's owner."""
        by_all, by_any = self._read_bounds(origin)
        if not by_all <= arrival < by_any:
            return arrival < by_all
        position = self._position(origin, arrival)
        return any(
            all(any(_has_read(run, position) for run in stop.runs()) for stop in stops)
            for stops in self._stops(key, position)
        )

    def is_news(self, key: str, origin: int, arrival: int) -> bool:
        """Whether rows may have gone on without the event. A new topic's past is just history."""
        if self.was_read(key, origin, arrival):
            return False
        return self._position(origin, 0)[0] not in self.rebuild.new_topics

    def closed(self, window: WindowPlan) -> Ends:
        """The ends at which the clock wrote rows that can't be written again."""
        if self._plan.pipeline.sink.rewrites:
            return Ends()
        marks = (run.mark(window.outline.label) for run in runs_in(self.rebuild.written))
        return Ends(end for mark in marks for end in mark.closed)

    def sessions_closed_to(self, window: WindowPlan) -> int:
        return least_over(self.rebuild.written, lambda stop: stop.mark(window.outline.label).time)

    def _find_read_bounds(self, origin: int) -> tuple[int, int]:
        """Arrivals before the first had reached every owner, and from the second on, none."""
        written, source = self.rebuild.written, self._position(origin, 0)[:2]
        by_all = least_over(written, lambda stop: stop.read_to(*source))
        by_any = max((run.read_to(*source) for run in runs_in(written)), default=0)
        return by_all * self._plan.stride, by_any * self._plan.stride

    def has_event_row(self, label: str, key: str, time: int, origin: int, arrival: int) -> bool:
        position = self._position(origin, arrival)

        def has_written(run: Stop) -> bool:
            mark = run.mark(label)
            if mark.at_once or position[0] not in self.rebuild.new_topics:
                is_taken = _has_read(run, position) and not mark.was_waiting(time, position)
                return is_taken and (mark.at_once or mark.covers(time, position))
            return time <= mark.final_to and mark.covers(time, position)

        return any(
            all(any(map(has_written, stop.runs())) for stop in stops)
            for stops in self._stops(key, position)
        )

    def judge_step(
        self, window: WindowPlan, label: str, key: str, end: int, group: str, is_owed: bool
    ) -> tuple[bool, bool]:
        """Whether the row counts as written, and whether it is then to be revised."""
        passed: list[Mark] = []
        for stops in self._stops(key, group):
            marks = [[run.mark(label) for run in stop.runs()] for stop in stops]
            marks = [[mark for mark in own if mark.covers(end, group)] for own in marks]
            passed += chain.from_iterable(marks if all(marks) else ())
        if not passed:
            return False, False
        if not (is_owed or end >= self.rebuild.rewrites.get(label, FOREVER)):
            return True, False
        if not any(mark.was_closed(end, group) for mark in passed):
            return False, False
        can_revise = self._plan.pipeline.sink.rewrites and end >= self._first_whole(window)
        return True, can_revise

    def _first_whole(self, window: WindowPlan) -> int:
        """No earlier row may replace one that was written, whatever `sink.incomplete` says."""
        known = self._completeness
        since = max([known.windows[window.id], *known.slots.values()])
        return NEVER if since == NEVER else window.grid.first_whole(since)

    def _stops(self, key: str, position: str | Position) -> Iterator[list[Stop]]:
        """For each earlier run, the partitions that may have written the row."""
        for each, sources in zip(self.rebuild.written, self._sources, strict=True):
            if each.by == "key":
                yield [each.stops[owner_of(key, len(each.stops), self._plan.owner_part)]]
                continue
            place = self._home(key) if isinstance(position, str) else position[:2]
            is_known = each.by == "home" or not isinstance(position, str)
            yield [sources[place]] if is_known and place and place in sources else each.stops

    def _home(self, key: str) -> Place | None:
        index = self.homes.time_of(key) - self.rebuild.until - 1 if self.homes else -1
        return self._places[index] if 0 <= index < len(self._places) else None

    def _position(self, origin: int, arrival: int) -> Position:
        place = self._place or source_of(origin, self._plan.identity["source.topic"])
        return *place, *divmod(arrival, self._plan.stride)


def source_of(origin: int, topics: list[str]) -> Place:
    index, partition = divmod(origin, 2**32)
    return topics[index] if 0 <= index < len(topics) else "", partition


def _has_read(stop: Stop, position: Position) -> bool:
    return position[2] < stop.read_to(*position[:2])
