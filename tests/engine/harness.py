"""Tasks driven as the group loop drives them, with Kafka replaced by lists."""

import dataclasses
import json
import random
from collections import deque
from pathlib import Path

from tests.support.oracle import Disturb, Event, Tick
from worker.engine.entry import Local, Receiver, Sender, Shuffler
from worker.engine.messages import Counts
from worker.engine.plan.plan import Plan
from worker.engine.records import Record
from worker.engine.shuffle.claiming import UNHURRIED_MS
from worker.pipeline.load import load_pipeline, parse_pipeline

RECORD_LIMIT = 512 * 1024


def new_overflow():
    """See `checks.crowd_out`."""


def plan_of(pipeline):
    """From a mapping, or the path of a file. As in the oracle, no patience unless it is set."""
    loaded = load_pipeline(pipeline) if isinstance(pipeline, Path) else parse_pipeline(pipeline)
    if isinstance(pipeline, Path) or "patience" not in pipeline.get("time", {}):
        loaded = dataclasses.replace(loaded, time=dataclasses.replace(loaded.time, patience=0))
    return Plan(loaded, overflow=new_overflow())


def record_of(event, offset):
    value = json.dumps(event.value).encode() if isinstance(event.value, dict) else event.value
    key = None if event.key is None else event.key.encode()
    return Record(value, key, event.timestamp, offset)


class StateLog:
    """A compacted partition, which several tasks may share."""

    def __init__(self):
        self.live = {}  # key: (the number of the checkpoint that wrote it, value)
        self.written = 0

    def append(self, checkpoint):
        for key, value in checkpoint.records:
            if value is None:
                self.live.pop(key, None)
            else:
                assert len(value) <= RECORD_LIMIT
                self.live[key] = checkpoint.number, bytes(value)
                self.written += len(value)

    def read(self, oldest=0):
        return {key: value for key, (number, value) in self.live.items() if number >= oldest}

    @property
    def size(self):
        return sum(len(key) + len(value) for key, (_, value) in self.live.items())


class Runner:
    """One task over its whole life, through restarts, and all that it has written."""

    def __init__(self, kind, plan, name, *more, now=0, log=None):
        self.build = lambda: kind(self.plan, *name, self.now, *more)
        self.plan, self.now = plan, now
        self.log = log or StateLog()
        self.task = self.build()
        self.rows, self.dead_letters, self.counts = [], [], Counts()

    def take(self, limit):
        self.rows += self.task.rows(limit)

    def drain(self, limit=1000):
        while self.task.rows_due:
            self.take(limit)

    def collect(self):
        self.dead_letters += self.task.take_dead_letters()
        self.counts.add(self.task.take_counts())

    def commit(self):
        self.rows += self.task.rows_at_once()
        self.collect()
        checkpoint = self.task.checkpoint()
        assert checkpoint.records[-1][0] == self.task.head_key
        self.log.append(checkpoint)
        return checkpoint

    def restart(self, plan=None, *, whole_log=False):
        """Commit, and go on in a new task. It may read the log from the start or from `oldest`."""
        checkpoint = self.commit()
        watermark = self.task.watermark
        self.plan = plan or self.plan
        self.task = self.build()
        for _ in self.task.restore(self.log.read(0 if whole_log else checkpoint.oldest)):
            pass
        assert (self.task.offset, self.task.watermark) == (checkpoint.offset, watermark)

    def store_whole(self):
        """Go on in a new task, once any snapshot has ended."""
        while self.task.checkpointer and self.task.checkpointer.is_in_snapshot:
            self.log.append(self.task.checkpoint())
        self.task.take_counts()
        self.restart()

    def fidget(self, rng, restarts):
        """Do some of the things that must never change a row."""
        if rng.random() < 0.5:
            self.take(rng.choice((1, 2, 5, 50)))
        if rng.random() < 0.5:
            self.drain(rng.choice((1, 3, 1000)))
        if rng.random() < restarts:
            self.restart(whole_log=rng.random() < 0.3)
        elif rng.random() < 0.4:
            self.commit()


class Source(Runner):
    """A task that reads a source partition. `history` is what happened to it, for the oracle."""

    def __init__(self, kind, plan, name, *more, steps=(), **options):
        self.pending = deque(steps)
        self.history = []  # A record's offset is its place here.
        super().__init__(kind, plan, name, *more, now=steps[0].now if steps else 0, **options)

    def advance(self, size):
        """Take the next tick, or up to `size` events as one batch."""
        if isinstance(self.pending[0], Tick):
            self.tick(max(self.now, self.pending.popleft().now))
            return
        if self.task.bounds.due > self.task.bounds.watermark:
            # What the clock writes depends on what has come by then, and the oracle must know.
            self.drain()
            size = 1
        batch = []
        while self.pending and isinstance(self.pending[0], Event) and len(batch) < size:
            batch.append(self.pending.popleft())
        self.feed(batch, max(self.now, batch[-1].now))

    def feed(self, events, now):
        self.now = now
        records = [
            record_of(event, offset) for offset, event in enumerate(events, len(self.history))
        ]
        self.history += [dataclasses.replace(event, now=now) for event in events]
        self.task.feed(records, now)
        assert self.task.offset == len(self.history)

    def tick(self, now):
        self.now = now
        self.history.append(Tick(now))
        self.task.tick(now)

    def restart(self, plan=None, **options):
        super().restart(plan, **options)
        self.history.append(Disturb(self.now))


