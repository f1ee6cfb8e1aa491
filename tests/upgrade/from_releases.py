"""Each released worker hands over to this one, and no row is lost, doubled or wrong.

It needs git history, so it is named to be left out of `make test`. Run `make test-upgrade`.
"""

import shutil
import signal

import pytest
from msgspec import msgpack

from tests.engine import monoids
from tests.kafka import test_record_keys as keyed
from tests.kafka.conftest import deploy, deploy_on, regroups  # noqa: F401
from tests.support.topics import read_topic
from tests.upgrade.release import COMMITS, released
from tests.upgrade.upgrade import PARTITIONS, Upgrade

REFUSAL = "from a newer release of twostack"


@pytest.fixture(params=COMMITS, ids="format {}".format)
def upgrade(request, deploy, regroups, tmp_path, monkeypatch):  # noqa: F811
    released(request.param)
    # Beside the pipeline files, where both workers look for a user's aggregates.
    shutil.copy(monoids.__file__, tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return Upgrade(deploy, regroups, request.param)


def run_old(upgrade):
    old = upgrade.start_old()
    upgrade.send_in_commits(200, 200, 100, 30, 20)
    upgrade.only_old_so_far()
    return old


def take_over(upgrade):
    """A new worker, which stops while its windows still hold what the old one stored."""
    upgrade.only_new_from_now()
    new = upgrade.start_new()
    upgrade.send_in_commits(50)
    new.stop()


def finish(upgrade):
    """Another one, which restores from a log that holds both formats."""
    new = upgrade.start_new()
    upgrade.send_in_commits(50, 200)
    upgrade.check(new)


def test_after_a_clean_stop_and_with_no_way_back(upgrade):
    run_old(upgrade).stop()
    take_over(upgrade)
    assert REFUSAL in upgrade.start_old().refusal()
    finish(upgrade)


def test_after_a_kill_in_mid_transaction(upgrade):
    run_old(upgrade).stop()
    old = upgrade.start_old(fault="kill:commit:5")
    old.wait_until_working()
    upgrade.send_until(lambda: not old.alive(), "the kill")
    assert old.exit_status() == -signal.SIGKILL
    take_over(upgrade)
    finish(upgrade)


@pytest.mark.parametrize("regroups", [True], ids=["regrouped"])
def test_with_unread_parcels(upgrade):
    run_old(upgrade).stop()
    # This worker commits only as it stops, so it never gets to read what it sends.
    for job in upgrade.jobs:
        job.change(commit_every="1m")
    old = upgrade.start_old().wait_until_working()
    upgrade.send(60)
    for job in upgrade.jobs:
        old.wait_for(lambda job=job: has_read_all(old, job), "the events are read")
    old.stop()
    for job in upgrade.jobs:
        assert unread_parcels_with_events(job, upgrade.old_format) >= PARTITIONS
        job.change(commit_every="100ms")
    take_over(upgrade)
    finish(upgrade)


def test_rolling(upgrade):
    olds = [upgrade.start_old(), run_old(upgrade)]
    for old in olds:
        old.wait_for(lambda old=old: has_share(old, upgrade), "it is at work")
    first = join(upgrade)
    if not upgrade.regroups:  # or else the old ones exit at the new one's first parcel
        work_together(upgrade, [first, *olds])
    retire(upgrade, olds[0])
    second = join(upgrade)
    retire(upgrade, olds[1])
    upgrade.only_new_from_now()
    first.stop()
    upgrade.send_in_commits(50, 200)
    upgrade.check(second)


@pytest.mark.parametrize("format", COMMITS)
def test_a_pipeline_by_record_key_goes_on_without_regrouping(deploy, format):  # noqa: F811
    job = deploy(source={"partitioned_by_key": None}, time={"patience": None}, **keyed.SETTINGS)
    keyed.send_from_both(job, 0)
    old = job.start(program=released(format))
    old.wait_for(lambda: old.metric("twostack_records_total") == 2 * len(keyed.KEYS), "a commit")
    old.stop()
    job.change(time={"patience": "0s"})
    new = job.start()
    assert {key for key, _ in keyed.counts(job, 0)} == set(keyed.KEYS)
    assert "the stored state did not regroup" in new.log()


def join(upgrade):
    new = upgrade.start_new()
    new.wait_for_log("metrics at")
    upgrade.send_until(lambda: has_share(new, upgrade), "a new worker is at work")
    return new


def work_together(upgrade, workers):
    def records(worker):
        return worker.metric("twostack_records_total")

    before = {worker: records(worker) for worker in workers}
    upgrade.send_in_commits(20)
    for worker in workers:
        worker.wait_for(lambda w=worker: records(w) > before[w], "it commits records")


def retire(upgrade, old):
    old.process.terminate()
    upgrade.send_until(lambda: not old.alive(), "an old worker has gone")
    assert old.exit_status() == 0 or REFUSAL in old.log(), old.log()
    assert "Traceback" not in old.log()


def has_share(worker, upgrade):
    owned = worker.samples("twostack_assigned_partitions")
    return sum(sample.value > 0 for sample in owned) == len(upgrade.jobs) and worker.ready()


def has_read_all(worker, job):
    marks = worker.samples("twostack_watermark_timestamp_seconds", topic=job.source)
    wanted = [max(event["ts"] for event in events) - 1000 for events in job.sent.values()]
    return sorted(round(mark.value * 1000) for mark in marks) == sorted(wanted)


def unread_parcels_with_events(job, format):
    topic = f"{job.name}.shuffle"
    read_to = job.committed([(topic, number) for number in range(PARTITIONS)])
    count = 0
    for record in read_topic(job.broker, topic):
        if record.offset() >= read_to[topic, record.partition()]:
            assert record.value()[0] == format
            # After the version and checksum, a piece ends in its parcel.
            parcel = msgpack.decode(msgpack.decode(record.value()[9:])[-1])
            count += any(parcel[-1].values() if format == 1 else (data for *_, data in parcel[4]))
    return count
