"""Each reader and writer against plain confluent-kafka clients, on a real broker."""

import ctypes
import gc
import os
import random
import sys
import tracemalloc
import uuid
from contextlib import closing

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from tests.pipeline.samples import pipeline_text
from tests.support.topics import new_consumer, new_producer, offsets_of, read_topic
from tests.support.transports import use
from tests.support.waiting import wait_until
from worker.base.build import COMPILED
from worker.base.errors import ConfigError
from worker.engine.rows.run import Rows
from worker.kafka.client.choice import transport
from worker.kafka.client.clients import Clients
from worker.kafka.client.portable import PortableReader, PortableWriter
from worker.pipeline.load import parse_pipeline


def chosen(monkeypatch, native):
    monkeypatch.setenv("TWOSTACK_NATIVE", "1" if native else "0")
    return transport.__wrapped__()


@pytest.fixture(params=["native", "portable"] if COMPILED else ["portable"])
def connect(request, broker, monkeypatch):
    kinds = chosen(monkeypatch, request.param == "native")
    assert kinds.description.startswith(request.param)
    use(monkeypatch, reader=kinds.reader, writer=kinds.writer)

    def clients(**settings):
        kafka = str(broker.config | settings)
        return Clients(parse_pipeline(pipeline_text(name=f"g{uuid.uuid4().hex}", kafka=kafka)))

    return clients


def test_the_portable_client_says_why_it_is_used(monkeypatch):
    description, *kinds = chosen(monkeypatch, native=False)
    assert kinds == [PortableReader, PortableWriter]
    assert "TWOSTACK_NATIVE is 0" in description


def test_a_library_that_is_out_of_reach_leaves_the_portable_client(monkeypatch):
    def refuse(path):
        raise OSError("no such library")

    monkeypatch.setattr(ctypes, "CDLL", refuse)
    for name in ("library", "handle", "writer"):
        monkeypatch.delitem(sys.modules, f"worker.kafka.client.native.{name}", raising=False)
    description, *kinds = chosen(monkeypatch, native=True)
    assert kinds == [PortableReader, PortableWriter]
    assert ("no such library" if COMPILED else "needs a compiled build") in description


def odd_records(count, partitions):
    """Partition, key, value, timestamp and headers."""
    pick = random.Random(count)

    def data():
        return pick.choice([None, b"", pick.randbytes(pick.choice([1, 9, 3000]))])

    for number in range(count):
        headers = [(pick.choice(["a", "é", ""]), data()) for _ in range(pick.choice([0, 1, 2, 40]))]
        yield pick.randrange(partitions), data(), data(), 1 + number, headers or None


def read_to_the_ends(reader, places, count=100):
    runs = []

    def ended():
        runs.extend(reader.read(count, 0.05))
        return {run.place for run in runs if run.error} >= set(places)

    for place in places:
        reader.start(place, 0, None)
    wait_until(ended, "the ends", interval=0)
    return runs


def test_records_are_read_as_they_were_written(connect, broker):
    topics = [broker.create_topic(partitions=2, config={"retention.ms": "-1"}) for _ in range(2)]
    producer, sent = new_producer(broker), {}
    for number, (partition, key, value, timestamp, headers) in enumerate(odd_records(3000, 2)):
        place = topics[number % 2], partition
        producer.produce(place[0], value, key, partition, timestamp=timestamp, headers=headers)
        earlier = sent.setdefault(place, [])
        earlier.append((len(earlier), key, value, timestamp, headers))
    assert producer.flush(60) == 0
    with closing(connect().record_reader()) as reader:
        runs = read_to_the_ends(reader, list(sent))
    read = {place: [] for place in sent}
    for run in runs:  # after the reader has gone, with all its memory
        read[run.place] += [
            (each.offset, each.key(), each.value(), each.timestamp(), each.headers())
            for each in run.records
        ]
        assert run.size == sum(len(each.value() or b"") for each in run.records)
        if run.error:
            assert run.error.code() == KafkaError._PARTITION_EOF
            assert (run.offset, run.epoch) == (len(sent[run.place]), 0)
        else:
            assert (run.offset, run.epoch) == (list(run.records)[-1].offset, 0)
    assert read == sent


