"""One transaction for rows, dead letters, state, shuffle batches and offsets."""

import enum
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import KafkaError, KafkaException, ThrottleEvent, TopicPartition

from worker.base.errors import TwostackError
from worker.engine.rows.run import Rows
from worker.kafka.admin.topic_setup import DEFAULT_RECORD_BYTES
from worker.kafka.client.clients import Clients
from worker.kafka.client.errors import error_of, is_denied
from worker.kafka.client.topics import PipelineTopics
from worker.kafka.client.transport import RecordWriter
from worker.kafka.run.outbox import Letter
from worker.state.log.log import Records

_RETIRE_SECONDS = 0.1
_WAIT_SECONDS = 1.0
_LEAST_PATIENCE = 2  # such waits, for offsets that have nothing ahead of them
# The same transaction would fail in the same way for ever.
_HOPELESS = {
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_TIMESTAMP,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.FENCED_INSTANCE_ID,
    KafkaError._UNSUPPORTED_FEATURE,
}
_UNSUPPORTED = {KafkaError._UNSUPPORTED_FEATURE, KafkaError.UNSUPPORTED_VERSION}
_REBALANCED = {
    KafkaError.ILLEGAL_GENERATION,
    KafkaError.UNKNOWN_MEMBER_ID,
    KafkaError.REBALANCE_IN_PROGRESS,
    KafkaError.STALE_MEMBER_EPOCH,
}


class Outcome(enum.Enum):
    COMMITTED = enum.auto()
    ABORTED = enum.auto()  # nothing was written, and the same outboxes may be tried again
    UNKNOWN = enum.auto()  # only what Kafka holds can be trusted now


@dataclass
class Transaction:
    rows: list[Rows] = field(default_factory=list)
    letters: list[Letter] = field(default_factory=list)
    shuffle: list[tuple[int, bytes]] = field(default_factory=list)  # partition and value
    state: list[tuple[int, Records]] = field(default_factory=list)  # by partition
    # Of every partition that it writes for, because that is what fences a stale owner.
    offsets: list[TopicPartition] = field(default_factory=list)


def retire(producer: RecordWriter) -> None:
    """librdkafka aborts the process if it is destroyed as it adds partitions to a transaction.

    It stops adding them once an abort has begun, which takes no broker.
    """
    with suppress(KafkaException):
        producer.abort_transaction(_RETIRE_SECONDS)
    producer.discard()


