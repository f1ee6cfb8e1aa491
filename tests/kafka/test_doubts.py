"""Wrong answers from a cluster in trouble stop no worker, and a true loss is never skipped."""

import os
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from confluent_kafka import OFFSET_INVALID
from confluent_kafka.admin import AdminClient

from tests.support.topics import offsets_of
from tests.support.waiting import wait_until
from tests.support.workers import running
from worker.kafka.admin.reset import reset_pipeline
from worker.kafka.client.clients import Clients
from worker.kafka.client.cluster import Cluster
from worker.kafka.client.repeated_answers import ANSWERS, Doubt
from worker.pipeline.load import load_pipeline


@pytest.fixture
def lie(monkeypatch):
    """`lie(offset, times)`: the first answers to each kind of question about a partition."""

    def begin(offset, times):
        told = []

        class Lying(AdminClient):
            def list_offsets(self, asked, **options):
                answers = dict(super().list_offsets(asked, **options))
                for at in answers:
                    question = at.topic, at.partition, type(asked[at]), str(options)
                    if told.count(question) < times:
                        told.append(question)
                        answers[at] = Future()
                        answers[at].set_result(SimpleNamespace(offset=offset))
                return answers

        monkeypatch.setattr("worker.kafka.client.clients.AdminClient", Lying)
        return told

    return begin


def work_and_stop(job):
    job.send(300)
    worker = job.start()
    job.catch_up()
    worker.stop()


@pytest.mark.parametrize("offset", [OFFSET_INVALID, 0], ids=["no answer", "a deposed leader's"])
def test_a_restore_outlasts_wrong_offsets(deploy, lie, offset):
    job = deploy()
    work_and_stop(job)
    told = lie(offset, times=3)
    job.send(300)
    job.close_windows()
    count = len(job.expected().rows)
    with running(job.file) as failures:
        wait_until(lambda: failures or len(job.reader.poll()) >= count, "every row")
    assert any(topic.endswith(".state") for topic, *_ in told)
    job.check()


@pytest.mark.parametrize("to", ["latest", 2**45])
def test_a_reset_takes_no_negative_offset_for_an_answer(deploy, lie, to):
    job = deploy()
    work_and_stop(job)
    lie(OFFSET_INVALID, times=2)
    cluster = Cluster(Clients(load_pipeline(job.file)))
    with cluster.attempt("reset"):
        offsets = reset_pipeline(cluster, to)
    assert offsets == job.committed() == {place: len(sent) for place, sent in job.sent.items()}


def test_a_negative_offset_is_no_sighting_of_the_end(deploy, lie):
    job = deploy(partitions=1)
    lie(OFFSET_INVALID, times=1)
    cluster = Cluster(Clients(load_pipeline(job.file)))
    assert [cluster.answering_ends(job.sent) for _ in range(2)] == [{}, {(job.source, 0): 0}]


def test_only_unbroken_answers_that_are_spread_over_time_confirm_a_loss():
    now = 0
    doubt = Doubt(lambda: now)
    assert not any(doubt.confirms() for _ in range(100))
    verdicts = []
    for now in range(1, 3 * ANSWERS):
        if now == ANSWERS - 1:
            doubt.clear()
        verdicts.append(doubt.confirms())
    assert verdicts.index(True) + 1 == 2 * (ANSWERS - 1)


def test_a_source_that_was_truncated_and_has_regrown(start_broker, deploy_on):
    """One worker is frozen meanwhile and one is stopped. A third had read nothing that went."""
    broker = start_broker()
    if not (broker.folder / "data").exists():
        pytest.skip("a container's log is out of reach")
    patient = {"session.timeout.ms": 120_000}
    jobs = frozen, stopped, spared = [
        deploy_on(broker, partitions=2, kafka=patient) for _ in range(3)
    ]
    logs = {}
    for job in jobs:
        job.send(100)
        (log,) = (broker.folder / "data" / f"{job.source}-1").glob("*.log")
        logs[log] = log.stat().st_size
    kept = {place: list(events) for place, events in spared.sent.items()}
    work = {job: job.start() for job in jobs}
    spared.catch_up()
    work[spared].stop()
    for job in jobs:
        job.send(50, places=[(job.source, 1)])
    for job in (frozen, stopped):
        job.catch_up()
    work[stopped].stop()
    work[frozen].freeze()

    broker.kill()
    for log, size in logs.items():
        os.truncate(log, size)
    broker.start()
    spared.sent = kept
    for job in jobs:
        job.new_producer()
        job.send(200, places=[(job.source, 1)])
    assert offsets_of(broker, frozen.source)[1] == len(frozen.sent[frozen.source, 1]) - 50

    work[frozen].thaw()
    work[stopped] = stopped.start()
    spared.start()
    for job in (frozen, stopped):
        message = work[job].refusal()
        assert f"Input was lost: {job.source} partition 1" in message
        assert "truncated and has grown again" in message
    spared.close_windows()
    spared.check()
