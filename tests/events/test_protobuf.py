import json
from contextlib import suppress
from random import Random

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from tests.events.samples import answered, mutated, pipeline_for
from worker.base.errors import Rejected, Unavailable
from worker.events.formats import make_decoder

USER = """
name: "test/user.proto" package: "shop" syntax: "proto3"
message_type { name: "User" field { name: "user_id" number: 1 type: TYPE_UINT64 } }
"""
ORDER = """
name: "test/order.proto" package: "shop" syntax: "proto3"
dependency: ["test/user.proto", "google/protobuf/timestamp.proto", "google/protobuf/struct.proto",
             "google/protobuf/wrappers.proto", "confluent/type/decimal.proto"]
enum_type { name: "State" value { name: "NEW" number: 0 } value { name: "PAID" number: 1 } }
message_type {
  name: "Order"
  field { name: "ts" number: 1 type_name: ".google.protobuf.Timestamp" }
  field { name: "user" number: 2 type_name: ".shop.User" }
  field { name: "items" number: 3 type: TYPE_INT32 }
  field { name: "tip" number: 4 type: TYPE_DOUBLE oneof_index: 0 proto3_optional: true }
  field { name: "state" number: 5 type: TYPE_ENUM type_name: ".shop.State" }
  field { name: "price" number: 6 type_name: ".confluent.type.Decimal" }
  field { name: "note" number: 7 type_name: ".google.protobuf.StringValue" }
  field { name: "tags" number: 8 label: LABEL_REPEATED type_name: ".shop.Order.TagsEntry" }
  field { name: "codes" number: 9 label: LABEL_REPEATED type: TYPE_BYTES }
  field { name: "extra" number: 10 type_name: ".google.protobuf.Struct" }
  oneof_decl { name: "_tip" }
  nested_type {
    name: "TagsEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type: TYPE_STRING }
  }
}
message_type {
  name: "Other"
  nested_type { name: "Inner" field { name: "items" number: 7 type: TYPE_SINT64 } }
}
"""
FULL = {
    "ts": {"seconds": 1767225600, "nanos": 123_999_999},
    "user": {"user_id": 2**64 - 1},
    "items": 3,
    "tip": 0.0,
    "state": "PAID",
    "price": {"value": (-1210).to_bytes(2, signed=True), "scale": 2},
    "note": {"value": ""},
    "tags": {"a": "x"},
    "codes": [b"ok", b"\xff"],
    "extra": {"a": {"b": [1.5, None, "x"]}},
}
# By path: its value in a full order, and in an empty one.
EXPECTED = {
    "ts": (1767225600123, None),
    "user": ({"user_id": 2**64 - 1}, None),
    "user.user_id": (2**64 - 1, None),
    "user.userId": (2**64 - 1, None),
    "items": (3, 0),
    "tip": (0.0, None),
    "state": ("PAID", "NEW"),
    "price": (-12.1, None),
    "note": ("", None),
    "tags.a": ("x", None),
    "codes": (["ok", "0xff"], []),
    "extra.a.b": ([1.5, None, "x"], None),
    "items.deeper": (None, None),
    "absent": (None, None),
}


def descriptor(text):
    return text_format.Parse(text, descriptor_pb2.FileDescriptorProto())


@pytest.fixture
def serialize(registry):
    """Confluent's own serializer registers the schemas and frames the records."""
    pool = descriptor_pool.DescriptorPool()
    for name in descriptor(ORDER).dependency[1:]:
        pool.AddSerializedFile(descriptor_pool.Default().FindFileByName(name).serialized_pb)
    for text in (USER, ORDER):
        pool.AddSerializedFile(descriptor(text).SerializeToString())
    client = SchemaRegistryClient({"url": registry.url})

    def serialize(name, **values):
        kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(f"shop.{name}"))
        serializer = ProtobufSerializer(kind, client, {"subject.name.strategy.type": "TOPIC"})
        return serializer(kind(**values), SerializationContext("in", "value"))

    return serialize


def decoder_for(registry, *fields):
    return make_decoder(pipeline_for("protobuf", registry.url), fields)


def test_fields_of_every_kind_set_and_unset(registry, serialize):
    decoder = decoder_for(registry, *EXPECTED)
    full, empty = zip(*EXPECTED.values(), strict=True)
    assert repr(decoder.decode(serialize("Order", **FULL))) == repr(full)
    assert repr(decoder.decode(serialize("Order"))) == repr(empty)
    assert "user.user_id" in decoder.paths(serialize("Order", **FULL))


def test_the_message_index_chooses_the_type(registry, serialize):
    decode = decoder_for(registry, "items").decode
    assert decode(serialize("Other.Inner", items=-5)) == (-5,)
    assert decode(serialize("Order", items=5)) == (5,)