class Writer:
    """Calls block until the brokers answer, and call `waiting`, which may raise, meanwhile."""

    def __init__(
        self, clients: Clients, topics: PipelineTopics, waiting: Callable[[], None]
    ) -> None:
        self.state_ends: dict[int, int] = {}  # each state partition is at least this long
        self.is_disowned = False  # the group refused the last commit as a stale member's
        # If the producer knows of fewer, its commit fails, and the next producer asks again.
        self.sink_partitions = topics.sink_partitions
        self._clients = clients
        self._names = topics.names
        self._waiting = waiting
        limits = topics.record_bytes.values()
        self._settings = {
            "message.max.bytes": max(limits),
            "batch.size": min(*limits, DEFAULT_RECORD_BYTES),
            "throttle_cb": self._throttled,
        }
        self._timeout_seconds = clients.transaction_timeout / 1000
        self._failure: str | None = None  # both since the last commit that went through
        self._was_throttled = False
        self._patience = _LEAST_PATIENCE  # it grows to suit a cluster that is only slow
        self._producer = clients.record_writer(**self._settings)
        try:
            self._initialise()
        except BaseException:
            self.close()
            raise

    def commit(self, transaction: Transaction, credentials: Any) -> Outcome:
        outcome = self._attempt(transaction, credentials)
        self.state_ends.update(self._producer.take_ends())
        return outcome

    def obstacle(self) -> str:
        """What keeps commits from going through, as far as is known."""
        if self._was_throttled:
            return (
                "The brokers throttle this worker. Raise its produce quota, or "
                "transaction.timeout.ms under kafka."
            )
        said = f"The last one failed: {self._failure}" if self._failure else "None is answered"
        return f"{said}. Check the brokers, and that enough replicas are in sync."

    def hear(self) -> None:
        # `poll` raises a fatal error, such as being fenced. So does the next transactional call.
        with suppress(KafkaException):
            self._producer.poll(0)

    def close(self) -> None:
        retire(self._producer)

    def _attempt(self, transaction: Transaction, credentials: Any) -> Outcome:
        try:
            self._producer.begin_transaction()
            self._write_all(transaction)
            self._send_offsets(transaction.offsets, credentials)
        except KafkaException as exception:
            self._abandon(error_of(exception))
            return Outcome.ABORTED
        try:
            self._insist(self._producer.commit_transaction)
        except KafkaException as exception:
            error = error_of(exception)
            aborted = error.txn_requires_abort() and self._abort()
            self._abandon(error)
            return Outcome.ABORTED if aborted else Outcome.UNKNOWN
        self._failure, self._was_throttled, self.is_disowned = None, False, False
        return Outcome.COMMITTED

    def _write_all(self, transaction: Transaction) -> None:
        try:
            self._write(transaction)
        except KafkaException as exception:
            # In a failed transaction, `produce` gives no cause, but `begin` raises it.
            if error_of(exception).code() == KafkaError._STATE:
                self._producer.begin_transaction()
            raise

    def _write(self, transaction: Transaction) -> None:
        names, partitions = self._names, self.sink_partitions
        for rows in transaction.rows:
            queued, write_rows = 0, self._producer.write_rows
            while (queued := write_rows(names.sink, rows, queued, partitions)) < len(rows):
                self._make_room()
        for letter_key, letter, headers in transaction.letters:
            self._produce(names.dead_letters, letter_key, letter, headers=headers)
        for target, parcel in transaction.shuffle:
            self._produce(names.shuffle, None, parcel, partition=target)
        for number, records in transaction.state:
            for count, (key, value) in enumerate(records, 1):
                data, is_last = None if value is None else bytes(value), count == len(records)
                self._produce(names.state, key, data, partition=number, marks_end=is_last)

    def _produce(self, topic: str, key: bytes | None, value: bytes | None, **options: Any) -> None:
        while not self._producer.write(topic, key, value, **options):
            self._make_room()

    def _make_room(self) -> None:
        """No input is taken while the producer's queue is full."""
        self._producer.poll(0.05)
        self._waiting()

    def _throttled(self, event: ThrottleEvent) -> None:
        self._was_throttled = self._was_throttled or event.throttle_time > 0

    def _insist(self, call: Callable[[float], None]) -> None:
        while True:
            try:
                return call(_WAIT_SECONDS)
            except KafkaException as exception:
                error = error_of(exception)
                if error.fatal() or error.txn_requires_abort() or not error.retriable():
                    raise
            self.hear()
            self._waiting()

    def _send_offsets(self, offsets: list[TopicPartition], credentials: Any) -> None:
        """On a thread that can be left behind, since this call may never return.

        librdkafka waits for a dead group coordinator until some broker connects or disconnects.
        Only a new producer looks for the next one.
        """
        send, seconds = self._producer.send_offsets_to_transaction, self._timeout_seconds
        sent: Future[None] = Future()

        def attempt() -> None:
            try:
                sent.set_result(send(offsets, credentials, seconds))
            except Exception as error:
                sent.set_exception(error)

        threading.Thread(target=attempt, daemon=True).start()
        unexplained = 0
        for _ in range(math.ceil(seconds / _WAIT_SECONDS)):
            with suppress(TimeoutError):
                sent.result(_WAIT_SECONDS)
                self._patience = max(_LEAST_PATIENCE, 2 * unexplained)
                return
            self.hear()
            self._waiting()
            unexplained += not (len(self._producer) or self._was_throttled)
            if unexplained >= self._patience:
                self._patience += 1
                break
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "the offsets got no answer"))

    def _abandon(self, error: KafkaError) -> None:
        """End the failed transaction, and get ready for the next."""
        errors = self._clients.errors
        if is_denied(error) or error.code() in _HOPELESS:
            self._abort()
            raise errors.failure("commit", error)
        self._failure = errors.scrub(error.str()).rstrip(".")
        self._clients.log.info("a commit failed: %s", self._failure)
        self.is_disowned = error.code() in _REBALANCED
        if not (self.is_disowned and self._abort()):
            self._replace()
            self._initialise()  # which ends the old producer's transaction

    def _abort(self) -> bool:
        try:
            self._insist(self._producer.abort_transaction)
        except KafkaException:
            return False
        return True

    def _replace(self) -> None:
        old, self._producer = self._producer, self._clients.record_writer(**self._settings)
        retire(old)

    def _initialise(self) -> None:
        while True:
            try:
                return self._insist(self._producer.init_transactions)
            except KafkaException as exception:
                error = error_of(exception)
            if error.code() in _UNSUPPORTED:
                raise TwostackError(
                    f"This cluster does not support transactions ({error.str().rstrip('.')}), and "
                    "rows are written exactly once only with them. Turn them on, or use a plan or "
                    "cluster that has them."
                )
            if is_denied(error) or error.code() in _HOPELESS:
                raise self._clients.errors.failure("use transactions", error)
            self._clients.errors.on_error(error)
            time.sleep(_WAIT_SECONDS)
            self._waiting()
            self._replace()
