"""State comes back from whatever shape its topic is in, at a cost that follows what is live."""

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.support.deployment import START
from tests.support.topics import new_producer, read_topic
from tests.support.waiting import wait_until


def test_a_compacted_state_topic_that_ends_in_an_aborted_batch(deploy, regroups):
    job = deploy(regroups=regroups, partitions=1)
    state = f"{job.name}.state"
    worker = job.start().wait_until_working()
    eager = {"segment.ms": "200", "min.cleanable.dirty.ratio": "0.01", "delete.retention.ms": "0"}
    entries = [
        ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        for name, value in eager.items()
    ]
    resource = ConfigResource("topic", state, incremental_configs=entries)
    job.broker.admin.incremental_alter_configs([resource])[resource].result(60)
    with job.traffic():
        wait_until(lambda: read_topic(job.broker, state)[0].offset() > 50, "compaction", 120, 0.5)
    job.catch_up()
    worker.stop()

    intruder = new_producer(job.broker, **{"transactional.id": f"{job.name}-aborted"})
    intruder.init_transactions(60)
    intruder.begin_transaction()
    for key in {record.key() for record in read_topic(job.broker, state)}:
        intruder.produce(state, b"never committed", key, partition=0)
    intruder.flush(60)
    intruder.abort_transaction(60)

    job.start().wait_for_log("restored ")
    job.send(200)
    job.close_windows()
    job.check()


def test_one_key_with_five_megabytes_of_state(deploy, regroups):
    aggregates = {"texts": {"op": "distinct", "field": "text", "exact": True}}
    job = deploy(
        regroups=regroups, partitions=1, windows={"1m": {"size": "1m"}}, aggregates=aggregates
    )
    events = [{"ts": START, "page": "/big", "text": f"{n:010}" * 100} for n in range(5_500)]
    for event in events:
        job.put(0, event)
    job.flush()
    worker = job.start()
    job.catch_up()
    job.wait_for(
        lambda: sum(read_topic(job.broker, f"{job.name}.state", keep=len)) > 5e6, "the state"
    )
    worker.stop()
    for event in events[::100]:  # seen before, which only the restored state can tell
        job.put(0, event)
    job.close_windows()
    job.start()
    job.check()


def test_a_restore_reads_what_is_live_and_not_the_history(deploy):
    job = deploy(partitions=1, windows={"hop": {"size": "4s", "every": "1s"}}, commit_every="10ms")
    worker = job.start()

    def records_restored_after(rounds):
        nonlocal worker
        for _ in range(rounds):
            job.send(20, step=100)
            wait_until(
                lambda: job.committed()[job.source, 0] == len(job.sent[job.source, 0]),
                "a commit",
                interval=0.005,
            )
        worker.stop()
        worker = job.start()
        return int(worker.wait_for_log(r"restored .* from (\d+) state records")[1])

    short = records_restored_after(3)
    long = records_restored_after(300)
    history = len(read_topic(job.broker, f"{job.name}.state"))
    assert history > 300
    assert long <= max(5 * short, history / 10)
    job.close_windows()
    job.check()
