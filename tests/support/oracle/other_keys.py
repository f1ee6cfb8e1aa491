"""The columns of aggregates that have a key of their own: each key is a pipeline by itself."""

import contextlib
import dataclasses
from collections import defaultdict
from operator import attrgetter

from tests.support.oracle.placing import other_key, other_paths
from tests.support.oracle.series import ANYTHING, Series
from tests.support.oracle.values import Unusable


class OtherKeys:
    """`events` are all that the pipeline's own key has taken, in its one window."""

    def __init__(self, pipeline, aggregates, window, events, regrouped):
        self.pipeline, self._window, self._regrouped = pipeline, window, regrouped
        self._groups = defaultdict(dict)  # aggregates, by the paths of their key
        for name, aggregate in aggregates.items():
            if (paths := other_paths(pipeline, aggregate.spec)) is not None:
                self._groups[paths][name] = aggregate
        self.names = [name for group in self._groups.values() for name in group]
        self._events = defaultdict(list)
        for event in sorted(events, key=attrgetter("arrival")):
            for paths in self._groups:
                if (key := self._key(paths, event.fields, event.record_key)) is not None:
                    self._events[paths, key].append(self._moved(event, self._events[paths, key]))

    def by_arrival(self):
        found = defaultdict(lambda: dict.fromkeys(self.names))
        for (paths, _), events in self._events.items():
            series = self._series(paths, events)
            is_open = series.is_left_to_chance or (
                self._regrouped
                and not self._window.at_once
                and any(each.turn < each.passed for each in events)
            )
            for event, columns in series.for_each_event():
                for name in self._groups[paths]:
                    found[event.arrival][name] = ANYTHING if is_open else columns[name]
        return found

    def as_of(self, event, time):
        found = dict.fromkeys(self.names)
        for paths, group in self._groups.items():
            if (key := self._key(paths, event, None)) is not None:
                held = [each for each in self._events[paths, key] if each.time <= time]
                columns = self._series(paths, held).as_of(time)
                found |= {name: columns[name] for name in group}
        return found

    def _series(self, paths, events):
        bare = {"sink": {}, "key": []}
        return Series(bare, self._groups[paths], self._window, {}, events, self._regrouped)

    def _key(self, paths, event, record_key):
        with contextlib.suppress(Unusable):
            return other_key(self.pipeline, {"key": list(paths)}, event, record_key)
        return None

    def _moved(self, event, earlier):
        if not (self._window.at_once and self.pipeline.get("time", {}).get("late") == "clamp"):
            return event
        time = max(event.present, event.watermark, *(each.time for each in earlier[-1:]))
        return dataclasses.replace(event, time=time)
