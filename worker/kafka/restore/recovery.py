"""Decides where a partition resumes and from what state, or refuses and says why."""

from collections.abc import Iterator
from dataclasses import dataclass

from worker.engine.entry import Task, is_head
from worker.kafka.client.cluster import Cluster
from worker.kafka.client.topics import PipelineTopics
from worker.kafka.restore.pointers import VERSION, Committed, HeadNote, Pointer, decode_note
from worker.kafka.restore.refusals import Refusal, Suspicion, named, using
from worker.kafka.restore.state_reader import Progress, Scan, StateReader
from worker.state.overflow import Blob


@dataclass
class Recovered:
    offset: int  # of the next input record
    number: int  # of the last checkpoint; -1 if there is none
    state_partition: int
    state_end: int
    note: HeadNote
    committed: Committed | None
    records: dict[bytes, Blob] | None  # None: the task starts empty
    read: int = 0  # how many state records it took to find them


class Recovery:
    """Finds one partition's state. `run` blocks, and may be repeated after a KafkaException."""

    def __init__(
        self,
        cluster: Cluster,
        topics: PipelineTopics,
        task: Task,
        progress: Progress,
        beside_workers: bool = False,
    ) -> None:
        self._beside_workers = beside_workers
        self._cluster = cluster
        self._topics = topics
        self._place = task.topic, task.partition
        self._task = task
        self._progress = progress
        self._state = topics.names.state
        self._where = named(self._place)

    def run(self, reader: StateReader) -> Recovered:
        """If this worker has lost the partition unawares, it may see half of another's work."""
        while True:
            committed = reader.committed(self._place)
            try:
                with using("the state of", self._place):
                    recovered = self._recover(reader, committed)
            except Refusal:
                if reader.committed(self._place) == committed:
                    raise
            else:
                if reader.committed(self._place) == committed:
                    return recovered
            self._progress(0, False)

    def look(self, reader: StateReader) -> Recovered:
        """As `run`, for one who does not own the partition, and so can't wait for it to rest."""
        is_missing = self._place[0] in self._topics.missing
        with using("the state of", self._place):
            return self._recover(reader, None if is_missing else reader.committed(self._place))

    def confirm(self, reader: StateReader, pointer: Pointer, start: int) -> int | None:
        """The pointer's checkpoint, unless the state has a later one from that offset on."""
        place = self._state, pointer.state_partition
        head = reader.read(place, start, self._progress, is_head).live.get(self._task.head_key)
        with using("the state of", self._place):
            later = head is not None and self._task.peek(head).number != pointer.checkpoint
        return None if later else pointer.checkpoint

    def _scan(self, reader: StateReader, partition: int, start: int) -> Scan:
        if self._state in self._topics.missing:
            return Scan({}, 0)
        place, task = (self._state, partition), self._task
        return reader.read(place, start, self._progress, task.needs, task.plan.keep)

    def _recover(self, reader: StateReader, committed: Committed | None) -> Recovered:
        pointer = committed.pointer if committed else None
        if pointer:
            partition, start = pointer.state_partition, pointer.state_offset
        else:
            partition, start = self._topics.state_partition(self._place), 0
        if partition >= self._topics.by_name[self._state].partitions:
            raise self._missing_state()
        scan = self._scan(reader, partition, start)
        if self._task.head_key in scan.live:
            return self._resume(reader, committed, scan, partition)
        if pointer and pointer.checkpoint is not None:
            raise self._missing_state()
        if committed and not pointer:
            raise Suspicion(
                f"The group has an offset for {self._where} that no worker committed, and "
                f"{self._state} has no state to go with it. Does another program use this group? "
                "If so, give the pipeline another name."
            )
        return self._begin(reader, committed, scan, partition)

    def _resume(
        self, reader: StateReader, committed: Committed | None, scan: Scan, partition: int
    ) -> Recovered:
        head = self._task.peek(scan.live[self._task.head_key])
        note = self._checked(decode_note(head.note))
        topic_id = self._topics.by_name[self._place[0]].id
        if note.topic_id and topic_id and note.topic_id != topic_id:
            raise Refusal(
                f"Topic {self._place[0]} was deleted and created anew since the state was stored."
            )
        if not committed:
            self._cluster.clients.log.info(
                "the group's offset for %s has expired: resuming from the state", self._where
            )
        elif committed.pointer and (committed.pointer.checkpoint or 0) > head.number:
            raise self._missing_state()
        elif committed.offset != head.offset and not self._is_at_work(reader, committed):
            raise Suspicion(
                f"The group's offset for {self._where} was moved from outside, to "
                f"{committed.offset}, but the state is as of offset {head.offset}. To carry on, "
                f"move it back or delete the group's offsets."
            )
        found = head.offset, head.number, partition, scan.end
        return Recovered(*found, note, committed, scan.live, scan.read)

    def _is_at_work(self, reader: StateReader, committed: Committed) -> bool:
        return self._beside_workers and reader.committed(self._place) != committed

    def _begin(
        self, reader: StateReader, committed: Committed | None, scan: Scan, partition: int
    ) -> Recovered:
        """A partition with no state. Other tasks' heads say whether the pipeline has run before."""
        topics, (topic, number) = self._topics, self._place
        notes = list(self._notes(scan))
        if not notes and not committed and partition != 0:
            notes = list(self._notes(self._scan(reader, 0, 0)))
        widths = {name: topics.by_name[name].partitions for name in topics.names.sources}
        widths = notes[0].first_widths if notes else widths
        added = topic in widths and number >= widths[topic]
        pipeline = self._cluster.clients.pipeline
        if added and not pipeline.regroups:
            self._cluster.clients.log.error(
                "%s has gained partition %d. Keys that move to another partition are split "
                "between two sets of rows for one window's length.",
                *self._place,
            )
        if committed or topic in topics.missing:
            offset = committed.offset if committed else 0
        elif pipeline.source.start == "latest" and topic in widths and not added:
            offset = self._cluster.stable_ends([self._place])[self._place]
        else:
            offset = self._cluster.starts([self._place])[self._place]
        note = HeadNote(VERSION, topics.by_name[topic].id, topics.shuffle_partitions, widths, [])
        return Recovered(offset, -1, partition, scan.end, note, committed, None)

    def _notes(self, scan: Scan) -> Iterator[HeadNote]:
        for key, value in scan.live.items():
            if is_head(key):
                yield self._checked(decode_note(self._task.peek(value).note))

    def _checked(self, note: HeadNote) -> HeadNote:
        topics = self._topics
        if note.shuffle_partitions != topics.shuffle_partitions:
            raise Refusal(
                f"{topics.names.shuffle} had {note.shuffle_partitions} partitions and now has "
                f"{topics.shuffle_partitions}, so keys would be split."
            )
        return note

    def _missing_state(self) -> Suspicion:
        return Suspicion(
            f"The state of {self._where} is missing from {self._state}: the topic was deleted or "
            "cut short."
        )
