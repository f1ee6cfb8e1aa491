"""A consumer that stops fetching is replaced, and one that has nothing to fetch is not."""

import pytest
from confluent_kafka import Consumer

from tests.support.deployment import START
from tests.support.topics import new_producer
from tests.support.transports import ReaderInUse, use
from tests.support.waiting import wait_until
from tests.support.workers import running
from worker.kafka.client.cluster import Cluster


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("worker.kafka.client.stall_watch._PATIENCE_SECONDS", 0.5)


@pytest.mark.parametrize("suffix", ["-in", ".state"])
def test_a_consumer_that_stops_fetching_is_replaced(deploy, monkeypatch, caplog, suffix):
    job, ignored = deploy(), []
    job.send(300)
    earlier = job.start()
    job.catch_up()
    earlier.stop()

    def ignore_once(assign):
        def call(consumer, partitions):
            if ignored or not any(
                at.topic.endswith(suffix) and at.offset >= 0 for at in partitions
            ):
                assign(consumer, partitions)
            else:
                ignored.append(partitions[0].topic)

        return call

    class Wedged(Consumer):
        assign = ignore_once(Consumer.assign)
        incremental_assign = ignore_once(Consumer.incremental_assign)

    class WedgedReader(ReaderInUse):
        def start(self, place, offset, epoch):
            if ignored or not place[0].endswith(suffix):
                super().start(place, offset, epoch)
            else:
                ignored.append(place[0])

    monkeypatch.setattr("worker.kafka.client.clients.Consumer", Wedged)
    use(monkeypatch, reader=WedgedReader)
    job.send(300)
    job.close_windows()
    count = len(job.expected().rows)
    with running(job.file):
        wait_until(lambda: len(job.reader.poll()) >= count, "every row")
    assert f"records of {job.name}{suffix} partition" in caplog.text
    job.check()


def test_an_open_upstream_transaction_is_no_stall(deploy, monkeypatch, caplog):
    job, checks, stable_ends = deploy(partitions=1), [], Cluster.stable_ends

    def counted(cluster, places):
        checks.extend(places)
        return stable_ends(cluster, places)

    monkeypatch.setattr(Cluster, "stable_ends", counted)
    upstream = new_producer(job.broker, **{"transactional.id": f"{job.name}-upstream"})
    upstream.init_transactions(60)
    upstream.begin_transaction()
    job.put(0, {"ts": START, "page": "/a"}, producer=upstream)
    upstream.flush(60)
    with running(job.file):
        wait_until(lambda: len(checks) >= 2, "the partition to be overdue twice")
    upstream.abort_transaction(60)
    assert "afresh" not in caplog.text
