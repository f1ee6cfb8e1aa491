"""Shaping on a real broker: headers, batches, duplicates through a crash, and topic tables."""

import json

from confluent_kafka.admin import NewPartitions

from tests.events.samples import avro_bytes, avro_record
from tests.support.deployment import START
from tests.support.oracle import assert_rows, recompute
from tests.support.registry import Registry
from tests.support.workers import twostack

EACH = {"each": {"size": "1ms", "every": "event", "max_events": 1}}


def test_retried_batches_count_once_through_a_kill(deploy, regroups):
    dedupe = {"by": "e.id", "within": "1h"}
    fields = {name: f"e.{name}" for name in ("ts", "user", "ms", "closing")}
    plain = {"key": "page", "source": {"where": "closing is None"}}
    job = deploy(regroups=regroups, partitions=2)
    unshaped = job.pipeline | plain
    job.change(source={"explode": "e", "dedupe": dedupe}, fields=fields | {"page": "$headers.page"})
    events = []

    def send(number, partition):
        batch = [
            {"id": n, "ts": START + 50 * n, "user": n % 7, "ms": n % 13}
            for n in range(5 * number, 5 * number + 5)
        ]
        job.put(partition, {"e": batch}, headers={"page": f"/{number % 2}"})
        return [event | {"page": f"/{number % 2}"} for event in batch]

    for number in range(40):
        events += send(number, number % 2)
    job.flush()
    first = job.start()
    job.catch_up()
    first.kill()
    for number in range(20, 60):  # the first twenty again, by now late too
        sent = send(number, (number + regroups) % 2)
        events += sent if number >= 40 else []
    job.put(
        0, {"e": [{"ts": "soon"}, {"ts": START + 99_000, "closing": 1}, {}]}, headers={"page": "/"}
    )
    for partition in range(2):
        job.put(partition, {"e": {"ts": START + 3_600_000, "closing": True}})
    job.flush()
    second = job.start()

    expected = recompute(unshaped, events)
    assert_rows(job.rows(len(expected.rows)), expected)
    letters = [(headers["reason"], headers["elements"]) for headers, _ in job.dead_letters()]
    assert [letter for letter in letters if letter[0] != "late"] == [("bad_time", "0,2")]
    if not regroups:
        assert len(letters) == 1
        job.wait_for(lambda: second.metric("twostack_duplicates_total") == 100, "the metric")


class Tiers:
    """A job whose rows show the tier that each event found."""

    def __init__(self, deploy, table=(), **changes):
        self.job = job = deploy(partitions=1)
        self.topic = job.broker.create_topic(f"{job.name}-tiers", 2, {"cleanup.policy": "compact"})
        job.change(
            tables={"tiers": {"topic": self.topic, **dict(table)}},
            fields={"tier": 'coalesce(lookup("tiers", user).tier, "none")'},
            time={"grace": "0s"},
            windows=EACH,
            aggregates={"tier": {"op": "last", "field": "tier"}},
            **changes,
        )

    def set(self, user, value, partition=0):
        value = json.dumps(value) if isinstance(value, dict) else value
        self.job.producer.produce(self.topic, value, str(user), partition=partition)

    def send(self, *users):
        for user in users:
            self.job.time += 10
            self.job.put(0, {"ts": self.job.time, "page": "/", "user": user})
        self.job.flush()

    def found(self):
        return [row["tier"] for _, row in self.job.rows(len(self.job.sent[self.job.source, 0]))]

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
