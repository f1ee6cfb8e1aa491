"""Topic tables on a real broker."""

import json
import time

import pytest
from confluent_kafka.admin import NewPartitions

from tests.events.samples import avro_bytes, avro_record
from tests.support.registry import Registry
from tests.support.topics import new_producer
from tests.support.workers import twostack
from worker.kafka.admin.probe import keeping_of

EACH = {"each": {"size": "1ms", "every": "event", "max_events": 1}}
HOUR = 3_600_000


class Tiers:
    """A job whose rows show the tier that each event found."""

    def __init__(self, deploy, table=(), regroups=False, **changes):
        self.job = job = deploy(partitions=1, regroups=regroups)
        self.topic = job.broker.create_topic(f"{job.name}-tiers", 2, {"cleanup.policy": "compact"})
        job.change(
            tables={"tiers": {"topic": self.topic, **dict(table)}},
            fields={"tier": 'coalesce(lookup("tiers", user).tier, "none")'},
            time={"grace": "0s", "patience": "0s"},
            windows=EACH,
            aggregates={"tier": {"op": "last", "field": "tier"}},
            **changes,
        )

    def set(self, user, value, partition=0, **record):
        value = json.dumps(value) if isinstance(value, dict) else value
        self.job.producer.produce(self.topic, value, str(user), partition=partition, **record)

    def send(self, *users, **record):
        for user in users:
            self.job.time += 10
            self.job.put(0, {"ts": self.job.time, "page": "/", "user": user}, **record)
        self.job.flush()

    def found(self):
        job = self.job
        if job.regroups:  # where a row waits until the watermark is past its event
            job.time += 10
            job.put(0, {"ts": job.time, "closing": True})
            job.flush()
        count = sum("user" in event for event in job.sent[job.source, 0])
        return [row["tier"] for _, row in job.rows(count)]

    def wait_until(self, user, tier):
        self.job.flush()
        self.job.wait_for(lambda: self.send(user) or self.found()[-1] == tier, f"{user} is {tier}")


def test_a_topic_table_is_read_first_followed_and_read_again_after_a_restart(deploy):
    tiers = Tiers(deploy)
    for user in range(30_000):
        tiers.set(user, {"tier": "tin"}, user % 2)
    tiers.set(7, {"tier": "gold"}, 1)
    tiers.set(8, None)
    tiers.set(10, b"{broken")
    tiers.send(7, "29999", 8, 10, 30_000)
    said = twostack("validate", "--connect", tiers.job.file).stdout
    assert "table tiers: 29,998 entries" in said
    assert f"warning: the table topic {tiers.topic} has no min.compaction.lag.ms" in said
    worker = tiers.job.start()
    assert tiers.found() == ["gold", "tin", "none", "none", "none"]
    assert "gives no entry (1 so far): not valid JSON" in worker.log()

    tiers.set(8, {"tier": "back"})
    tiers.wait_until(8, "back")
    tiers.set(7, None, 1)
    tiers.wait_until(7, "none")
    tiers.job.broker.admin.create_partitions([NewPartitions(tiers.topic, 3)])[tiers.topic].result()
    tiers.job.new_producer()
    tiers.job.wait_for(
        lambda: (
            len(tiers.job.producer.list_topics(tiers.topic).topics[tiers.topic].partitions) == 3
        ),
        "the new partition",
    )
    tiers.set(40_000, {"tier": "new"}, 2)
    tiers.wait_until(40_000, "new")

    worker.stop()
    tiers.set(9, None, 1)
    tiers.send(7, 8, 9, 11, 40_000)
    tiers.job.start()
    assert tiers.found()[-5:] == ["none", "back", "none", "tin", "new"]


def test_a_table_of_changes_with_keys_in_json_and_in_avro(deploy):
    with Registry() as registry:
        tiers = Tiers(
            deploy, {"key": "id", "value": "after"}, schema_registry={"url": registry.url}
        )
        tiers.set('{"id":7}', {"after": {"tier": "gold"}})
        for user, after in [(8, {"tier": "tin"}), (9, {"tier": "tin"}), (9, None)]:
            key, value = ({"schema": {}, "payload": x} for x in ({"id": user}, {"after": after}))
            tiers.set(json.dumps(key), value)
        tiers.set('{"id":10}', {"after": {"tier": "tin"}})
        tiers.set('{"id": 10}', None)
        tiers.set(11, {"after": {"tier": "tin"}})
        schema = avro_record(id="int")
        key = registry.add(schema) + avro_bytes(schema, {"id": 12})
        tiers.job.producer.produce(tiers.topic, '{"after": {"tier": "new"}}', key)
        tiers.send(7, 8, 9, 10, 11, 12)
        worker = tiers.job.start()
        assert tiers.found() == ["gold", "tin", "none", "none", "none", "new"]
        assert "gives no entry (1 so far)" in worker.log()


def test_an_avro_table_waits_for_its_registry(deploy):
    schema = avro_record(tier="string")
    with Registry() as registry:
        tiers = Tiers(deploy, {"format": "avro"}, schema_registry={"url": registry.url})
        tiers.set(7, registry.add(schema) + avro_bytes(schema, {"tier": "gold"}))
        tiers.send(7)
        registry.stop()
        worker = tiers.job.start()
        worker.wait_for_log("holds the table back")
        assert not worker.ready()
        registry.start()
        assert tiers.found() == ["gold"]

        registry.stop()
        schema = avro_record(tier="string", since="int")
        tiers.set(7, registry.add(schema) + avro_bytes(schema, {"tier": "tin", "since": 1}))
        tiers.job.flush()
        tiers.send(7)
        worker.wait_for_log("records wait for the lookup tables, because table tiers waits")
        registry.start()
        assert tiers.found() == ["gold", "tin"]


