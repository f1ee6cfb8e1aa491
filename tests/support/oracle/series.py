"""One key's rows in one window, each recomputed from the events that it covers."""

import bisect
import importlib
import itertools
import json
import math
from dataclasses import dataclass, field
from operator import attrgetter

from tests.support.oracle.expressions import evaluate
from tests.support.oracle.sessions import sessions_of
from tests.support.oracle.values import Near, duration, lookup, plain, same, text

ANYTHING = Near(0, math.inf)
TIME, STAMP = attrgetter("time"), attrgetter("time", "arrival")


@dataclass
class Row:
    columns: dict
    record_key: str | None
    step: int = 0  # a per-event row can't be written before this step
    due: float = 0  # nor any row before this watermark
    # Regrouping lets a straggler count in windows that its own partition had passed. These are
    # the other outcomes that this allows: columns, or None for no row.
    alternatives: list = field(default_factory=list)
    # Under `revise`: what may be written for its end, in order. None stands for one not wanted.
    versions: list | None = None


class Series:
    def __init__(self, pipeline, aggregates, window, labels, events, regrouped):
        self.aggregates, self.window, self.labels = aggregates, window, labels
        self.derive, self.sink = pipeline.get("derive", {}), pipeline["sink"]
        self.enrich = pipeline.get("enrich")
        self.revise = duration(pipeline.get("time", {}).get("revise", "0s"))
        self.events = sorted(events, key=STAMP)
        self.regrouped = regrouped
        self.others = None  # by arrival, the columns of other keys
        self.given = {}  # those of the row in hand
        self.now = None  # for an answer
        self.late = self.stragglers = 0  # that only the key's owner can tell, once it has its rows
        taken = self.events
        if window.session:
            self.sessions, self.stragglers = sessions_of(events, window.size)
            taken = [event for session in self.sessions for event in session.events]
        elif window.per_event:
            taken = sorted(events, key=attrgetter("arrival" if window.at_once else "order"))
        self._taken_as = {event: number for number, event in enumerate(taken)}

    @property
    def is_left_to_chance(self):
        return self.window.at_once and len({event.arrival[:2] for event in self.events}) > 1

    def rows(self):
        """None if the order in which events reached the key's owner leaves too much open."""
        if self.is_left_to_chance:
            return None
        if self.window.per_event:
            rows = self._per_event()
        elif self.window.session:
            rows = self._sessions()
        elif self.revise:
            return [self._revised(end) for end in self._ends() if self._taken(end)]
        elif self.regrouped and any(map(self._straggles, self.events)):
            return self._stepped_with_stragglers()
        elif self.sink.get("emit") == "transitions":
            return list(self._transitions())
        else:
            return list(self._stepped())
        return [row for row in rows if self._passes(row.columns)]

    def redone(self):
        """The ends that the clock may have passed before an event came that belongs in them."""
        looks_back = any(each.lookback is not None for each in self.aggregates.values())
        late_comers = [each for each in self.events if each.passed > each.watermark]
        return {
            end
            for end in (self._ends() if self.window.stepped and late_comers else ())
            for each in late_comers
            if max(each.watermark, each.time) < end <= each.passed
            and (looks_back or self.window.start(end) <= each.time)
        }

    def for_each_event(self):
        window, known, end = self.window, [], -math.inf
        for event in self._taken_as:
            end = max(end, event.turn)
            if window.at_once and event.time < window.oldest(end):
                self.late += 1
            elif event.time < end and (window.at_once or event.time == event.turn):
                self.stragglers += 1
            if not window.excludes:
                bisect.insort(known, event, key=STAMP)
            copied = {name: lookup(event.fields, name) for name in self.sink.get("include", ())}
            self.given = self.others[event.arrival] if self.others is not None else {}
            yield event, self._ending_at(end, known, copied)
            if window.excludes:
                bisect.insort(known, event, key=STAMP)

    def as_of(self, time):
        """In a per-event window."""
        return self._ending_at(time, self.events, dict.fromkeys(self.sink.get("include", ())))

    def _ending_at(self, end, known, copied):
        # With panes, a shorter span may begin before a longer one, though not a size before.
        window = self.window
        oldest = window.oldest(end) - window.size * bool(window.panes)
        held = known[bisect.bisect_left(known, oldest, key=TIME) :]
        return self._columns(end, held[-(window.max_events or 0) :], None, copied, known)

    def _per_event(self):
        count, newest = 0, -math.inf
        for event, columns in self.for_each_event():
            count = count + 1 if newest > columns["window_start"] else 1
            newest = max(newest, event.time)
            if count % self.window.every_events:
                continue
            if self.window.at_once:
                yield self._row_at(columns, event.arrival[-1])
            else:
                yield self._row_at(columns, event.taken, due=event.turn + 1)

    def _sessions(self):
        for session in self.sessions:
            held = sorted(session.events, key=STAMP)
            columns = self._columns(session.end, held, start=session.start)
            yield self._row_at(columns, session.written, due=session.end)

    def _row_at(self, columns, step, due=-math.inf):
        """A row is written at that step or, after a shuffle, when the owner reaches `due`."""
        row = self._row(columns, step=step)
        row.due = due if self.regrouped else math.inf if step == math.inf else -math.inf
        return row

    def _steps(self):
        """Every row that the sink judges, and whether it comes after the key's have stopped."""
        fill_for = duration(self.sink.get("fill_for", "0s"))
        ends = [end for end in self._ends() if self._taken(end)]
        for end, following in itertools.pairwise([*ends, math.inf]):
            yield self._columns(end, self._taken(end)), False
            empty = self.window.pane_end(end)
            while empty < following:
                yield self._columns(empty, []), empty > end + fill_for
                empty = following if empty > end + fill_for else self.window.pane_end(empty)

    def _stepped(self):
        written = None  # the last values written since the rows began
        for columns, has_stopped in self._steps():
            if has_stopped:
                if written is not None and self.sink.get("on_empty") == "row":
                    yield self._row(columns)
                written = None
                continue
            values = [plain(columns[name]) for name in (*self.aggregates, *self.derive)]
            unchanged = self.sink.get("emit") == "changes" and same(values, written)
            if self._passes(columns) and not unchanged:
                written = values
                yield self._row(columns)

    def _transitions(self):
        since, is_firing = None, False
        for columns, has_stopped in self._steps():
            if has_stopped or not self._passes(columns):
                if is_firing:
                    yield self._row(columns | {"state": "expired" if has_stopped else "resolved"})
                since, is_firing = None, False
                continue
            since = columns["window_end"] if since is None else since
            lasted = columns["window_end"] - since
            if not is_firing and lasted >= duration(self.sink.get("for", "0s")):
                is_firing = True
                yield self._row(columns | {"state": "firing"})

    def _revised(self, end):
        taken = self._taken(end)
        stragglers = sorted(event.arrival for event in taken if event.watermark >= end)
        versions = []
        for count in range(len(stragglers) + 1):
            held = [event for event in taken if event.arrival not in stragglers[count:]]
            columns = self._columns(end, held) | {"revised": count > 0}
            versions.append(columns if held and self._passes(columns) else None)
        if (self.regrouped and stragglers) or any(
            each.passed >= end > each.watermark for each in taken
        ):
            # The owner may have had any of them by the time that it first wrote the row.
            columns["revised"], versions = ANYTHING, [ANYTHING, versions[-1]]
        return self._row(columns, versions=versions)

    def _stepped_with_stragglers(self):
        if self.sink.get("emit", "all") != "all" or self.sink.get("on_empty") in ("row", "fill"):
            return None
        rows = []
        for end in self._ends():
            covered = self._covered(end)
            optional = [event for event in covered if event.watermark >= end]
            if len(optional) > 6:
                return None
            outcomes = []
            for size in range(len(optional) + 1):
                for left_out in itertools.combinations(optional, size):
                    held = [event for event in covered if event not in left_out]
                    columns = self._columns(end, held)
                    outcomes.append(columns if held and self._passes(columns) else None)
            outcomes.sort(key=lambda columns: columns is None)
            if outcomes[0] is not None:
                rows.append(self._row(outcomes[0], alternatives=outcomes[1:]))
        return rows

    def _ends(self):
        panes = {self.window.pane_end(event.time) for event in self.events}
        return sorted({end for pane in panes for end in self.window.ends(pane - 1)})

    def _covered(self, end):
        first = bisect.bisect_left(self.events, self.window.start(end), key=TIME)
        return self.events[first : bisect.bisect_left(self.events, end, key=TIME)]

    def _taken(self, end):
        return [event for event in self._covered(end) if event.watermark < end + self.revise]

    def _straggles(self, event):
        """Whether its pane had closed when it arrived."""
        return self.window.pane_end(event.time) <= event.watermark

    def _columns(self, end, held, start=None, copied=None, known=None):
        start = self.window.start(end) if start is None else start
        columns = self.labels | {"window_start": start, "window_end": end} | (copied or {})
        known = self.events if known is None else known
        for name, aggregate in self.aggregates.items():
            if name in self.given:
                columns[name] = self.given[name]
            else:
                columns[name] = self._aggregate(name, aggregate, end, held, known)
        for name, source in self.derive.items():
            columns[name] = evaluate(source, central(columns))
        if self.enrich:
            module, name = self.enrich["function"].split(":")
            function = getattr(importlib.import_module(module), name)
            more = function({column: [plain(value)] for column, value in columns.items()})
            columns |= {column: more[column][0] for column in self.enrich["columns"]}
        return columns

    def _aggregate(self, name, aggregate, end, held, known):
        over, now = aggregate.spec.get("over"), end if self.now is None else self.now
        if "ago" in aggregate.spec:
            end = self.window.start(end, aggregate.spec["ago"])
            held = [event for event in held if event.time < end + self.window.per_event]
        if over or self.window.panes:
            oldest = self.window.oldest(end, over)
            held = [event for event in held if event.time >= oldest]
        if aggregate.in_pane_order and self.window.stepped:
            if self.regrouped and any(map(self._straggles, held)):
                return ANYTHING
            held = sorted(held, key=self._pane_order)
        elif aggregate.in_pane_order and self.window.session:
            held = sorted(held, key=self._taken_as.get)
        elif aggregate.in_pane_order and self.window.panes:
            pane = self.window.pane_length(over)
            held = sorted(held, key=lambda event: (event.time // pane, self._taken_as[event]))
        pairs = [(each.time, each.values[name]) for each in held if each.values[name] is not None]
        before = []
        if aggregate.lookback is not None:
            oldest = self.window.oldest(end, over)
            start = self.window.start(end, over)
            earlier = [x for x in known if x.time < oldest and x.values[name] is not None]
            if earlier and earlier[-1].time >= oldest - aggregate.lookback:
                before = [(start, earlier[-1].values[name])]
            elif earlier and pairs and (aggregate.op == "increase" or pairs[0][0] > start):
                key = [value for column, value in self.labels.items() if column != "window"]
                aggregate.lost_steps.add((*key, pairs[0][0]))
        return aggregate.timed_result(pairs, before, end, now)

    def _pane_order(self, event):
        time = math.inf if self._straggles(event) else event.time
        return self.window.pane_end(event.time), time, event.arrival

    def _passes(self, columns):
        return "when" not in self.sink or evaluate(self.sink["when"], central(columns))

    def _row(self, columns, **details):
        names = self.sink.get("key", [name for name in self.labels if name != "window"])
        names = [names] if isinstance(names, str) else names
        key = record_key([plain(columns[name]) for name in names])
        return Row(columns, key, due=columns["window_end"], **details)


def record_key(values):
    parts = [None if value is None else text(value) for value in values]
    if len(parts) > 1 or None in parts:
        return json.dumps(parts, separators=(",", ":"), ensure_ascii=False)
    return parts[0] if parts else None


def central(columns):
    return {name: each.value if isinstance(each, Near) else each for name, each in columns.items()}
