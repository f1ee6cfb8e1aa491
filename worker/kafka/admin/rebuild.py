"""Replaces a pipeline's state with one that knows which rows have been written, and that is empty
or holds history."""

import secrets
import time
from collections.abc import Iterator
from contextlib import closing

from worker.base.errors import ConfigError, TwostackError
from worker.base.time_bounds import FOREVER, NEVER
from worker.engine.changing.rebuilding import RebuildPlan
from worker.engine.entry import Receiver, Task, new_task
from worker.engine.messages import Incomplete, Place
from worker.engine.plan.plan import Plan
from worker.engine.previews.trial import first_time
from worker.engine.rows.already_written import Rewrite
from worker.engine.tasks.source_task import SourceTask
from worker.kafka.admin.former_heads import FormerHeads
from worker.kafka.admin.reset import Replacement
from worker.kafka.client.cluster import Cluster
from worker.kafka.client.portable import records_of
from worker.kafka.restore.pointers import VERSION, HeadNote, Pointer
from worker.kafka.restore.state_reader import StateReader
from worker.monitoring.progress import moment
from worker.replaying.seeds import Seeds
from worker.state.log.frames import reading

_FIRST_RECORDS = 100  # among which to look for the time of a partition's oldest event


class Rebuilder:
    """Until `commit`, it changes nothing, apart from creating missing topics."""

    def __init__(self, cluster: Cluster, plan: Plan, has_history: bool) -> None:
        self._cluster, self.plan = cluster, plan
        self._replacement = Replacement(cluster)
        self._topics = topics = self._replacement.topics
        self._sources = topics.places(topics.names.sources)
        self._shuffled = [x for x in topics.places(topics.names.inputs) if x not in self._sources]
        self.seeds: Seeds | None = None
        self.until, self.rewrite_from = NEVER, FOREVER
        self.topic_start: int | None = None  # the time of its oldest events, with `seeds`
        self.starts: dict[Place, int] = {}
        self._complete_from: dict[Place, int] = {}
        self.rereads = 0
        self.incomplete: list[Incomplete] = []
        self.rewrites: dict[str, Rewrite] = {}  # by window
        self._oldest: dict[Place, int | None] = {}
        with closing(StateReader(cluster)) as reader:
            self.former = former = FormerHeads(cluster, plan, self._replacement, reader)
            unread = {at: former.unread(reader, at) for at in former.heads}
            with reading():
                self._rebuild = RebuildPlan(plan, former.heads, unread, _now()) if unread else None
        if not (former.heads or has_history):
            raise TwostackError(
                f"{plan.pipeline.name} has no rows to go on from: it has not run since it was"
                " created or reset. Just run it, or start it from files with --history."
            )

    def check_until(self, until: int | None, is_default: bool = False) -> None:
        stopped = self._rebuild.stopped_at() if self._rebuild else FOREVER
        if stopped == NEVER:
            raise ConfigError(
                f"Some partitions of {self.plan.pipeline.name} have yet to write their first rows,"
                " which would be missing. Run it until all have, or run `twostack reset` first."
            )
        if until is not None and until > _now():
            raise ConfigError(f"--until is {moment(until)}, which is in the future.")
        if until is not None and until > stopped:
            what = "The topic holds everything only from" if is_default else "--until is"
            raise ConfigError(
                f"{what} {moment(until)}, but the rows of {self.plan.pipeline.name} stopped at"
                f" {moment(stopped)}, and those in between would be missing. Give an --until no"
                " later than that. To do without them, run `twostack reset` first."
            )

    def take_history(self, seeds: Seeds, asked: int | None) -> Iterator[float]:
        """Gives now and then how much is done."""
        self.seeds, self.topic_start = seeds, self._find_topic_start()
        self.until = self._default_until(seeds) if asked is None else asked
        self.check_until(self.until, asked is None)
        if seeds.earliest >= self.until:
            first = f"The files begin at {moment(seeds.earliest)}, so they"
            raise ConfigError(
                f"{'The files' if seeds.earliest == FOREVER else first} have no event before"
                f" {moment(self.until)}, where the topic takes over. Check them, or --until."
            )
        yield from seeds.share_out(self.until, len(self._shuffled), _now())

    def prepare(self, rewrite_from: int) -> None:
        """The rows that end at that time or later are to be written again."""
        self.rewrite_from, targets = max(rewrite_from, self.until), len(self._shuffled)
        if self._rebuild:
            self._rebuild.rewrite_from = self.rewrite_from
        needs: dict[Place, int | None] = dict.fromkeys(self._shuffled, self.until)
        if self._rebuild and not self.seeds:
            needs = {
                x: self._rebuild.needs_from(x, targets) for x in self._shuffled or self._sources
            }
        for place in self._sources:
            since = min(x or NEVER for x in needs.values()) if targets else needs[place]
            self.starts[place], self._complete_from[place] = self._start(place, since)
        for place, offset in (self.starts | dict.fromkeys(self._shuffled, 0)).items():
            task = self._begin(new_task(self.plan, place, _now()), offset)
            if task.windowing:
                self.incomplete += task.incomplete
                for window, own in task.windowing.rewrites():
                    self.rewrites[window] = own.joined(self.rewrites.get(window, own))
            self.rereads += (task.rereads_to or offset) - offset

    def commit(self) -> Iterator[float]:
        """Gives now and then how much is done. The old state stands until the very end."""
        cluster, replacement = self._cluster, self._replacement
        for number, (place, offset) in enumerate(cluster.ends(self._shuffled).items()):
            yield number / len(self._shuffled)
            receiver = Receiver(self.plan, *place, _now())
            if self.seeds and receiver.checkpointer:
                self.seeds.fill(receiver)
                receiver.checkpointer.begin_log(replacement.free_record(place))
            self._store(self._begin(receiver, offset))
        ends = cluster.ends(self._sources) if self.seeds else dict.fromkeys(self._sources, -1)
        for place, offset in self.starts.items():
            task = self._begin(new_task(self.plan, place, _now()), offset)
            assert isinstance(task, SourceTask)
            task.cut_over(self.until if self.seeds else self.former.history_to, ends[place])
            self._store(task)
        replacement.commit()

    def _begin(self, task: Task, offset: int) -> Task:
        place, since = (task.topic, task.partition), self._complete_from
        task.skip_to(offset)
        if self._rebuild:
            task.begin_rebuild(self._rebuild.for_task(place, len(self._shuffled)))
        if task.windowing:
            task.windowing.start_at(since.get(place, max(since.values())))
        return task

    def _find_topic_start(self) -> int | None:
        """None if it is empty. What retention has cut into counts only from its latest cut."""
        firsts = self._cluster.starts(self._sources)
        times = {at: x for at in self._sources if (x := self._oldest_time(at)) is not None}
        cut = [time for place, time in times.items() if firsts[place]]
        if not times and any(firsts.values()):
            return _now()
        return max(cut) if cut else min(times.values(), default=None)

    def _default_until(self, seeds: Seeds) -> int:
        """Events up to `grace` after the oldest may be lost too, so the files serve for them."""
        start = _now() if self.topic_start is None else self.topic_start
        until = min(start + self.plan.pipeline.time.grace + 1, seeds.latest + 1, _now())
        if self._rebuild:
            until = min(until, self._rebuild.stopped_at())
        return until if self.topic_start is None else max(start, until)

    def _oldest_time(self, place: Place) -> int | None:
        if place not in self._oldest:
            with closing(StateReader(self._cluster)) as reader:
                records = records_of(list(reader.records(place, 0, _FIRST_RECORDS)))
            self._oldest[place] = first_time(self.plan, place, records, _now())
        return self._oldest[place]

    def _start(self, place: Place, since: int | None) -> tuple[int, int]:
        """The offset to read from, and the time from which that gives every event."""
        cluster, time, rebuild = self._cluster, self.plan.pipeline.time, self._rebuild
        first, head = cluster.starts([place])[place], self.former.heads.get(place)
        read_to = rebuild.latest_start(place, len(self._shuffled)) if rebuild else -1
        if since is None:
            return max(first, read_to), NEVER
        # An event's own time may be ahead of its record's timestamp, by which Kafka searches.
        stamp = since - (time.max_ahead if time.field else 0)
        found = cluster.offsets_at([place], stamp)[place] if stamp > 0 else first
        start = max(first, min(found, read_to) if head else found)
        if self.seeds:
            oldest = self.topic_start or NEVER
            is_cut = start == first > 0 and oldest > since
            return start, oldest + time.grace + 1 if is_cut else NEVER
        if start > first or not (first or since < self.former.history_to):
            return start, since if start else NEVER
        oldest = self._oldest_time(place) or _now()
        lost_to = oldest + time.grace if first else min(oldest + time.grace, self.former.history_to)
        if head and head.clock and 0 < first <= head.offset and rebuild and rebuild.same_time:
            lost_to = min(lost_to, max(head.clock[:2]))  # the newest time that it had seen
        return start, max(since, lost_to + 1)

    def _store(self, task: Task) -> None:
        topics, place = self._topics, (task.topic, task.partition)
        partition = topics.state_partition(place)
        end = self._replacement.ends[partition]
        widths = {name: topics.by_name[name].partitions for name in topics.names.sources}
        topic_id = topics.by_name[place[0]].id
        note = HeadNote(VERSION, topic_id, topics.shuffle_partitions, widths, [(-1, end)])
        while True:
            checkpoint = task.checkpoint(note.encode())
            self._replacement.write_ahead(partition, checkpoint.records[:-1])
            if not (task.checkpointer and task.checkpointer.is_in_snapshot):
                break
        pointer = Pointer(VERSION, checkpoint.number, partition, end, owner=secrets.token_hex(6))
        self._replacement.put(
            place, checkpoint.offset, pointer.of(task, topics), checkpoint.records[-1:]
        )


def _now() -> int:
    return time.time_ns() // 1_000_000
