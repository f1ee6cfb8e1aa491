"""For a rebuild: the heads that it replaces, or what is known in place of lost ones."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from msgspec.structs import replace

from worker.base.errors import NewerFormat, StateError, TwostackError
from worker.base.time_bounds import NEVER
from worker.engine.entry import Head
from worker.engine.messages import Place
from worker.engine.plan.plan import REGROUPING, Plan
from worker.engine.shuffle.parcels import Parcels
from worker.engine.tasks.older_formats import lacks_sizes, read_head
from worker.kafka.admin.reset import Replacement
from worker.kafka.client.cluster import Cluster
from worker.kafka.restore.pointers import decode_note, read_committed
from worker.kafka.restore.state_reader import StateReader
from worker.state.log.parcel import Parcel


class FormerHeads:
    """`heads` is empty if the pipeline has not run since it was created or reset."""

    def __init__(
        self, cluster: Cluster, plan: Plan, replacement: Replacement, reader: StateReader
    ) -> None:
        self._cluster, self._plan, self._replacement = cluster, plan, replacement
        self._topics = topics = replacement.topics
        self._sources = topics.places(topics.names.sources)
        self.guessed: list[Place] = []  # their heads are lost, so only a watermark is known
        self.heads = self._read_heads(reader)
        # The state took its events before this time from files.
        self.history_to = max((head.history_to for head in self.heads.values()), default=NEVER)

    @property
    def has_unknown_windows(self) -> bool:
        """Whether a stored window is not in the file, and its head does not say what it was."""
        stored = (head.windows for head in self.heads.values())
        return any(lacks_sizes(each) and each.keys() - self._plan.outlines for each in stored)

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
            return heads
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

    def unread(self, reader: StateReader, place: Place) -> Iterator[Parcel]:
        """The parcels that a shuffle partition had yet to take."""
        head = self.heads[place]
        known = self._replacement.former | set(self._topics.places(self._topics.names.inputs))
        if place[0] != self._topics.names.shuffle or place not in known:
            return
        parcels = Parcels(self._plan, head.taken_to)
        with suppress(StateError):
            for record in reader.records(place, head.offset):
                if parcel := parcels.take(record.value() or b"", record.offset() or 0):
                    yield parcel
