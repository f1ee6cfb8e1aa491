"""Questions for the brokers. Every call blocks, and may be made from any thread."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import ConfigResource, OffsetSpec, ResourceType
from confluent_kafka.cimpl import NewTopic

from worker.base.errors import TwostackError
from worker.engine.messages import Place
from worker.kafka.client.clients import Clients
from worker.kafka.client.errors import error_of, is_denied

REQUEST_SECONDS = 10.0
_CONNECT_SECONDS = 15.0
_ELECTION_SECONDS = 15.0  # a dead broker leads its partitions for 9 s more
_ASK_AGAIN_SECONDS = 0.3
_NO_SUCH_RECORD = -1
_PATIENCE = {"request_timeout": REQUEST_SECONDS}


class Stopped(Exception):
    """The worker was asked to stop while it waited for a broker."""


@dataclass(frozen=True)
class Topic:
    partitions: int
    replicas: int
    id: str | None  # tells a topic from an earlier one of its name; None if the broker has no ids


class Cluster:
    """Unless they say otherwise, methods raise KafkaException, which may be worth a retry."""

    def __init__(self, clients: Clients) -> None:
        self.clients = clients
        self.embedded = False  # librdkafka's mock cluster, which answers few admin requests
        self.known: list[str] = []  # the topics seen on connecting
        self.brokers = 0  # how many were up then
        self._admin = clients.admin()

    def connect(self, stopping: Callable[[], bool] = lambda: False) -> None:
        """Wait for a first answer. Raises TwostackError, saying why none came."""
        errors = self.clients.errors
        began = time.monotonic()
        while not stopping():
            waited = time.monotonic() - began
            try:
                metadata = self._admin.list_topics(timeout=1 + waited / 2)
            except KafkaException:
                self.hear()
                if errors.rejected or time.monotonic() - began > _CONNECT_SECONDS:
                    raise TwostackError(errors.explain()) from None
                continue
            self.hear()
            errors.logged = True
            self.known, self.brokers = list(metadata.topics), len(metadata.brokers)
            self.embedded = str(metadata.cluster_id).startswith("mockCluster")
            if self.embedded:  # where asking for a topic is the only way to create it
                self._admin = self.clients.admin(**{"allow.auto.create.topics": True})
            return
        raise Stopped

    @contextmanager
    def attempt(self, doing: str) -> Iterator[None]:
        """For a command that tries once: connects, and turns Kafka's errors into TwostackError."""
        self.connect()
        try:
            yield
        except KafkaException as exception:
            raise self.clients.errors.failure(doing, error_of(exception)) from None

    def hear(self) -> None:
        """Pass on the client's errors and log, which queue up until then."""
        self._admin.poll(0)

    def topics(self, names: Iterable[str]) -> dict[str, Topic]:
        """Those of the named topics that exist. Raises TwostackError if one may not be seen."""
        if self.embedded:
            return {name: self._embedded_topic(name) for name in names}
        asked = TopicCollection(list(dict.fromkeys(names)))
        found = {}
        for name, answer in self._admin.describe_topics(asked, **_PATIENCE).items():
            try:
                topic = _await(answer)
            except KafkaException as exception:
                error = error_of(exception)
                if error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    continue
                if is_denied(error):
                    raise self.clients.errors.failure(f"use topic {name}", error) from None
                raise
            uuid = topic.topic_id
            has_id = uuid.get_most_significant_bits() or uuid.get_least_significant_bits()
            replicas = len(topic.partitions[0].replicas)
            found[name] = Topic(len(topic.partitions), replicas, str(uuid) if has_id else None)
        return found

    def settings(self, topic: str) -> dict[str, str]:
        """A topic's configuration, or nothing if it may not be read."""
        return self._configuration(ConfigResource(ResourceType.TOPIC, topic))

    def broker_settings(self) -> tuple[int, dict[str, str]]:
        """How many brokers are up, and the configuration of one, if it may be read."""
        metadata = self._admin.list_topics(self.clients.pipeline.source.topics[0], REQUEST_SECONDS)
        resource = ConfigResource(ResourceType.BROKER, str(min(metadata.brokers, default=0)))
        return len(metadata.brokers), self._configuration(resource)

    def _configuration(self, resource: ConfigResource) -> dict[str, str]:
        if self.embedded:
            return {}
        try:
            entries = _await(self._admin.describe_configs([resource], **_PATIENCE)[resource])
        except KafkaException as exception:
            if is_denied(error_of(exception)):
                return {}
            raise
        return {name: entry.value for name, entry in entries.items() if entry.value is not None}

    def create(self, name: str, partitions: int, replicas: int, settings: dict[str, str]) -> bool:
        """Whether this call created the topic, and not another worker's just before."""
        topic = NewTopic(name, partitions, replicas, config=settings)
        try:
            _await(self._admin.create_topics([topic], **_PATIENCE)[name])
        except KafkaException as exception:
            if error_of(exception).code() == KafkaError.TOPIC_ALREADY_EXISTS:
                return False
            raise
        return True

    def starts(self, places: Iterable[Place]) -> dict[Place, int]:
        return self._offsets(places, OffsetSpec.earliest())

    def ends(self, places: Iterable[Place]) -> dict[Place, int]:
        """The true ends, which lie beyond any transaction that is still open."""
        return self._offsets(places, OffsetSpec.latest())

    def answering_ends(self, places: Iterable[Place]) -> dict[Place, int]:
        """Like `ends`, but asks once, and leaves out the partitions whose leaders do not answer."""
        return self._ask(places, OffsetSpec.latest(), IsolationLevel.READ_UNCOMMITTED)[0]

    def stable_ends(self, places: Iterable[Place]) -> dict[Place, int]:
        """How far a read_committed consumer can read now."""
        return self._offsets(places, OffsetSpec.latest(), IsolationLevel.READ_COMMITTED)

    def offsets_at(self, places: Iterable[Place], moment: int) -> dict[Place, int]:
        """The first record with a timestamp at or after `moment`, or else the stable end."""
        ends = self.stable_ends(places)
        spec = OffsetSpec.for_timestamp(moment)
        found = self._offsets(ends, spec, IsolationLevel.READ_COMMITTED, least=_NO_SUCH_RECORD)
        return {place: offset if offset >= 0 else ends[place] for place, offset in found.items()}

    def trim(self, offsets: Mapping[Place, int]) -> None:
        """Deletes what lies before each offset, but for one. At a log's end that is a marker.

        A broker that restarts with an empty log forgets its leader epoch, and falls back to an
        older end. If all of them crash, offsets that have been read are then given out again.
        """
        asked = [TopicPartition(*place, at - 1) for place, at in offsets.items() if at > 1]
        if asked and not self.embedded:
            for answer in self._admin.delete_records(asked, **_PATIENCE).values():
                _await(answer)

    def _offsets(
        self,
        places: Iterable[Place],
        spec: OffsetSpec,
        isolation: IsolationLevel = IsolationLevel.READ_UNCOMMITTED,
        least: int = 0,
    ) -> dict[Place, int]:
        """Asks again, for a while, where a leader gave no answer."""
        found: dict[Place, int] = {}
        places, deadline = list(places), time.monotonic() + _ELECTION_SECONDS
        while True:
            answered, error = self._ask(set(places) - found.keys(), spec, isolation, least)
            found |= answered
            if error is None:
                return {place: found[place] for place in places}
            if is_denied(error) or time.monotonic() > deadline:
                raise KafkaException(error)
            time.sleep(_ASK_AGAIN_SECONDS)

    def _ask(
        self, places: Iterable[Place], spec: OffsetSpec, isolation: IsolationLevel, least: int = 0
    ) -> tuple[dict[Place, int], KafkaError | None]:
        """The offsets that came, and why some did not.

        librdkafka drops the error of a whole request, and gives a negative offset instead.
        """
        asked = {TopicPartition(*place): spec for place in places}
        if not asked:
            return {}, None
        found, error = {}, None
        answers = self._admin.list_offsets(asked, isolation_level=isolation, **_PATIENCE)
        for at, answer in answers.items():
            try:
                offset = _await(answer).offset
            except KafkaException as exception:
                error = error_of(exception)
                if error.code() == KafkaError._TIMED_OUT and not answer.done():
                    break  # all the answers come together
                continue
            if offset >= least:
                found[at.topic, at.partition] = offset
            else:
                silent = f"the leader of {at.topic} partition {at.partition} does not answer"
                error = KafkaError(KafkaError.LEADER_NOT_AVAILABLE, silent)
        return found, error

    def _embedded_topic(self, name: str) -> Topic:
        metadata = self._admin.list_topics(name, timeout=REQUEST_SECONDS)
        return Topic(len(metadata.topics[name].partitions), 1, None)


def _await(answer: Future[Any]) -> Any:
    """The client does not always keep to a request's own timeout."""
    try:
        return answer.result(2 * REQUEST_SECONDS)
    except TimeoutError:
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT)) from None