def test_a_table_that_is_missing_or_too_large_stops_the_worker(deploy):
    tiers = Tiers(deploy)
    for user in range(2500):
        tiers.set(user, {"tier": "x" * 100_000})
        tiers.job.producer.poll(0)
    tiers.job.flush()
    refusal = tiers.job.start(options=["--max-memory", "200M"]).refusal()
    assert 'The table "tiers" does not fit in memory' in refusal
    tiers.job.change(tables={"tiers": {"topic": f"{tiers.topic}z"}})
    assert f'Did you mean "{tiers.topic}"' in tiers.job.start().refusal()


def test_events_find_an_entry_that_was_deleted_later_while_the_worker_was_down(deploy):
    tiers = Tiers(deploy, regroups=True)
    job, start = tiers.job, time.time_ns() // 1_000_000 - 9 * HOUR
    job.change(fields={"tier": 'lookup("tiers", user).tier', "k": "tier"}, key="k")
    for user, tier, at in [(1, "tin", -9), (1, "gold", -5), (2, "tin", -5), (3, "new", 1)]:
        tiers.set(user, {"tier": tier}, timestamp=start + at * HOUR)
    tiers.send(1, timestamp=start)
    first = job.start()
    job.catch_up()
    first.stop()

    # The first unread record is from a clock that is ahead, and the last is older than its entry.
    tiers.send(3, timestamp=start + 9 * HOUR)
    tiers.send(*[1, 2] * 50, 3, timestamp=start + 1)
    tiers.set(2, None, timestamp=start + HOUR)
    tiers.set(1, {"tier": "lead"}, timestamp=start + HOUR)
    tiers.send(1, timestamp=start + HOUR)
    second = job.start()
    expected = ["gold", "new", *["gold", "tin"] * 50, "new", "lead"]
    assert tiers.found() == expected
    assert not job.dead_letters()
    job.wait_for(lambda: second.metric("twostack_early_lookups_total") == 1, "the metric")

    # With all read, nothing keeps the old versions. A rebuild brings them back.
    second.stop()
    job.change(
        windows={"each": {"size": "1h", "every": "event"}},
        aggregates=job.pipeline["aggregates"] | {"n": {"op": "count"}},
    )
    assert twostack("rebuild", job.file, "--yes").returncode == 0
    tiers.send(2, timestamp=start + 2)
    job.start()
    assert tiers.found() == [*expected, "tin"]
    assert job.rows(len(expected) + 1)[-1][1]["n"] == 51


def test_versions_that_no_unread_record_needs_are_not_kept(deploy):
    tiers, now = Tiers(deploy), time.time_ns() // 1_000_000
    for tier, age in [("tin", 5 * HOUR), ("gold", 3 * HOUR), ("lead", HOUR // 2)]:
        tiers.set(1, {"tier": tier}, timestamp=now - age)
    tiers.send(1)
    worker = tiers.job.start()
    assert tiers.found() == ["lead"]
    tiers.send(1, timestamp=now - HOUR + 1)
    tiers.send(1, timestamp=now - 4 * HOUR)
    assert tiers.found() == ["lead", "gold", "gold"]
    tiers.job.wait_for(lambda: worker.metric("twostack_early_lookups_total") == 1, "the metric")


def test_an_event_finds_the_update_that_was_written_just_before_it(deploy):
    tiers = Tiers(deploy)
    job = tiers.job
    tiers.send(0)
    job.start()
    assert tiers.found() == ["none"]
    now = time.time_ns() // 1_000_000
    for number in range(20):
        # Far more than the worker applies in one turn, so the event would overtake the update.
        for other in range(30_000 if number == 10 else 0):
            tiers.set(f"other {other}", {"tier": "tin"})
        tiers.set(number % 3, {"tier": f"v{number}"}, timestamp=now + number)
        job.flush()
        tiers.send(number % 3, timestamp=now + number)

    # The table ends in a marker, an aborted update, and a transaction that stays open.
    writer = new_producer(job.broker, **{"transactional.id": job.name})
    writer.init_transactions(60)
    for tier, end in [("kept", writer.commit_transaction), ("undone", writer.abort_transaction)]:
        writer.begin_transaction()
        writer.produce(tiers.topic, json.dumps({"tier": tier}), "0", partition=0)
        writer.flush(60)
        end(60)
    writer.begin_transaction()
    writer.produce(tiers.topic, json.dumps({"tier": "open"}), "0", partition=0)
    writer.flush(60)
    tiers.send(0)
    assert tiers.found() == ["none", *(f"v{number}" for number in range(20)), "kept"]
    writer.abort_transaction(60)


@pytest.mark.parametrize(
    ("settings", "finding"),
    [
        ({"cleanup.policy": "compact,delete", "min.compaction.lag.ms": "0"}, "has no min.comp"),
        ({"cleanup.policy": "compact", "min.compaction.lag.ms": "86400000"}, None),
        ({"cleanup.policy": "delete", "retention.ms": "1000"}, "is not compacted"),
        ({"cleanup.policy": "delete", "retention.ms": "-1"}, None),
        ({}, "is not checked"),
    ],
)
def test_validate_warns_only_of_a_topic_that_can_lose_versions(settings, finding):
    said = keeping_of("tiers", settings)
    assert finding in said if finding else said is None
