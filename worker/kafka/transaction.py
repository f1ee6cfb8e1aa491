"""One transaction for rows, dead letters, state, shuffle batches and offsets."""

import enum
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from worker.kafka.clients import Clients
from worker.kafka.partition import Partition
from worker.kafka.records import produce_rows
from worker.kafka.topics import DEFAULT_RECORD_BYTES, Layout
from worker.kafka.trouble import error_of, is_denied

_WAIT_SECONDS = 1.0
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


class Writer:
    """Calls block until the brokers answer, and call `waiting`, which may raise, meanwhile."""

    def __init__(self, clients: Clients, layout: Layout, waiting: Callable[[], None]) -> None:
        self.state_ends: dict[int, int] = {}  # each state partition is at least this long
        self._clients = clients
        self._names = layout.names
        self._waiting = waiting
        limits = layout.record_bytes.values()
        self._sizes = {
            "message.max.bytes": max(limits),
            "batch.size": min(*limits, DEFAULT_RECORD_BYTES),
        }
        self._timeout_seconds = clients.transaction_timeout / 1000
        self._open()

    def commit(self, partitions: Sequence[Partition], credentials: Any) -> Outcome:
        """Every partition's offset goes along, because that is what fences a stale owner."""
        try:
            self._producer.begin_transaction()
            self._write_all(partitions)
            self._send_offsets([each.offset_to_commit() for each in partitions], credentials)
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
        return Outcome.COMMITTED

    def hear(self) -> None:
        # `poll` raises a fatal error, such as being fenced. So does the next transactional call.
        with suppress(KafkaException):
            self._producer.poll(0)

    def close(self) -> None:
        with suppress(KafkaException):
            self._producer.purge(blocking=False)
        self.hear()

    def _write_all(self, partitions: Sequence[Partition]) -> None:
        try:
            for partition in partitions:
                self._write(partition)
        except KafkaException as exception:
            # In a failed transaction, `produce` gives no cause, but `begin` raises it.
            if error_of(exception).code() == KafkaError._STATE:
                self._producer.begin_transaction()
            raise

    def _write(self, partition: Partition) -> None:
        names, outbox, state = self._names, partition.outbox, partition.state_partition
        produce_rows(self._producer.produce, names.sink, outbox.rows, self._make_room)
        for letter_key, letter, headers in outbox.letters:
            self._produce(names.dead_letters, letter, letter_key, headers=headers)
        for checkpoint in outbox.checkpoints:
            for target, batch in checkpoint.shuffle:
                self._produce(names.shuffle, batch, partition=target)
            *changes, (head_key, head) = checkpoint.records
            for key, value in changes:
                self._produce(names.state, value, key, partition=state)
            self._produce(names.state, head, head_key, partition=state, on_delivery=self._stored)

    def _produce(self, *record: Any, **options: Any) -> None:
        while True:
            try:
                return self._producer.produce(*record, **options)
            except BufferError:
                self._make_room()

    def _make_room(self) -> None:
        """No input is taken while the producer's queue is full."""
        self._producer.poll(0.05)
        self._waiting()

    def _stored(self, error: KafkaError | None, head: Message) -> None:
        partition, offset = head.partition(), head.offset()
        if error is None and partition is not None and offset is not None:
            self.state_ends[partition] = offset + 1

    def _insist(self, call: Callable[..., None], *arguments: Any) -> None:
        while True:
            try:
                return call(*arguments, _WAIT_SECONDS)
            except KafkaException as exception:
                error = error_of(exception)
                if error.fatal() or error.txn_requires_abort() or not error.retriable():
                    raise
            self.hear()
            self._waiting()

    def _send_offsets(self, offsets: list[TopicPartition], credentials: Any) -> None:
        """On a thread that can be left behind: after an outage, this call may never return."""
        send, seconds = self._producer.send_offsets_to_transaction, self._timeout_seconds
        sent: Future[None] = Future()

        def attempt() -> None:
            try:
                sent.set_result(send(offsets, credentials, seconds))
            except Exception as error:
                sent.set_exception(error)

        threading.Thread(target=attempt, daemon=True).start()
        for _ in range(math.ceil(seconds / _WAIT_SECONDS)):
            with suppress(TimeoutError):
                return sent.result(_WAIT_SECONDS)
            self._waiting()
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "the offsets got no answer"))

    def _abandon(self, error: KafkaError) -> None:
        """End the failed transaction, and get ready for the next."""
        trouble = self._clients.trouble
        if is_denied(error) or error.code() in _HOPELESS:
            self._abort()
            raise trouble.failure("commit", error)
        self._clients.log.info("a commit failed: %s", trouble.scrub(error.str()))
        if error.code() not in _REBALANCED or not self._abort():
            self._replace_producer()

    def _replace_producer(self) -> None:
        self.close()
        self._open()  # only to end the failed transaction now, and not when it times out
        # A broker that restarts can lose an abort marker. Under the same id, our next commit
        # marker would then commit the aborted rows too.
        self._clients.renew_transactional_id()
        self._open()

    def _abort(self) -> bool:
        try:
            self._insist(self._producer.abort_transaction)
        except KafkaException:
            return False
        return True

    def _open(self) -> None:
        self._producer = self._clients.producer(**self._sizes)
        try:
            self._insist(self._producer.init_transactions)
        except KafkaException as exception:
            raise self._clients.trouble.failure("use transactions", error_of(exception)) from None
