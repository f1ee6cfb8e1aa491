"""Lists, null keys and the columns that mark a row, in each place that rows go."""

import io
import json

import fastavro
import pytest
from rich.console import Console

from tests.engine.harness import local, plan_of
from tests.ops.helpers import Clock, scrape
from tests.shaping.jobs import T, job, run
from tests.support.oracle import Event
from tests.support.registry import Registry
from worker.cli.live_table import RowTable
from worker.events.sink import row_encoder
from worker.monitoring.metrics import Metrics
from worker.monitoring.status import PartitionStatus

EVENTS = [{"k": "a", "v": 1.5, "id": {"x": 1}}, {"k": "b", "v": 7}, {"k": "b", "v": 2}]
LISTS = {
    "n": {"op": "count"},
    "counts": {"op": "histogram", "field": "v", "buckets": [2]},
    "latest": {"op": "last_k", "field": "v", "k": 2},
    "largest": {"op": "largest_k", "field": "v", "k": 2},
}
JOBS = {
    "rollup": {"rollup": [[]], "time": {"revise": "1m"}},
    "top": {"sink": {"top": {"n": 1, "by": "n"}}},
    "transitions": {"sink": {"when": "n > 1", "emit": "transitions"}},
    "include": {
        "windows": {"w": {"size": "1m", "every": "event"}},
        "sink": {"include": ["v", "absent"]},
    },
}


@pytest.mark.parametrize("changes", JOBS.values(), ids=JOBS)
def test_avro_rows_hold_what_json_rows_do(changes):
    rows = run(EVENTS, aggregates=LISTS, **changes).rows
    with Registry() as registry:
        avro = {"schema_registry": {"url": registry.url}, "aggregates": LISTS}
        avro["sink"] = changes.get("sink", {}) | {"format": "avro"}
        encode = row_encoder(plan_of(job(**changes | avro)).pipeline)
        (schema,) = registry.schemas
    schema = json.loads(schema["schema"])
    encoded = [encode(json.dumps(row).encode())[5:] for row in rows]
    assert rows
    assert [fastavro.schemaless_reader(io.BytesIO(each), schema) for each in encoded] == rows


def shown(changes):
    table = RowTable(plan_of(job(aggregates=LISTS, **changes)).pipeline)
    for row in run(EVENTS, aggregates=LISTS, **changes).rows:
        table.add(row)
    console = Console(file=io.StringIO(), width=160, height=20)
    console.print(table)
    return [line.split() for line in console.file.getvalue().splitlines() if " w " in line]


def test_the_live_table_shows_totals_ranks_and_states():
    def seen(name):
        return [" ".join([cells[0], *cells[3:7]]) for cells in shown(JOBS[name])]

    assert seen("rollup") == ["(all) false 3 [2, 1]", "a false 1 [1, 0]", "b false 2 [1, 1]"]
    assert seen("top") == ["b 1 2 [1, 1]"]
    assert seen("transitions") == ["b expired 0 [0, 0]"]


def test_a_roll_up_is_exported_beside_its_keys():
    events = [Event({"ts": T + 40_000 * n, "k": "ab"[n % 2]}, now=2 * T) for n in range(3)]
    runner = local(job(rollup=[[]], export={"columns": "n"}), events)
    runner.advance(3)
    runner.drain()
    metrics = Metrics(Clock())
    pipeline = metrics.pipeline(runner.plan.pipeline)
    pipeline.set_partitions([PartitionStatus("in", 0)])
    pipeline.export("in", 0, runner.task.take_exports(), runner.task.watermark)
    assert scrape(metrics, "twostack_aggregate", "key") == {("a",): 1, ("b",): 1, ("[null]",): 2}
