import functools
import json
import subprocess

import pytest

from tests.ops.helpers import AWKWARD_KEYS, ROOT, TWOSTACK, in_terminal, pages_file
from tests.support.registry import Registry
from tests.support.topics import new_producer
from tests.support.workers import twostack
from worker.events.sink import row_encoder
from worker.monitoring.logs import printable
from worker.pipeline.load import load_pipeline


def row(page, views=1):
    bounds = {"window": "1m", "window_start": 0, "window_end": 60_000}
    return {"page": page, **bounds, "views": views, "slowest": 2.5}


@pytest.fixture
def sink(broker):
    return broker.create_topic(partitions=2)


@pytest.fixture
def pipeline_file(broker, sink, tmp_path):
    return functools.partial(pages_file, tmp_path, kafka=broker.config, sink={"topic": sink})


@pytest.fixture
def follow():
    started = []

    def start(file):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen([*TWOSTACK, "tail", file], cwd=ROOT, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def write(producer, topic, *values, partition=0):
    for value in values:
        encoded = json.dumps(value).encode() if isinstance(value, dict) else value
        producer.produce(topic, encoded, partition=partition)
    assert producer.flush(30) == 0


def next_row(tail):
    return json.loads(tail.stdout.readline())


def test_it_gives_recent_then_new_rows_and_none_that_were_aborted(
    broker, sink, pipeline_file, follow
):
    write(new_producer(broker), sink, *(row("/old", views) for views in range(1500)))
    tail = follow(pipeline_file())
    assert [next_row(tail) for _ in range(1000)] == [row("/old", n) for n in range(500, 1500)]

    producer = new_producer(broker, **{"transactional.id": sink})
    producer.init_transactions(30)
    for page, end in [("/no", producer.abort_transaction), ("/new", producer.commit_transaction)]:
        producer.begin_transaction()
        write(producer, sink, b"not a row", row(page), partition=1)
        end(30)
    assert next_row(tail) == row("/new")

    tail.terminate()
    rest, log = tail.communicate(timeout=60)
    assert (tail.returncode, rest) == (0, b"")
    assert log.count(b"of partition 1 holds no row") == 1


def test_awkward_keys_stay_text_on_a_real_terminal(broker, sink, pipeline_file):
    keys = [key for key in AWKWARD_KEYS if "日" not in key]
    write(new_producer(broker), sink, *map(row, keys))

    def all_shown(lines):
        return all(any(line.startswith(printable(key)) for line in lines) for key in keys)

    _, written, status = in_terminal([*TWOSTACK, "tail", pipeline_file()], all_shown)
    assert status == 0
    assert not any(code in written for code in (b"\x1b[2J", b"\x1b]0;", "\x9b".encode()))


def test_an_avro_sink_is_shown_under_the_pipelines_names_once_the_registry_is_back(
    broker, sink, pipeline_file, follow
):
    with Registry() as registry:
        file = pipeline_file(
            key="request.page",
            sink={"topic": sink, "format": "avro"},
            schema_registry={"url": registry.url},
        )
        expected = {"request.page" if name == "page" else name: v for name, v in row("/a").items()}
        encode = row_encoder(load_pipeline(file))
        write(new_producer(broker), sink, encode(json.dumps(expected).encode()))
        registry.stop()
        tail = follow(file)
        assert b"Retrying" in tail.stderr.readline()
        registry.start()
        assert next_row(tail) == expected


def test_a_sink_that_does_not_exist_is_named(pipeline_file):
    done = twostack("tail", pipeline_file(sink={"topic": "never-made"}))
    assert done.returncode == 1
    assert done.stderr == 'The sink topic "never-made" does not exist. `twostack run` creates it.\n'
