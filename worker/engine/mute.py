"""During a rebuild, tells the rows that were written before it from those that are still owed."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from worker.engine.completeness import Completeness
from worker.engine.messages import Place
from worker.engine.plan import Plan
from worker.engine.routing import owner_of
from worker.engine.stores import WindowPlan
from worker.state.stops import Mark, Position, Rebuild, Stop, Stops
from worker.times import FOREVER, NEVER
from worker.windows.remembered import Remembered
from worker.windows.view import REVISE, SKIP, WRITE, View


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


def mark_for(stop: Stop, label: str) -> Mark:
    return stop.marks.get(label) or Mark(stop.watermark)


def last_written(written: Iterable[Stops], label: str) -> int:
    """No row of the window that ends after this time has been written."""
    marks = (mark_for(stop, label) for each in written for stop in each.stops)
    return max((FOREVER if mark.at_once else mark.time for mark in marks), default=NEVER)


def written_to(written: Iterable[Stops], window: WindowPlan) -> int:
    """Every row of the window that ends before this time has been written."""
    label = window.outline.label
    least = (min(mark_for(stop, label).time for stop in each.stops) for each in written)
    return max(least, default=NEVER)


class Mute:
    """`place` is the partition's own, if it is a source."""

    def __init__(
        self, rebuild: Rebuild, plan: Plan, place: Place | None, completeness: Completeness
    ) -> None:
        self.rebuild, self._plan, self._place = rebuild, plan, place
        self._completeness = completeness
        # A pane does not know its source, so a key's is kept: as a time, that much after `until`.
        self.homes: Remembered | None = None
        self._sources = [{(x.topic, x.partition): x for x in own.stops} for own in rebuild.written]
        pairs = zip(rebuild.written, self._sources, strict=True)
        self._places = sorted({place for each, own in pairs if each.by == "home" for place in own})

    @property
    def needs_homes(self) -> bool:
        return bool(self._places)

    def attach(self, window: WindowPlan, view: View) -> None:
        label = window.outline.label
        view.mute = partial(self._judge, window, label)
        view.muted_to = last_written(self.rebuild.written, label)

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
        position = self._position(origin, arrival)
        return any(all(_has_read(x, position) for x in own) for own in self._stops(key, position))

    def _judge(
        self, window: WindowPlan, label: str, key: str, end: int, tie: str | tuple[int, int]
    ) -> int:
        if not self._was_written(label, key, end, tie):
            return WRITE
        is_asked = end >= self.rebuild.rewrites.get(label, FOREVER)
        can_revise = is_asked and self._plan.pipeline.sink.rewrites
        return REVISE if can_revise and end >= self._first_whole(window) else SKIP

    def _first_whole(self, window: WindowPlan) -> int:
        """No earlier row may replace one that was written, whatever `sink.incomplete` says."""
        known = self._completeness
        since = max([known.windows[window.id], *known.slots.values()])
        if since == NEVER:
            return NEVER
        first, revise = window.grid.first_whole(since), self._plan.pipeline.time.revise
        # The stragglers that come just before a row revise earlier ones.
        return window.grid.end_after(first + revise - 1) if revise else first

    def _was_written(self, label: str, key: str, time: int, tie: str | tuple[int, int]) -> bool:
        own = tie if isinstance(tie, str) else self._position(*tie)

        def covers(stop: Stop) -> bool:
            mark = mark_for(stop, label)
            if mark.at_once and not isinstance(own, str):
                return _has_read(stop, own)
            return mark.covers(time, own)

        return any(all(map(covers, stops)) for stops in self._stops(key, own))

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
    return position[2:] < stop.first_unread(f"{position[0]}/{position[1]}")
