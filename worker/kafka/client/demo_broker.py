"""Producing made-up records at their own pace."""

import threading
import time
from collections.abc import Callable, Iterable

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from worker.errors import TwostackError

_TICK_SECONDS = 0.05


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
    bootstrap: str,
    topic: str,
    records: Iterable[tuple[int, str, bytes]],
    stop: threading.Event,
    clock: Callable[[], float] = time.time,
) -> None:
    """Send each (time in ms, key, value) when its time has come, until `stop` is set."""
    producer = Producer({"bootstrap.servers": bootstrap, "max.in.flight": 1})
    for due, key, value in records:
        while (clock() * 1000 < due or len(producer) > 10_000) and not stop.is_set():
            producer.poll(0)
            stop.wait(_TICK_SECONDS)
        if stop.is_set():
            break
        producer.produce(topic, value, key)
    producer.flush(5)