def test_a_field_is_missing_from_records_older_than_it(registry):
    old = registry.add(descriptor(USER))
    added = USER.replace("} }", '} field { name: "age" number: 2 type: TYPE_INT32 } }')
    new = registry.add(descriptor(added))
    decode = decoder_for(registry, "user_id", "age").decode
    assert decode(old + b"\0\x08\x07") == (7, None)
    assert decode(new + b"\0\x08\x07\x10\x21") == (7, 33)


def test_a_framed_key(registry, serialize):
    assert decoder_for(registry).key(serialize("User", user_id=7)) == '{"user_id":7}'


@pytest.mark.parametrize(
    "payload", [b"", b"\x02\x08", b"\x02\x01", b"\x01", b"\0\x08", b"\xff" * 999]
)
def test_bad_records_are_rejected(registry, payload):
    with pytest.raises(Rejected, match="Protobuf"):
        decoder_for(registry, "user_id").decode(registry.add(descriptor(USER)) + payload)


def test_damaged_records_give_json_values_or_a_rejection(registry, serialize):
    record, random = serialize("Order", **FULL), Random(4)
    decode, read = decoder_for(registry, *EXPECTED).decode, 0
    for _ in range(3000):
        with suppress(Rejected):
            found = decode(record[:5] + mutated(random, record[5:]))
            read += len(json.loads(json.dumps(found, ensure_ascii=False).encode())) == len(EXPECTED)
    assert 0 < read < 3000


ORDER_TEXT = """
syntax = "proto3";
package shop;
// import "commented/out.proto";
import "test/user.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/wrappers.proto";
import "confluent/type/decimal.proto";
enum State { NEW = 0; PAID = 1; }
message Order {
  google.protobuf.Timestamp ts = 1;
  User user = 2;
  int32 items = 3 [(confluent.field_meta) = { doc: "how many" }];
  optional double tip = 4;
  State state = 5;
  confluent.type.Decimal price = 6;
  google.protobuf.StringValue note = 7;
  map<string, string> tags = 8;
  repeated bytes codes = 9;
  google.protobuf.Struct extra = 10;
}
message Other { message Inner { sint64 items = 7; } }
"""
USER_TEXT = 'syntax = "proto3"; package shop; message User { uint64 user_id = 1; }'


@pytest.mark.parametrize("as_text", ["order", "user", "order user"])
def test_proto_text_is_read_as_its_descriptor_is(registry, serialize, as_text):
    user = USER_TEXT if "user" in as_text else descriptor(USER)
    order = ORDER_TEXT if "order" in as_text else descriptor(ORDER)
    registry.add(user, "PROTOBUF", "user")
    reference = {"name": "test/user.proto", "subject": "user", "version": 1}
    frame = registry.add(order, "PROTOBUF", references=[reference])
    decode = decoder_for(registry, *EXPECTED).decode
    full, empty = zip(*EXPECTED.values(), strict=True)
    assert repr(answered(decode, frame + serialize("Order", **FULL)[5:])) == repr(full)
    assert repr(decode(frame + serialize("Order")[5:])) == repr(empty)
    assert -5 in decode(frame + serialize("Other.Inner", items=-5)[5:])


@pytest.mark.parametrize(
    ("file", "kind", "payload", "expected"),
    [
        ("google/type/decimal", "google.type.Decimal", b"\x0a\x031.5", "1.5"),
        (
            "google/type/interval",
            "google.type.Interval",
            b"\x0a\x02\x08\x01",
            {"start_time": 1000, "end_time": None},
        ),
        (
            "google/type/phone_number",
            "google.type.PhoneNumber",
            b"\x0a\x02+1",
            {"e164_number": "+1", "short_code": None, "extension": ""},
        ),
        ("confluent/type/decimal", "confluent.type.Decimal", b"\x0a\x01\x19\x18\x01", 2.5),
        ("confluent/types/decimal", "confluent.type.Decimal", b"\x0a\x01\x19\x18\x01", 2.5),
    ],
)
def test_known_types_need_no_reference(registry, file, kind, payload, expected):
    field = f'field {{ name: "v" number: 1 type_name: ".{kind}" }}'
    schema = f'syntax: "proto3" dependency: "{file}.proto" message_type {{ name: "M" {field} }}'
    record = registry.add(descriptor(schema)) + b"\0\x0a" + bytes([len(payload)]) + payload
    assert answered(decoder_for(registry, "v").decode, record) == (expected,)


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ('syntax = "proto3"; message M { Absent v = 1; }', "protoc says.*Absent"),
        ('syntax = "proto3"; import "absent.proto";', "protoc says.*absent.proto"),
        (descriptor('dependency: "google/type/absent.proto"'), "imports google/type/absent.proto"),
    ],
)
def test_a_schema_that_does_not_compile_holds_its_records(registry, schema, cause):
    record = registry.add(schema, "PROTOBUF", "in-value") + b"\0"
    with pytest.raises(Unavailable, match=cause):
        answered(decoder_for(registry, "v").decode, record)
