"""Keys on disk. A quarter of the seeds of every random pipeline run that way too: see `seeded`."""

import gc
import json
import random

import pytest

from tests.engine import harness
from tests.engine.checks import UNITS, crowd_out, showing
from tests.engine.harness import Runner, local
from tests.engine.random_events import random_steps
from tests.engine.random_pipelines import KINDS, random_pipeline
from tests.state.common import NOW, records
from tests.support.crowding import crowded
from tests.support.seeds import seeds
from tests.support.workers import twostack
from worker.engine.entry import Local
from worker.memory.gauge import ResidentGauge
from worker.memory.limit import Memory

WINDOWS = {
    "tumbling": {"size": "1h"},
    "event": {"size": "1h", "every": "event"},
    "panes": {"size": "1h", "every": "event", "panes": 4},
    "session": {"gap": "1h"},
}


def pipeline_of(window, **more):
    return {
        "name": "cold",
        "source": {"topic": "in"},
        "key": "k",
        "time": {"field": "ts", "unit": "ms", "grace": "0s"},
        "windows": {"w": window},
        "aggregates": {"n": {"op": "count"}, "total": {"op": "sum", "field": "v"}},
        "sink": {"topic": "out"},
    } | more


@pytest.fixture
def overflow(monkeypatch, tmp_path):
    """Keys leave only while its `pressures` say so."""
    pressures = [1]
    own = crowded(random.Random(0), tmp_path, 2000, pressures=pressures)
    own.pressures = pressures
    monkeypatch.setattr(harness, "new_overflow", lambda: own)
    return own


def runner_of(pipeline):
    return Runner(Local, harness.plan_of(pipeline), ("in", 0), now=NOW)


def feed(runner, keys):
    first = max(0, runner.task.offset)
    events = (b'{"ts":%d,"k":%d,"v":1}' % each for each in enumerate(keys, first))
    runner.task.feed(records(events, first), NOW)
    runner.drain()
    runner.commit()


def keys_left_at(pressure, overflow, runner):
    overflow.pressures[:] = [pressure]
    for _ in range(2000):
        overflow.make_room()
    return 1000 - runner.task.keys_on_disk


def test_only_a_new_peak_of_memory_leaves_fewer_keys_in_it(overflow):
    overflow.pressures[:] = [-1]
    runner = runner_of(pipeline_of(WINDOWS["event"]))
    feed(runner, range(1000))
    left = [keys_left_at(pressure, overflow, runner) for pressure in (0.5, 0.3, 0.5, 0.8, 1)]
    assert left == pytest.approx([750, 750, 750, 360, 0], abs=65)


def test_keys_may_fill_the_memory_again_once_there_has_been_room(overflow):
    runner = runner_of(pipeline_of(WINDOWS["event"]))
    feed(runner, range(1000))
    assert keys_left_at(1, overflow, runner) == keys_left_at(-1, overflow, runner) == 0
    feed(runner, range(1000))
    assert keys_left_at(0.1, overflow, runner) > 950


@pytest.mark.parametrize("kind", KINDS)
def test_rows_and_checkpoints_are_those_of_a_worker_with_room(kind):
    def run(seed):
        rng = random.Random(f"{kind}{seed}")
        unit = rng.choice(UNITS)
        pipeline = random_pipeline(rng, kind, unit)
        runner, checkpoints = local(pipeline, random_steps(rng, unit, 150, exact=True)), []
        with showing(pipeline):
            while runner.pending:
                runner.advance(rng.randint(1, 10))
                runner.drain()
                checkpoint = runner.commit()
                checkpoints.append((checkpoint.offset, [key for key, _ in checkpoint.records]))
        # A cache that is made again adds its floats in another order.
        rows = [json.loads(x, parse_float=lambda n: f"{float(n):.5e}") for _, x in runner.rows]
        return (rows, checkpoints), runner.plan.overflow

    reads = 0
    for seed in seeds(8):
        with pytest.MonkeyPatch.context() as patch:
            crowd_out(random.Random(seed), patch)
            found, overflow = run(seed)
        assert found == run(seed)[0], seed
        reads += overflow.reads
    assert reads > 20


