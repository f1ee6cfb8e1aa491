"""A source partition's task, fed and held as the group loop does it, with a registry behind it."""

import json
from functools import partial

from tests.events.samples import Clock, pipeline_for
from tests.support.waiting import wait_until
from worker.base.errors import Pending
from worker.engine.entry import Local
from worker.engine.plan.plan import Plan
from worker.engine.records import Record
from worker.events.framed.decoder import FramedDecoder
from worker.pipeline.model import Time

NOW = 1_767_225_600_000


def record_at(offset, value, key=b"k", headers=None):
    return Record(value, key, NOW, offset, headers)


def summing(url, format="avro"):
    """Sums `v` by the record's key."""
    return pipeline_for(format, url, key=("$key",), time=Time())


class Partition:
    def __init__(self, url, format="avro", beside=None):
        self.clock = beside.clock if beside else Clock()
        decoder = partial(FramedDecoder, clock=self.clock)
        self.plan = beside.plan if beside else Plan(summing(url, format), decoder)
        self.task = Local(self.plan, "in", 0, NOW, durable=False)
        self.inbox, self.letters, self._offset = [], [], 0
        self.why = ""  # it last had to wait

    def receive(self, *records):
        """Each is a value, or a tuple of value, key and headers."""
        for record in records:
            parts = record if isinstance(record, tuple) else (record,)
            self.inbox.append(record_at(self._offset, *parts))
            self._offset += 1

    def step(self):
        """Whether the inbox is done. Raises Unavailable, unless it only takes waiting."""
        try:
            self.task.feed(self.inbox, NOW)
        except Pending as reason:
            self.why = str(reason)
            return False
        finally:
            self.inbox = [each for each in self.inbox if each.offset >= self.task.offset]
            self.letters += self.task.take_dead_letters()
        return True

    def work(self, *records):
        """Each hold takes half a second of the clock, as it does in the loop."""

        def attempt():
            done = self.step()
            self.clock.now += 0 if done else 0.5
            return done

        self.receive(*records)
        wait_until(attempt, "the inbox", interval=0.01)

    def totals(self):
        self.task.finish()
        rows = [json.loads(row) for _, row in self.task.rows(10_000)]
        return {row["key"]: row["total"] for row in rows}
