"""`key: $key`, where producers disagree on which partition a key goes to."""

import json
from collections import Counter

from tests.support.deployment import START
from tests.support.topics import new_producer
from tests.support.workers import twostack

KEYS = [f"card-{number}" for number in range(30)]
SETTINGS = {
    "key": "$key",
    "windows": {"w": {"size": "10s"}},
    "aggregates": {"n": {"op": "count"}},
}


def send_from_both(job, second):
    """One event of each key by librdkafka's own hash, and one by Java's. Then their window ends."""
    for partitioner in ("consistent_random", "murmur2_random"):
        producer = new_producer(job.broker, partitioner=partitioner)
        for key in KEYS:
            producer.produce(job.source, json.dumps({"ts": START + second * 1000}), key)
        assert producer.flush(60) == 0
    job.time = START + second * 1000


def counts(job, second):
    """Each key's rows for that window, once they hold all of its events."""
    job.close_windows(20_000)

    def found():
        rows = [x for _, x in job.reader.poll() if x["window_start"] == START + second * 1000]
        return sum(row["n"] for row in rows) >= 2 * len(KEYS) and rows

    return Counter((row["key"], row["n"]) for row in job.wait_for(found, "the rows"))


def test_a_key_gets_one_row_whoever_produced_it(deploy):
    job = deploy(source={"partitioned_by_key": None}, **SETTINGS)
    send_from_both(job, 0)
    worker = job.start()
    assert counts(job, 0) == {(key, 2): 1 for key in KEYS}
    assert "did not regroup" not in worker.log()


def test_state_that_did_not_regroup_goes_on_so_with_warnings_until_a_rebuild(deploy):
    job = deploy(**SETTINGS)
    send_from_both(job, 0)
    worker = job.start()
    worker.wait_for_log(r"WARNING .* the key .* is in \S+ partition \d and in \S+ partition \d")
    worker.stop()

    job.change(source={"partitioned_by_key": None})
    worker = job.start()
    assert {n for _, n in counts(job, 0)} == {1, 2}
    worker.stop()
    for text in (worker.log(), twostack("validate", "--connect", job.file).stdout):
        assert "the stored state did not regroup" in text

    assert twostack("rebuild", job.file, "--yes").returncode == 0
    send_from_both(job, 60)
    worker = job.start()
    assert counts(job, 60) == {(key, 2): 1 for key in KEYS}
    assert "did not regroup" not in worker.log()
