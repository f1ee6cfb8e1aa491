"""Outages, pauses and backlogs on a real broker. Waits are shortened, but the rules are the
defaults'."""

import json
import time

from tests.support.deployment import START
from tests.support.oracle import assert_rows, recompute_regrouped
from tests.support.topics import new_producer

WINDOWS = {"hop": {"size": "3s", "every": "1s"}}


def now():
    return int(time.time() * 1000)


def event(ts, page="/a"):
    return {"ts": ts, "page": page, "user": ts % 7, "ms": ts % 1000}


def last_versions(job):
    rows = {}
    for _, row in job.reader.poll():
        place = row["window_end"], row["page"]
        assert place not in rows or row["revised"]
        rows[place] = {name: value for name, value in row.items() if name != "revised"}
    return [row for _, row in sorted(rows.items())]


def assert_exact(job):
    """In the end, every row is what it would have been with all the events in order."""
    patient = job.pipeline | {"time": {"field": "ts", "grace": "3650d"}}
    expected = recompute_regrouped(patient, job.sent)
    total = sum(row.columns["n"] for row in expected.rows)
    job.catch_up()
    assert not job.dead_letters()
    job.wait_for(lambda: sum(row["n"] for row in last_versions(job)) >= total, "every row", 60)
    assert_rows(last_versions(job), expected)


def test_producers_that_flush_after_a_broker_froze_lose_nothing(start_broker, deploy_on):
    broker = start_broker()
    settings = {"grace": "500ms", "patience": "5s", "idle": "2s"}
    kafka = {"session.timeout.ms": 30_000, "transaction.timeout.ms": 30_000}
    job = deploy_on(
        broker, regroups=True, partitions=1, windows=WINDOWS, time=settings, kafka=kafka
    )
    producers = [new_producer(broker) for _ in range(3)]
    job.start().wait_until_working()

    def produce(until):
        def has_ended():
            for producer in producers:
                job.put(0, event(now()), producer=producer)
            return until()

        job.wait_for(has_ended, "the end of that traffic")

    produce(job.reader.poll)
    (node,) = broker.nodes
    node.freeze()
    thaw_at = now() + 6000
    produce(lambda: now() > thaw_at)
    node.thaw()
    written = len(job.reader.poll())
    produce(lambda: len(job.reader.poll()) > written + 6)
    for producer in producers:
        assert producer.flush(60) == 0
    assert_exact(job)


def test_a_shipper_that_pauses_loses_nothing_and_a_follower_refuses_only_revisions(
    deploy, regroups
):
    settings = {"idle": "1s", "grace": "0s", "patience": "1s"}
    windows, topic = {"w": {"size": "10s"}}, {"retention.ms": "-1"}
    job = deploy(regroups=regroups, partitions=2, topic=topic, windows=windows, time=settings)
    follower = deploy(
        regroups=True,
        source={"topic": job.sink, "follows": job.name, "where": None},
        time={"field": "window_start"},
        key=[],
        windows=windows,
        aggregates={"n": {"op": "sum", "field": "n"}},
    )

    def ship(seconds):
        for second in seconds:
            job.put(0, event(START + 1000 * second), timestamp=START + 1000 * second)
        job.flush()

    def followed(count):
        job.wait_for(lambda: len(follower.reader.poll()) >= count, "the follower's rows", 40)
        return [(row["n"], row.get("revised")) for _, row in follower.reader.poll()]

    ship(range(15))
    job.start(follower)
    assert followed(2) == [(10, None), (5, None)]
    ship(range(15, 40))
    assert_exact(job)
    assert [row.get("revised") for _, row in job.reader.poll()] == [None, None, True, None, None]
    assert followed(4) == [(10, None), (5, None), (10, None), (10, None)]
    ((headers, letter),) = follower.dead_letters()
    assert (headers["reason"], json.loads(letter.value())["n"]) == ("late", 10)


def test_an_empty_topic_whose_partitions_are_filled_one_after_the_other(deploy):
    settings = {"idle": "500ms", "patience": "3s"}
    job = deploy(
        regroups=True, partitions=2, windows=WINDOWS, time=settings, sink={"emit": "changes"}
    )
    worker = job.start().wait_until_working()
    worker.wait_for(lambda: all(x.get("left_out") for x in job.pointers().values()), "idleness")
    for partition in range(2):
        job.time = START
        job.send(500, places=[(job.source, partition)])
        job.catch_up()
    job.close_windows()
    job.check()


def test_at_once_rows_over_a_backlog_are_those_of_the_events_in_order(deploy):
    window = {"size": "1h", "every": "event", "at_once": True}
    job = deploy(regroups=True, partitions=4, windows={"w": window}, time={"patience": None})
    for number in range(4000):
        job.put(number % 4, event(START + number * 600_000) | {"pad": "x" * 500})
    job.flush()
    job.start()
    job.start()
    rows = [row for _, row in job.rows(at_least=4000)]
    assert [row["window_end"] for row in rows] == [START + n * 600_000 for n in range(4000)]
    assert [row["n"] for row in rows] == [1, 2, 3, 4, 5] + [6] * 3995
