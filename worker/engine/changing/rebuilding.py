"""Plans a rebuild from the heads that it replaces: where the rows stopped, and what they need."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from worker.aggregates.readings import lookback_of
from worker.base.time_bounds import FOREVER, NEVER
from worker.engine.changing.stopping import AtRest
from worker.engine.messages import Place
from worker.engine.plan.plan import OWNER_PART, Plan
from worker.engine.plan.stores import WindowPlan
from worker.engine.rows.already_written import least_over, runs_in, written_to
from worker.state.log.head import Head
from worker.state.log.parcel import Parcel
from worker.state.log.stops import Mark, Rebuild, Stop, Stops
from worker.windows.stepped.ends import Ends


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
        self._plan, self.rewrite_from = plan, rewrite_from
        old, new = next(iter(heads.values())).identity, plan.identity
        self._old = old
        self._same_keys = all(old.get(name) == new[name] for name in ("key", OWNER_PART))
        self.same_time = old.get("time.field") == new["time.field"]
        self._sources = {at: head for at, head in heads.items() if at[0] in old["source.topic"]}
        self._silent = {at for at, head in self._sources.items() if _is_silent(head)}
        writers = heads.keys() - self._sources if old["regrouping"] else heads
        stopped = {
            at: AtRest(plan, at, heads[at], self._sources, unread.get(at, ()))
            for at in sorted(writers)
        }
        self._owed = {at: each.owed for at, each in stopped.items()}
        self._stops = {at: each.stop for at, each in stopped.items()}
        earlier = (each for at in writers if (own := heads[at].rebuild) for each in own.written)
        self._all = [Stops("key" if old["regrouping"] else "home", [*self._stops.values()])]
        self._all += {repr(each): each for each in earlier if each.by != "only"}.values()
        marks = (mark.time for stop in self._stops.values() for mark in stop.marks.values())
        self._until = max([now, *marks, *(x.rebuild.until for x in heads.values() if x.rebuild)])

    def for_task(self, place: Place, targets: int) -> Rebuild:
        """`targets` is how many shuffle partitions there are from now on."""
        head, written = self._sources.get(place), self._written(place, targets)
        topics = self._plan.pipeline.source.topics
        new_topics = [topic for topic in topics if topic not in self._old["source.topic"]]
        rewrites = self._rewrites(written)
        if targets and place[0] in topics:  # it writes no rows
            written, rewrites = [Stops("home", []) for each in written if each.by == "home"], {}
        rebuild = Rebuild(-1, None, self._until, written, rewrites, new_topics=new_topics)
        if head:
            rebuild = replace(rebuild, offset=_read_to(head), longest_wait=head.waits[1])
        if not self.same_time or place[0] not in topics or place[0] in new_topics:
            return rebuild
        if head:
            rebuild = replace(rebuild, watermark=_watermark(head), waiting=_waiting(head))
        rebuild = self._with_passing(place, rebuild)
        return replace(rebuild, floors=self._floors(place, rebuild.offset))

    def stopped_at(self) -> int:
        """No row that is still to be written ends before this. FOREVER if none has been, and
        NEVER if only some partitions have begun."""
        times = [stop.watermark for at, stop in self._stops.items() if at not in self._silent]
        for window in self._plan.all_windows:
            shape, time = window.definition, written_to(self._all, window)
            if time > NEVER and shape.kind != "session":
                # An event's row may have been written, and not yet those of its ties.
                times.append(window.grid.end_after(time) if shape.every else time)
        return min(times) if max(times, default=NEVER) > NEVER else FOREVER

    def latest_start(self, place: Place, targets: int) -> int:
        """The first of a source's records that had not come all the way, or -1 if it is new."""
        own = self.for_task(place, targets)
        return min([own.news_from, *(offset for offset, _ in own.floors)])

    def needs_from(self, place: Place, targets: int) -> int | None:
        """The oldest time in a partition's rows to come. None if it has never had an event."""
        if not targets and place in self._silent:
            return None
        written, dedupe = self._written(place, targets), self._plan.pipeline.source.dedupe
        rewrites, oldest = self._rewrites(written), FOREVER
        for window in self._plan.all_windows:
            first = rewrites.get(window.outline.label, FOREVER)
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
        lookback = max(lookback_of(each.monoid) for each in self._plan.aggregates)
        return window.grid.oldest(first - pipeline.time.revise) - lookback

    def _rewrites(self, written: list[Stops]) -> dict[str, int]:
        stops = [stop for each in written[:1] for stop in each.stops]
        own = [self._owed.get((stop.topic, stop.partition)) for stop in stops]
        owed = list(self._owed.values() if None in own else filter(None, own))
        firsts = {
            label: min([self.rewrite_from, *(each.get(label, FOREVER) for each in owed)])
            for label in (x.outline.label for x in self._plan.all_windows if x.definition.every)
        }
        return {label: first for label, first in firsts.items() if first != FOREVER}

    def _written(self, place: Place, targets: int) -> list[Stops]:
        own, *earlier = self._all
        is_same = own.by == "key" and self._same_keys and targets == len(own.stops)
        if is_same and place in self._stops:
            own = Stops("only", [self._stops[place]])
        return [self._narrowed(each, place, targets) for each in (own, *earlier) if each.stops]

    def _narrowed(self, each: Stops, place: Place, targets: int) -> Stops:
        """To what the partition can use of it."""
        if each.by == "only" or (each.by == "key" and self._same_keys):
            return each
        heard = [x for x in each.stops if (x.topic, x.partition) not in self._silent] or each.stops
        if each.by != "key" and targets:
            return Stops(each.by if self._same_keys else "source", heard)
        own = [stop for stop in each.stops if (stop.topic, stop.partition) == place]
        return Stops("only", own if own and each.by != "key" else [_mixed(heard)])

    def _with_passing(self, place: Place, rebuild: Rebuild) -> Rebuild:
        head, runs = self._sources.get(place), list(runs_in(self._all))
        ends = (mark.time for run in runs for mark in run.marks.values())
        passed_to = max([*ends, *(run.watermark for run in runs)], default=NEVER)
        if head and passed_to <= _watermark(head)[0] and not head.is_returning:
            return rebuild
        owners = [
            Stops(each.by, own)
            for each in self._all
            if (own := [stop for stop in each.stops if stop.has_source(*place)])
        ]
        delivered = least_over(owners, lambda stop: stop.read_to(*place))
        undelivered = max(-1, min(delivered, rebuild.offset))
        return replace(rebuild, passed_to=passed_to, undelivered=undelivered)

    def _floors(self, place: Place, read_to: int) -> list[tuple[int, int]]:
        """Without them, a straggler whose row is owed would get one among those written."""
        found: list[tuple[int, int]] = []
        for run in runs_in(self._all):
            if run.has_source(*place):
                found.append((run.read_to(*place), run.watermark))
            for mark in run.marks.values():
                behind = (event for event, since in mark.waiting if since == NEVER)
                found += [(event[2], mark.final_to) for event in behind if event[:2] == place]
        floors: list[tuple[int, int]] = []
        for offset, floor in sorted(found):
            if floor > (floors[-1][1] if floors else NEVER):
                floors.append((min(offset, read_to), floor))
        return floors


