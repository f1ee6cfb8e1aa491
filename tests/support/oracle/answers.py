"""What asking for a key must give, worked out from all the events that its owner has taken."""

from tests.support.oracle.aggregates import OPS, Aggregate
from tests.support.oracle.other_keys import OtherKeys
from tests.support.oracle.placing import Partition, key_paths
from tests.support.oracle.series import Series
from tests.support.oracle.sessions import open_sessions
from tests.support.oracle.values import duration, lookup, text
from tests.support.oracle.windows import window_of


class Asked:
    """`steps` are by partition. The keys' owner has reached `watermark`, if it is not theirs."""

    def __init__(self, pipeline, steps, ops=None, watermark=None):
        self.pipeline = pipeline
        self.windows = {name: window_of(spec) for name, spec in pipeline["windows"].items()}
        ops = OPS | (ops or {})
        self.aggregates = {name: Aggregate(x, ops) for name, x in pipeline["aggregates"].items()}
        self.partitions = [
            Partition(pipeline, self.windows, self.aggregates, name, watermark is not None)
            for name in steps
        ]
        for partition, own in zip(self.partitions, steps.values(), strict=True):
            for step in own:
                partition.take(step)
        own = self.partitions[0]
        self.watermark = max(own.watermark, own.clock_bound) if watermark is None else watermark

    def keys(self):
        return sorted({key for each in self.partitions for _, key in each.placed})

    def as_of(self, key):
        times = [x.time for name in self.windows for x in self._held(name, key)]
        grace = duration(self.pipeline.get("time", {}).get("grace", "5s"))
        return max([self.watermark + grace, *times])

    def rows_for(self, event, as_of):
        """With the columns of its other keys."""
        taken = [x for each in self.partitions for events in each.placed.values() for x in events]
        others = OtherKeys(self.pipeline, self.aggregates, *self.windows.values(), taken, False)
        key = tuple(text(lookup(event, path)) for path in key_paths(self.pipeline))
        return self.rows(key, as_of, others.as_of(event, as_of))

    def rows(self, key, as_of, given=None):
        """A null in the key stands for any value."""
        columns = ["key" if path == "$key" else path for path in key_paths(self.pipeline)]
        for name, window in self.windows.items():
            labels = dict(zip(columns, key, strict=True)) | {"window": name}
            events = self._events(name, key)
            series = Series(self.pipeline, self.aggregates, window, labels, events, False)
            series.given, series.now = given or {}, as_of
            if row := self._row(series, window, as_of):
                yield row | self._mark() | {"as_of": as_of}

    def _row(self, series, window, as_of):
        if window.stepped:
            end = window.pane_end(as_of)
            return series._columns(end, series._covered(end))
        if window.per_event:
            return series.as_of(as_of)
        sessions = open_sessions(series.events, window.size)
        if not sessions or sessions[-1].end <= as_of:
            return None
        held = sorted(sessions[-1].events, key=lambda each: (each.time, each.arrival))
        return series._columns(sessions[-1].end, held, start=sessions[-1].start)

    def _held(self, name, key):
        events, window = self._events(name, key), self.windows[name]
        if window.session:
            return [event for each in open_sessions(events, window.size) for event in each.events]
        return events

    def _mark(self):
        sink = self.pipeline["sink"]
        if "revise" in self.pipeline.get("time", {}):
            return {"revised": False}
        is_alert = sink.get("emit") == "transitions"
        return {"state": None} if is_alert else {"rank": None} if "top" in sink else {}

    def _events(self, window, key):
        return [
            event
            for each in self.partitions
            for (name, own), events in each.placed.items()
            if name == window and all(part in (None, x) for part, x in zip(key, own, strict=True))
            for event in events
        ]
