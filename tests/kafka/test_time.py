"""Watermarks on a real broker: silence, backlogs, open transactions and jumps."""

import json
import os
import time

from tests.support.deployment import START
from tests.support.topics import Reader, new_producer, offsets_of

# The full size is 5,000,000.
JUMP_ROWS = int(os.environ.get("TWOSTACK_TEST_JUMP_ROWS", 400_000))


def event(ts, page="/a"):
    return {"ts": ts, "page": page, "user": 1, "ms": 1}


def transactional_producer(job):
    producer = new_producer(job.broker, **{"transactional.id": f"{job.name}-upstream"})
    producer.init_transactions(60)
    return producer


def test_a_quiet_topic_closes_its_last_window(deploy, regroups):
    windows = {"hop": {"size": "2s", "every": "1s"}}
    job = deploy(regroups=regroups, windows=windows, time={"idle": "1s"})
    job.send(300)
    job.start()
    job.check(finish=True)


def test_empty_slow_and_useless_partitions_neither_stall_nor_make_events_late(deploy, regroups):
    windows = {"hop": {"size": "2s", "every": "1s"}}
    job = deploy(regroups=regroups, partitions=5, windows=windows, time={"idle": "2s"})
    job.send(4000, places=[(job.source, 0)], step=900)
    job.time -= 5_000
    job.send(100, places=[(job.source, 1)], step=50)  # an hour ahead of where 0 begins
    for _ in range(50):
        job.put(2, None, key=b"tombstone")
        job.put(3, b"not JSON")
    job.flush()  # and partition 4 is never written
    job.start()
    job.check(finish=True)


def test_a_source_written_with_transactions(deploy, regroups):
    job = deploy(regroups=regroups)
    upstream = transactional_producer(job)
    worker = job.start()
    for _ in range(4):
        upstream.begin_transaction()
        job.send(200, producer=upstream)
        upstream.commit_transaction(60)
        upstream.begin_transaction()
        for partition in range(3):
            upstream.produce(job.source, json.dumps(event(job.time)), partition=partition)
        upstream.flush(60)
        upstream.abort_transaction(60)

    def passed_the_markers():
        ends = offsets_of(job.broker, job.source)
        return job.committed() == {(job.source, number): end for number, end in ends.items()}

    def lags():
        found = worker.samples("twostack_consumer_lag_records", topic=job.source)
        return [sample.value for sample in found]

    job.wait_for(passed_the_markers, "offsets past the last markers")
    job.wait_for(lambda: lags() == [0, 0, 0], "a lag of 0")
    worker.stop()
    job.start()
    job.close_windows()
    job.check()


def test_an_open_upstream_transaction_is_not_idleness(deploy):
    windows = {"1s": {"size": "1s"}}
    job = deploy(partitions=2, windows=windows, time={"idle": "500ms", "grace": "0s"})
    job.put(0, event(START, "/held"))
    job.put(1, event(START + 2_000, "/free"))
    job.flush()
    upstream = transactional_producer(job)
    upstream.begin_transaction()
    job.put(0, event(START + 1, "/held"), producer=upstream)
    upstream.flush(60)
    worker = job.start()

    def watermark():
        return worker.metric("twostack_watermark_timestamp_seconds", partition="1")

    worker.wait_for(job.reader.poll, "the other partition's row")
    idle_at = watermark()
    worker.wait_for(lambda: watermark() > idle_at + 2, "it to be idle for a while longer")
    assert [row["page"] for _, row in job.reader.read_to_end()] == ["/free"]
    upstream.commit_transaction(60)
    job.check(finish=True)


def test_a_watermark_jump_is_written_in_bounded_transactions_without_leaving_the_group(
    deploy, regroups
):
    keys, steps = 200, JUMP_ROWS // 200
    job = deploy(
        regroups=regroups,
        partitions=1,
        kafka={"session.timeout.ms": 6_000, "max.poll.interval.ms": 6_000},
        windows={"long": {"size": f"{steps}s", "every": "1s"}},
        aggregates={"total": {"op": "sum", "field": "ms"}},
    )
    for key in range(keys):
        job.put(0, {"ts": START, "page": key, "ms": key})
    worker = job.start().wait_until_working()
    job.catch_up()
    before = worker.metric("process_resident_memory_bytes")
    job.close_windows(jump=(steps + 10) * 1000)

    written = [0] * keys

    def check(record):
        row = json.loads(record.value())
        key = int(row["page"])
        written[key] += 1
        assert (row["window_end"], row["total"]) == (START + written[key] * 1000, key)

    peak = 0
    with Reader(job.broker, job.sink, check) as reader:

        def all_written():
            nonlocal peak
            peak = max(peak, worker.metric("process_resident_memory_bytes"))
            return len(reader.poll()) >= keys * steps

        worker.wait_for(all_written, "every row", timeout=280)
        reader.read_to_end()
    assert written == [steps] * keys
    markers = offsets_of(job.broker, job.sink)[0] - keys * steps
    assert markers >= keys * steps / 60_000
    assert peak - before < 100e6
    assert "dropped from the group" not in worker.log()


def test_record_timestamps_are_the_default_time_and_rows_carry_the_time_of_writing(deploy):
    job = deploy(
        partitions=1,
        topic={"retention.ms": "-1"},
        time={"field": None, "grace": "0s"},
        windows={"1s": {"size": "1s"}},
    )
    began = time.time() * 1000
    for offset in (0, 999, 1000):
        job.put(0, {"page": "/a"}, timestamp=START + offset)
    job.flush()
    job.start()
    [(_, row)] = job.rows(at_least=1)
    assert (row["window_start"], row["n"]) == (START, 2)
    with Reader(job.broker, job.sink) as reader:
        assert reader.read_to_end()[0].timestamp()[1] >= began
