"""Replaces a pipeline's state with empty state that knows which rows have been written."""

import secrets
import time
from collections.abc import Collection, Iterator
from contextlib import closing, suppress

from msgspec.structs import replace

from worker.base.errors import NewerFormat, StateError, TwostackError
from worker.base.time_bounds import NEVER
from worker.engine.changing.rebuilding import RebuildPlan
from worker.engine.entry import Head, Task, new_task
from worker.engine.messages import Incomplete, Place
from worker.engine.plan.plan import REGROUPING, Plan
from worker.engine.previews.trial import first_time
from worker.engine.rows.already_written import Rewrite
from worker.engine.shuffle.parcels import Parcels
from worker.engine.tasks.older_formats import lacks_sizes, read_head
from worker.kafka.admin.reset import Replacement
from worker.kafka.client.cluster import Cluster
from worker.kafka.client.portable import records_of
from worker.kafka.restore.pointers import VERSION, HeadNote, Pointer, decode_note, read_committed
from worker.kafka.restore.state_reader import StateReader
from worker.state.log.frames import reading
from worker.state.log.parcel import Parcel

_FIRST_RECORDS = 100  # among which to look for the time of a partition's oldest event


class Rebuilder:
    """Making one changes nothing, apart from creating missing topics."""

    def __init__(self, cluster: Cluster, plan: Plan, rewrite_from: int) -> None:
        self._cluster, self._plan, self.rewrite_from = cluster, plan, rewrite_from
        self._now = time.time_ns() // 1_000_000
        self._replacement = Replacement(cluster)
        self._topics = topics = self._replacement.topics
        self._sources = topics.places(topics.names.sources)
        self.guessed: list[Place] = []  # their heads are lost, so only a watermark is known
        self.starts: dict[Place, int] = {}
        self.rereads = 0
        self.incomplete: list[Incomplete] = []
        self.rewrites: dict[str, Rewrite] = {}  # by window
        with closing(StateReader(cluster)) as reader:
            self._heads = self._read_heads(reader)
            unread = {at: self._unread(reader, at) for at in self._heads}
            with reading():
                self._rebuild = RebuildPlan(plan, self._heads, unread, self._now, rewrite_from)
            self._seed(reader)

    @property
    def has_unknown_windows(self) -> bool:
        """Whether a stored window is not in the file, and its head does not say what it was."""
        stored = (head.windows for head in self._heads.values())
        return any(lacks_sizes(each) and each.keys() - self._plan.outlines for each in stored)

    def commit(self) -> None:
        self._replacement.commit()

    def _read_heads(self, reader: StateReader) -> dict[Place, Head]:
        heads, topics = {}, self._topics
        for place, record in self._replacement.heads.items():
            try:
                heads[place] = self._checked(place, read_head(self._plan, record))
            except StateError as error:
                if isinstance(error, NewerFormat):
                    raise TwostackError(f"Can't read the state: {error}.") from None
        identity = next((head.identity for head in heads.values()), self._plan.identity)
        places = {*topics.places(topics.names.inputs), *self._replacement.former}
        committed = read_committed(reader.consumer, places)
        for place, found in committed.items():
            pointer = found.pointer
            if pointer and pointer.checkpoint is not None and place not in heads:
                end = pointer.promise.end if pointer.promise else None
                watermark = pointer.watermark if end is None else end - 1
                heads[place] = Head(identity, 0, 0, found.offset, watermark, None)
                self.guessed.append(place)
        if not heads:
            raise TwostackError(
                f"{self._plan.pipeline.name} has no rows to go on from: it has not run since it was"
                " created or reset. Just run it."
            )
        starts_early = self._plan.pipeline.source.start == "earliest"
        # One that was never put to work has written no rows, however far the others have come.
        for place in self._former_writers(heads.values()) - heads.keys():
            if place in committed or starts_early or place not in self._sources:
                offset = committed[place].offset if place in committed else 0
                heads[place] = Head(identity, 0, 0, offset, None, None)
        return heads

    def _former_writers(self, heads: Collection[Head]) -> set[Place]:
        """The partitions among which the keys were shared out."""
        identity, topics = next(iter(heads)).identity, self._topics
        if not identity[REGROUPING]:
            return {place for place in self._sources if place[0] in identity["source.topic"]}
        counts = (decode_note(head.note).shuffle_partitions for head in heads if head.note)
        return {(topics.names.shuffle, n) for n in range(next(counts, topics.shuffle_partitions))}

    def _checked(self, place: Place, head: Head) -> Head:
        """The offsets of a topic that was created anew or cut short mean nothing."""
        topic, stored = self._topics.by_name.get(place[0]), decode_note(head.note).topic_id
        if topic is None or place[1] >= topic.partitions:
            return head
        is_other = bool(stored and topic.id and stored != topic.id)
        if is_other or head.offset > self._cluster.ends([place])[place]:
            return replace(head, offset=0, rebuild=None, taken_to=0)
        return head

    def _unread(self, reader: StateReader, place: Place) -> Iterator[Parcel]:
        head = self._heads[place]
        known = self._replacement.former | set(self._topics.places(self._topics.names.inputs))
        if place[0] != self._topics.names.shuffle or place not in known:
            return
        parcels = Parcels(self._plan, head.taken_to)
        with suppress(StateError):
            for record in reader.records(place, head.offset):
                if parcel := parcels.take(record.value() or b"", record.offset() or 0):
                    yield parcel

    def _seed(self, reader: StateReader) -> None:
        topics, rebuild, targets = self._topics, self._rebuild, self._topics.shuffle_partitions
        shuffled = [at for at in topics.places(topics.names.inputs) if at not in self._sources]
        needs = {at: rebuild.needs_from(at, targets) for at in shuffled or self._sources}
        complete_from = {}
        for place in self._sources:
            since = min(x or NEVER for x in needs.values()) if shuffled else needs[place]
            self.starts[place], complete_from[place] = self._start(reader, place, since)
        for place, offset in (self.starts | self._cluster.ends(shuffled)).items():
            task = new_task(self._plan, place, self._now)
            task.skip_to(offset)
            task.begin_rebuild(rebuild.for_task(place, targets))
            if task.windowing:
                task.windowing.start_at(complete_from.get(place, max(complete_from.values())))
                self.incomplete += task.incomplete
                for window, own in task.windowing.rewrites():
                    self.rewrites[window] = own.joined(self.rewrites.get(window, own))
            self.rereads += (task.rereads_to or offset) - offset
            self._store(place, task)

    def _start(self, reader: StateReader, place: Place, since: int | None) -> tuple[int, int]:
        """The offset to read from, and the time from which that gives every event."""
        cluster, time = self._cluster, self._plan.pipeline.time
        first, head = cluster.starts([place])[place], self._heads.get(place)
        read_to = self._rebuild.latest_start(place, self._topics.shuffle_partitions)
        if since is None:
            return max(first, read_to), NEVER
        # An event's own time may be ahead of its record's timestamp, by which Kafka searches.
        stamp = since - (time.max_ahead if time.field else 0)
        found = cluster.offsets_at([place], stamp)[place] if stamp > 0 else first
        start = max(first, min(found, read_to) if head else found)
        if start > first or not first:
            return start, since if start else NEVER
        records = reader.records(place, first, _FIRST_RECORDS)
        oldest = first_time(self._plan, place, records_of(list(records)), self._now)
        lost_to = self._now if oldest is None else oldest + time.grace
        if head and head.clock and first <= head.offset and self._rebuild.same_time:
            lost_to = min(lost_to, max(head.clock[:2]))  # the newest time that it had seen
        return start, max(since, lost_to + 1)

    def _store(self, place: Place, task: Task) -> None:
        topics = self._topics
        partition = topics.state_partition(place)
        end = self._replacement.ends[partition]
        widths = {name: topics.by_name[name].partitions for name in topics.names.sources}
        topic_id = topics.by_name[place[0]].id
        note = HeadNote(VERSION, topic_id, topics.shuffle_partitions, widths, [(-1, end)])
        checkpoint = task.checkpoint(note.encode())
        pointer = Pointer(VERSION, checkpoint.number, partition, end, owner=secrets.token_hex(6))
        self._replacement.put(
            place, checkpoint.offset, pointer.of(task, topics), checkpoint.records
        )
