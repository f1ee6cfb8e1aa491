"""This worker's place in the consumer group."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from worker.engine.messages import Place
from worker.kafka.client.clients import Clients
from worker.kafka.client.errors import error_of, is_denied

# A restarted broker can leave a join unanswered, and librdkafka then waits five minutes or more.
_JOIN_MS = 45_000
_LEAVE_SECONDS = 5  # leaving waits for a rebalance that is under way
_METADATA_TAG = b"CGMDv2:"  # librdkafka writes the member's epoch right after it
_MISCONFIGURED = {
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.GROUP_MAX_SIZE_REACHED,
    KafkaError.INVALID_GROUP_ID,
}


class Owner(Protocol):
    def assigned(self, places: list[Place]) -> None: ...

    def revoked(self, places: list[Place]) -> None:
        """The partitions are still this worker's until the call returns."""

    def lost(self, places: list[Place]) -> None:
        """Another worker may have them already."""


class Membership:
    """A consumer that is given partitions but keeps them all paused. It calls back in `poll`."""

    def __init__(
        self, clients: Clients, topics: tuple[str, ...], owner: Owner, clock: Callable[[], int]
    ) -> None:
        self.joined = False
        self.keeps_place = bool(clients.instance_id)  # when it closes, for its successor
        self._clients = clients
        self._topics = topics
        self._owner = owner
        self._clock = clock
        self._failure: Exception | None = None
        self._leaving = False
        # A sound join may have to wait for a dead member's session to end.
        self._patience = _JOIN_MS + clients.session_timeout
        self._join()

    def poll(self) -> None:
        try:
            message = self._consumer.poll(0)
            error = message.error() if message is not None else None
        except KafkaException as exception:
            error = error_of(exception)
        if self._failure:
            raise self._failure
        if error is not None:
            if error.fatal() or is_denied(error) or error.code() in _MISCONFIGURED:
                doing = f"join group {self._clients.pipeline.name}"
                raise self._clients.errors.failure(doing, error)
            self._clients.errors.on_error(error)
        if not self.joined and not self._clients.classic:
            self.joined = self._is_member()
        if not self.joined and self._clock() - self._outside_since > self._patience:
            self._clients.log.warning("the group has not answered, so the worker joins it afresh")
            self._join()

    def is_shut_out(self, refused_since: int) -> bool:
        """Whether commits have been refused for longer than any rebalance takes.

        A coordinator that reloads can forget a member, whose client then never finds out.
        """
        return self._clock() - max(refused_since, self._outside_since) > self._patience

    @property
    def member_id(self) -> str:
        return self._consumer.memberid() or ""

    def credentials(self) -> Any | None:
        """What proves membership to a transaction, or None if the group has dropped this worker.

        A dropped member's id is blank, and the broker checks nothing on a commit that has none.
        """
        metadata = self._consumer.consumer_group_metadata()
        return metadata if self.member_id else None

    def close(self) -> None:
        """A rebalance callback inside `Consumer.close` can hang for ever, holding the GIL.

        So only a consumer that has left is closed. One that is just dropped calls nothing back, and
        stays a member until its session expires.
        """
        self._leaving = True
        with suppress(KafkaException):
            if self._leave():
                self._consumer.close()  # which waits for the broker's answer
        del self._consumer

    def rejoin(self) -> None:
        """As a new member. The owner has let go of its partitions."""
        self.keeps_place = False
        self.close()
        self._leaving, self.keeps_place = False, bool(self._clients.instance_id)
        self._join()

    def _leave(self) -> bool:
        if self._clients.classic and (self.keeps_place or not self._is_member()):
            return False
        self._consumer.unsubscribe()
        deadline = time.monotonic() + _LEAVE_SECONDS
        while time.monotonic() < deadline:
            self._consumer.poll(0.01)
            if not self._is_member():
                return True
        return False

    def _is_member(self) -> bool:
        return bool(self.member_id) if self._clients.classic else self._epoch() > 0

    def _epoch(self) -> int:
        """Under the newer protocol, the only sign of a join that brings no partitions."""
        metadata: Any = self._consumer.consumer_group_metadata()
        return int.from_bytes(metadata.removeprefix(_METADATA_TAG)[:4], sys.byteorder, signed=True)

    def _join(self) -> None:
        self.joined = False
        self._outside_since = self._clock()
        self._consumer = self._clients.member()
        self._consumer.subscribe(
            list(self._topics), on_assign=self._assign, on_revoke=self._revoke, on_lost=self._lose
        )

    def _assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        parked = [TopicPartition(at.topic, at.partition, OFFSET_END) for at in partitions]
        if self._clients.cooperative:
            consumer.incremental_assign(parked)
        else:
            consumer.assign(parked)
        consumer.pause(parked)
        self.joined = True
        self._tell(self._owner.assigned, partitions)

    def _revoke(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._tell(self._owner.revoked, partitions)

    def _lose(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self.joined, self._outside_since = False, self._clock()
        self._tell(self._owner.lost, partitions)

    def _tell(self, call: Callable[[list[Place]], None], partitions: list[TopicPartition]) -> None:
        if self._leaving or self._failure:
            return
        try:
            call([(at.topic, at.partition) for at in partitions])
        except Exception as error:  # librdkafka must finish its rebalance first
            self._failure = error
