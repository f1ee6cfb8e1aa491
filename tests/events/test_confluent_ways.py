"""What Confluent's registry and serializers do that their wire format's description leaves out."""

import json
from decimal import Decimal
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext

from tests.events.samples import answered, avro_bytes, avro_record, pipeline_for
from tests.events.test_avro import logical
from tests.events.test_framed_scanner import Pair
from tests.events.test_protobuf import USER, USER_TEXT, descriptor
from worker.base.errors import Rejected, Unavailable
from worker.events.formats import make_decoder
from worker.events.protobuf import descriptors
from worker.events.registry.client import Registry


def decoder_for(registry, format, *fields):
    return make_decoder(pipeline_for(format, registry.url), fields)


def by_guid(frame):
    return b"\1" + UUID(int=int.from_bytes(frame)).bytes


def refer_to(registry, name, schema, kind="PROTOBUF"):
    registry.add(schema, kind, name)
    return {"name": name, "subject": name, "version": 1}


@pytest.mark.parametrize("kind", ["AVRO", "JSON"])
def test_the_mock_fails_a_format_as_confluent_does(registry, kind):
    registry.add({"type": "string"}, kind)
    with pytest.raises(Exception, match="500"):
        Registry({"url": registry.url}, kind)._get("schemas/ids/1", {"format": "serialized"})


@pytest.mark.parametrize("framed", [bytes, by_guid])
@pytest.mark.parametrize("format", ["avro", "json", "protobuf"])
def test_values_references_and_keys_of_every_kind(registry, format, framed):
    inner = refer_to(registry, "Id", avro_record("Id", n="int"), "AVRO")
    avro = registry.add(avro_record(user_id="int", id="Id"), "AVRO", "in-key", [inner])
    records = {
        "avro": (framed(avro) + b"\x0e\x02", '{"user_id":7,"id":{"n":1}}'),
        "json": (framed(registry.add({}, "JSON", "in-key")) + b'{"user_id": 7}', '{"user_id":7}'),
        "protobuf": (
            framed(registry.add(descriptor(USER), subject="in-key")) + b"\0\x08\x07",
            '{"user_id":7}',
        ),
    }
    decoder = decoder_for(registry, format, "user_id")
    assert answered(decoder.decode, records[format][0]) == (7,)
    for key, text in records.values():
        assert answered(decoder.key, key) == text


def test_protobuf_needs_no_compiler_where_the_registry_gives_descriptors(registry, monkeypatch):
    monkeypatch.setattr(descriptors, "_compile", None)
    text = 'syntax = "proto3"; import "user"; message M { shop.User user = 1; }'
    registry.serialized[USER_TEXT] = descriptor(USER)
    registry.serialized[text] = descriptor("""syntax: "proto3" dependency: "user"
        message_type { name: "M" field { name: "user" number: 1 type_name: "shop.User" } }""")
    frame = registry.add(text, "PROTOBUF", references=[refer_to(registry, "user", USER_TEXT)])
    decode = decoder_for(registry, "protobuf", "user.user_id").decode
    assert answered(decode, frame + b"\0\x0a\x02\x08\x07") == (7,)


def test_text_is_compiled_if_the_registry_can_make_no_descriptor_but_not_if_it_is_down(registry):
    record = registry.add(USER_TEXT, "PROTOBUF") + b"\0\x08\x07"
    registry.serialized[USER_TEXT] = 503
    with pytest.raises(Unavailable, match="HTTP 503"):
        answered(decoder_for(registry, "protobuf", "user_id").decode, record)
    registry.serialized[USER_TEXT] = 500
    assert answered(decoder_for(registry, "protobuf", "user_id").decode, record) == (7,)


NESTED = """
  message Paid { int32 cents = 1; }
  message Sent { string town = 1; }
  message Lost { string why = 1; }
"""
SHORT = f"""syntax = "proto3"; package shop;
message Order {{
  map<string, int32> tags = 1; {NESTED}
}}"""
EXPANDED = f"""syntax = "proto3"; package shop;
message Order {{
  repeated .shop.Order.TagsEntry tags = 1;

  message TagsEntry {{
    option map_entry = true;

    string key = 1;
    int32 value = 2;
  }} {NESTED}
}}"""
# What Confluent makes of SHORT. The entry comes last, and is not named as protoc would.
SERIALIZED = descriptor("""syntax: "proto3" package: "shop" message_type {
  name: "Order" field { name: "tags" number: 1 label: LABEL_REPEATED type_name: "tagsEntry" }
  nested_type { name: "Paid" field { name: "cents" number: 1 type: TYPE_INT32 } }
  nested_type { name: "Sent" field { name: "town" number: 1 type: TYPE_STRING } }
  nested_type { name: "Lost" field { name: "why" number: 1 type: TYPE_STRING } }
  nested_type {
    name: "tagsEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type: TYPE_INT32 }
  }
}""")
TAGS = b"\x0a\x07\x0a\x03a.b\x10\x05"
NUMBER, TEXT = b"\x08\x09", b"\x0a\x04Oslo"
PAID, SENT, LOST = (9, None, None), (None, "Oslo", None), (None, None, "Oslo")


