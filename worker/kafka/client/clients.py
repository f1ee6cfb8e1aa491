"""A pipeline's Kafka clients, and their settings: our defaults, the user's, then what must hold."""

import logging
import sys
import uuid
from collections.abc import Callable
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from worker.base.errors import ConfigError
from worker.kafka.client.choice import transport
from worker.kafka.client.errors import ClientErrors, error_of
from worker.kafka.client.portable import PortableReader
from worker.kafka.client.signin import sign_in
from worker.kafka.client.transport import RecordReader, RecordWriter, Settings, Unsupported
from worker.pipeline.model import Pipeline

_Client = TypeVar("_Client")

_COMMON: Settings = {
    "client.id": "twostack",
    # With every broker down, librdkafka starts over on new threads at this pace, however long.
    # More would slow every restore, since a new client waits half of it for its next connection.
    "reconnect.backoff.ms": 500,
    "reconnect.backoff.max.ms": 2_000,
    "socket.keepalive.enable": True,
    "socket.nagle.disable": True,
    # A client waits for a dead leader or controller until then. It also shows new partitions.
    "topic.metadata.refresh.interval.ms": 5_000,
}
# Takeover after a crash waits for the session and for any open transaction to time out.
_CLASSIC_GROUP: Settings = {
    "partition.assignment.strategy": "cooperative-sticky",
    # It outlasts the 13 s that a dead coordinator can take to be replaced, or all would rejoin.
    "session.timeout.ms": 18_000,
}
_PRODUCER: Settings = {
    "transaction.timeout.ms": 15_000,
    # A transaction that begins while the last one's markers are being written is told to retry.
    "retry.backoff.ms": 10,
    "queue.buffering.max.kbytes": 32 * 1024,
}
# A fetched record costs about 300 bytes beside its own, so the queue is bounded by count too.
_READER: Settings = {
    "queued.min.messages": 20_000,
    "fetch.queue.backoff.ms": 10,
    # Also how long a partition that was just assigned may wait behind a fetch for the others.
    "fetch.wait.max.ms": 200,
}
_FETCH_BYTES = 4 << 20
_LEAST_FETCH_BYTES = 256 << 10
# librdkafka unpacks a whole fetch at once, and small compressed records then take 20 times as much.
_MEMORY_PER_FETCH_BYTE = 512
_QUEUED_FETCHES = 4
_MEMBERSHIP = ("group.protocol", "group.instance.id", "group.remote.assignor")


