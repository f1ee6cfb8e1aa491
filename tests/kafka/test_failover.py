"""Workers die, freeze, join and leave, and the broker dies: every row still comes exactly once."""

import itertools
import logging
import random
import signal
import time

import pytest
from confluent_kafka import KafkaError, KafkaException

from tests.support.deployment import NEW_PROTOCOL, START
from tests.support.topics import new_producer, read_topic
from tests.support.transports import WriterInUse, use
from tests.support.waiting import wait_until
from tests.support.workers import running, twostack

protocols = pytest.mark.parametrize("kafka", [{}, NEW_PROTOCOL], ids=["classic", "consumer"])


def commits(worker):
    return worker.metric("twostack_commit_duration_seconds_count")


@protocols
def test_workers_killed_at_any_step_of_a_commit(deploy, regroups, kafka):
    job = deploy(regroups=regroups, kafka=kafka)
    pick = random.Random(f"{regroups}{kafka}")
    with job.traffic():
        steps = ("offsets", "commit", "done")
        doomed = [job.start(fault=f"kill:{step}:{pick.randint(2, 8)}") for step in steps]
        assert [worker.exit_status() for worker in doomed] == [-signal.SIGKILL] * 3
        victim = job.start()
        victim.wait_for(lambda: commits(victim) >= 3, "some commits")
        job.start()
        time.sleep(pick.random())  # the random moment, as like as not during the rebalance
        victim.kill()
    job.close_windows()
    job.check()
    written = read_topic(job.broker, job.sink, **{"isolation.level": "read_uncommitted"})
    assert len(written) > len(job.rows()), "no row was ever aborted"


@protocols
def test_a_second_worker_joins_and_leaves(deploy, regroups, kafka):
    job = deploy(regroups=regroups, partitions=4, kafka=kafka | {"session.timeout.ms": None})
    with job.traffic():
        first = job.start().wait_until_working()
        everything = first.metric("twostack_assigned_partitions")
        second = job.start(forked=False).wait_until_working()  # so its `hash` differs
        second.wait_for(lambda: commits(second) >= 3, "some commits")
        moved = second.metric("twostack_assigned_partitions")
        assert first.metric("twostack_assigned_partitions") == everything - moved > 0
        second.stop()
        job.catch_up()
    job.close_windows()
    job.check()
    # The partitions that stayed were not interrupted.
    assert first.log().count("restored ") == moved
    first.stop()


def test_a_worker_joins_in_the_middle_of_a_restore(deploy, regroups):
    job = deploy(regroups=regroups)
    job.send(1500)
    earlier = job.start()
    job.catch_up()
    earlier.stop()
    # An open transaction keeps the restores from this state partition from finishing.
    blocker = new_producer(job.broker, **{"transactional.id": f"{job.name}-blocker"})
    blocker.init_transactions(60)
    blocker.begin_transaction()
    blocker.produce(f"{job.name}.state", b"never committed", b"key", partition=0)
    blocker.flush(60)

    job.send(500)
    first = job.start()
    others = [place for place in job.sent if place[1] != 0]
    job.wait_for(
        lambda: job.committed(others) == {place: len(job.sent[place]) for place in others},
        "the other partitions to keep working",
    )
    first.wait_for(lambda: first.metric("twostack_restore_remaining_records"), "restore progress")
    assert not first.ready()
    job.start().wait_for_log("assigned ")
    blocker.abort_transaction(60)
    job.close_windows()
    job.check()


@pytest.mark.parametrize(
    ("regroups", "step", "kafka"),
    [
        (False, "offsets", {}),
        (True, "commit", {}),
        (False, "done", NEW_PROTOCOL),
        (True, "offsets", NEW_PROTOCOL),
    ],
)
def test_a_frozen_worker_commits_nothing_stale_and_rejoins(deploy, regroups, step, kafka):
    job = deploy(regroups=regroups, kafka=kafka)
    with job.traffic():
        frozen = job.start(fault=f"freeze:{step}:5")
        frozen.wait_for_log("fault: freeze")
        successor = job.start().wait_until_working()
        job.rows()  # which outwaits the frozen worker's transaction
        frozen.thaw()
        frozen.wait_for_log("dropped from the group")
        successor.stop()
    job.close_windows()
    job.check()


@protocols
def test_the_group_alone_fences_a_worker_whose_transaction_is_still_alive(deploy, kafka):
    job = deploy(partitions=1, kafka=kafka | {"transaction.timeout.ms": 120_000})
    job.send(300)
    frozen = job.start(fault="freeze:offsets:1")
    frozen.wait_for_log("fault: freeze")
    job.start().wait_for_log("assigned ")
    frozen.thaw()
    frozen.wait_for_log("a commit failed: .*(member|generation)")
    job.close_windows()
    job.check()


