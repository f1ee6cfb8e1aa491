import json
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from random import Random
from uuid import UUID

import fastavro
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import SerializationContext
from fastavro.schema import SchemaParseException, UnknownType

from tests.events.samples import avro_bytes, avro_record, mutated, pipeline_for
from worker.base.errors import Rejected, TwostackError, Unavailable
from worker.events.formats import make_decoder
from worker.events.sink import row_encoder
from worker.events.time_reader import TimeReader
from worker.expressions import Expression
from worker.pipeline.model import Aggregate, Sink, Time

NEW_YEAR = 1_767_225_600_000


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


def decoder_for(registry, *fields, **changes):
    return make_decoder(pipeline_for("avro", registry.url, **changes), fields)


def framed(registry, schema, datum):
    return registry.add(schema) + avro_bytes(schema, datum)


def test_each_record_is_read_with_its_own_schema_and_each_schema_fetched_once(registry):
    old = framed(registry, avro_record(k="string", v="int"), {"k": "a", "v": 1})
    schema = avro_record(v="double", added="string", k="string")
    new = framed(registry, schema, {"k": "b", "v": 2.5, "added": "x"})
    decode = decoder_for(registry, "k", "v", "added").decode
    assert [decode(each) for each in (old, new) * 2] == [("a", 1, None), ("b", 2.5, "x")] * 2
    assert len(registry.requests) == 2


def test_nested_fields_maps_and_nullable_unions(registry):
    user = avro_record("User", id=["null", "long"])
    schema = avro_record(user=["null", user], tags={"type": "map", "values": "string"})
    decoder = decoder_for(registry, "user.id", "tags.a.b")
    full = framed(registry, schema, {"user": {"id": 7}, "tags": {"a.b": "x"}})
    assert decoder.decode(full) == (7, "x")
    assert decoder.paths(full) == ["user", "tags", "user.id", "tags.a.b"]
    for user in (None, {"id": None}):
        assert decoder.decode(framed(registry, schema, {"user": user, "tags": {}})) == (None, None)


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (logical("long", "timestamp-millis"), datetime(2026, 1, 1, tzinfo=UTC), NEW_YEAR),
        (["null", logical("long", "timestamp-micros")], NEW_YEAR * 1000 + 999, NEW_YEAR),
        (logical("long", "timestamp-millis"), 2**63 - 1, 2**63 - 1),
        (logical("long", "local-timestamp-millis"), NEW_YEAR, "2026-01-01T00:00:00.000"),
        (logical("int", "date"), date(2026, 1, 1), "2026-01-01"),
        (logical("int", "time-millis"), 5000, 5000),
        (logical("bytes", "decimal", precision=9, scale=2), Decimal("-12.10"), -12.1),
        (logical("bytes", "decimal", precision=38), Decimal(10**30 + 1), 10**30 + 1),
        (logical("fixed", "decimal", name="D", size=4, precision=5, scale=1), Decimal("2.5"), 2.5),
        (logical("string", "uuid"), UUID(int=1), str(UUID(int=1))),
        ({"type": "enum", "name": "E", "symbols": ["ON", "OFF"]}, "OFF", "OFF"),
        ({"type": "array", "items": "bytes"}, [b"ok", b"\xff"], ["ok", "0xff"]),
    ],
)
def test_types_become_json_values(registry, kind, value, expected):
    record = framed(registry, avro_record(v=kind), {"v": value})
    assert repr(decoder_for(registry, "v").decode(record)) == repr((expected,))