def _read_to(head: Head) -> int:
    return max(head.offset, head.rebuild.offset if head.rebuild else -1)


def _watermark(head: Head) -> Any:
    own = head.clock[:4] or [NEVER if head.watermark is None else head.watermark, *[NEVER] * 3]
    earlier = head.rebuild.watermark if head.rebuild else None
    return max(tuple(own), earlier or ())


def _waiting(head: Head) -> list[int]:
    is_rereading = head.rebuild and head.offset < head.rebuild.offset
    return head.rebuild.waiting if head.rebuild and is_rereading else head.waiting


def _is_silent(head: Head) -> bool:
    watermark, newest = _watermark(head)[:2]
    return bool(watermark == newest == NEVER)


def _mixed(stops: list[Stop]) -> Stop:
    """What they had all written, of keys that are now mixed."""
    runs = [stop.runs() for stop in stops]
    marks = {}
    for label in {label for own in runs for run in own for label in run.marks}:
        own = [max((run.mark(label) for run in x), key=lambda mark: mark.time) for x in runs]
        time = min(mark.time - (mark.tie is not None) for mark in own)
        done = min(mark.final_to for mark in own)
        closed = Ends(end for mark in own for end in (*mark.closed, done + 1, mark.final_to))
        waiting = [event for mark in own for event in mark.waiting]
        marks[label] = Mark(time, at_once=own[0].at_once, waiting=waiting)
        if done < time:
            marks[label] = replace(marks[label], done=done, closed=closed.save())
    unread: dict[str, int] = {}
    for each in runs:
        for source in {source for run in each for source in run.unread}:
            offset = max(run.unread.get(source, 0) for run in each)
            unread[source] = min(offset, unread.get(source, offset))
    return Stop("", 0, min(max(run.watermark for run in own) for own in runs), marks, unread)
