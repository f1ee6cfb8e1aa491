"""Reads topics as a user would, with clients that share no code with the worker."""

import json

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec

from tests.support.broker import SILENT
from tests.support.waiting import wait_until

# So that a test's own clients are not what is slow to get over a broker's death.
QUICK = {
    "reconnect.backoff.max.ms": 200,
    "topic.metadata.refresh.interval.ms": 1000,
    "metadata.max.age.ms": 900_000,
}


def new_producer(broker, **settings):
    defaults = {"enable.idempotence": True, "message.max.bytes": 20_000_000}
    return Producer(broker.config | QUICK | defaults | settings, logger=SILENT)


def new_consumer(broker, group="tests", **settings):
    defaults = {"group.id": group, "enable.auto.commit": False, "fetch.wait.max.ms": 50}
    defaults["fetch.queue.backoff.ms"] = 10
    return Consumer(broker.config | QUICK | defaults | settings, logger=SILENT)


def partitions_of(broker, topic):
    def found():
        return sorted(broker.admin.list_topics(timeout=30).topics[topic].partitions)

    wait_until(lambda: topic in broker.admin.list_topics(timeout=30).topics, f"topic {topic}")
    return found()


def offsets_of(broker, topic, spec=None):
    """Each partition's true end, or with `OffsetSpec.earliest()` its start."""
    spec = spec or OffsetSpec.latest()
    asked = {TopicPartition(topic, number): spec for number in partitions_of(broker, topic)}

    def answered():
        answers = broker.admin.list_offsets(asked, isolation_level=IsolationLevel.READ_UNCOMMITTED)
        try:
            found = {at.partition: answer.result().offset for at, answer in answers.items()}
        except KafkaException:  # a new topic, or a broker that has just started
            return None
        return min(found.values()) >= 0 and found

    return wait_until(answered, f"the offsets of {topic}")


class Reader:
    """Everything that a read_committed consumer sees in a topic. `keep` maps each record."""

    def __init__(self, broker, topic, keep=lambda record: record, **settings):
        self.records = []
        self._broker, self._topic, self._keep = broker, topic, keep
        self._positions = dict.fromkeys(partitions_of(broker, topic), 0)
        self._consumer = new_consumer(broker, **{"enable.partition.eof": True} | settings)
        self._consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in self._positions])

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._consumer.close()

    def poll(self):
        """Take what has arrived, and give all the records so far."""
        while batch := self._consumer.consume(10_000, 0.02):
            for record in batch:
                if record.error() is None:
                    self.records.append(self._keep(record))
                    self._positions[record.partition()] = record.offset() + 1
                elif record.error().code() == KafkaError._PARTITION_EOF:
                    self._positions[record.partition()] = record.offset()
            if len(batch) < 10_000:
                break
        return self.records

    def read_to_end(self):
        """Up to the topic's present end, waiting out the transactions that are open."""
        ends = offsets_of(self._broker, self._topic)

        def there():
            self.poll()
            return all(self._positions[number] >= end for number, end in ends.items())

        wait_until(there, f"the end of {self._topic}", timeout=120, interval=0)
        return self.records


def lengths_of(broker, topic):
    """How many offsets its partitions still hold, as a set."""
    starts = offsets_of(broker, topic, OffsetSpec.earliest())
    return {end - starts[number] for number, end in offsets_of(broker, topic).items()}


def read_topic(broker, topic, **options):
    with Reader(broker, topic, **options) as reader:
        return reader.read_to_end()


def as_row(record):
    """A record of the sink, as `assert_rows` takes it."""
    return record.key(), json.loads(record.value())


def headers_of(record):
    return {name: value.decode() for name, value in record.headers()}
