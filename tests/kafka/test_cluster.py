"""Three brokers, with three replicas of everything, of which some die."""

import re

import pytest

from tests.conftest import new_broker
from tests.support.deployment import NEW_PROTOCOL
from tests.support.topics import new_producer, read_topic

pytestmark = [pytest.mark.broker, pytest.mark.xdist_group("cluster")]  # which starts once


@pytest.fixture(scope="module")
def brokers():
    with new_broker(size=3) as three:
        yield three


@pytest.fixture
def cluster(brokers):
    brokers.start().wait_until_in_sync()
    return brokers


def commits(worker, job):
    return worker.metric("twostack_commit_duration_seconds_count", pipeline=job.name)


def test_a_broker_dies_together_with_a_worker(cluster, deploy_on):
    """The broker stays down, and is the coordinator of at least one of the groups."""
    jobs = [
        deploy_on(cluster, regroups=True, kafka={"session.timeout.ms": 8000}),
        deploy_on(cluster, kafka=NEW_PROTOCOL),
    ]
    with jobs[0].traffic(), jobs[1].traffic():
        victim, survivor = (jobs[0].start(jobs[1]) for _ in range(2))
        for worker in (victim, survivor):
            worker.wait_until_working()
        for job in jobs:
            job.catch_up()
        cluster.coordinator_of(jobs[0].name).kill()
        victim.kill()
        for job in jobs:
            job.catch_up()
    for job in jobs:
        job.close_windows()
    for job in jobs:
        job.check()
    survivor.stop()
    assert "reset" not in survivor.log()


def test_a_worker_stays_in_its_group_and_commits_on_when_the_coordinator_dies(cluster, deploy_on):
    """The session is the default. A commit that waited out this transaction timeout would fail."""
    job = deploy_on(cluster, kafka={"session.timeout.ms": None, "transaction.timeout.ms": 600000})
    with job.traffic():
        worker = job.start().wait_until_working()
        job.catch_up()
        cluster.coordinator_of(job.name).kill()
        before = commits(worker, job)
        worker.wait_for(lambda: commits(worker, job) > before + 3, "more commits")
    job.close_windows()
    job.check()
    assert not re.search("dropped from the group|restored ", worker.log())


def test_the_brokers_keep_the_marker_of_a_partition_that_has_no_leader(cluster):
    """A release with KAFKA-20734 fails this, and no test of exactly-once could rely on it."""
    producer = new_producer(cluster, **{"transactional.id": "markers"})
    producer.init_transactions(60)
    only = cluster.nodes[0]
    topic = cluster.create_topic(on=[only], config={"min.insync.replicas": "1"})
    producer.begin_transaction()
    producer.produce(topic, b"committed")
    producer.flush(60)
    only.stop()
    producer.commit_transaction(60)
    only.start()
    producer.begin_transaction()
    producer.produce(topic, b"aborted")
    producer.flush(60)
    producer.abort_transaction(60)
    assert [record.value() for record in read_topic(cluster, topic)] == [b"committed"]