class Clients:
    def __init__(self, pipeline: Pipeline, address: str | None = None) -> None:
        """`address` is where this worker answers queries."""
        if not pipeline.kafka.keys() & {"bootstrap.servers", "metadata.broker.list"}:
            raise ConfigError(
                f"{pipeline.name}: kafka.bootstrap.servers is missing. "
                "Add it to the pipeline file, as in kafka: {bootstrap.servers: HOST:9092}."
            )
        self.pipeline, self._address = pipeline, address if pipeline.serve else None
        self.log = logging.LoggerAdapter(logging.getLogger("twostack"), {"pipeline": pipeline.name})
        self.errors = ClientErrors(pipeline.name, pipeline.kafka, self.log)
        self._user: Settings = {**pipeline.kafka, **sign_in(pipeline, self.errors)}
        self._transactional_id = f"{pipeline.name}.{uuid.uuid4().hex}"

    @property
    def classic(self) -> bool:
        return bool(self._user.get("group.protocol", "classic") == "classic")

    @property
    def instance_id(self) -> str | None:
        """With one, the worker keeps its place in the group over a restart."""
        return self._user.get("group.instance.id") or None

    @property
    def member_client_id(self) -> str:
        """It tells the other members of this one's file and address.

        Only the client that joins has it, so quotas by client id still hold.
        """
        named = f"{(_COMMON | self._user)['client.id']}~{self.pipeline.fingerprint}"
        return f"{named}@{self._address}" if self._address else named

    @property
    def cooperative(self) -> bool:
        """Whether a rebalance moves only some partitions. Only the user's assignor may not."""
        return "cooperative" in (_CLASSIC_GROUP | self._user)["partition.assignment.strategy"]

    @property
    def session_timeout(self) -> int:
        return int((_CLASSIC_GROUP | self._user)["session.timeout.ms"])

    @property
    def transaction_timeout(self) -> int:
        return int((_PRODUCER | self._user)["transaction.timeout.ms"])

    def admin(self, **fixed: Any) -> AdminClient:
        return self._open(AdminClient, {}, fixed)

    def member(self) -> Consumer:
        """Holds the place in the group. Records come through a `record_reader`."""
        defaults: Settings = {}
        if self.classic:
            heartbeat = min(1_000, self.session_timeout // 4)
            defaults |= _CLASSIC_GROUP | {"heartbeat.interval.ms": heartbeat}
        elif self.pipeline.regroups:
            # The default may give one worker all the source partitions and another the shuffle.
            defaults["group.remote.assignor"] = "range"
        fixed = self._in_group() | {"client.id": self.member_client_id}
        return self._open(Consumer, defaults, fixed)

    def reader(self, **fixed: Any) -> Consumer:
        """A read_committed consumer for `assign`, which neither joins the group nor commits."""
        return self._open_reader(Consumer, fixed)

    def record_reader(self, memory_limit: int = sys.maxsize) -> RecordReader:
        """Such a consumer for the loop's input. It also tells of each partition's end."""
        fetch = max(_LEAST_FETCH_BYTES, min(_FETCH_BYTES, memory_limit // _MEMORY_PER_FETCH_BYTE))
        fixed = {"enable.partition.eof": True, "check.crcs": self._user.get("check.crcs", True)}
        try:
            return self._open_reader(transport().reader, fixed, fetch)
        except Unsupported as why:
            reason = self.errors.scrub(why)
            self.log.info("the batch reader is not used, so reading takes more CPU: %s", reason)
            return self._open_reader(PortableReader, fixed, fetch)

    def onlooker(self) -> Consumer:
        """For reading the group's offsets without waiting for open transactions."""
        return self.reader(**{"isolation.level": "read_uncommitted"})

    def producer(self) -> Producer:
        return self._open_writer(Producer, {})

    def record_writer(self, **defaults: Any) -> RecordWriter:
        return self._open_writer(transport().writer, defaults)

    def _open_reader(
        self, kind: Callable[[Settings], _Client], fixed: Settings, fetch: int = _FETCH_BYTES
    ) -> _Client:
        """A batch of records comes whole, even if it is longer than `fetch` bytes."""
        defaults = _READER | {
            # librdkafka refuses a fetch that is shorter than this, which limits no reader.
            "message.max.bytes": _LEAST_FETCH_BYTES,
            "fetch.max.bytes": max(fetch, int(self._user.get("message.max.bytes", 0))),
            "queued.max.messages.kbytes": _QUEUED_FETCHES * fetch >> 10,
        }
        return self._open(kind, defaults, self._in_group() | fixed, without=_MEMBERSHIP)

    def _open_writer(self, kind: Callable[[Settings], _Client], defaults: Settings) -> _Client:
        """Each one fences earlier ones of its transactional id, and ends their transactions."""
        fixed = {
            "transactional.id": self._transactional_id,
            # Java's hash. Unlike murmur2_random, it keeps rows that have no key in order.
            "partitioner": "murmur2",
        }
        return self._open(kind, _PRODUCER | defaults, fixed)

    def _in_group(self) -> Settings:
        return {
            "group.id": self.pipeline.name,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "isolation.level": "read_committed",
            "auto.offset.reset": "error",
        }

    def _open(
        self,
        kind: Callable[[Settings], _Client],
        defaults: Settings,
        fixed: Settings,
        without: tuple[str, ...] = (),
    ) -> _Client:
        user = {name: value for name, value in self._user.items() if name not in without}
        # librdkafka refuses a first pause that is longer than the user's longest.
        longest = int((_COMMON | user)["reconnect.backoff.max.ms"])
        pause = {"reconnect.backoff.ms": min(_COMMON["reconnect.backoff.ms"], longest)}
        always = {
            # A topic that the broker made up would have the wrong settings, or hide a typo.
            "allow.auto.create.topics": False,
            "error_cb": self.errors.on_error,
            "logger": self.errors,
        }
        try:
            return kind(_COMMON | pause | defaults | user | always | fixed)
        except KafkaException as exception:
            reason = self.errors.scrub(error_of(exception).str())
            raise ConfigError(f"{self.pipeline.name}: kafka: {reason}") from None
