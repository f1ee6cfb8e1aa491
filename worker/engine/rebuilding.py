"""Plans a rebuild from the heads that it replaces: where the rows stopped, and what they need."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import accumulate, chain
from typing import Any, Literal

from worker.aggregates.packing import unpack
from worker.engine.inheritance import next_end_of
from worker.engine.messages import Place
from worker.engine.mute import last_written, source_of, written_to
from worker.engine.plan import OWNER_PART, Plan
from worker.engine.stores import WindowPlan
from worker.sliding.items import arrival_columns
from worker.state.head import Head
from worker.state.outline import Outline
from worker.state.parcel import Parcel
from worker.state.stops import Mark, Position, Rebuild, Stop, Stops
from worker.times import FOREVER, NEVER
from worker.windows.at_once import waiting_from

_Route = Literal["only", "key", "source", "home"]


class RebuildPlan:
    """`unread` has the parcels that each shuffle partition of `heads` had yet to take.

    The rows that end at `rewrite_from` or later are to be written again.
    """

    def __init__(
        self,
        plan: Plan,
        heads: Mapping[Place, Head],
        unread: Mapping[Place, Iterable[Parcel]],
        now: int,
        rewrite_from: int = FOREVER,
    ) -> None:
        self._plan, self._heads, self._rewrite_from = plan, heads, rewrite_from
        old, new = next(iter(heads.values())).identity, plan.identity
        self._old = old
        self._same_keys = all(old.get(name) == new[name] for name in ("key", OWNER_PART))
        self.same_time = old.get("time.field") == new["time.field"]
        self._sources = {at: head for at, head in heads.items() if at[0] in old["source.topic"]}
        self._silent = {at for at, head in self._sources.items() if _watermark(head)[0] == NEVER}
        writers = heads.keys() - self._sources if old["regrouping"] else heads
        self._owed = {at: self._owed_by(heads[at]) for at in writers}
        self._stops = {at: self._stop(at, unread.get(at, ())) for at in sorted(writers)}
        earlier = (each for at in writers if (own := heads[at].rebuild) for each in own.written)
        self._earlier = list({repr(each): each for each in earlier if each.by != "only"}.values())
        marks = (mark.time for stop in self._stops.values() for mark in stop.marks.values())
        self._until = max([now, *marks, *(x.rebuild.until for x in heads.values() if x.rebuild)])

    def for_task(self, place: Place, targets: int) -> Rebuild:
        """`targets` is how many shuffle partitions there are from now on."""
        head = self._sources.get(place)
        offset, watermark = (_read_to(head), _watermark(head)) if head else (-1, None)
        written = self._written(place, targets)
        rewrites = self._rewrites(written)
        if targets and place[0] in self._plan.pipeline.source.topics:
            written, rewrites = [Stops("home", []) for each in written if each.by == "home"], {}
        watermark = watermark if self.same_time else None
        return Rebuild(offset, watermark, self._until, written, rewrites)

    def needs_from(self, place: Place, targets: int) -> int | None:
        """The oldest time in a partition's rows to come. None if it has never had an event."""
        if not targets and place in self._silent:
            return None
        written, dedupe = self._written(place, targets), self._plan.pipeline.source.dedupe
        rewrites, oldest = self._rewrites(written), FOREVER
        for window in self._plan.all_windows:
            first = rewrites.get(window.outline.label, FOREVER)
            if self._plan.pipeline.time.revise:  # which reaches back from the step before
                first -= window.definition.every
            oldest = min(oldest, self._oldest(window, min(first, written_to(written, window))))
        return max(NEVER, oldest - (dedupe.within if dedupe else 0))

    def _oldest(self, window: WindowPlan, written_to: int) -> int:
        pipeline, shape = self._plan.pipeline, window.definition
        if written_to <= NEVER or shape.kind == "session":  # which may be of any length
            return NEVER
        sink, first = pipeline.sink, written_to - 1
        if shape.every and (sink.emit != "all" or sink.on_empty != "nothing"):
            # Whether a row is written depends on those before it.
            first -= sink.hold_for + sink.fill_for + 2 * shape.every
        lookback = max(each.monoid.lookback for each in self._plan.aggregates)
        return window.grid.oldest(first - pipeline.time.revise) - lookback

    def _rewrites(self, written: list[Stops]) -> dict[str, int]:
        stops = [stop for each in written[:1] for stop in each.stops]
        own = [self._owed.get((stop.topic, stop.partition)) for stop in stops]
        owed = list(self._owed.values() if None in own else filter(None, own))
        firsts = {
            label: min([self._rewrite_from, *(each.get(label, FOREVER) for each in owed)])
            for label in (x.outline.label for x in self._plan.all_windows if x.definition.every)
        }
        return {label: first for label, first in firsts.items() if first != FOREVER}

    def _owed_by(self, head: Head) -> dict[str, int]:
        """By a window's label: from which end a partition had rows to write again."""
        owed: dict[str, int] = {}
        for labels, outline, progress in self._windows_of(head):
            if outline.every and head.rebuild and outline.label in head.rebuild.rewrites:
                first = max(head.rebuild.rewrites[outline.label], progress[0] + 1)
                if first <= last_written(head.rebuild.written, outline.label):
                    owed |= dict.fromkeys(labels, first)
        return owed

    def _windows_of(self, head: Head) -> Iterator[tuple[list[str], Outline, list[Any]]]:
        """Each with its label, and then the one that it may have under a new name."""
        for id, window in head.windows.items():
            new = self._plan.outlines.get(id)
            if outline := window.outline or new:
                yield [outline.label, (new or outline).label], outline, window.progress

    def _written(self, place: Place, targets: int) -> list[Stops]:
        stops = list(self._stops.values())
        by: _Route = "key" if self._old["regrouping"] else "home"
        if by == "key" and self._same_keys and targets == len(stops) and place in self._stops:
            own = Stops("only", [self._stops[place]])
        else:
            own = Stops(by, stops)
        return [
            self._narrowed(each, place, targets) for each in (own, *self._earlier) if each.stops
        ]

    def _narrowed(self, each: Stops, place: Place, targets: int) -> Stops:
        """To what the partition can use of it."""
        if each.by == "only" or (each.by == "key" and self._same_keys):
            return each
        heard = [x for x in each.stops if (x.topic, x.partition) not in self._silent] or each.stops
        if each.by != "key" and targets:
            return Stops(each.by if self._same_keys else "source", heard)
        own = [stop for stop in each.stops if (stop.topic, stop.partition) == place]
        return Stops("only", own if own and each.by != "key" else [reduce(_earlier_of, heard)])

    def _stop(self, place: Place, parcels: Iterable[Parcel]) -> Stop:
        head = self._heads[place]
        sources = {place: head} if place in self._sources else self._sources
        unread = {at: (each.offset, 0) for at, each in sources.items()}
        for origin, arrival in chain(_waiting_in(head), *map(_events_in, parcels)):
            at = source_of(origin, self._old["source.topic"])
            unread[at] = min(unread.get(at, (0, 0)), divmod(arrival, head.stride))
        marks = {}
        for (label, new_label), outline, progress in self._windows_of(head):
            marks[label] = self._mark(place, outline, progress)
            marks.setdefault(new_label, marks[label])
        watermark = NEVER if head.watermark is None else head.watermark
        firsts = {f"{topic}/{number}": at for (topic, number), at in unread.items()}
        stop = Stop(*place, watermark, marks, {}).with_unread(firsts)
        written = head.rebuild.written if head.rebuild else []
        return reduce(_later_of, (x.stops[0] for x in written if x.by == "only"), stop)

    def _mark(self, place: Place, outline: Outline, progress: Sequence[Any]) -> Mark:
        head = self._heads[place]

        def position(origin: int, arrival: int) -> Position:
            own = place in self._sources
            source = place if own else source_of(origin, self._old["source.topic"])
            return *source, *divmod(arrival, head.stride)

        if outline.at_once and waiting_from(progress):
            return Mark(progress[0], at_once=True)  # the rows still owed end there or later
        if outline.at_once:
            return Mark(NEVER if head.watermark is None else head.watermark, at_once=True)
        if outline.kind == "session":
            time, *stamp = progress[1]
            return Mark(time + outline.size, position(*stamp)) if time > NEVER else Mark(NEVER)
        done, last = progress[:2]
        if outline.every:
            return Mark(done) if last is None else Mark(next_end_of(outline, done), last)
        return Mark(last[0], position(*last[1:])) if last[0] >= done else Mark(done - 1)