def test_large_records_keep_their_headers(connect, broker):
    topic, producer = broker.create_topic(), new_producer(broker, **{"compression.type": "lz4"})
    for number in range(60):  # more than is decompressed at once
        producer.produce(topic, bytes(500_000), headers=[("n", b"%d" % number)])
    assert producer.flush(60) == 0
    with closing(connect().record_reader()) as reader:
        runs = read_to_the_ends(reader, [(topic, 0)], count=2)
        found = [each.headers() for run in runs for each in run.records]
    assert found == [[("n", b"%d" % number)] for number in range(60)]


def test_a_position_past_the_end_is_that_partitions_own_error(connect, broker):
    topic = broker.create_topic()
    with closing(connect().record_reader()) as reader:
        reader.start((topic, 0), 50, None)
        (run,) = wait_until(lambda: reader.read(10, 0.05), "the error")
        assert (run.place, run.error.code()) == ((topic, 0), KafkaError._AUTO_OFFSET_RESET)


def begin(clients, **settings):
    writer = clients.record_writer(**settings)
    writer.init_transactions(60)
    writer.begin_transaction()
    return writer


def write_all(writer, topic, rows, partitions=1):
    """Gives how often the queue was full."""
    queued = waits = 0
    rows = Rows(rows)
    while (queued := writer.write_rows(topic, rows, queued, partitions)) < len(rows):
        waits += 1
        writer.poll(0.05)
    return waits


def test_rows_keep_their_order_through_a_full_queue_and_go_where_java_sends_them(connect, broker):
    topic, java = broker.create_topic(partitions=3), broker.create_topic(partitions=3)
    keys = [None, "", "é\U0001f600", *map(str, range(20))]
    rows = [(keys[number % len(keys)], b"%d" % number) for number in range(5000)]
    writer = begin(connect(**{"queue.buffering.max.messages": 700}))
    assert write_all(writer, topic, rows, 3)
    writer.commit_transaction(60)
    writer.discard()
    producer = new_producer(broker, partitioner="murmur2")
    for key, value in rows:
        producer.produce(java, value, key)
    assert producer.flush(60) == 0

    def contents(name):
        return sorted(
            (x.partition(), x.offset(), x.key(), x.value()) for x in read_topic(broker, name)
        )

    assert contents(topic) == contents(java)


def test_records_offsets_and_ends_commit_together_and_an_abort_leaves_nothing(connect, broker):
    topic, clients = broker.create_topic(partitions=2), connect()
    sent = [(at, key, value, headers) for at, key, value, _, headers in odd_records(200, 2)]
    writer = begin(clients)
    with closing(new_consumer(broker, clients.pipeline.name)) as group:
        for offset, end in ((7, writer.commit_transaction), (9, writer.abort_transaction)):
            for partition, key, value, headers in sent:
                assert writer.write(topic, key, value, partition, headers, marks_end=True)
            note = TopicPartition(topic, 1, offset, f"note é {offset}")
            writer.send_offsets_to_transaction([note], group.consumer_group_metadata(), 60)
            end(60)
            if offset == 7:
                counts = {at: sum(each[0] == at for each in sent) for at in (0, 1)}
                assert [writer.take_ends(), writer.take_ends()] == [counts, {}]
                writer.begin_transaction()
        (committed,) = group.committed([TopicPartition(topic, 1)], 60)
    writer.discard()
    assert (committed.offset, committed.metadata) == (7, "note é 7")
    read = [(x.partition(), x.key(), x.value(), x.headers()) for x in read_topic(broker, topic)]
    assert sorted(read, key=lambda each: each[0]) == sorted(sent, key=lambda each: each[0])


