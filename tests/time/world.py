"""A topic, a clock and one worker with default settings, driven as the group loop drives it."""

import json
from collections import Counter, defaultdict, deque

from tests.engine.harness import Regrouped, local
from tests.support.oracle import Event, assert_rows, recompute_regrouped
from worker.engine.messages import Counts

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
NOON = 1_767_268_800_000
TUMBLING, HOPPING = {"size": "10s"}, {"size": "30s", "every": "10s"}
PER_EVENT = {"size": "30s", "every": "event"}


def pipeline(window=HOPPING, time=(), source=(), sink=(), **more):
    return {
        "name": "time",
        "source": {"topic": "in", **dict(source)},
        "key": "k",
        "time": {"field": "ts", "patience": "10s", **dict(time)},
        "windows": {"w": window},
        "aggregates": {"n": {"op": "count"}, "ids": {"op": "sum", "field": "i"}},
        "sink": {"topic": "out", **dict(sink)},
    } | more


class World:
    """With `partitions`, the events are regrouped. `rows` has each with the time of its writing."""

    def __init__(self, definition, partitions=None, fetch=1000):
        self.now, self.fetch = NOON, fetch
        self.definition = definition
        self.group = None
        if partitions:
            steps = {("in", number): [] for number in range(partitions)}
            self.group = Regrouped(definition, steps, targets=2)
            self.sources, self.writers = list(self.group.senders.values()), self.group.receivers
        else:
            source = definition["source"] | {"partitioned_by_key": True}
            self.sources = self.writers = [local(definition | {"source": source})]
        self.runners = list(dict.fromkeys([*self.sources, *self.writers]))
        self.unread = [deque() for _ in self.sources]
        self.sent, self.rows = [], []
        self.disturb()

    def send(self, time, partition=0, key="a", timestamp=None, **fields):
        """By default the broker stamps the record."""
        event = {"ts": time, "k": key, "i": len(self.sent), **fields}
        self.sent.append(event)
        self.unread[partition].append(Event(event, timestamp=timestamp or self.now))

    def run(self, duration, produce=None, step=SECOND):
        """`produce` is called at each step of the clock."""
        for _ in range(duration // step):
            self.now += step
            if produce:
                produce()
            self.turn()

    def turn(self, fetches=10**6):
        for source, unread in zip(self.sources, self.unread, strict=True):
            for _ in range(min(fetches, -(-len(unread) // self.fetch))):
                source.feed(
                    [unread.popleft() for _ in range(min(self.fetch, len(unread)))], self.now
                )
                self.settle()
            if not unread:
                source.tick(self.now)
        self.settle()

    def settle(self):
        for runner in self.runners:
            runner.now = self.now
        for source in self.sources if self.group else ():
            if source.task.dirty:
                source.commit()
        for writer in self.writers:
            if self.group:
                writer.advance(writer.pending)
                writer.task.tick(self.now)
            writer.drain()
            self.rows += [(self.now, json.loads(row)) for _, row in writer.rows]
            writer.rows.clear()

    def go_away(self, duration):
        """The brokers do, or the worker."""
        self.now += duration
        self.disturb()

    def disturb(self):
        for runner in self.runners:
            runner.now = self.now
            runner.task.disturb(self.now)

    def restart(self):
        for runner in self.runners:
            runner.restart()

    def finish(self):
        self.turn()
        for source in self.sources if self.group else ():
            source.commit()
        self.settle()
        for writer in self.writers:
            writer.task.finish()
            writer.drain()
            self.rows += [(None, json.loads(row)) for _, row in writer.rows]

    @property
    def counts(self):
        total = Counts()
        for runner in self.runners:
            runner.collect()
            total.add(runner.counts)
        return total

    @property
    def dead_letters(self):
        return [each for x in self.runners for each in x.collect() or x.dead_letters]

    @property
    def written_to(self):
        return max((row["window_end"] for _, row in self.rows), default=0)

    @property
    def revised(self):
        return [row for _, row in self.rows if "revised" in row]

    def last_versions(self):
        """Of stepped rows. Every version but the first must say that it is one."""
        versions = defaultdict(list)
        for _, row in self.rows:
            versions[row["window_end"], row["window"], row["k"]].append(dict(row))
        for own in versions.values():
            assert all([row.pop("revised", False) for row in own][1:]), own
        return [own[-1] for _, own in sorted(versions.items(), key=lambda each: each[0][:2])]

    def assert_exact(self):
        """Every event counts in every row, as if they had all come in order."""
        self.finish()
        counts = self.counts
        assert (counts.dead_letters, counts.late, counts.stragglers) == (Counter(),) * 3
        patient = self.definition | {"time": {"field": "ts", "grace": "3650d"}}
        expected = recompute_regrouped(patient, {("in", 0): self.sent})
        assert expected.rows
        is_stepped = all(x.get("every") != "event" for x in patient["windows"].values())
        assert_rows(self.last_versions() if is_stepped else [x for _, x in self.rows], expected)