def _waiting_in(head: Head) -> Iterable[tuple[int, int]]:
    """The origin and arrival of each source's first event in a backlog."""
    for window in head.windows.values():
        if window.outline and window.outline.at_once:
            yield from waiting_from(window.progress).items()


def _events_in(parcel: Parcel) -> Iterable[tuple[int, int]]:
    """The origin and arrival of those whose fate their owner has yet to decide."""
    for section in parcel.sections:
        outlines = (parcel.outlines.get(id) for id in section.windows)
        if section.data and all(outline and outline.at_once for outline in outlines):
            yield from zip(*map(accumulate, arrival_columns(unpack(section.data)[1])), strict=True)


def _read_to(head: Head) -> int:
    return max(head.offset, head.rebuild.offset if head.rebuild else -1)


def _watermark(head: Head) -> Any:
    own = head.clock[:4] or [NEVER if head.watermark is None else head.watermark, *[NEVER] * 3]
    earlier = head.rebuild.watermark if head.rebuild else None
    return max(tuple(own), earlier or ())


def _pairs(a: Stop, b: Stop) -> Iterable[tuple[str, Mark, Mark]]:
    for label in a.marks.keys() | b.marks.keys():
        yield label, a.marks.get(label, Mark(a.watermark)), b.marks.get(label, Mark(b.watermark))


def _later_of(now: Stop, before: Stop) -> Stop:
    """Of one partition, which has been rebuilding since it stopped."""
    marks = {}
    for label, own, old in _pairs(now, before):
        is_past = own.tie is None or not old.covers(own.time, own.tie)
        has_passed = own.time > old.time or (own.time == old.time and is_past)
        marks[label] = own if has_passed else old
    stop = Stop(now.topic, now.partition, max(now.watermark, before.watermark), marks, {})
    return stop.with_unread(_first_unread(max, now, before))


def _earlier_of(a: Stop, b: Stop) -> Stop:
    """What both had written, of keys that are now mixed."""
    marks = {
        label: Mark(min(x.time - (x.tie is not None) for x in own), None, own[0].at_once)
        for label, *own in _pairs(a, b)
    }
    stop = Stop("", 0, min(a.watermark, b.watermark), marks, {})
    return stop.with_unread(_first_unread(min, a, b))


def _first_unread(choose: Any, *stops: Stop) -> dict[str, tuple[int, int]]:
    sources = dict.fromkeys(source for stop in stops for source in stop.unread)
    return {at: choose(x.first_unread(at) for x in stops if at in x.unread) for at in sources}