def test_a_row_that_is_refused_raises_and_is_not_left_out_in_silence(connect, broker):
    topic, writer = broker.create_topic(), begin(connect(), **{"message.max.bytes": 1000})
    for write in (
        lambda: writer.write_rows(
            topic, Rows([("a", b"1"), ("b", b"x" * 2000), ("c", b"3")]), 0, 1
        ),
        lambda: writer.write(topic, None, b"x" * 2000),
    ):
        with pytest.raises(KafkaException) as caught:
            write()
        assert caught.value.args[0].code() == KafkaError.MSG_SIZE_TOO_LARGE
    writer.discard()


def test_a_row_that_the_broker_refuses_fails_the_commit(connect, broker):
    topic, writer = broker.create_topic(config={"max.message.bytes": "1000"}), begin(connect())
    write_all(writer, topic, [("b", b"x" * 2000)])
    with pytest.raises(KafkaException) as caught:
        writer.commit_transaction(60)
    assert caught.value.args[0].txn_requires_abort()
    writer.discard()


def test_a_writer_that_has_been_fenced_commits_nothing(connect, broker):
    topic, clients = broker.create_topic(), connect()
    old = begin(clients)
    write_all(old, topic, [("a", b"old")])
    wait_until(lambda: offsets_of(broker, topic)[0], "the row to arrive")
    new = begin(clients)
    with pytest.raises(KafkaException) as caught:
        old.commit_transaction(60)
    assert caught.value.args[0].fatal()
    write_all(new, topic, [("a", b"new")])
    new.commit_transaction(60)
    old.discard()
    new.discard()
    assert [each.value() for each in read_topic(broker, topic)] == [b"new"]


def test_settings_that_librdkafka_refuses_are_explained(connect):
    with pytest.raises(ConfigError, match="Invalid value for configuration property"):
        connect().record_writer(**{"linger.ms": "soon"})
    with pytest.raises(ConfigError, match=r"acks.*must be set to .all."):
        connect().record_writer(acks=1)


class Heap(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in ("a", "b", "c", "d", "mapped", "e", "f", "used", "g", "h")
    )


def allocated():
    process = ctypes.CDLL(None)
    if sanitized := getattr(process, "__sanitizer_get_current_allocated_bytes", None):
        return sanitized()
    process.mallinfo2.restype = Heap
    heap = process.mallinfo2()
    return heap.used + heap.mapped


def holdings():
    """Bytes of the C heap and of Python's, threads, and open files."""
    gc.collect()
    counts = [len(os.listdir(f"/proc/self/{each}")) for each in ("task", "fd")]
    return allocated() + tracemalloc.get_traced_memory()[0], *counts


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc and glibc's heap")
def test_clients_and_their_records_give_everything_back(connect, broker):
    """12 bytes left behind for each record would fail this, and so would one client."""
    source, sink, clients = broker.create_topic(), broker.create_topic(), connect()
    producer = new_producer(broker)
    for _ in range(5000):
        producer.produce(source, b"v" * 100, b"key", headers=[("name", b"value")])
    assert producer.flush(60) == 0
    del producer
    with closing(new_consumer(broker, clients.pipeline.name)) as group:
        credentials = group.consumer_group_metadata()

    def copy():
        with closing(clients.record_reader()) as reader:
            runs = read_to_the_ends(reader, [(source, 0)], 1000)
        writer = begin(clients)
        for run in runs:
            write_all(writer, sink, [("key", each.value()) for each in run.records])
            for each in run.records:
                assert writer.write(sink, each.key(), each.value(), 0, each.headers(), True)
        writer.send_offsets_to_transaction([TopicPartition(source, 0, 1, "note")], credentials, 60)
        writer.commit_transaction(60)
        writer.discard()

    tracemalloc.start()
    try:
        copy()
        before = holdings()
        for _ in range(5):
            copy()
        grown = [after - first for after, first in zip(holdings(), before, strict=True)]
    finally:
        tracemalloc.stop()
    assert grown[0] < 300_000
    assert max(grown[1:]) <= 0
