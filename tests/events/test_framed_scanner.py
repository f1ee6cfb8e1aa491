"""The scanner of framed records against the decoder, which reads with fastavro and protobuf."""

import json
import struct
from itertools import product
from random import Random

import pytest
from google.protobuf import descriptor_pool, message_factory, timestamp_pb2, wrappers_pb2

from tests.events.partitions import Partition
from tests.events.samples import (
    answered,
    avro_bytes,
    avro_record,
    mutated,
    pipeline_for,
    scanned,
)
from tests.events.test_avro import NEW_YEAR, logical
from tests.events.test_json import outcome
from tests.events.test_protobuf import EXPECTED, FULL, descriptor, serialize  # noqa: F401
from tests.support.seeds import seeds
from worker.events.formats import make_decoder
from worker.events.protobuf.values import is_repeated
from worker.pipeline.model import Time
from worker.words.array import Words

PIECES = [b"", b"\0", b"\1", b"\2", b"\x80", b"\x80\0", b"\xff" * 9 + b"\1", b"\xff" * 10]
TEXTS = ["", "a", "/cart", "é", "a longer text than a word", "long, and then 語\U0001f600"]
NAMES = ["ts", "a", "b", "c", "d"]


class Pair:
    """A decoder and its scanner."""

    def __init__(self, registry, format, paths, unit="auto"):
        pipeline = pipeline_for(format, registry.url, time=Time(field="ts", unit=unit))
        self.decoder = make_decoder(pipeline, paths)
        self.scanner = self.decoder.scanner(Words(len(paths), True))

    def agree(self, record):
        """What the scanner found, which must be nothing or what the decoder finds."""
        expected = answered(outcome, self.decoder.decode, record)
        found = scanned(self.scanner, record)
        assert found in (None, expected), record
        return found

    def agree_on_damage(self, random, prefix, payload):
        for _ in range(6):
            self.agree(prefix + mutated(random, payload, PIECES))
        self.agree(prefix + payload[: random.randint(0, len(payload))])


def integer(random, bits, signed=True):
    number = random.getrandbits(random.choice([1, 6, 20, bits - signed, bits - signed]))
    return ~number if signed and random.random() < 0.3 else number


def some_paths(random):
    lengths = random.choices([1, 1, 1, 2, 2, 3], k=random.randint(1, 3))
    return list(dict.fromkeys(".".join(random.choices(NAMES, k=length)) for length in lengths))


def avro_type(random, depth=0):
    """A schema, and what makes a datum for it."""
    name, roll = f"N{random.getrandbits(48)}", random.random() if depth else 0
    if roll < 0.2 and depth < 3:
        parts = {n: avro_type(random, depth + 1) for n in random.sample([*NAMES, "a.b"], 4)}
        schema = avro_record(name, **{n: kind for n, (kind, _) in parts.items()})
        return schema, lambda: {n: make() for n, (_, make) in parts.items()}
    if roll < 0.5 and depth < 4:
        kind, make = avro_type(random, depth + 1)
        if roll < 0.3:
            return {"type": "array", "items": kind}, lambda: [make() for _ in sizes(random)]
        if roll < 0.37:
            return {"type": "map", "values": kind}, lambda: {
                NAMES[n]: make() for n in sizes(random)
            }
        if kind != "null" and type(kind) is not list:
            return ["null", kind], lambda: make() if random.random() < 0.7 else None
    instants = [f"{a}timestamp-{b}" for a in ("", "local-") for b in ("millis", "micros", "nanos")]

    def moment():
        return random.choice([integer(random, 64), NEW_YEAR * 1000 ** random.randint(0, 2)])

    return random.choice(
        [
            ("null", lambda: None),
            ("boolean", lambda: random.random() < 0.5),
            ("int", lambda: integer(random, 32)),
            ("long", lambda: integer(random, 64)),
            ("float", random.random),
            ("double", lambda: struct.unpack("d", random.randbytes(8))[0]),
            ("string", lambda: random.choice(TEXTS)),
            ("bytes", lambda: random.randbytes(random.randint(0, 2))),
            ({"type": "fixed", "name": name, "size": 2}, lambda: random.randbytes(2)),
            ({"type": "enum", "name": name, "symbols": NAMES}, lambda: random.choice(NAMES)),
            (logical("int", "date"), lambda: integer(random, 32)),
            (logical("bytes", "decimal", precision=9, scale=2), lambda: random.randbytes(3)),
            *[(logical("long", random.choice(instants)), moment)] * 2,
        ]
    )


