"""All of a pipeline's tasks, through new files and rebuilds, as workers and commands drive them."""

import dataclasses
from collections import deque

from tests.engine.harness import Receiving, Runner, StateLog, Worker, exchange, plan_of, record_of
from tests.support.oracle import Event
from worker.base.time_bounds import FOREVER, NEVER
from worker.engine.changing.rebuilding import RebuildPlan
from worker.engine.entry import Local, Sender
from worker.engine.messages import Counts
from worker.engine.shuffle.claiming import UNHURRIED_MS
from worker.engine.shuffle.parcels import Parcels
from worker.state.log.head import decode_head, place_of


class Reading(Runner):
    """A source partition's task. Offsets have gaps, as transactions leave them."""

    def __init__(self, plan, place, events, log, shuffle):
        super().__init__(Sender if shuffle else Local, plan, place, log=log)
        self.place, self.events, self.shuffle = place, events, shuffle
        self.pending, self.paused = deque(events.items()), 0
        self._join()

    def advance(self, size):
        """Until a pause, the clock is each event's own, so reading it again changes nothing."""
        batch = [self.pending.popleft()]
        while self.pending and len(batch) < size and self.pending[0][1].now == batch[0][1].now:
            batch.append(self.pending.popleft())
        self.now = batch[0][1].now + self.paused
        self.task.feed([record_of(event, offset) for offset, event in batch], self.now)

    def commit(self):
        self.task.note_backlog(bool(self.pending))
        checkpoint = super().commit()
        if self.shuffle:
            self.worker.ship({self.place: checkpoint}, UNHURRIED_MS)
        return checkpoint

    def restart(self, plan=None, **options):
        super().restart(plan, **options)
        self._join()

    def _join(self):
        self.worker = Worker(self.plan, self.shuffle)
        self.worker.senders.append(self)


