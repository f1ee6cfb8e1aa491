"""Writes events to a topic."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

import numpy as np
from confluent_kafka import KafkaError, Message, Producer

from benchmarks import encode
from benchmarks.streams import Column, Events, Stream

LOADERS = 2
CHUNK = 20_000
# Well below any reader's fetch, or the broker would serve one partition ahead of the others.
BATCH_BYTES, WIDE_BATCH_BYTES = 32 << 10, 128 << 10


class Writer:
    def __init__(self, producer: Producer, topic: str, events: Events, frame: bytes) -> None:
        self._producer, self._topic, self._events = producer, topic, events
        self._frame = frame
        self._keys = [events.stream.key_text(key).encode() for key in range(events.stream.keys)]

    def write(self, positions: Column) -> None:
        events, produce, topic = self._events, self._producer.produce, self._topic
        keys = [self._keys[key] for key in events.key[positions].tolist()]
        values = encode.values(events, positions, keys, self._frame)
        partitions, times = events.partition[positions].tolist(), events.ts[positions].tolist()
        for value, key, partition, ts in zip(values, keys, partitions, times, strict=True):
            produce(topic, value, key, partition, timestamp=ts)
        self._producer.poll(0)
        while len(self._producer) > 4 * CHUNK:
            self._producer.poll(0.005)


@contextmanager
def writer(
    bootstrap: str, topic: str, events: Events, frame: bytes = b"", linger_ms: int = 50
) -> Iterator[Writer]:
    failures: list[KafkaError] = []

    def failed(error: KafkaError, _: Message) -> None:
        failures.append(error)

    producer = Producer(
        {
            "bootstrap.servers": bootstrap,
            "enable.idempotence": True,
            "log_level": 3,
            "linger.ms": linger_ms,
            "batch.size": WIDE_BATCH_BYTES if events.stream.shape == "wide" else BATCH_BYTES,
            "batch.num.messages": events.stream.batch_records,
            "compression.type": events.stream.codec,
            "queue.buffering.max.messages": 10 * CHUNK,
            "delivery.report.only.error": True,
            "on_delivery": failed,
        }
    )
    producer.list_topics(topic, timeout=30)
    yield Writer(producer, topic, events, frame)
    if producer.flush(120) or failures:
        raise RuntimeError(f"could not load {topic}: {failures[:1] or 'timed out'}")


def load(bootstrap: str, topic: str, stream: Stream, count: int, frame: bytes) -> None:
    """Load the first `count` events, each partition from one of a few processes."""
    with ProcessPoolExecutor(LOADERS, multiprocessing.get_context("spawn")) as pool:
        arguments = (bootstrap, topic, stream, count, frame)
        for share in [pool.submit(_load_share, *arguments, n) for n in range(LOADERS)]:
            share.result()


def _load_share(
    bootstrap: str, topic: str, stream: Stream, count: int, frame: bytes, share: int
) -> None:
    events = Events(stream, count)
    positions = np.flatnonzero(events.partition % LOADERS == share)
    with writer(bootstrap, topic, events, frame) as out:
        for start in range(0, len(positions), CHUNK):
            out.write(positions[start : start + CHUNK])
