"""Avro in and out, with a Schema Registry that is not always there."""

import io
import json
from random import Random

import fastavro

from tests.support.oracle import assert_rows
from tests.support.registry import Registry
from tests.support.topics import Reader
from tests.support.workers import twostack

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
            row = fastavro.schemaless_reader(io.BytesIO(record.value()[5:]), json.loads(written))
            assert row.pop("revised") is False
            return row

        expected = job.expected()
        with Reader(job.broker, job.sink, decode) as reader:
            job.wait_for(lambda: len(reader.poll()) >= len(expected.rows), "every row")
            assert_rows(reader.read_to_end(), expected)
    assert not job.dead_letters()


def test_a_flood_passes_and_an_unusable_schema_holds_its_partition(deploy):
    with Registry() as registry:
        job = deploy(partitions=1, source={"format": "avro"}, schema_registry={"url": registry.url})
        random = Random(1)

        def send(name, in_header):
            frame = registry.add(schema(name), subject=f"{job.source}-value")
            job.time += 7
            event = {"ts": job.time, "page": "/", "user": 1, "ms": 5}
            stream = io.BytesIO()
            fastavro.schemaless_writer(stream, schema(name), event)
            headers = [("__value_schema_id", frame)] if in_header else None
            value = stream.getvalue() if in_header else frame + stream.getvalue()
            job.producer.produce(job.source, value, None, 0, headers=headers)

        worker = job.start()
        worker.wait_until_working()
        for number in range(4):
            for _ in range(5000):
                garbage = b"\0" + random.randrange(100, 2**31).to_bytes(4) + b"?"
                job.producer.produce(job.source, garbage, None, 0)
            send(f"New{number}", in_header=number % 2)
            job.flush()
        job.wait_for(lambda: job.committed()[job.source, 0] == 20_004, "the flood's end")
        assert len(job.dead_letters()) == 20_000
        assert len(registry.requests) < 1000

        broken = registry.add({"type": "Absent"}, subject=f"{job.source}-value")
        job.producer.produce(job.source, broken + b"?", None, 0)
        job.flush()
        reason = "partition 0 is held at offset 20004: schema id 5 can't be used"
        checked = twostack("validate", "--connect", job.file)
        assert checked.returncode == 1
        assert reason in checked.stderr
        assert job.committed()[job.source, 0] == 20_004
        worker.stop()  # it has told of the flood, and would say no more for half a minute
        job.start().wait_for_log(reason)