class Fleet:
    """`rows` has each row with the file that was in force where it was written."""

    def __init__(self, rng, pipeline, partitions, targets):
        self.rng, self.partitions = rng, partitions
        self.events = {
            place: dict(zip(self._offsets(len(own)), own, strict=True))
            for place, own in partitions.items()
        }
        self.rows, self.dead_letters, self.announced = [], [], []
        self.counts, self.paused = Counts(), 0
        self._start(pipeline, targets)

    @property
    def runners(self):
        return self.sources + self.receivers

    def work(self, steps):
        for _ in range(steps):
            if busy := [runner for runner in self.runners if runner.pending]:
                runner = self.rng.choice(busy)
                runner.advance(self.rng.randint(1, 6))
                runner.fidget(self.rng, 0.03)
                self._gather(runner)

    def pause(self, duration):
        """The producers send nothing for so long. The tasks get only some of their work done."""
        self.paused += duration
        for source in self.sources:
            source.paused, source.now = self.paused, source.now + duration
            source.task.tick(source.now)
            source.commit()
        for writer in self.receivers or self.sources:
            if self.receivers:
                writer.now = max(each.now for each in self.sources)
                writer.advance(writer.pending)
                writer.task.tick(writer.now)
            writer.take(self.rng.choice((1, 3, 10, 10**4, 10**4)))
            self._gather(writer)

    def roll_out(self, pipeline, pace):
        plan = plan_of(pipeline)
        for runner in self.rng.sample(self.runners, len(self.runners)):
            runner.commit()
            self._gather(runner)
            runner.restart(plan)
            self.files[runner] = pipeline
            self._gather(runner)
            self.work(self.rng.randrange(pace))

    def plan_rebuild(self, pipeline, rewrite_from=FOREVER):
        for runner in self.runners:
            runner.commit()
            self._gather(runner)
        live, plan = self.log.read(), plan_of(pipeline)
        heads = {place_of(key): decode_head(live[key]) for key in live if place_of(key)}
        unread = {("shuffle", n): self._unread(plan, n, heads) for n in range(len(self.shuffle))}
        now = max(each.now for each in self.sources)
        return RebuildPlan(plan, heads, unread, now, rewrite_from)

    def rebuild(self, pipeline, targets, rewrite_from=FOREVER, kept_from=NEVER, history=None):
        """Retention has removed the events before `kept_from`.

        `history` hears where the rows had stopped, seeds the new tasks, and gives its `until`.
        """
        rebuild = self.plan_rebuild(pipeline, rewrite_from)
        now = max(each.now for each in self.sources)
        self._start(pipeline, targets)
        writers = [
            (each.task.topic, each.task.partition) for each in self.receivers or self.sources
        ]
        needs = {place: rebuild.needs_from(place, targets) for place in writers}
        least = min(NEVER if since is None else since for since in needs.values())
        until = history and history(rebuild.stopped_at())
        least = until if history else least
        for runner in self.runners:
            place = runner.task.topic, runner.task.partition
            own, since = rebuild.for_task(place, targets), least if targets else needs[place]
            since = since if since is None else max(since, kept_from)
            if runner in self.sources:
                self._rewind(runner, since, rebuild.latest_start(place, targets))
            runner.task.begin_rebuild(own)
            if runner.task.windowing:
                runner.task.windowing.start_at(NEVER if since is None or history else since)
                assert not runner.task.incomplete
            runner.now = now
            runner.store_whole()

    def finish(self):
        self.work(10**4)
        for runner in self.runners:
            if runner.pending:
                runner.advance(runner.pending)
            runner.commit()
        exchange(self.receivers)
        for runner in self.receivers or self.sources:
            runner.task.finish()
        exchange(self.receivers)
        for runner in self.receivers or self.sources:
            runner.drain()
            self._gather(runner)

    def _offsets(self, count):
        return sorted(self.rng.sample(range(count + count // self.rng.choice((2, 1000))), count))

    def _start(self, pipeline, targets):
        plan, self.log = plan_of(pipeline), StateLog()
        self.shuffle = [[] for _ in range(targets)]
        self.sources = [
            Reading(plan, place, own, self.log, self.shuffle) for place, own in self.events.items()
        ]
        self.receivers = [
            Receiving(plan, number, self.shuffle, list(self.events), log=self.log)
            for number in range(targets)
        ]
        for source in self.sources:
            source.paused = self.paused
        self.files = dict.fromkeys(self.runners, pipeline)

    def _rewind(self, source, since, read_to):
        def is_needed(event):
            time = isinstance(event.value, dict) and event.value.get("ts")
            return since is not None and str(time).lstrip("-").isdigit() and int(time) >= since

        while source.pending and source.pending[0][0] < read_to:
            if is_needed(source.pending[0][1]):
                break
            source.pending.popleft()
        source.task.skip_to(min(read_to, source.pending[0][0]) if source.pending else read_to)

    def _unread(self, plan, number, heads):
        head = heads["shuffle", number]
        parcels, records = Parcels(plan, head.taken_to), enumerate(self.shuffle[number])
        found = (parcels.take(record, at) for at, record in records if at >= head.offset)
        return list(filter(None, found))

    def _gather(self, runner):
        runner.collect()
        pipeline = self.files[runner]
        self.rows += [(pipeline, runner, row) for _, row in runner.rows]
        self.dead_letters += runner.dead_letters
        self.announced += [(pipeline, gap) for gap in runner.counts.incomplete]
        self.counts.add(runner.counts)
        runner.rows, runner.dead_letters, runner.counts = [], [], Counts()


def by_key(rng, steps):
    """Each key's events in one partition, so that they may be regrouped or not."""
    places = [("in", 0), ("also", 0), ("in", 1)][: rng.randint(1, 3)]
    partitions, homes, now = {place: [] for place in places}, {}, -(10**18)
    for event in (step for step in steps if isinstance(step, Event)):
        key = str(event.value.get("k") if isinstance(event.value, dict) else "").removesuffix(".0")
        now = max(now, event.now)
        home = homes.setdefault(key, rng.choice(places))
        partitions[home].append(dataclasses.replace(event, now=now))
    return {place: events for place, events in partitions.items() if events}
