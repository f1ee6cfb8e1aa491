"""During a rebuild, tells the rows that were written before it from those that are still owed."""

from collections.abc import Iterable, Iterator
from functools import partial

from worker.engine.messages import Place
from worker.engine.plan import Plan
from worker.engine.routing import owner_of
from worker.engine.stores import WindowPlan
from worker.state.stops import Mark, Position, Rebuild, Stop, Stops
from worker.times import FOREVER, NEVER
from worker.windows.remembered import Remembered
from worker.windows.view import View


def mark_for(stop: Stop, window: WindowPlan) -> Mark:
    return stop.marks.get(window.outline.label) or Mark(stop.watermark)


def written_to(written: Iterable[Stops], window: WindowPlan) -> int:
    """Every row of the window that ends before this time has been written."""
    least = (min(mark_for(stop, window).time for stop in each.stops) for each in written)
    return max(least, default=NEVER)


class Mute:
    """`place` is the partition's own, if it is a source."""

    def __init__(self, rebuild: Rebuild, plan: Plan, place: Place | None) -> None:
        self.rebuild, self._plan, self._place = rebuild, plan, place
        # A pane does not know its source, so a key's is kept: as a time, that much after `until`.
        self.homes: Remembered | None = None
        self._sources = [{(x.topic, x.partition): x for x in own.stops} for own in rebuild.written]
        pairs = zip(rebuild.written, self._sources, strict=True)
        self._places = sorted({place for each, own in pairs if each.by == "home" for place in own})

    @property
    def needs_homes(self) -> bool:
        return bool(self._places)

    def attach(self, window: WindowPlan, view: View) -> None:
        marks = [mark_for(stop, window) for each in self.rebuild.written for stop in each.stops]
        times = (FOREVER if mark.at_once else mark.time for mark in marks)
        view.mute, view.muted_to = partial(self._was_written, window), max(times, default=NEVER)

    def note_home(self, place: Place, keys: list[str]) -> None:
        if self.homes and place in self._places:
            self.homes.keep_all(keys, self.rebuild.until + 1 + self._places.index(place))

    def was_read(self, key: str, origin: int, arrival: int) -> bool:
        """Whether the event had reached its key's owner."""
        position = self._position(origin, arrival)
        return any(all(_has_read(x, position) for x in own) for own in self._stops(key, position))

    def _was_written(
        self, window: WindowPlan, key: str, time: int, tie: str | tuple[int, int]
    ) -> bool:
        own = tie if isinstance(tie, str) else self._position(*tie)

        def covers(stop: Stop) -> bool:
            mark = mark_for(stop, window)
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
