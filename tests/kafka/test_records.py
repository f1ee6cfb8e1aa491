"""What the worker writes to the sink and to the dead-letter topic, down to the record."""

import json
import time

import pytest
from confluent_kafka.admin import NewPartitions

from tests.support.deployment import START
from tests.support.oracle import assert_rows
from tests.support.topics import offsets_of, read_topic
from worker.cli.dead_letters import decode_letter

# The hashes that Kafka's Java client gives these keys.
JAVA_MURMUR2 = {"21": -973932308, "foobar": -790332482, "abc": 479470107}


def test_bad_records_become_dead_letters_and_work_goes_on(deploy, regroups):
    job = deploy(regroups=regroups, partitions=1, topic={"max.message.bytes": "5000000"})
    job.send(200)
    huge = b'{"ts": ' + b"x" * 2_000_000
    job.put(0, b"\xff not JSON", key=b"\x00key")
    job.put(0, huge, key=b"big")
    job.put(0, {"ts": job.time})
    job.put(0, {"ts": "soon", "page": "/a"})
    job.put(0, {"ts": START - 3_600_000, "page": "/a"})
    job.send(200)
    job.close_windows()
    worker = job.start()
    job.check()

    (headers, record), (cut_headers, cut), *others = job.dead_letters()
    assert (record.key(), record.value()) == (b"\x00key", b"\xff not JSON")
    assert headers.pop("detail")
    origin = {"topic": job.source, "partition": "0", "offset": "200"}
    assert int(headers.pop("timestamp")) == read_topic(job.broker, job.source)[200].timestamp()[1]
    assert headers == {"reason": "undecodable", **origin}
    assert cut_headers["truncated"] == str(len(huge) + 3)
    assert cut.key() == b"big"
    assert len(cut.value()) > 900_000
    assert huge.startswith(cut.value())
    assert [headers["reason"] for headers, _ in others] == ["no_key", "bad_time", "late"]
    job.wait_for(lambda: worker.metric("twostack_dead_letters_total") == 5, "the metric")


@pytest.mark.parametrize("dedupes", [False, True])
def test_a_dead_letter_keeps_its_records_headers_and_timestamp(deploy, dedupes):
    """With `dedupe`, a late record goes through the shuffle, and its key's owner reports it."""
    source = {"dedupe": {"by": "ts", "within": "1s"}} if dedupes else {}
    timing = {"late": "reject", "patience": "0s"}
    job = deploy(regroups=dedupes, partitions=1, source=source, time=timing)
    own = [("reason", b"mine"), ("truncated", b"7"), ("é", None), *[("hop", b"\xff")] * 20]
    job.send(200)
    stamp = time.time_ns() // 1_000_000
    for value in (b"{", json.dumps({"ts": START - 3_600_000, "page": "/a"})):
        job.producer.produce(job.source, value, partition=0, headers=own, timestamp=stamp)
    job.flush()
    job.start()
    topic = f"{job.name}.dead-letters"
    job.wait_for(lambda: topic in job.producer.list_topics().topics, "the topic")
    job.wait_for(lambda: len(read_topic(job.broker, topic)) == 2, "the letters")
    for record, reason in zip(read_topic(job.broker, topic), ["undecodable", "late"], strict=True):
        assert record.headers()[: len(own) + 1] == [*own, ("reason", reason.encode())]
        shown = decode_letter(record)
        assert (shown["reason"], shown["timestamp"]) == (reason, stamp)
        assert "truncated" not in shown
        assert shown["headers"][:3] == [["reason", "mine"], ["truncated", "7"], ["é", None]]


def test_a_row_that_the_sink_would_refuse_becomes_a_dead_letter(deploy):
    job = deploy(
        partitions=1,
        windows={"each": {"size": "1s", "every": "event"}},
        aggregates={"text": {"op": "last", "field": "text"}},
    )
    job.broker.create_topic(job.sink, 1, {"max.message.bytes": "20000"})
    sizes = [5_000] * 20 + [30_000] + [19_000] * 20  # together far more than one batch may hold
    for number, size in enumerate(sizes):
        job.put(0, {"ts": START + number, "page": "/a", "text": "x" * size})
    job.close_windows()
    worker = job.start()
    assert [len(row["text"]) for _, row in job.rows(40)] == [n for n in sizes if n < 20_000]
    [(headers, record)] = job.dead_letters()
    assert (headers["reason"], record.key()) == ("too_large", b"/a")
    assert len(json.loads(record.value())["text"]) == 30_000
    job.wait_for(lambda: worker.metric("twostack_rows_total") == 40, "the count of rows")


def test_rows_are_partitioned_as_java_clients_do(deploy):
    job = deploy(partitions=1)
    job.broker.create_topic(job.sink, 11)
    for key in JAVA_MURMUR2:
        job.put(0, {"ts": START, "page": key, "user": 1, "ms": 1})
    job.close_windows()
    job.start()
    job.check()
    placed = {(each.key().decode(), each.partition()) for each in read_topic(job.broker, job.sink)}
    assert placed == {(key, (code & 0x7FFFFFFF) % 11) for key, code in JAVA_MURMUR2.items()}


def test_rows_reach_the_partitions_that_a_sink_gains(deploy):
    job = deploy(partitions=1)
    job.broker.create_topic(job.sink, 1)
    job.start()
    home = (JAVA_MURMUR2["foobar"] & 0x7FFFFFFF) % 11

    def send_one():
        job.time += 1000
        job.put(0, {"ts": job.time, "page": "foobar", "user": 1, "ms": 1})
        job.flush()
        return offsets_of(job.broker, job.sink)

    job.wait_for(lambda: send_one()[0], "a row")
    job.broker.admin.create_partitions([NewPartitions(job.sink, 11)])[job.sink].result(60)
    job.wait_for(lambda: send_one().get(home), "a row in the key's new partition")
    job.close_windows()
    expected = job.expected()
    rows = job.rows(len(expected.rows))
    assert_rows(sorted(rows, key=lambda row: row[1]["window_end"]), expected)


def test_a_full_producer_queue_slows_the_worker_and_loses_nothing(deploy):
    job = deploy(kafka={"queue.buffering.max.messages": 200})
    job.send(3000)
    job.close_windows()
    job.start()
    job.check()


def test_a_sink_that_can_never_take_the_rows_stops_the_worker(deploy):
    job = deploy(regroups=True, key=[])
    job.broker.create_topic(job.sink, 1, {"cleanup.policy": "compact"})  # which needs a key
    job.send(500)
    assert "Can't commit" in job.start().refusal()
