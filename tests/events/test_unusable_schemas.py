"""A schema that can't be used holds its own records, and no others."""

import sys

import pytest

from tests.events.partitions import NOW, Partition, record_at, summing
from tests.events.samples import avro_record
from worker.base.errors import Unavailable
from worker.engine.previews.trial import try_sample

GOOD, BROKEN = avro_record(v="int"), avro_record(v="Absent")


def test_the_partition_is_held_with_the_reason_until_the_schema_is_mended(registry):
    good = registry.add(GOOD, subject="in-value") + b"\x02"
    reference = {"name": "Amount", "subject": "amount", "version": 1}
    held = registry.add(avro_record(v="Amount"), subject="in-value", references=[reference])
    partition = Partition(registry.url)
    with pytest.raises(Unavailable, match=r"in partition 0 is held at offset 1: schema id 2.*Amou"):
        partition.work(good, held + b"7", good)
    asked = len(registry.requests)
    registry.add({"type": "fixed", "name": "Amount", "size": 1}, subject="amount")
    for _ in range(59):
        partition.clock.now += 0.5
        with pytest.raises(Unavailable, match="can't be used"):
            partition.step()
    assert len(registry.requests) == asked
    partition.clock.now += 1
    partition.work()
    assert (partition.totals(), partition.letters) == ({"k": 9}, [])


def test_deleting_the_schema_lets_its_records_go(registry):
    partition = Partition(registry.url)
    with pytest.raises(Unavailable, match="delete the schema permanently"):
        partition.work(registry.add(BROKEN, subject="in-value") + b"\x02")
    registry.subjects.clear()
    partition.clock.now += 30
    partition.work()
    assert "unknown" in partition.letters[0].detail


@pytest.mark.parametrize("schema", ["not a schema", BROKEN, {"type": "fixed", "name": "F"}, 7])
def test_validate_says_why(registry, schema):
    sample = {("in", 3): [record_at(8, registry.add(schema, subject="in-value") + b"\x02")]}
    with pytest.raises(Unavailable, match="partition 3 is held at offset 8: schema id 1 can't be"):
        list(try_sample(summing(registry.url), sample, NOW))


@pytest.mark.parametrize(
    ("own", "owner"),
    [("in-value", "com.shop.Order"), ("in-value", ":.eu:in-value"), ("x-value", "origin-value")],
    ids=["named for its record", "in a context", "a mirrored topic"],
)
def test_a_schema_that_may_be_the_topics_holds_it(registry, own, owner):
    registry.add(GOOD, subject=own)
    registry.add(GOOD, subject=":.eu:first")  # so that the next id is 2 in either context
    with pytest.raises(Unavailable, match="can't be used"):
        Partition(registry.url).work(registry.add(BROKEN, subject=owner) + b"\x02")


@pytest.mark.parametrize(
    ("schema", "kind", "detail"),
    [(BROKEN, "AVRO", "belongs to 'other-value'"), ("{", "PROTOBUF", "is protobuf")],
)
def test_garbage_with_the_id_of_another_topics_schema_holds_nothing(registry, schema, kind, detail):
    good = registry.add(GOOD, subject="in-value") + b"\x02"
    partition = Partition(registry.url)
    partition.work(registry.add(schema, kind, "other-value") + b"garbage", good)
    assert partition.totals() == {"k": 1}
    assert detail in partition.letters[0].detail


@pytest.mark.parametrize(
    ("schema", "owner", "lacks"),
    [
        (BROKEN, "other-key", []),
        (BROKEN, "com.shop.Order", []),
        (BROKEN, "other-key", [r"/schemas/ids/\d+/versions"]),
        ({"type": "string"}, "other-value", []),  # which the key's last bytes fit
    ],
)
def test_a_key_that_only_looks_framed_is_taken_as_it_is(registry, schema, owner, lacks):
    registry.lacks = lacks
    good = registry.add(GOOD, subject="in-value") + b"\x02"
    key = registry.add(schema, subject=owner) + b"\x04ab"
    partition = Partition(registry.url)
    partition.work((good, key))
    assert partition.totals() == {key.decode(): 1}


def test_the_topics_own_key_schema_holds_it(registry, monkeypatch):
    monkeypatch.setitem(sys.modules, "worker.events.protobuf.reader", None)
    good = registry.add(GOOD, subject="in-value") + b"\x02"
    key = registry.add("message K {}", "PROTOBUF", "in-key") + b"\0"
    with pytest.raises(Unavailable, match=r"Install twostack-worker\[protobuf\]"):
        Partition(registry.url).work((good, key))