def sizes(random):
    return range(random.randint(0, 3))


def test_whatever_avro_is_scanned_is_read_as_fastavro_reads_it(registry):
    accepted = []
    for seed in seeds(60):
        random = Random(seed)
        schema, make = avro_type(random)
        pair = Pair(registry, "avro", some_paths(random), random.choice(["auto", "ms", "s", "us"]))
        frame = registry.add(schema)
        for _ in range(15):
            payload = avro_bytes(schema, make())
            accepted.append(pair.agree(frame + payload) is not None)
            pair.agree_on_damage(random, frame, payload)
    assert sum(accepted) > len(accepted) / 3


INTEGERS = [f"{a}{b}" for a in ("int", "uint", "sint", "fixed", "sfixed") for b in (32, 64)]
SCALARS = [*INTEGERS, "float", "double", "bool", "string", "string", "bytes"]
NAMED = [".M", ".M", ".M", ".E", ".google.protobuf.Timestamp", ".google.protobuf.Int32Value"]
LINK = """
name: "link.proto" syntax: "proto3"
message_type { name: "Link" field { name: "next" number: 1 type_name: ".Link" } }
"""
IMPORTS = ["google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"]


def protobuf_file(random):
    """Its message M may hold itself."""
    syntax, members, has_oneof = random.choice(["proto2", "proto3"]), [], random.random() < 0.5
    numbers = random.sample([1, 2, 3, 4, 15, 16, 300, 2**29 - 1], 6)
    for index, name in enumerate(random.sample([*NAMES, "unread"], 6)):
        kind = random.choice(random.choice([SCALARS, SCALARS, NAMED]))
        kind = f'type_name: "{kind}"' if kind in NAMED else f"type: TYPE_{kind.upper()}"
        label = random.choice(["OPTIONAL"] * 4 + ["REPEATED"] + ["REQUIRED"] * (syntax == "proto2"))
        label = "oneof_index: 0" if has_oneof and index < 2 else f"label: LABEL_{label}"
        members.append(f'field {{ name: "{name}" number: {numbers[index]} {kind} {label} }}')
    return descriptor(f"""
        name: "m.proto" syntax: "{syntax}" dependency: {json.dumps(IMPORTS)}
        enum_type {{ name: "E" value {{ name: "X" number: 0 }} value {{ name: "Y" number: -1 }} }}
        message_type {{ name: "M" {" ".join(members)} {'oneof_decl { name: "o" }' * has_oneof} }}
    """)


def message_class(file):
    pool = descriptor_pool.DescriptorPool()
    for module in (timestamp_pb2, wrappers_pb2):
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("M"))


def protobuf_values(random, kind, depth=0):
    def value(member):
        if member.message_type is not None:
            return protobuf_values(random, member.message_type, depth + 1)
        if member.name in ("seconds", "nanos") and random.random() < 0.8:
            return random.randrange(10**9)
        return {
            member.CPPTYPE_INT32: integer(random, 32),
            member.CPPTYPE_INT64: integer(random, 64),
            member.CPPTYPE_UINT32: integer(random, 32, False),
            member.CPPTYPE_UINT64: integer(random, 64, False),
            member.CPPTYPE_BOOL: random.random() < 0.5,
            member.CPPTYPE_ENUM: random.choice([0, -1]),
            member.CPPTYPE_STRING: random.choice(TEXTS).encode(),
        }.get(member.cpp_type, random.random())

    return {
        member.name: [value(member) for _ in sizes(random)]
        if is_repeated(member)
        else value(member)
        for member in kind.fields
        if depth < 3 and random.random() < 0.7
    }


def test_whatever_protobuf_is_scanned_is_read_as_protobuf_reads_it(registry):
    accepted = []
    for seed in seeds(60):
        random = Random(seed)
        file = protobuf_file(random)
        pair = Pair(registry, "protobuf", some_paths(random), random.choice(["auto", "ms", "s"]))
        kind, frame, last = message_class(file), registry.add(file), b""
        for _ in range(15):
            payload = kind(**protobuf_values(random, kind.DESCRIPTOR)).SerializePartialToString()
            accepted.append(pair.agree(frame + b"\0" + payload) is not None)
            pair.agree(frame + b"\0" + last + payload)  # two messages in a row are merged
            pair.agree(frame + mutated(random, b"\2\0", PIECES) + payload)
            pair.agree_on_damage(random, frame + b"\0", payload)
            last = payload
    assert sum(accepted) > len(accepted) / 5


