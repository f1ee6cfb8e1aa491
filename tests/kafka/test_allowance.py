"""Work near the memory limit: smaller steps and transactions, and at last none."""

from contextlib import closing

import pytest

from tests.ops.helpers import pages
from tests.support.deployment import START
from tests.support.waiting import wait_until
from tests.support.workers import running
from worker.engine.shuffle.receiver import Receiver
from worker.kafka.client import clients
from worker.kafka.client.portable import PortableReader
from worker.kafka.client.transport import Transport
from worker.kafka.run.allowance import Allowance
from worker.kafka.run.loop import Loop
from worker.memory.limit import Memory

MIB = 1 << 20


def test_each_transaction_may_take_a_third_of_the_room_that_is_left():
    used = 104 * MIB
    allowance = Allowance(Memory(256 * MIB, lambda: used))
    for now, (mib, is_spent) in enumerate([(104, False), (144, False), (145, True)], 1):
        used = mib * MIB
        allowance.measure(10 * now)
        assert allowance.is_spent == is_spent
    used = 221 * MIB
    allowance.renew()
    assert (allowance.is_spent, allowance.step_bytes) == (False, 64 << 10)
    used = 225 * MIB
    allowance.renew()
    assert allowance.is_spent


def test_input_counts_even_if_it_fills_memory_that_was_resident_already():
    allowance = Allowance(Memory(256 * MIB, lambda: 104 * MIB))
    allowance.measure(10, 19 * MIB)
    assert not allowance.is_spent
    allowance.measure(10, MIB)
    assert allowance.is_spent
    allowance.renew()
    assert not allowance.is_spent


def test_a_worker_stops_below_its_limit_once_commits_have_failed_to_make_room():
    now, used = 100.0, 230 * MIB
    memory = Memory(256 * MIB, lambda: used, lambda: now)
    for mib, is_exhausted in [(230, False), (220, False), (230, False), (230, True)]:
        now, used = now + 1.5, mib * MIB
        assert memory.is_exhausted() == is_exhausted


@pytest.mark.parametrize(("limit", "fetch"), [(64, 256), (256, 512), (2048, 4096), (99_999, 4096)])
def test_a_small_worker_fetches_less_at_a_time(monkeypatch, limit, fetch):
    asked = {}

    def reader(settings):
        asked.update(settings)
        return PortableReader(settings | {"bootstrap.servers": ""})  # librdkafka takes them

    monkeypatch.setattr(clients, "transport", lambda: Transport("", reader, None))
    own = clients.Clients(pages(kafka={"bootstrap.servers": "unused"}))
    with closing(own.record_reader(limit * MIB)):
        assert asked["fetch.max.bytes"] == fetch << 10
        assert asked["queued.max.messages.kbytes"] == 4 * fetch


def test_a_backlog_in_the_shuffle_is_taken_only_as_far_as_there_is_room(deploy, monkeypatch):
    """Memory here is what the owner has been fed, at ten times its size."""
    texts = {"text": {"op": "last", "field": "text"}}
    job = deploy(regroups=True, partitions=1, windows={"1m": {"size": "1m"}}, aggregates=texts)
    feed, turn, fed, turns = Receiver.feed, Loop.turn, 0, 0

    def weigh(task, records, now):
        nonlocal fed
        fed += 10 * sum(record.size() for record in records)
        feed(task, records, now)

    def count(loop):
        nonlocal turns
        turns += 1
        turn(loop)

    for number in range(1000):
        job.put(0, {"ts": START, "page": f"/{number}", "text": f"{number:010}" * 1000})
    job.close_windows()
    with monkeypatch.context() as patch:
        patch.setattr("worker.kafka.run.partition.Partition.crowded", property(is_of_shuffle))
        with running(job.file):
            wait_until(lambda: job.committed()[job.source, 0] == 1001, "the input to be shuffled")

    monkeypatch.setattr(Receiver, "feed", weigh)
    monkeypatch.setattr(Loop, "turn", count)
    monkeypatch.setattr("worker.kafka.run.allowance._MEASURE_MS", 0)
    memory = Memory(64 * MIB, lambda: fed)
    with running(job.file, memory=memory):
        wait_until(lambda: fed > memory.ceiling, "the room to be used")
        full_at = turns
        wait_until(lambda: turns > full_at + 10, "more turns")
        assert fed < memory.limit
        fed = -100 * MIB
        wait_until(lambda: len(job.reader.poll()) >= 1000, "every row")
    job.check()


def is_of_shuffle(partition):
    return partition.place[0].endswith(".shuffle")
