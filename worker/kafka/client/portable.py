"""The reader and writer on confluent-kafka's own classes, which work wherever it does."""

import gc
from contextlib import suppress
from functools import partial
from itertools import groupby, islice
from operator import methodcaller

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from worker.engine.messages import Place
from worker.engine.records import LazyHeaders, Record, Records
from worker.engine.rows.run import Rows
from worker.events.decoder import UNREADABLE_NAME, Headers
from worker.kafka.client.transport import (
    ANY_PARTITION,
    OF_THE_POSITION,
    RecordHeaders,
    Run,
    Settings,
)

_call_headers = methodcaller("headers")


def headers_of(message: Message) -> Headers:
    """For a name that is not UTF-8, confluent-kafka sets an exception, yet keeps the list.

    That name is then a null pointer, which crashes the process when it is read. A direct call may
    skip the check that turns this into a SystemError.
    """
    try:
        headers: Headers = _call_headers(message)
    except (SystemError, UnicodeDecodeError):
        headers = [_mended(pair) for pair in _call_headers(message)]
        message.set_headers(list(headers))
    return headers


def _mended(pair: tuple[str, bytes | None]) -> tuple[str, bytes | None]:
    present = gc.get_referents(pair)  # which passes over a null pointer
    return pair if len(present) == len(pair) else (UNREADABLE_NAME, present[0])


class _MessageHeaders(LazyHeaders):
    def __init__(self, messages: list[Message]) -> None:
        self._messages = messages

    def of(self, index: int) -> Headers:
        return headers_of(self._messages[index])


def records_of(messages: list[Message]) -> list[Record]:
    records, headers = [], _MessageHeaders(messages)
    for index, each in enumerate(messages):
        kind, timestamp = each.timestamp()
        stamped, offset = timestamp if kind else None, each.offset() or 0
        records.append(Record(each.value(), each.key(), stamped, offset, headers, index))
    return records


def split_runs(batch: list[Message]) -> list[Run]:
    runs = []
    for _, group in groupby(batch, _run_of):
        messages = list(group)
        last, error = messages[-1], messages[-1].error()
        records = Records(() if error else records_of(messages))
        size = 0 if error else sum(map(len, messages))
        place = last.topic() or "", last.partition() or 0
        runs.append(Run(place, records, size, last.offset() or 0, last.leader_epoch(), error))
    return runs


def _run_of(message: Message) -> Place | object:
    return object() if message.error() else (message.topic(), message.partition())


class PortableReader:
    def __init__(self, settings: Settings) -> None:
        self._consumer = Consumer(settings)
        # Only a seek makes librdkafka check that the log has not been truncated since an epoch.
        self._to_seek: dict[Place, TopicPartition] = {}

    def start(self, place: Place, offset: int, epoch: int | None) -> None:
        self._consumer.incremental_assign([TopicPartition(*place, offset)])
        if epoch is not None:
            self._to_seek[place] = TopicPartition(*place, offset, "", epoch)

    def stop(self, place: Place) -> None:
        self._to_seek.pop(place, None)
        self._consumer.incremental_unassign([TopicPartition(*place)])

    def close(self) -> None:
        self._consumer.close()

    def read(self, count: int, seconds: float) -> list[Run]:
        for place, at in list(self._to_seek.items()):
            with suppress(KafkaException):  # until the assignment has taken effect
                self._consumer.seek(at)
                del self._to_seek[place]
        runs = []
        for run in split_runs(self._consumer.consume(count, seconds)):
            code = run.error.code() if run.error else None
            if run.place in self._to_seek and code in (None, *OF_THE_POSITION):
                continue
            if code == KafkaError._PARTITION_EOF:  # the epoch that comes with it can be an old one
                (at,) = self._consumer.position([TopicPartition(*run.place)])
                run = run._replace(epoch=at.leader_epoch if at.offset >= run.offset else None)
            runs.append(run)
        return runs


class PortableWriter(Producer):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._ends: dict[int, int] = {}

    def write_rows(self, topic: str, rows: Rows, start: int, partitions: int) -> int:
        produce = self.produce
        for index, (key, value) in islice(enumerate(rows), start, None):
            try:
                produce(topic, value, key)
            except BufferError:
                return index
        return len(rows)

    def write(
        self,
        topic: str,
        key: bytes | None,
        value: bytes | None,
        partition: int = ANY_PARTITION,
        headers: RecordHeaders | None = None,
        marks_end: bool = False,
    ) -> bool:
        arrived = partial(_note_end, self._ends) if marks_end else None
        try:
            self.produce(topic, value, key, partition, on_delivery=arrived, headers=headers)
        except BufferError:
            return False
        return True

    def take_ends(self) -> dict[int, int]:
        ends = self._ends.copy()
        self._ends.clear()
        return ends

    def discard(self) -> None:
        with suppress(KafkaException):
            self.purge(blocking=False)
        with suppress(KafkaException):
            self.poll(0)


def _note_end(ends: dict[int, int], error: KafkaError | None, message: Message) -> None:
    partition, offset = message.partition(), message.offset()
    if error is None and partition is not None and offset is not None and offset >= 0:
        ends[partition] = offset + 1
