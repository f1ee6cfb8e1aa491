"""Records with unknown schema ids cost few requests, and never take a valid record with them."""

from random import Random

import pytest

from tests.events.partitions import NOW, Partition, record_at, summing
from tests.events.samples import avro_record
from tests.support.waiting import wait_until
from worker.engine.previews.trial import try_sample

GUIDS, SCHEMAS, SUBJECTS = "/schemas/guids/.*", "/schemas", "/subjects"


def garbage(random, count):
    def one():
        if random.random() < 0.3:
            return b"\1" + random.randbytes(20)
        return b"\0" + random.randrange(100, 2**31).to_bytes(4) + b"\x02"

    return [one() for _ in range(count)]


def valid(registry, name, subject="in-value"):
    return registry.add(avro_record(name, v="int"), subject=subject) + b"\x02"


@pytest.mark.parametrize("lacks", [[], [SCHEMAS, GUIDS]], ids=["by schemas", "by subjects"])
def test_a_flood_costs_few_requests_and_new_schemas_in_it_are_read(registry, lacks):
    registry.lacks, registry.page = lacks, 4
    partition, random = Partition(registry.url), Random(1)
    for batch in range(9):
        subject = ("in-value", "com.shop.Order", ":.eu:in-value")[batch // 3]
        new = valid(registry, f"V{batch}", subject)
        partition.work(*garbage(random, 500), new, *garbage(random, 500))
    assert partition.totals() == {"k": 9}
    assert len(partition.letters) == 9000
    assert len(registry.requests) < 300
    assert partition.clock.now <= 9


def test_an_id_that_was_garbage_a_moment_ago_is_read_once_it_is_registered(registry):
    valid(registry, "Old")
    partition, random = Partition(registry.url), Random(2)
    asked_for, listed = b"\0\0\0\0\2\x02", b"\0\0\0\0\3\x02"
    partition.work(asked_for, *garbage(random, 100), listed)
    assert [valid(registry, "A"), valid(registry, "B")] == [asked_for, listed]
    partition.work(listed, asked_for)
    assert (partition.totals(), len(partition.letters)) == ({"k": 2}, 102)


def test_a_listing_does_not_judge_records_that_came_while_it_was_made(registry):
    valid(registry, "Old")
    partition, random = Partition(registry.url), Random(3)
    partition.work(*garbage(random, 100))
    first, second = Partition(registry.url, beside=partition), partition
    first.receive(*garbage(random, 100))
    assert not first.step()
    partition.clock.now += 0.5
    second.work(*garbage(random, 100))  # this listing is newer than all that the first one holds
    first.receive(valid(registry, "New"))
    first.work()
    assert (first.totals(), len(first.letters)) == ({"k": 1}, 100)


def test_partitions_share_a_listing(registry):
    valid(registry, "Old")
    first, random = Partition(registry.url), Random(4)
    first.work(*garbage(random, 100))
    partitions = [Partition(registry.url, beside=first) for _ in range(50)]
    for partition in partitions:
        partition.receive(*garbage(random, 20))
        assert not partition.step()
    registry.requests.clear()
    first.clock.now += 0.5
    for partition in partitions:
        wait_until(partition.step, "the listing")
    assert sum(len(each.letters) for each in partitions) == 1000
    assert len(registry.requests) < 20


def test_one_unknown_id_costs_a_request_for_each_batch(registry):
    partition = Partition(registry.url)
    partition.work(*[b"\0\0\0\0\x09\x02"] * 1000)
    assert (len(partition.letters), len(registry.requests)) == (1000, 1)


def test_number_keys_that_look_framed_are_not_asked_for_in_every_batch(registry):
    value, partition = valid(registry, "Old"), Partition(registry.url)
    records = [(value, (number << 24).to_bytes(8)) for number in range(2, 200)]
    partition.work(*records)
    registry.requests.clear()
    for _ in range(10):
        partition.work(*records)
    assert not registry.requests
    assert list(partition.totals().values()) == [11] * 198


@pytest.mark.parametrize("trouble", ["no lists", "lists that hide a subject"])
def test_without_a_full_listing_each_id_is_asked_for_at_a_bounded_pace(registry, trouble):
    valid(registry, "Shown", "shown")
    partition, random = Partition(registry.url), Random(5)
    if trouble == "no lists":
        registry.lacks = [SCHEMAS, SUBJECTS]
    else:
        answer = registry.answer
        lists = {SCHEMAS: registry._versions(), SUBJECTS: ["shown"]}
        registry.answer = lambda at, *more: (200, lists[at]) if at in lists else answer(at, *more)
    partition.receive(valid(registry, "Old"), *garbage(random, 120), valid(registry, "New"))

    wait_until(lambda: partition.step() or "let this login list" in partition.why, "the reason")
    assert partition.inbox
    partition.work()
    assert (partition.totals(), len(partition.letters)) == ({"k": 2}, 120)
    assert len(registry.requests) <= 30 + 100 * partition.clock.now


def test_validate_waits_out_a_flood(registry):
    random, good = Random(6), valid(registry, "Old")
    sample = {
        ("in", number): [record_at(*each) for each in enumerate([*garbage(random, 200), good])]
        for number in range(3)
    }
    first, *_ = try_sample(summing(registry.url), sample, NOW)
    assert first == "tried the newest 603 records: 3 counted in a window"
