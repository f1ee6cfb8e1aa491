"""Tasks that start from files give the rows of tasks that have read everything."""

import json
from collections import defaultdict

import pytest

from tests.engine.checks import UNITS, seeded, showing
from tests.engine.fleet import Fleet
from tests.engine.random_events import random_steps, scatter
from tests.engine.random_features import FEATURES, featured_pipeline
from tests.engine.random_pipelines import KINDS, random_pipeline
from tests.history.jobs import START, write_lines
from tests.support.oracle import Event
from tests.support.oracle.compare import agrees
from tests.support.seeds import seeds
from worker.base.time_bounds import NEVER
from worker.pipeline.load import parse_pipeline
from worker.replaying import seeds as seeding
from worker.replaying.formats.inputs import Input
from worker.replaying.history import History
from worker.replaying.options import ReplayOptions
from worker.state.log.log import APART

NOW = START + 10**10


def draw(rng, feature):
    """A pipeline, and its partitions' events, which are out of order only within the grace."""
    unit = rng.choice(UNITS)
    make = random_pipeline if feature in KINDS else featured_pipeline
    pipeline = make(rng, feature, unit, regroups=True)
    pipeline["time"] |= {"field": "ts", "unit": "ms", "idle": "never"}
    pipeline["key"] = "k" if pipeline["key"] == "$key" else pipeline["key"]
    is_at_once = any(each.get("at_once") for each in pipeline["windows"].values())
    grace = 0 if is_at_once else int(pipeline["time"]["grace"][:-2])
    if rng.random() < 0.3:  # for so long that the order of arrival can't matter
        pipeline["source"]["dedupe"], grace = {"by": "u", "within": "30d"}, 0
    steps = random_steps(rng, unit, 160, exact=True, start=START)
    values = [step.value for step in steps if isinstance(step, Event)]
    values = [each for each in values if isinstance(each, dict) and type(each.get("ts")) is int]
    values.sort(key=lambda value: value["ts"] + rng.uniform(0, grace))
    events = [Event(value, None, None, NOW) for value in values]
    is_ordered = is_at_once or "dedupe" in pipeline["source"]
    partitions = {("in", 0): events} if is_ordered else scatter(rng, events)
    return pipeline, {place: own for place, own in sorted(partitions.items()) if own}


def sow(fleet, pipeline, file, until):
    options = ReplayOptions([Input(str(file))])
    history = History(parse_pipeline(pipeline), options, {}, print, lambda: NOW / 1000)
    with history.collecting() as events:
        list(history.read_events(events))
        seeds = seeding.Seeds(events)
        list(seeds.share_out(until, len(fleet.receivers), NOW))
    for receiver in fleet.receivers:
        seeds.fill(receiver.task)
        receiver.task.checkpointer.begin_log(APART)
    for source in fleet.sources:
        source.task.cut_over(until, max(source.events) + 1)
    seeds.close()
    return until


def series_of(fleet, pipeline, since=0):
    key, series = pipeline["key"], defaultdict(list)
    for row in (json.loads(row) for _, _, row in fleet.rows):
        if row["window_end"] >= since:
            own = [row[name] for name in ([key] if isinstance(key, str) else key)]
            series[json.dumps([row["window"], own])].append(row)
    return series


@pytest.mark.parametrize("is_deployed", [False, True], ids=["new", "deployed"])
@pytest.mark.parametrize("feature", [*KINDS, *FEATURES])
def test_rows_are_those_of_tasks_that_read_everything(feature, is_deployed, tmp_path, monkeypatch):
    monkeypatch.setattr(seeding, "EVENTS_A_PARCEL", 11)
    for seed in seeds(5):
        with seeded(seed, f"seeded {feature} {is_deployed}") as rng:
            pipeline, partitions = draw(rng, feature)
            values = [event.value for own in partitions.values() for event in own]
            file, targets = write_lines(tmp_path / "lake.jsonl", values), rng.randint(1, 3)
            until = rng.choice(values)["ts"] + rng.choice((0, 0, 1, -1))
            with showing(pipeline):
                whole, fleet = (Fleet(rng, pipeline, partitions, targets) for _ in range(2))
                whole.finish()
                if is_deployed:
                    fleet.work(rng.randrange(20, 150))
                    while fleet.plan_rebuild(pipeline).stopped_at() == NEVER:  # which is refused
                        fleet.work(5)
                    rebuild_from(fleet, pipeline, file, until, targets)
                    # Before any row has been written, nothing keeps `until` from passing some.
                    since = 0 if fleet.has_stopped else until
                else:
                    since = sow(fleet, pipeline, file, until)
                    for runner in fleet.runners:
                        runner.store_whole()
                fleet.finish()
                found = series_of(fleet, pipeline, since * is_deployed)
                wanted = series_of(whole, pipeline, since)
                assert found.keys() == wanted.keys(), until
                for name, rows in wanted.items():
                    assert len(found[name]) == len(rows), (until, found[name], rows)
                    for one, other in zip(found[name], rows, strict=True):
                        assert all(agrees(one[x], other[x]) for x in other), (until, one, other)


def rebuild_from(fleet, pipeline, file, until, targets):
    def history(stopped_at):
        fleet.has_stopped = stopped_at < NOW
        return sow(fleet, pipeline, file, min(until, stopped_at))

    fleet.rebuild(pipeline, targets, history=history)


def test_the_topic_s_earlier_events_are_skipped_but_one_appended_later_is_late(tmp_path):
    pipeline = {
        "name": "cards",
        "source": {"topic": "in"},
        "key": "k",
        "time": {"field": "ts", "grace": "1m"},
        "windows": {"w": {"size": "1h", "every": "event"}},
        "aggregates": {"n": {"op": "count"}},
        "sink": {"topic": "out"},
    }
    values = [{"k": "a", "ts": START + ms} for ms in (0, 10, 20, 5, 30)]
    with seeded(0) as rng:
        fleet = Fleet(rng, pipeline, {("in", 0): [Event(x, None, None, NOW) for x in values]}, 1)
        sow(fleet, pipeline, write_lines(tmp_path / "lake.jsonl", values[:3]), START + 20)
        (source,) = fleet.sources
        source.task.cut_over(START + 20, sorted(source.events)[3])
        for runner in fleet.runners:
            runner.store_whole()
        fleet.finish()
        fleet._gather(source)
    rows = [json.loads(row) for _, _, row in fleet.rows]
    assert [(row["window_end"] - START, row["n"]) for row in rows] == [(20, 3), (20, 4), (30, 5)]
    assert (fleet.counts.before_history, fleet.counts.stragglers["w"]) == (2, 1)
