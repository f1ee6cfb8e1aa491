"""Schema ids in headers, as Confluent's own serializers write them."""

import ctypes
import json
from contextlib import closing
from dataclasses import replace

import pytest
from confluent_kafka import Producer, cimpl
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pool, message_factory

from tests.events.partitions import NOW, Partition, record_at, summing
from tests.events.samples import avro_record
from tests.events.test_protobuf import descriptor
from tests.pipeline.samples import loaded
from tests.support.transports import ReaderInUse, use
from worker.engine.previews.trial import try_sample
from worker.kafka.client.clients import Clients
from worker.kafka.client.portable import PortableReader

CONF = {"subject.name.strategy.type": "TOPIC", "schema.id.serializer": header_schema_id_serializer}
PROTO = """
name: "event.proto" syntax: "proto3"
message_type { name: "First" }
message_type { name: "Event" field { name: "v" number: 1 type: TYPE_INT32 } }
"""


@pytest.fixture
def client(registry):
    return SchemaRegistryClient({"url": registry.url})


def avro(client, schema):
    return AvroSerializer(client, json.dumps(schema), conf=CONF)


def record(serialize, value, serialize_key=None, key=b"k"):
    headers = [("trace", b"1"), ("empty", None)]
    if serialize_key:
        key = serialize_key(key, SerializationContext("in", "key", headers))
    return serialize(value, SerializationContext("in", "value", headers)), key, headers


def test_avro_values_and_keys_beside_prefixed_ones(registry, client):
    values, keys = avro(client, avro_record(v="int")), avro(client, {"type": "long"})
    blank = record(values, {"v": 16}, keys, 7)
    assert blank[0] == b" "
    prefixed = registry.add(avro_record(v="int")) + b"\x02", b"7", [("trace", b"1")]
    partition = Partition(registry.url)
    partition.work(record(values, {"v": 3}, keys, 7), blank, prefixed, (None, *blank[1:]), b" ")
    assert partition.totals() == {"7": 20}
    assert partition.task.take_counts().skipped == 2


def test_a_payload_that_looks_like_a_known_frame_follows_its_header(registry, client):
    prefixed = registry.add(avro_record(v="int")) + b"\x02"
    schema = avro_record(a="int", b="int", c="int", d="int", v="int", e="int")
    lookalike = record(
        avro(client, schema), dict.fromkeys("abcd", 0) | {"v": -1, "e": 1}, key=b"header"
    )
    assert lookalike[0] == prefixed
    partition = Partition(registry.url)
    partition.work(prefixed, lookalike)
    assert partition.totals() == {"k": 1, "header": -1}


def test_protobuf_with_its_message_index_in_the_header(registry, client):
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(descriptor(PROTO).SerializeToString())
    event = message_factory.GetMessageClass(pool.FindMessageTypeByName("Event"))
    serialize = ProtobufSerializer(event, client, CONF)
    defaults = record(serialize, event(), key=b"zero")
    assert defaults[0] == b""
    partition = Partition(registry.url, "protobuf")
    partition.work(record(serialize, event(v=5)), defaults)
    assert partition.totals() == {"k": 5, "zero": 0}


def test_json_schema(registry, client):
    values = JSONSerializer('{"type": "object"}', client, conf=CONF)
    keys = JSONSerializer('{"type": "string"}', client, conf=CONF)
    partition = Partition(registry.url, "json")
    partition.work(record(values, {"v": 5}, keys, "card"))
    assert partition.totals() == {"card": 5}


@pytest.mark.parametrize(
    ("headers", "detail"),
    [
        ([("__value_schema_id", b"\0\0")], "the header __value_schema_id holds no schema id"),
        ([("__value_schema_id", b"\1" * 17)], "unknown to Schema Registry"),
        ([("__value_schema_id", b"\0\0\0\0\1"), ("__key_schema_id", b"\1" * 17)], "its key: "),
        ([("apicurio.value.globalId", bytes(8))], "apicurio.registry.as-confluent=true"),
    ],
)
def test_a_bad_header_makes_a_dead_letter(registry, headers, detail):
    registry.add(avro_record(v="int"))
    partition = Partition(registry.url)
    partition.work((b"\x02", b"k", headers))
    (letter,) = partition.letters
    assert detail in letter.detail


def test_validate_sees_their_fields_and_keys(registry, client):
    parts = record(avro(client, avro_record(vv="int")), {"vv": 1}, avro(client, "long"), 7)
    sample = {("in", number): [record_at(0, *parts)] for number in (0, 1)}
    pipeline = summing(registry.url)
    pipeline = replace(pipeline, source=replace(pipeline.source, partitioned_by_key=True))
    findings = "\n".join(try_sample(pipeline, sample, NOW))
    assert 'The nearest one that appears is "vv"' in findings
    assert "the key '7' is in in partition 0 and in in partition 1" in findings


def produce_with_raw_header(servers, value, name, count):
    """Through librdkafka's C API, since the Python producer only writes names in UTF-8."""
    library, pointer, size = ctypes.CDLL(cimpl.__file__), ctypes.c_void_p, ctypes.c_size_t
    library.rd_kafka_conf_new.restype = library.rd_kafka_new.restype = pointer
    library.rd_kafka_producev.argtypes = [pointer]
    conf, error = pointer(library.rd_kafka_conf_new()), ctypes.create_string_buffer(512)
    library.rd_kafka_conf_set(conf, b"bootstrap.servers", servers.encode(), error, size(512))
    producer = pointer(library.rd_kafka_new(0, conf, error, size(512)))
    # Each part begins with its rd_kafka_vtype_t: topic, partition, value, key, header, end.
    parts = 1, b"in", 3, 0, 4, value, size(len(value)), 5, b"k", size(1), 9, name, b"x", size(1)
    parts += 9, b"id", b"7", size(1), 0
    for _ in range(count):
        assert library.rd_kafka_producev(producer, *parts) == 0
    assert library.rd_kafka_flush(producer, 30_000) == 0
    library.rd_kafka_destroy(producer)


@pytest.mark.parametrize("kind", dict.fromkeys([PortableReader, ReaderInUse]))
def test_a_header_name_that_is_not_utf8_does_no_harm(registry, kind, monkeypatch):
    use(monkeypatch, reader=kind)
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = host.list_topics(timeout=30).brokers.values()
    servers = f"{broker.host}:{broker.port}"
    # Enough of them for the interpreter to specialize the call.
    produce_with_raw_header(servers, registry.add(avro_record(v="int")) + b"\x02", b"\xff", 200)
    with closing(
        Clients(loaded(kafka=f"{{bootstrap.servers: '{servers}'}}")).record_reader()
    ) as reader:
        reader.start(("in", 0), 0, None)
        records = [each for run in reader.read(200, 30) for each in run.records]
    assert all(each.headers() == [("\ufffd", b"x"), ("id", b"7")] for each in records)
    first, *_ = try_sample(summing(registry.url), {("in", 0): records}, records[-1].timestamp())
    assert first == "tried the newest 200 records: 200 counted in a window"
