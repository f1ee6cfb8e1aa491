"""The shuffle: what goes through it, how little, and for how long it stays."""

import itertools
import json
import logging
import time
from contextlib import closing

import pytest
from confluent_kafka.admin import OffsetSpec

from tests.ops.helpers import scrape
from tests.support.deployment import START
from tests.support.topics import Reader, lengths_of, offsets_of, read_topic
from tests.support.waiting import wait_until
from tests.support.workers import running, twostack
from worker.kafka.admin.topic_setup import prepare_topics
from worker.kafka.client.clients import Clients
from worker.kafka.client.cluster import Cluster
from worker.kafka.run import watermark_alignment
from worker.kafka.run.broker_watch import BrokerWatch
from worker.monitoring.metrics import Metrics
from worker.pipeline.load import load_pipeline


@pytest.mark.parametrize("key", [["page", "user"], []], ids=["composite", "global"])
def test_any_key_over_several_topics(deploy, key):
    job = deploy(regroups=True, partitions=2, key=key)
    other = job.broker.create_topic(f"{job.name}-2nd", 3)
    job.change(source={"topic": [job.source, other]})
    job.sent |= {(other, number): [] for number in range(3)}
    job.send(1000)
    first = job.start()
    job.catch_up()
    job.start()
    first.stop()
    job.send(1000)
    job.close_windows()
    job.check()


def test_a_hot_key_is_folded_before_the_shuffle_which_is_then_emptied(deploy):
    aggregates = {"n": {"op": "count"}, "total": {"op": "sum", "field": "ms"}}
    windows = {"hop": {"size": "2s", "every": "1s"}}
    # Each commit sends one partial, so a slow machine needs longer ones to be at full load.
    job = deploy(regroups=True, windows=windows, aggregates=aggregates, commit_every="1s")
    shuffle = f"{job.name}.shuffle"
    job.broker.create_topic(shuffle, 3, {"retention.ms": "-1"})
    for number in range(60_000):
        job.put(number % 3, {"ts": START + number // 10, "page": "/hot", "user": 1, "ms": number})
    job.close_windows()
    # This reader is there first, and so sees every batch before it is deleted.
    with Reader(job.broker, shuffle, len) as reader:
        job.start()
        job.check()
        shuffled = sum(reader.read_to_end())
    sent = sum(len(json.dumps(event)) for events in job.sent.values() for event in events)
    assert 0 < shuffled < sent / 100

    def is_committed_to_its_end():
        ends = {(shuffle, number): end for number, end in offsets_of(job.broker, shuffle).items()}
        return job.committed(ends) == ends

    job.wait_for(is_committed_to_its_end, "the last markers to be passed")
    job.wait_for(
        lambda: max(lengths_of(job.broker, shuffle)) <= 1, "consumed batches to be deleted"
    )
    # A log with nothing left in it can lose its end when all brokers crash.
    assert lengths_of(job.broker, shuffle) == {1}
    assert min(offsets_of(job.broker, shuffle).values()) > 1
    assert not read_topic(job.broker, shuffle)


def test_a_leader_whose_end_lags_is_asked_again_to_delete_and_draws_no_warning(deploy, caplog):
    """One that has just been elected answers as this does, for offsets that have been read."""
    job = deploy(regroups=True, partitions=2)
    cluster, shuffle = Cluster(Clients(load_pipeline(job.file))), f"{job.name}.shuffle"
    cluster.connect()
    topics = prepare_topics(cluster)

    def append(partition, count):
        for _ in range(count):
            job.producer.produce(shuffle, b"parcel", partition=partition)
        job.flush()

    def starts():
        return offsets_of(job.broker, shuffle, OffsetSpec.earliest())

    append(0, 3)
    append(1, 6)
    with closing(BrokerWatch(cluster, topics, itertools.count(0, 3000).__next__)) as watch:
        watch.owned = {(shuffle, 0): 6, (shuffle, 1): 6}
        wait_until(lambda: starts() == {0: 0, 1: 5}, "the other partition to be trimmed")
        append(0, 3)
        wait_until(lambda: starts() == {0: 5, 1: 5}, "both to be trimmed")
    assert "Retrying" not in caplog.text


def test_a_source_far_ahead_is_held_back_although_another_worker_has_the_slow_one(deploy):
    count = 8_000
    job = deploy(
        regroups=True,
        partitions=2,
        commit_every="20ms",
        # Unlike the default, this assignor is sure to part the two source partitions.
        kafka={"partition.assignment.strategy": "range"},
        windows={"each": {"size": "1s", "every": "event"}},
        aggregates={"kinds": {"op": "distinct", "field": "text", "exact": True}},
    )
    workers = [job.start(), job.start()]
    for worker in workers:
        worker.wait_for(
            lambda worker=worker: (
                worker.ready() and worker.metric("twostack_assigned_partitions") == 2
            ),
            "an even split",
        )
    job.put(1, {"ts": START, "page": "/slow", "text": "x"})
    for number in range(count):  # 80 MB, all of which would have to wait for partition 1
        job.time = START + 10_000 + number * 100
        job.put(0, {"ts": job.time, "page": f"/{number % 7}", "text": f"{number:010}" * 1000})
    job.flush()
    job.wait_for(lambda: any("is far ahead" in each.log() for each in workers), "the pause")
    # Its neighbour still works, and a round of commits later the fast one has not moved on.
    job.put(1, {"ts": START + 1, "page": "/slow", "text": "y"})
    job.flush()
    job.wait_for(lambda: job.committed()[job.source, 1] == 2, "the slow partition's commit")
    job.wait_for(lambda: job.committed()[job.source, 0] > 0, "the fast partition's commit")
    assert job.committed()[job.source, 0] < count * 2 / 3
    job.close_windows()
    job.check()


def test_an_empty_partition_that_pauses_the_others_is_told_of_until_it_gets_an_event(
    deploy, monkeypatch, caplog
):
    job, later = deploy(regroups=True, partitions=2), 0
    metrics = Metrics(lambda: time.time() + later)
    for name in ("_BUDGET_BYTES", "_LEAST_SHARE_BYTES"):
        monkeypatch.setattr(watermark_alignment, name, 1)
    caplog.set_level(logging.INFO, "twostack")
    job.send(200, places=[(job.source, 0)])
    with running(job.file, metrics):
        wait_until(lambda: "is far ahead" in caplog.text and not metrics.unready(), "the pause")
        job.send(200, places=[(job.source, 0)])
        status = twostack("status", job.file).stdout
        assert f"rows wait: partition 1 of {job.source} holds the watermark back" in status
        later = 60
        wait_until(metrics.unready, "readiness to fail")
        assert f"for {job.source} 1: no event has come from there. Reading of" in caplog.text
        assert list(scrape(metrics, "twostack_rows_held_seconds", "partition")) == [("1",)]
        job.close_windows()
        count = len(job.expected().rows)
        wait_until(lambda: len(job.reader.poll()) >= count, "every row")
        wait_until(lambda: not metrics.unready(), "readiness to return")
    job.check()