@pytest.mark.parametrize("kind", WINDOWS)
def test_every_key_leaves_and_neither_a_snapshot_nor_a_step_brings_all_back(overflow, kind):
    runner = runner_of(pipeline_of(WINDOWS[kind]))
    feed(runner, [*range(500)] * 3)
    overflow.make_room()
    assert all(store.cold == store.count for store in runner.task.windowing.stores)
    assert runner.task.keys_on_disk == 500
    overflow.pressures[:], reads = [0], overflow.reads
    runner.task.checkpointer._begin_snapshot(1)
    while runner.task.checkpointer.is_in_snapshot:
        runner.commit()
    assert overflow.reads - reads < 10  # those that a slice ends in
    runner.task.finish()
    runner.take(10)
    assert runner.task.keys_on_disk > 450
    runner.restart()
    runner.task.finish()
    runner.drain()
    last = {key: json.loads(row)["total"] for key, row in runner.rows}
    assert last == {str(key): 3 for key in range(500)}


def test_the_ids_of_dedupe_leave_too(overflow):
    source = {"topic": "in", "dedupe": {"by": "v", "within": "1h"}}
    runner = runner_of(pipeline_of(WINDOWS["tumbling"], source=source))
    feed(runner, range(300))
    overflow.make_room()
    assert [store.cold for store in runner.task.windowing.stores] == [300, 300]
    feed(runner, range(400))
    assert runner.counts.duplicates == 300


def test_the_keys_in_use_stay(overflow):
    overflow.pressures[:] = [0]
    runner = runner_of(pipeline_of(WINDOWS["event"]))
    feed(runner, range(1000))
    overflow.pressures[:] = [0.999]  # so even these three are too many
    for _ in range(100):
        feed(runner, range(3))
    assert (runner.task.keys_on_disk, overflow.reads) == (997, 0)


def test_a_key_that_might_not_fit_on_its_return_stays(overflow):
    runner = runner_of(pipeline_of(WINDOWS["event"]))
    feed(runner, [0] * 1000 + [1] * 100)
    overflow.make_room()
    assert (runner.task.keys, runner.task.keys_on_disk) == (2, 1)


def test_a_restore_brings_each_key_back_only_a_few_times(overflow, monkeypatch):
    monkeypatch.setattr("worker.state.log.log.StateLog.is_bloated", lambda *_: False)
    runner = runner_of(pipeline_of(WINDOWS["event"]))
    for _ in range(40):
        feed(runner, range(200))
    reads = overflow.reads
    runner.restart()
    overflow.make_room()
    assert runner.task.keys_on_disk == 200
    assert overflow.reads - reads <= 3 * 200


def test_a_partition_that_is_given_up_frees_its_part_of_the_disk(overflow):
    runner = runner_of(pipeline_of(WINDOWS["event"]))
    feed(runner, range(60_000))
    overflow.make_room()
    assert overflow.shelf.file.size > 0
    del runner.task
    gc.collect()
    overflow.make_room()
    assert overflow.shelf.file.size == 0


def test_pressure_begins_well_below_the_limit_and_is_not_measured_too_often():
    now, mib = 0.0, 0
    gauge = ResidentGauge(Memory(532 << 20, lambda: mib << 20), lambda: now)
    found = []
    for mib in (300, 430, 470):  # noqa: B007
        now += 1
        found.append(gauge.pressure(False))
    assert found[0] < 0 and found[1] == pytest.approx(0.5) and found[2] > 1
    assert (gauge.pressure(False), gauge.pressure(True)) == (0, found[2])


def test_replay_gives_the_same_rows_with_no_room_at_all(tmp_path):
    (tmp_path / "p.yaml").write_text(json.dumps(pipeline_of(WINDOWS["event"])))
    events = ({"ts": number, "k": f"{number % 40_000:030}", "v": 1} for number in range(90_000))
    (tmp_path / "e.jsonl").write_text("\n".join(map(json.dumps, events)))
    command, folder = ("replay", tmp_path / "p.yaml", tmp_path / "e.jsonl"), tmp_path / "state"
    plain = twostack(*command)
    short = twostack(*command, "--max-memory", "20M", "--state-dir", folder)
    assert (short.returncode, short.stdout) == (0, plain.stdout)
    assert "near --max-memory" in short.stderr and "--max-memory" not in plain.stderr
    assert plain.stdout.count("\n") == 90_000
    assert list(folder.iterdir()) == []
