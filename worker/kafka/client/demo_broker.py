"""The demo's broker, and producing made-up records to it at their own pace."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from worker.base.errors import TwostackError

_TICK_SECONDS = 0.05


@contextmanager
def embedded_cluster() -> Iterator[str]:
    """Gives the loopback address of librdkafka's mock: it has no disk and no exactly-once."""
    # The cluster lives as long as the client that asked for it.
    with closing(Producer({"test.mock.num.brokers": 1, "log_level": 3})) as host:
        (broker,) = host.list_topics(timeout=30).brokers.values()
        yield f"{broker.host}:{broker.port}"


def ensure_topic(bootstrap: str, topic: str) -> None:
    """Create the topic, with the broker's default number of partitions, unless it exists."""
    admin = AdminClient({"bootstrap.servers": bootstrap})
    try:
        admin.create_topics([NewTopic(topic)], request_timeout=60)[topic].result()
    except KafkaException as failure:
        error = failure.args[0]
        if error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise TwostackError(f"Can't create {topic} at {bootstrap}: {error.str()}") from None


def send(
    bootstrap: str, topic: str, records: Iterable[tuple[int, str, bytes]], stop: threading.Event
) -> None:
    """Send each (time in ms, key, value) when its time has come, until `stop` is set."""
    producer = Producer({"bootstrap.servers": bootstrap, "max.in.flight": 1})
    for due, key, value in records:
        while (time.time() * 1000 < due or len(producer) > 10_000) and not stop.is_set():
            producer.poll(0)
            stop.wait(_TICK_SECONDS)
        if stop.is_set():
            break
        producer.produce(topic, value, key)
    producer.flush(5)