@pytest.mark.parametrize(
    ("text", "serialized", "first"),
    [(SHORT, None, 0), (SHORT, SERIALIZED, 0), (EXPANDED, None, 1)],
    ids=["map<>", "its descriptor", "expanded"],
)
def test_indexes_count_the_messages_of_the_registrys_text(registry, text, serialized, first):
    registry.serialized[text] = serialized
    frame = registry.add(text, "PROTOBUF")
    pair = Pair(registry, "protobuf", ["cents", "town", "why", "tags.a.b"])

    def read(index, payload):
        record = frame + bytes([4, 0, 2 * index]) + payload
        pair.agree(record)
        return pair.decoder.decode(record)[:3]

    assert answered(pair.decoder.decode, frame + b"\0" + TAGS)[3] == 5
    assert [read(first, NUMBER), read(first + 1, TEXT), read(first + 2, TEXT)] == [PAID, SENT, LOST]
    # From a serializer that counts the other way, where only one message fits.
    other = 1 - first
    assert read(other, NUMBER) == PAID
    assert read(3, TEXT) == LOST
    assert read(1, TEXT) == SENT
    with pytest.raises(Rejected, match="names no message"):
        read(4, TEXT)


def test_an_expanded_map_in_a_reference(registry):
    text = 'syntax = "proto3"; import "order"; message M { shop.Order order = 1; }'
    frame = registry.add(text, "PROTOBUF", references=[refer_to(registry, "order", EXPANDED)])
    decode = decoder_for(registry, "protobuf", "order.tags").decode
    assert answered(decode, frame + b"\0\x0a\x09" + TAGS) == ({"a.b": 5},)


@pytest.mark.parametrize("as_text", [True, False])
def test_a_file_of_one_public_import_has_that_files_messages(registry, as_text):
    def standing_for(name):
        if as_text:
            return f'syntax = "proto3"; package other; import public "{name}";'
        return descriptor(f'syntax: "proto3" dependency: "{name}" public_dependency: 0')

    user = refer_to(registry, "user", descriptor(USER))
    registry.add(standing_for("user"), "PROTOBUF", "moved", [user])
    moved = {"name": "moved", "subject": "moved", "version": 1}
    record = registry.add(standing_for("moved"), "PROTOBUF", "in-key", [moved]) + b"\0\x08\x07"
    pair = Pair(registry, "protobuf", ["user_id"])
    assert pair.agree(record) == "(7,)"
    assert answered(pair.decoder.key, record) == '{"user_id":7}'


@pytest.mark.parametrize("schema", ["bytes", {"type": "bytes"}], ids=str)
def test_avro_that_is_only_bytes_has_no_length(registry, schema):
    client, conf = (
        SchemaRegistryClient({"url": registry.url}),
        {"subject.name.strategy.type": "TOPIC"},
    )
    serialize = AvroSerializer(client, json.dumps(schema), conf=conf)
    decoder = decoder_for(registry, "avro", "")
    for value, text in {b"card": "card", b"\x02a": "\x02a", b"": "", b"\xff": "0xff"}.items():
        assert answered(decoder.key, serialize(value, SerializationContext("in", "key"))) == text
        assert answered(decoder.tree, serialize(value, SerializationContext("in", "value"))) == text


def test_only_bytes_at_the_top_are_raw(registry):
    key = decoder_for(registry, "avro").key
    assert key(registry.add(logical("bytes", "decimal", precision=4, scale=1)) + b"\x19") == "2.5"
    assert key(registry.add(["null", "bytes"]) + b"\x02\x02a") == "a"


def big_decimal(text):
    """As Avro's Java library writes it: the unscaled number as bytes, and then the scale."""
    scale = -Decimal(text).as_tuple().exponent
    unscaled = int(text.replace(".", "").partition("E")[0])
    digits = unscaled.to_bytes(unscaled.bit_length() // 8 + 1, signed=True)
    return avro_bytes("bytes", avro_bytes("bytes", digits) + avro_bytes("int", scale))


ID = UUID("123e4567-e89b-12d3-a456-426614174000")
BIG = logical("bytes", "big-decimal")
SPAN = logical("fixed", "duration", name="F", size=12), bytes([1, 0, 0, 0, 2, 0, 0, 0, 0, 1, 0, 0])


@pytest.mark.parametrize(
    ("kind", "payload", "path", "expected"),
    [
        (logical("fixed", "uuid", name="F", size=16), ID.bytes, "v", str(ID)),
        (logical("fixed", "uuid", name="F", size=2), b"\xff\0", "v", "0xff00"),
        (BIG, big_decimal("-12.50"), "v", -12.5),
        (BIG, big_decimal("15E+2"), "v", 1500),
        (BIG, big_decimal(f"{10**30 + 1}.0"), "v", 10**30 + 1),
        (BIG, b"\x04\xfe\xff", "v", "0xfeff"),
        (BIG, b"\x04\xfe\xff", "unread", None),
        (*SPAN, "v", {"months": 1, "days": 2, "milliseconds": 256}),
        (*SPAN, "v.days", 2),
    ],
)
def test_logical_types_on_bytes(registry, kind, payload, path, expected):
    pair, record = Pair(registry, "avro", [path]), registry.add(avro_record(v=kind)) + payload
    assert pair.agree(record) or "." in path
    assert repr(pair.decoder.decode(record)) == repr((expected,))