def test_ordinary_avro_is_not_left_to_the_decoder(registry):
    item = avro_record("Item", sku="string", price=logical("bytes", "decimal", precision=5))
    schema = avro_record(
        items={"type": "array", "items": item},
        tags={"type": "map", "values": ["null", "string"]},
        user=["null", avro_record("User", id="long", next=["null", "User"])],
        ts=logical("long", "timestamp-micros"),
        page="string",
    )
    datum = {"items": [{"sku": "é", "price": b"\1"}] * 70, "tags": {"a": None, "b": "c"}}
    datum |= {"user": {"id": -7, "next": {"id": 8}}, "ts": NEW_YEAR * 1000 + 1, "page": "/é"}
    pair = Pair(registry, "avro", ["page", "ts", "user.id", "user.next.id", "absent"])
    record = registry.add(schema) + avro_bytes(schema, datum)
    assert not scanned(pair.scanner, record)  # only the decoder may wait for the registry
    assert pair.agree(record) == repr(("/é", NEW_YEAR, -7, 8, None))
    assert not any(scanned(pair.scanner, record[:end]) for end in range(len(record)))


def test_an_avro_block_may_give_its_size(registry):
    frame = registry.add(avro_record(unread={"type": "array", "items": "int"}, v="int"))
    assert Pair(registry, "avro", ["v"]).agree(frame + b"\3\4\2\2\2\2\0\x0e") == "(7,)"


def test_ordinary_protobuf_is_not_left_to_the_decoder(registry, serialize):  # noqa: F811
    paths = ["ts", "user.userId", "items", "tip", "state", "note", "absent"]
    pair = Pair(registry, "protobuf", paths)
    full, empty = zip(*map(EXPECTED.get, paths), strict=True)
    for _ in range(2):
        assert pair.agree(serialize("Order", **FULL)) == repr(full)
        assert pair.agree(serialize("Other.Inner", items=-5)) == repr((None, None, -5, *[None] * 4))
        assert pair.agree(serialize("Order")) == repr(empty)


@pytest.mark.parametrize("depth", [10, 59, 99, 101, 129, 5000])
def test_depth_is_judged_by_the_decoder(registry, depth):
    frame = registry.add(avro_record("Link", next=["null", "Link"], v="int"))
    found = Pair(registry, "avro", ["v"]).agree(frame + b"\2" * depth + b"\0" + b"\2" * (depth + 1))
    assert found or depth > 10
    frame, payload = registry.add(descriptor(LINK)), b""
    for _ in range(depth):
        size = len(payload)
        payload = bytes([10, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + payload
    assert Pair(registry, "protobuf", ["v"]).agree(frame + b"\0" + payload) or depth > 10


def test_json_is_scanned_with_a_frame_or_without(registry):
    pair, frame = Pair(registry, "json", ["v"]), registry.add({"type": "object"}, "JSON")
    assert pair.agree(frame + b' {"v":1}') == "(1,)"
    assert pair.agree(b'{"v":2}') == "(2,)"
    for record in (b'\0\0\0\0\x63{"v":3}', frame, frame + b"}", frame + b" ", frame[:3], b""):
        assert not pair.agree(record)


def test_unread_text_must_be_utf8_wherever_it_stands(registry):
    pair, frame = Pair(registry, "avro", ["v"]), registry.add(avro_record(unread="string"))
    pair.agree(frame + b"\0")
    edges = b"\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0"
    for first, second, tail in product(range(0x7F, 0x100), edges, [b"", b"\x80", b"\xbf\x80"]):
        text = b"x" * (first % 19) + bytes([first, second]) + tail + b"y" * (second % 11)
        is_text = text.decode(errors="ignore").encode() == text
        assert bool(scanned(pair.scanner, frame + bytes([2 * len(text)]) + text)) == is_text, text


def test_a_header_names_the_schema_even_if_the_payload_looks_framed(registry):
    looks = registry.add(avro_record(v="int"))
    longer = registry.add(avro_record(v="int", pad={"type": "fixed", "name": "F", "size": 5}))
    partition = Partition(registry.url)
    record = looks + b"\x0e"
    partition.work(*[record] * 3, *[(record, b"named", [("__value_schema_id", longer)])] * 3)
    assert (partition.totals(), partition.letters) == ({"k": 21, "named": 0}, [])
