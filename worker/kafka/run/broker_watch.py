"""Asks the brokers, on a thread of its own, what the group loop must not wait for."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

from confluent_kafka import Consumer, KafkaError, KafkaException

from worker.base.errors import TwostackError
from worker.engine.messages import Place
from worker.kafka.admin.coordinators import CoordinatorWatch
from worker.kafka.admin.group_members import GroupReader, Member
from worker.kafka.admin.upstream import Headway, NoSuchPipeline, Upstream
from worker.kafka.client.cluster import Cluster, Topic
from worker.kafka.client.errors import error_of, is_denied
from worker.kafka.client.repeated_answers import Doubt
from worker.kafka.client.topics import PipelineTopics
from worker.kafka.group.assignment_audit import AssignmentAudit
from worker.kafka.restore.pointers import Committed, Pointer, read_committed
from worker.kafka.restore.refusals import Refusal
from worker.kafka.run.delivery import Delivery
from worker.kafka.run.idleness import Sighting

_SLOWEST_SECONDS = 1.0
_FASTEST_SECONDS = 0.1
_FOLLOWING_SECONDS = 0.25
_SURVEY_MS = 3_000


class BrokerWatch:
    """Each attribute has one writer, which replaces it whole."""

    def __init__(self, cluster: Cluster, topics: PipelineTopics, clock: Callable[[], int]) -> None:
        # Written by the group loop.
        self.owned: Mapping[Place, int] = {}  # the partitions at work, with committed offsets
        self.hurry = False  # a source is held back until `pointers` shows the others catching up
        self.stops_waiting = False  # for the quiet partitions of the pipeline that this one follows
        self.is_outside = False  # both coordinators have answered, but the worker has to wait
        # Written by the watching thread.
        self.topics = topics
        self.sightings: Mapping[Place, Sighting] = {}
        self.pointers: Mapping[Place, Pointer] = {}  # of the sources that other workers own
        self.pointers_at = 0  # when those were asked for
        self.headway = Headway(None)  # of the pipeline that this one follows
        self.failure: Exception | None = None

        self.audit = AssignmentAudit(not cluster.clients.classic, clock)
        self.delivery = Delivery(cluster.answering_ends, self._offsets_of, clock)
        self._cluster = cluster
        self._clock = clock
        self._outages: Counter[Place] = Counter()
        self._purged: dict[Place, int] = {}
        self._may_purge = True
        self._deletion = Doubt()
        self._coordinators: CoordinatorWatch | None = CoordinatorWatch(cluster)
        self._offsets: Consumer | None = None
        self._group_reader = GroupReader(cluster.clients)
        self._upstream = (
            Upstream(cluster.clients) if cluster.clients.pipeline.source.follows else None
        )
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._work, name="broker-watch", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(2)

    def _work(self) -> None:
        time = self._cluster.clients.pipeline.time
        waits = [wait / 4_000 for wait in (time.idle, time.patience) if wait]
        usual = max(_FASTEST_SECONDS, min([_SLOWEST_SECONDS, *waits]))
        usual = _FOLLOWING_SECONDS if self._upstream else usual
        surveyed_at = self._clock()
        audit = self.audit
        while not self._closed.wait(_FASTEST_SECONDS if self._is_awaited() else usual):
            try:
                self._cluster.hear()
                self._group_reader.hear()
                if audit.held or self.is_outside:
                    self._coordinators = None
                if self._coordinators:
                    self._coordinators.check()
                audit.check(self._describe_group, self.inputs())
                self.delivery.check(self.topics.places(self.topics.names.sources))
                self._sight_ends()
                self._read_pointers()
                if abs(self._clock() - surveyed_at) >= _SURVEY_MS or self._deletion.raised:
                    surveyed_at = self._clock()
                    self._survey()
                    self._purge()
            except KafkaException as exception:
                self._cluster.clients.errors.on_error(error_of(exception))
            except Exception as error:  # raised again on the pipeline's thread
                self.failure = error
                break
        self._group_reader.close()
        if self._upstream:
            self._upstream.close()
        if self._offsets:
            self._offsets.close()

    def _is_awaited(self) -> bool:
        return self.hurry or self.audit.awaited or self.delivery.is_awaited

    def _sight_ends(self) -> None:
        if (
            self._upstream and self.owned
        ):  # first, so that the ends are past all that it had written
            self.headway = self._hear(self._upstream)
        places, asked_at, promised = list(self.owned), self._clock(), self.headway.bounds
        ends, delivered = self._cluster.answering_ends(places), self.delivery.whole_as_of
        self._outages.update(place for place in places if place not in ends)
        self.sightings = {
            place: Sighting(end, asked_at, self._outages[place], promised, delivered)
            for place, end in ends.items()
        }

    def _hear(self, upstream: Upstream) -> Headway:
        try:
            return upstream.read(self._clock(), self.stops_waiting)
        except NoSuchPipeline as error:
            return Headway(None, str(error).rstrip("."))
        except KafkaException as exception:
            reason = self._cluster.clients.errors.scrub(error_of(exception).str())
            return Headway(None, f"the offsets of {upstream.name} can't be read: {reason}")

    def _read_pointers(self) -> None:
        topics, owned = self.topics, self.owned
        others = [place for place in topics.places(topics.names.sources) if place not in owned]
        asked_at = self._clock()
        if owned and others and topics.shuffle_partitions:
            found = self._committed(others)
            self.pointers = {place: each.pointer for place, each in found.items() if each.pointer}
        self.pointers_at = asked_at

    def _committed(self, places: list[Place]) -> dict[Place, Committed]:
        self._offsets = self._offsets or self._cluster.clients.onlooker()
        self._offsets.poll(0)
        return read_committed(self._offsets, places)

    def _offsets_of(self, places: list[Place]) -> dict[Place, int]:
        return {place: each.offset for place, each in self._committed(places).items()}

    def inputs(self) -> set[Place]:
        return set(self.topics.places(self.topics.names.inputs))

    def _describe_group(self) -> tuple[list[Member], bool]:
        self._committed([(self.topics.names.sources[0], 0)])  # which waits for the coordinator
        return self._group_reader.read()

    def _survey(self) -> None:
        described = self._cluster.topics(self.topics.names.all)
        problem = self._problem(described)
        if problem is None:
            self.topics = replace(self.topics, by_name=described)
            self._deletion.clear()
        elif self._deletion.confirms():
            raise problem

    def _problem(self, described: Mapping[str, Topic]) -> TwostackError | None:
        names = self.topics.names
        for name, known in self.topics.by_name.items():
            found = described.get(name)
            if name in (names.sink, names.dead_letters):
                if found is None:
                    return TwostackError(
                        f"Topic {name} was deleted. Start the worker again, and it is created anew."
                    )
            elif found is None or found.id != known.id:
                if name not in names.inputs + names.outputs:
                    return TwostackError(
                        f"Topic {name} was deleted, so its table is out of date. Start the worker"
                        " again once the topic is back."
                    )
                return Refusal(f"Topic {name} was deleted while the worker ran.")
            elif name == names.shuffle and found.partitions != known.partitions:
                return Refusal(f"{name} gained partitions, so keys would be split.")
        return None

    def _purge(self) -> None:
        """Delete the shuffle batches that committed state already covers."""
        shuffle = self.topics.names.shuffle
        consumed = {
            place: offset
            for place, offset in self.owned.items()
            if place[0] == shuffle and offset > self._purged.get(place, 0)
        }
        try:
            self._cluster.trim(consumed)
        except KafkaException as exception:
            error = error_of(exception)
            if error.code() == KafkaError.OFFSET_OUT_OF_RANGE:
                # A new leader's end lags until its followers report, and it deletes nothing past
                # that. If the log has really lost records, the fetcher says so.
                return
            if not is_denied(error):
                self._cluster.clients.errors.on_error(error, f"delete what is used up of {shuffle}")
                return
            if self._may_purge:
                self._cluster.clients.log.error(
                    "%s will grow without end: grant the worker Delete on that topic", shuffle
                )
            self._may_purge = False
        self._purged |= consumed