def test_the_survivor_writes_the_last_row_once_and_forgets_the_keys(deploy, regroups):
    windows = {"2s": {"size": "2s"}}
    job = deploy(regroups=regroups, windows=windows, time={"idle": "1s", "grace": "0s"})
    for partition in range(3):
        job.put(partition, {"ts": START, "page": f"/{partition}", "user": 1, "ms": 5})
    job.flush()
    # Only silence can close the window, and the worker dies as it is about to say so.
    assert job.start(fault="kill:commit:1").exit_status() == -signal.SIGKILL
    survivor = job.start()
    job.check(finish=True)
    survivor.wait_for_log(r"restored .* [1-9]\d* keys")
    job.close_windows()
    survivor.wait_for(lambda: survivor.metric("twostack_keys") == 0, "the keys to expire")


def test_a_broker_outage_is_outlived_and_is_not_idleness(start_broker, deploy_on):
    broker, idle = start_broker(), 8
    # The tasks outlive the outage, so nothing but the worker's own care restarts their timers.
    patient = {"session.timeout.ms": 120_000, "reconnect.backoff.max.ms": 200}
    options = {"kafka": patient, "time": {"idle": f"{idle}s"}}
    jobs = [deploy_on(broker, regroups=regroups, **options) for regroups in (False, True)]
    with jobs[0].traffic(), jobs[1].traffic():
        worker = jobs[0].start(jobs[1]).wait_until_working()
        for job in jobs:
            job.rows(at_least=100)
        broker.kill()
        time.sleep(idle)  # the length of the outage, with the broker's start on top
        assert worker.get("/healthz")[0] == 200
        broker.start()
        for job in jobs:
            job.catch_up()
    for job in jobs:
        job.close_windows()
    for job in jobs:
        job.check()
    worker.stop()


def test_a_worker_that_gets_its_partitions_back_keeps_their_state(deploy, regroups):
    job = deploy(regroups=regroups)
    with job.traffic():
        worker = job.start(fault="freeze:offsets:5")  # with rows that are yet to be committed
        worker.wait_for_log("fault: freeze")
        job.wait_for(lambda: "no members" in twostack("status", job.file).stdout, "its expulsion")
        worker.thaw()
        worker.wait_for_log("dropped from the group")
    job.close_windows()
    job.check()
    assert worker.log().count("goes on from the state in memory") == (6 if regroups else 3)
    assert "restored " not in worker.log()


@pytest.mark.parametrize("landed", [True, False], ids=["committed", "aborted"])
def test_a_commit_whose_answer_is_lost_is_looked_up(deploy, regroups, landed, monkeypatch, caplog):
    job, turns = deploy(regroups=regroups), itertools.count(1)

    class Deaf(WriterInUse):
        def commit_transaction(self, seconds):
            lost = next(turns) % 7 == 0
            if landed or not lost:
                super().commit_transaction(60)
            if lost:
                raise KafkaException(KafkaError(KafkaError._FATAL, fatal=True))

    use(monkeypatch, writer=Deaf)
    with caplog.at_level(logging.INFO), running(job.file) as failures:
        with job.traffic():
            wait_until(lambda: failures or caplog.text.count("outcome is unknown") >= 3, "faults")
        job.close_windows()
        count = len(job.expected().rows)
        wait_until(lambda: failures or len(job.reader.poll()) >= count, "every row")
    job.check()
    assert "goes on from the state in memory" in caplog.text
    assert "restored " not in caplog.text


def test_an_assignment_whose_answer_comes_too_late_is_noticed(start_broker, deploy_on, regroups):
    job = deploy_on(start_broker(), regroups=regroups, partitions=4, kafka=NEW_PROTOCOL)
    job.broker.configure_group(job.name, "consumer.session.timeout.ms", 45_000)
    job.send(500)
    first = job.start()
    job.catch_up()
    (node,) = job.broker.nodes
    everything = 8 if regroups else 4

    def held():
        return first.metric("twostack_assigned_partitions")

    def wait_for_members(count):
        job.wait_for(lambda: len(job.broker.members_of(job.name)) == count, f"{count} members")

    # The answer is lost only if the heartbeat that asks for it is the one to meet the freeze.
    for _ in range(5):
        first.freeze()
        second = job.start()
        wait_for_members(2)
        node.freeze()
        first.thaw()
        time.sleep(3)  # the fault's length: the heartbeat times out
        node.thaw()
        second.wait_for_log("assigned ")
        if "an assignment did not arrive" in first.log():
            break
        second.stop()
        wait_for_members(1)
        first.wait_for(lambda: held() == everything, "its partitions to come back")
    else:
        pytest.fail("no assignment was lost")
    second.wait_until_working()
    job.close_windows()
    job.check()
