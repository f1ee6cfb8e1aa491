"""`twostack validate --connect` on a real broker."""

import json
import time
from pathlib import Path

import pytest

from tests.ops.helpers import pages_file
from tests.support.topics import new_producer
from tests.support.workers import twostack


@pytest.fixture
def source(broker):
    return broker.create_topic(partitions=3)


@pytest.fixture
def pipeline_file(broker, source, tmp_path):
    def write(topic=source, **changes):
        topics = {"source": {"topic": topic}, "sink": {"topic": f"{source}-stats"}}
        return pages_file(tmp_path, **{"kafka": broker.config} | topics | changes)

    return write


def send(producer, topic, count, **fields):
    for number in range(count):
        event = {"ts": int(time.time() * 1000), "page": "/a", "ms": 5} | fields
        producer.produce(topic, json.dumps(event), partition=number % 2)
    assert producer.flush(30) == 0


def test_the_newest_records_are_tried_and_nothing_is_created(broker, source, pipeline_file):
    producer = new_producer(broker)
    send(producer, source, 300, page=None)
    send(producer, source, 1000, page="\x1b[2J\x9b")
    file = pipeline_file()
    done = twostack("validate", "--connect", file)
    assert (done.returncode, done.stderr) == (0, "")
    assert f"source {source}: partitions 3, replicas 1" in done.stdout
    assert f"`twostack run` will create {source}-stats, " in done.stdout
    assert "tried the newest 1,000 records: 1,000 counted in a window" in done.stdout
    assert all(line.isprintable() for line in done.stdout.split("\n"))

    name = Path(file).stem
    topics = broker.admin.list_topics(timeout=30).topics
    assert not [each for each in topics if each.startswith((name, f"{source}-"))]
    groups = broker.admin.list_consumer_groups().result(30).valid
    assert name not in [group.group_id for group in groups]


def test_a_topic_that_ends_in_an_aborted_transaction_is_read_to_its_end(
    broker, source, pipeline_file
):
    producer = new_producer(broker, **{"transactional.id": source})
    producer.init_transactions(30)
    producer.begin_transaction()
    send(producer, source, 10)
    producer.abort_transaction(30)
    done = twostack("validate", "--connect", pipeline_file())
    assert done.returncode == 0
    assert "there are no records to try the pipeline on" in done.stdout


def test_the_problems_of_all_files_are_reported_together(broker, source, pipeline_file):
    send(new_producer(broker), source, 10)
    misspelt, wrong_key, unsafe = (
        pipeline_file(source[1:]),
        pipeline_file(key="url"),
        pipeline_file(),
    )
    broker.create_topic(f"{Path(unsafe).stem}.state")
    done = twostack("validate", "--connect", misspelt, wrong_key, unsafe)
    assert done.returncode == 1
    assert f'{misspelt}: The source topic "{source[1:]}" does not exist.' in done.stderr
    assert f'Did you mean "{source}"?' in done.stderr
    assert f"{wrong_key}: The pipeline can use none of the newest records." in done.stderr
    assert "url is missing" in done.stdout
    assert "--add-config cleanup.policy=compact" in done.stderr


def test_a_file_that_names_no_broker_is_a_configuration_error(tmp_path):
    done = twostack("validate", "--connect", pages_file(tmp_path))
    assert done.returncode == 2
    assert "kafka.bootstrap.servers is missing" in done.stderr
