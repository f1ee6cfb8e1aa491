"""The floor: consume, decode the same fields and produce as many rows, in transactions.

It has the worker's client settings and commit interval, and computes nothing. Its loops over
records run in C. Arguments: a pipeline file, rows for each event, and the fields to decode.
"""

import gc
import sys
import time
from collections import deque
from itertools import cycle, islice, repeat
from pathlib import Path
from typing import Any

import msgspec
from confluent_kafka import Message, TopicPartition

from worker.kafka.client.clients import Clients
from worker.pipeline.load import load_pipeline

BATCH = 2000
QUEUED_ROWS = 90_000
TYPES = {"ts": int, "ms": int, "status": int, "amount": float}


def main(path: Path, rows_per_event: float, fields: list[str]) -> None:
    pipeline = load_pipeline(path)
    [source], clients = pipeline.source.topics, Clients(pipeline)
    consumer, producer = clients.reader(), clients.producer()
    producer.init_transactions()
    partitions = consumer.list_topics(source).topics[source].partitions
    consumer.assign([TopicPartition(source, partition, 0) for partition in partitions])

    event = msgspec.defstruct("Event", [(name, TYPES.get(name, str)) for name in fields], gc=False)
    decode: Any = msgspec.json.Decoder(event).decode
    now = int(time.time() * 1000)
    bounds = {pipeline.key[0]: "/p/100", "window": "60s", "window_start": now, "window_end": now}
    row = repeat(msgspec.json.encode(dict.fromkeys(pipeline.columns, 1000) | bounds))
    keys, sink = cycle([b"/p/%d" % key for key in range(1000)]), repeat(pipeline.sink.topic)
    gc.disable()

    events = rows = 0
    while True:
        deadline = time.monotonic() + pipeline.commit_every / 1000
        while (left := deadline - time.monotonic()) > 0:
            messages = consumer.consume(BATCH, left)
            deque(map(decode, map(Message.value, messages)), maxlen=0)
            events += len(messages)
        if offsets := [p for p in consumer.position(consumer.assignment()) if p.offset > 0]:
            producer.begin_transaction()
            while due := min(BATCH, round(events * rows_per_event) - rows):
                deque(map(producer.produce, sink, row, islice(keys, due)), maxlen=0)
                rows += due
                while len(producer) > QUEUED_ROWS:
                    producer.poll(0.05)
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
            producer.commit_transaction()


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), sys.argv[3:])
