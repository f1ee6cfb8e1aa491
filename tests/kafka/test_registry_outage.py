"""Avro in and out, with a Schema Registry that is not always there."""

import io
import json

import fastavro

from tests.support.oracle import assert_rows
from tests.support.registry import Registry
from tests.support.topics import Reader

FIELDS = {"ts": "long", "page": "string", "user": "long", "ms": "long"}


def schema(name):
    fields = [{"name": field, "type": kind} for field, kind in FIELDS.items()]
    return {"type": "record", "name": name, "fields": fields}


def test_records_wait_for_the_registry_while_other_partitions_work(deploy):
    registry = Registry()
    with registry:
        job = deploy(
            partitions=2,
            source={"format": "avro", "where": "ms >= 0"},
            sink={"format": "avro"},
            schema_registry={"url": registry.url},
            windows={"hop": {"size": "10s", "every": "2s"}},
        )
        frames = {name: registry.add(schema(name)) for name in ("Known", "New")}
        parsed = {name: fastavro.parse_schema(schema(name)) for name in frames}

        def send(partition, name, count, step=7, ms=5):
            for number in range(count):
                job.time += step
                event = {"ts": job.time, "page": f"/{partition}", "user": number % 9, "ms": ms}
                stream = io.BytesIO()
                fastavro.schemaless_writer(stream, parsed[name], event)
                job.producer.produce(job.source, frames[name] + stream.getvalue(), None, partition)
                job.sent[job.source, partition].append(event)
            job.flush()

        registry.status = 503
        worker = job.start()
        worker.wait_for_log("Schema Registry.* Retrying")  # for the sink's schema
        registry.status = None
        send(0, "Known", 100)
        job.catch_up()

        registry.status = 503
        send(0, "Known", 10)
        send(0, "New", 40_000)  # more than an inbox holds
        job.wait_for(lambda: job.committed()[job.source, 0] == 110, "the records before it")
        send(1, "Known", 100)
        job.wait_for(lambda: job.committed()[job.source, 1] == 100, "the other partition")
        registry.status = None
        for partition in (0, 1):
            send(partition, "Known", 1, step=60_000, ms=-1)
        job.catch_up()

        def decode(record):
            written = registry.schemas[int.from_bytes(record.value()[1:5]) - 1]["schema"]
            return fastavro.schemaless_reader(io.BytesIO(record.value()[5:]), json.loads(written))

        expected = job.expected()
        with Reader(job.broker, job.sink, decode) as reader:
            job.wait_for(lambda: len(reader.poll()) >= len(expected.rows), "every row")
            assert_rows(reader.read_to_end(), expected)
    assert not job.dead_letters()