def local(pipeline, steps=()):
    return Source(Local, plan_of(pipeline), ("in", 0), steps=steps)


class Worker:
    """The senders that share a shuffler. Those of a worker run the same plan."""

    def __init__(self, plan, shuffle):
        self.plan, self.shuffle, self.senders = plan, shuffle, []
        self.shuffler, self.now = Shuffler(plan, len(shuffle)), 0

    def ship(self, checkpoints, after):
        """`checkpoints` are by place, and `after` is the time since the last transaction."""
        self.now += after
        folded = {place: checkpoint.folded for place, checkpoint in checkpoints.items()}
        mail = {place: each.mail for place, each in checkpoints.items() if each.mail}
        tasks = [each.task for each in self.senders]
        if shipment := self.shuffler.pack(tasks, {} if mail else folded, self.now, mail):
            for target, value in shipment.records:
                assert len(value) <= RECORD_LIMIT
                self.shuffle[target].append(value)
            self.shuffler.settle(shipment)


class Sending(Source):
    def __init__(self, plan, name, find_worker, **options):
        super().__init__(Sender, plan, name, **options)
        self.name, self.find_worker = name, find_worker
        self.worker = find_worker(plan)
        self.worker.senders.append(self)
        self.pause = UNHURRIED_MS

    def advance(self, size):
        # A tick before any event would leave the partition out, and its events' fate to chance.
        if isinstance(self.pending[0], Tick) and self.task.watermark is None:
            self.pending.popleft()
        else:
            super().advance(size)

    def fidget(self, rng, restarts):
        self.pause = rng.choice((0, 0, 100, UNHURRIED_MS))
        if rng.random() < 0.3:
            together = {each.name: Runner.commit(each) for each in self.worker.senders}
            self.worker.ship(together, self.pause)
        super().fidget(rng, restarts)
        self.pause = UNHURRIED_MS

    def commit(self):
        checkpoint = super().commit()
        self.worker.ship({self.name: checkpoint}, self.pause)
        return checkpoint

    def restart(self, plan=None, **options):
        super().restart(plan, **options)
        self.worker.senders.remove(self)
        self.worker = self.find_worker(self.plan)
        self.worker.senders.append(self)


class Receiving(Runner):
    def __init__(self, plan, number, shuffle, sources, **options):
        self.shuffle, self.partition = shuffle, shuffle[number]
        self.sources, self.position, self._furthest = sources, 0, 0
        super().__init__(Receiver, plan, ("shuffle", number), **options)
        self.task.expect(sources)

    @property
    def pending(self):
        return len(self.partition) - self.position

    def advance(self, size):
        size += (
            self._furthest - self.position
        ) // 2  # or frequent restarts could undo all progress
        values = self.partition[self.position : self.position + size]
        offsets = range(self.position, self.position + len(values))
        records = [Record(value, offset=n) for n, value in zip(offsets, values, strict=True)]
        self.task.feed(records, self.now)
        self.position, self._furthest = offsets.stop, max(offsets.stop, self._furthest)

    def commit(self):
        checkpoint = super().commit()
        if checkpoint.mail:
            Worker(self.plan, self.shuffle).ship({("shuffle", self.task.partition): checkpoint}, 0)
        return checkpoint

    def restart(self, plan=None, **options):
        super().restart(plan, **options)
        self.task.expect(self.sources)
        self.position = max(self.task.offset, 0)


class Regrouped:
    """Senders and receivers, joined by a shuffle topic. They share one state partition."""

    def __init__(self, pipeline, steps, targets):
        plan, self.log = plan_of(pipeline), StateLog()
        self.shuffle = [[] for _ in range(targets)]
        self._workers, self._rng = {}, random.Random(len(steps) * targets)
        self.senders = {
            name: Sending(plan, name, self._any_worker, steps=own, log=self.log)
            for name, own in steps.items()
        }
        self.receivers = [
            Receiving(plan, number, self.shuffle, list(steps), log=self.log)
            for number in range(targets)
        ]
        self.runners = [*self.senders.values(), *self.receivers]

    def _any_worker(self, plan):
        return self._workers.setdefault((plan, self._rng.randrange(2)), Worker(plan, self.shuffle))

    @property
    def histories(self):
        return {name: sender.history for name, sender in self.senders.items()}

    @property
    def rows(self):
        return [row for receiver in self.receivers for row in receiver.rows]

    @property
    def busy(self):
        return [runner for runner in self.runners if runner.pending]

    def step(self, rng, batch, restarts):
        """One task, chosen at random, makes some progress."""
        runner = rng.choice(self.busy)
        runner.advance(rng.randint(1, batch))
        runner.fidget(rng, restarts)

    def settle(self):
        """Deliver all that the senders have taken, and write every row that is due."""
        for sender in self.senders.values():
            sender.commit()
        exchange(self.receivers)

    def finish(self):
        self.settle()
        for receiver in self.receivers:
            receiver.task.finish()
        exchange(self.receivers)


def exchange(receivers):
    """Until none has anything left to read or to say."""
    has_more = True
    while has_more:
        for receiver in receivers:
            if receiver.pending:
                receiver.advance(receiver.pending)
            receiver.drain()
            receiver.commit()
        has_more = any(receiver.pending for receiver in receivers)
