"""Against a real registry. It takes a 100 MB download, so pytest runs it only when it is named:

make test ARGS="tests/events/with_apicurio.py -n0"
"""

import json
from random import Random

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import SerializationContext

from tests.events import test_confluent_ways as ways
from tests.events.partitions import Partition
from tests.events.samples import answered, avro_record, pipeline_for
from tests.events.test_avro import REFUSED
from tests.events.test_floods import garbage
from tests.support.apicurio import apicurio
from worker.events.formats import make_decoder
from worker.events.registry.client import Registry
from worker.events.sink import row_encoder
from worker.pipeline.model import Sink

CONF = {"subject.name.strategy.type": "TOPIC"}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with apicurio(tmp_path_factory.mktemp("apicurio")) as running:
        yield running


@pytest.fixture
def client(url):
    return SchemaRegistryClient({"url": url})


def register(client, subject, *schema):
    return b"\0" + client.register_schema(subject, Schema(*schema)).to_bytes(4)


def test_avro_keys_and_values_from_confluents_serializer(url, client):
    key = AvroSerializer(client, '"string"', conf=CONF)("card", SerializationContext("in", "key"))
    serialize = AvroSerializer(client, json.dumps(avro_record(v="int")), conf=CONF)
    partition = Partition(url)
    partition.work((serialize({"v": 5}, SerializationContext("in", "value")), key))
    assert partition.totals() == {"card": 5}


def test_oracles_number(url, client):
    field, payload, expected = REFUSED["oracle"]
    frame = register(client, "oracle-value", json.dumps(avro_record(v=field["type"])), "AVRO")
    decode = make_decoder(pipeline_for("avro", url), ["v"]).decode
    assert answered(decode, frame + payload) == (expected,)


def test_proto_text_with_a_reference_and_a_known_type(url, client):
    register(client, "user", 'syntax = "proto3"; message User { int32 id = 1; }', "PROTOBUF")
    order = """syntax = "proto3"; import "user.proto"; import "google/type/money.proto";
        message Order { User user = 1; google.type.Money price = 2; }"""
    references = [SchemaReference("user.proto", "user", 1)]
    frame = register(client, "orders-value", order, "PROTOBUF", references)
    decode = make_decoder(pipeline_for("protobuf", url), ["user.id", "price.units"]).decode
    assert answered(decode, frame + b"\0\x0a\x02\x08\x07\x12\x02\x10\x09") == (7, 9)


@pytest.mark.parametrize("name", ["SHORT", "EXPANDED"])
def test_a_map_and_the_messages_after_it(url, client, name):
    frame = register(client, f"{name}-value", getattr(ways, name), "PROTOBUF")
    decode = make_decoder(pipeline_for("protobuf", url), ["tags.a.b", "cents"]).decode
    assert answered(decode, frame + b"\0" + ways.TAGS) == (5, None)
    for index in (b"\4\0\0", b"\4\0\2"):  # without the map's entry, and with it
        assert decode(frame + index + ways.NUMBER) == (None, 9)


def test_new_schemas_in_a_flood(url, client):
    partition, random = Partition(url), Random(1)
    for number in range(3):
        schema = json.dumps(avro_record(f"V{number}", v="int"))
        frame = register(client, f"com.shop.V{number}", schema, "AVRO")
        partition.work(*garbage(random, 1000), frame + b"\x02", *garbage(random, 1000))
    assert (partition.totals(), len(partition.letters)) == ({"k": 3}, 6000)
    registry, schema_id = Registry({"url": url}, "AVRO"), int.from_bytes(frame[1:])
    assert schema_id in registry.listing().ids
    assert registry.subjects_of(schema_id, "in-value") == ["com.shop.V2"]


def test_avro_rows(url, client):
    encode = row_encoder(pipeline_for(url=url, sink=Sink("out", format="avro")))
    row = {"k": "a", "window": "w", "window_start": 0, "window_end": 1000, "total": 2.5}
    deserialize = AvroDeserializer(client, conf=CONF)
    written = deserialize(encode(json.dumps(row).encode()), SerializationContext("out", "value"))
    assert written == row | {"revised": False}