def unscaled(number):
    return avro_bytes("bytes", number.to_bytes(number.bit_length() // 8 + 1, signed=True))


def decimal(**more):
    return {"type": logical("bytes", "decimal", **more)}


ENUM = {"type": "enum", "name": "E", "symbols": ["a-b", "1st", "a-b"], "default": "none"}
# By name: a field that fastavro's parser refuses, its bytes, and its value.
REFUSED = {
    "oracle": (decimal(precision=64, scale=127), unscaled(42 * 10**127), 42),
    "oracle fraction": (decimal(precision=64, scale=127), unscaled(-125 * 10**125), -1.25),
    "negative scale": (decimal(precision=5, scale=-2), unscaled(123), 12300),
    "quoted scale": (decimal(precision="5", scale="2"), unscaled(125), 1.25),
    "senseless scale": (decimal(precision=5, scale="two"), b"\x02a", "a"),
    "negative precision": (decimal(precision=-1, scale=1), unscaled(25), 2.5),
    "narrow fixed": (
        {"type": logical("fixed", "decimal", name="F", size=1, precision=38, scale=1)},
        b"\x19",
        2.5,
    ),
    "null default": ({"type": "string", "default": None}, b"\x02a", "a"),
    "text default": ({"type": ["null", "long"], "default": "null"}, b"\x02\x0e", 7),
    "array default": ({"type": {"type": "array", "items": "int"}, "default": {}}, b"\0", []),
    "aliases": ({"type": "int", "aliases": "old"}, b"\x02", 1),
    "symbols": ({"type": ENUM}, b"\x02", "1st"),
    "type in a type": ({"type": {"type": {"type": "int"}}}, b"\x02", 1),
    "defined twice": (
        {"type": [avro_record("R", a="int"), avro_record("S", b=avro_record("R", c="string"))]},
        b"\x02\x02x",
        {"b": {"c": "x"}},
    ),
    "name in an object": (
        {"type": avro_record("R", a=avro_record("S", n="int"), b={"type": "S"})},
        b"\x02\x04",
        {"a": {"n": 1}, "b": {"n": 2}},
    ),
    "name of no namespace": (
        {"type": avro_record("R", a=avro_record("S", n="int"), b=avro_record("x.T", c="S"))},
        b"\x02\x04",
        {"a": {"n": 1}, "b": {"c": {"n": 2}}},
    ),
}


@pytest.mark.parametrize(("field", "payload", "expected"), REFUSED.values(), ids=REFUSED)
def test_what_plays_no_part_in_reading_is_not_in_the_way(registry, field, payload, expected):
    schema = {"type": "record", "name": "Event", "fields": [{"name": "v", **field}]}
    with pytest.raises((SchemaParseException, UnknownType, TypeError)):
        fastavro.parse_schema(schema)
    found = decoder_for(registry, "v").decode(registry.add(schema) + payload)
    assert repr(found) == repr((expected,))


def test_names_are_found_by_their_namespaces_as_fastavro_finds_them(registry):
    inner = avro_record("In", a=avro_record("Id", n="int"), b="Id") | {"namespace": "other"}
    schema = avro_record(own=avro_record("Id", s="string"), inner=inner, c="Id", d="other.Id")
    schema["namespace"] = "shop"
    datum = {"own": {"s": "x"}, "inner": {"a": {"n": 1}, "b": {"n": 2}}}
    datum |= {"c": {"s": "y"}, "d": {"n": 3}}
    decode = decoder_for(registry, *datum).decode
    assert decode(framed(registry, schema, datum)) == tuple(datum.values())


@pytest.mark.parametrize("unit", ["auto", "s", "ms", "us", "ns"])
def test_a_timestamp_type_overrules_the_unit(registry, unit):
    time = Time(field="ts", unit=unit)
    decode = decoder_for(registry, "ts", time=time).decode
    schema = avro_record(ts=logical("long", "timestamp-micros"))
    for ms in (0, 1001, -1001, NEW_YEAR + 123, 2 * 10**14 + 1):
        (value,) = decode(framed(registry, schema, {"ts": ms * 1000}))
        assert TimeReader(time).read(value) == ms


def test_references_to_other_subjects(registry):
    money = avro_record("shop.Money", amount=logical("bytes", "decimal", precision=5, scale=2))
    registry.add(money, subject="money")
    reference = {"name": "shop.Money", "subject": "money", "version": 1}
    frame = registry.add(avro_record(price="shop.Money"), references=[reference])
    record = frame + avro_bytes(money, {"amount": Decimal("1.25")})
    assert decoder_for(registry, "price.amount").decode(record) == (1.25,)


def test_framed_keys(registry):
    key = decoder_for(registry).key
    assert key(framed(registry, {"type": "string"}, "card")) == "card"
    assert key(framed(registry, ["null", "long"], 42)) == "42"
    assert key(framed(registry, avro_record(a="int", b="string"), {"a": 1, "b": "x"})) == (
        '{"a":1,"b":"x"}'
    )
    assert key(b"plain") == "plain"
    assert key((255).to_bytes(8)) == "0x00000000000000ff"
    assert key((2**24 + 255).to_bytes(8)) == "0x00000000010000ff"


@pytest.mark.parametrize(
    ("schema", "payload", "reason", "cause"),
    [
        (avro_record(v="string"), b"\x08ab", "undecodable", "ends too soon"),
        (avro_record(v="int"), b"\x02\x02", "undecodable", "left over"),
        ({"type": "int"}, b"\x02", "undecodable", "not a record"),
        (
            avro_record(v={"type": "array", "items": "null"}),
            b"\xfe" * 8 + b"\x7f",
            "undecodable",
            "",
        ),
        (avro_record(next=["null", "Event"]), b"\x02" * 128 + b"\0", "too_large", "nested"),
        (avro_record(next=["null", "Event"]), b"\x02" * 1_000_000 + b"\0", "too_large", "nested"),
    ],
    ids=["short", "long", "no record", "endless", "deep", "very deep"],
)
def test_bad_records_are_rejected(registry, schema, payload, reason, cause):
    with pytest.raises(Rejected, match=cause or None) as caught:
        decoder_for(registry, "v").decode(registry.add(schema) + payload)
    assert caught.value.reason == reason


def test_a_recursive_schema_works_within_the_limit(registry):
    frame = registry.add(avro_record(next=["null", "Event"], v="int"))
    record = frame + b"\x02" * 127 + b"\0" + b"\x06" * 128
    assert decoder_for(registry, "next.next.v").decode(record) == (3,)


def test_damaged_records_give_json_values_or_a_rejection(registry):
    schema = avro_record(
        ts=logical("long", "local-timestamp-micros"),
        k=["null", "string", {"type": "enum", "name": "E", "symbols": ["A"]}],
        v={"type": "map", "values": logical("bytes", "decimal", precision=9, scale=2)},
    )
    frame, random = registry.add(schema), Random(3)
    payload = avro_bytes(schema, {"ts": NEW_YEAR, "k": "é", "v": {"a": Decimal(1)}})
    decode, read = decoder_for(registry, "ts", "k", "v").decode, 0
    for _ in range(3000):
        with suppress(Rejected):
            found = list(decode(frame + mutated(random, payload, [b"", b"\xff" * 9, b"\x01"])))
            assert json.loads(json.dumps(found, ensure_ascii=False).encode()) == found
            read += 1
    assert 0 < read < 3000


def avro_sink(registry, **changes):
    return pipeline_for(url=registry.url, sink=Sink("out", format="avro"), **changes)


def test_rows_are_read_back_by_confluents_deserializer(registry):
    ops = {"n": "count", "5xx": "sum", "none": "mean", "top": "top_k", "top2": "top_k"}
    ops |= {"id": "last", "big": "first", "own": "mine:Thing"}
    aggregates = {name: Aggregate(op) for name, op in ops.items()}
    derive = {"busy": Expression("n > 1")}
    encode = row_encoder(
        avro_sink(registry, key=("user.id",), aggregates=aggregates, derive=derive)
    )
    same = {"window": "w", "window_start": 0, "window_end": 1000, "n": 2, "none": None}
    same |= {"top": [{"value": "a", "count": 2}], "top2": [], "id": 2**62 + 1, "busy": True}
    row = same | {"user.id": "42", "5xx": 7, "big": 2**64, "own": {"a": [1]}}
    deserialize = AvroDeserializer(
        SchemaRegistryClient({"url": registry.url}), conf={"subject.name.strategy.type": "TOPIC"}
    )
    read = deserialize(encode(json.dumps(row).encode()), SerializationContext("out", "value"))
    assert read.pop("revised") is False
    again = encode(json.dumps(row | {"revised": True}).encode())
    assert deserialize(again, SerializationContext("out", "value")) == read | {"revised": True}
    assert read == same | {"user_id": "42", "_5xx": 7.0, "big": str(2**64), "own": '{"a":[1]}'}
    assert read["busy"] is True
    assert list(registry.subjects) == ["out-value"]


def test_what_stops_an_avro_sink(registry):
    assert row_encoder(pipeline_for()) is None
    registry.status = 503
    with pytest.raises(Unavailable):
        row_encoder(avro_sink(registry))
    registry.status = 409
    with pytest.raises(TwostackError, match=r"new sink\.topic") as caught:
        row_encoder(avro_sink(registry))
    assert not isinstance(caught.value, Unavailable)
