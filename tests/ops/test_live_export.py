"""`export` from end to end: records in Kafka, series at /metrics."""

import json

from tests.ops.helpers import AWKWARD_KEYS, pages_file
from tests.support.topics import new_producer
from tests.support.workers import Worker

NOON = 1_735_732_800_000


def test_series_follow_the_committed_rows_and_go_when_the_window_empties(broker, tmp_path):
    source, producer = broker.create_topic(), new_producer(broker)
    file = pages_file(
        tmp_path,
        kafka=broker.config,
        source={"topic": source},
        time={"field": "ts", "grace": "0s", "idle": "never"},
        sink={"topic": f"{source}-stats"},
        export={"columns": ["slowest"]},
    )

    def view(page, second, ms):
        producer.produce(source, json.dumps({"page": page, "ts": NOON + second * 1000, "ms": ms}))
        assert producer.flush(30) == 0

    def series():
        return {each.labels["key"]: each.value for each in worker.samples("twostack_aggregate")}

    slowest = {key: number + 0.5 for number, key in enumerate(AWKWARD_KEYS)}
    with Worker(file) as worker:
        for key, ms in slowest.items():
            view(key, 1, ms)
        view("/later", 11, 7)
        worker.wait_for(lambda: series() == slowest, "the first window's values")
        view("/later", 61, 3)
        worker.wait_for(lambda: series() == slowest | {"/later": 7}, "the last window of all keys")
        view("/later", 71, 1)
        worker.wait_for(lambda: series() == {"/later": 7}, "the emptied keys to go")
        view("/later", 81, 1)
        worker.wait_for(lambda: series() == {"/later": 3}, "the slowest view to leave")
