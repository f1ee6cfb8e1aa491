"""More state than fits in a transaction or in memory, and a rollout's idea of ready."""

import re
import signal

import pytest
from confluent_kafka import KafkaError, KafkaException

from tests.support.deployment import NEW_PROTOCOL, START
from tests.support.topics import Reader, new_consumer
from tests.support.transports import WriterInUse, use
from tests.support.waiting import wait_until
from tests.support.workers import running
from worker.kafka.run.committer import STATE_BYTES
from worker.kafka.run.runner import wall_clock
from worker.memory.limit import Memory
from worker.monitoring.metrics import Metrics

TEXTS = {
    "windows": {"1m": {"size": "1m"}},
    "aggregates": {"texts": {"op": "distinct", "field": "text", "exact": True}},
}


def put_texts(job, partition, numbers):
    """10 kB each, all for one key."""
    for number in numbers:
        job.put(partition, {"ts": START, "page": f"/{partition}", "text": f"{number:010}" * 1000})
    job.flush()


def largest_transaction(job, topic):
    """In bytes. A transaction's marker leaves a gap in the offsets."""
    with Reader(job.broker, topic, lambda record: (record.offset(), len(record))) as reader:
        records = reader.read_to_end()
    sizes, expected = [], None
    for offset, size in records:
        sizes.append(size + (sizes.pop() if offset == expected else 0))
        expected = offset + 1
    return max(sizes)


def test_one_keys_state_is_written_in_bounded_transactions_and_survives_a_kill_between(deploy):
    # With a long commit interval, all of it is due in one checkpoint.
    job = deploy(partitions=1, commit_every="5s", **TEXTS)
    put_texts(job, 0, range(3000))
    assert job.start(fault="kill:ahead:2").exit_status() == -signal.SIGKILL
    worker = job.start()
    job.catch_up()
    worker.stop()
    assert STATE_BYTES / 2 < largest_transaction(job, f"{job.name}.state") < STATE_BYTES * 1.01
    put_texts(job, 0, range(2990, 3010))
    job.close_windows()
    job.start()
    job.check()


def test_parcels_are_written_in_bounded_transactions(deploy, monkeypatch):
    job, sizes = deploy(regroups=True, partitions=1, commit_every="5s", **TEXTS), []
    put_texts(job, 0, range(6000))
    job.close_windows()

    class Weighing(WriterInUse):
        def begin_transaction(self):
            sizes.append(0)
            super().begin_transaction()

        def write(self, topic, key, value, **options):
            sizes[-1] += len(value or b"") * topic.endswith(".shuffle")
            return super().write(topic, key, value, **options)

    use(monkeypatch, writer=Weighing)
    with running(job.file) as failures:
        wait_until(lambda: failures or job.reader.poll(), "the row")
    job.check()
    assert sum(sizes) > 60e6
    assert max(sizes) < 19 << 20


def test_readiness_fails_while_work_has_waited_a_minute_for_a_commit(deploy, monkeypatch, caplog):
    job, metrics, later, refused = deploy(partitions=1), Metrics(), 0, None

    class Refusing(WriterInUse):
        def send_offsets_to_transaction(self, *arguments):
            if refused is not None:
                refused.append(1)
                raise KafkaException(KafkaError(KafkaError.NOT_ENOUGH_REPLICAS))
            super().send_offsets_to_transaction(*arguments)

    use(monkeypatch, writer=Refusing)
    with running(job.file, metrics, clock=lambda: wall_clock() + later):
        wait_until(lambda: not metrics.unready(), "readiness")
        refused = []
        job.send(100)
        wait_until(lambda: len(refused) >= 2, "failed commits")
        assert not metrics.unready()
        later = 60_000
        wait_until(metrics.unready, "readiness to fail")
        assert re.search("waited over a minute for a commit.*in-sync replicas", caplog.text)
        refused = None
        wait_until(lambda: not metrics.unready(), "readiness to return")
        job.close_windows()
        count = len(job.expected().rows)
        wait_until(lambda: len(job.reader.poll()) >= count, "every row")
    job.check()


def test_a_worker_with_no_room_for_another_partition_serves_those_it_has(deploy):
    job = deploy(partitions=2, **TEXTS)
    large = job.start().wait_until_working()
    limit = int(large.metric("process_resident_memory_bytes") / 2**20) + 100
    put_texts(job, 0, range(8000))
    put_texts(job, 1, range(200))
    job.catch_up()
    large.stop()

    small = job.start(options=["--max-memory", f"{limit}M"])
    said = small.wait_for_log(rf"no room for the state of {job.source} 0\. .*needs about (\d+) MiB")
    assert int(said[1]) > limit
    small.wait_for_log("no rows: some state does not fit")  # well after it gave up
    put_texts(job, 1, [1])
    job.wait_for(lambda: job.committed()[job.source, 1] == 201, "the other to go on")
    assert not small.ready()
    small.stop()
    job.start()
    job.close_windows()
    job.check()


def test_the_limit_stops_a_worker_only_once_its_restores_have_given_way():
    now, used = 100.0, 80
    memory = Memory(100, lambda: used, lambda: now)
    assert memory.has_room()
    used = 120
    assert (memory.has_room(), memory.is_exhausted()) == (False, False)
    with memory.rebuilding():
        now += 60
        assert not memory.is_exhausted()
    assert not memory.is_exhausted()
    now += 3
    assert memory.is_exhausted()


@pytest.mark.parametrize(
    "kafka", [{"session.timeout.ms": 30_000}, NEW_PROTOCOL], ids=["old", "new"]
)
def test_a_new_worker_is_ready_only_with_its_share_and_a_spare_with_none(deploy, kafka):
    job = deploy(partitions=2, kafka=kafka)
    classic = "group.protocol" not in kafka
    settings = {"partition.assignment.strategy": "cooperative-sticky", "heartbeat.interval.ms": 200}
    # A member that has stopped polling is slow to hand its partitions over.
    slow = new_consumer(
        job.broker, job.name, **(settings if classic else {"group.protocol": "consumer"})
    )
    slow.subscribe([job.source], on_revoke=lambda *_: None)
    wait_until(lambda: slow.poll(0) or len(slow.assignment()) == 2, "the first member")
    second = job.start()
    second.wait_for_log("0 records .* 0 partitions")  # its first report, long after it joined
    assert not second.ready()
    second.wait_for(lambda: slow.poll(0) or second.ready(), "it is ready")
    assert second.metric("twostack_assigned_partitions") == 1
    spare = job.start()
    spare.wait_for(lambda: slow.poll(0) or spare.ready(), "the spare is ready")
    owned = [each.metric("twostack_assigned_partitions") for each in (second, spare)]
    assert len(slow.assignment()) + sum(owned) == 2
    slow.close()
