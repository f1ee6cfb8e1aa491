"""Limits and rare turns, one at a time."""

import contextlib
import itertools
import json
from types import SimpleNamespace

import pytest

from tests.engine.harness import Regrouped, Runner, local, plan_of, record_of
from tests.support.oracle import Event, assert_rows, recompute
from worker.base.errors import StateError, TwostackError, Unavailable
from worker.engine.entry import Local
from worker.engine.plan.plan import Plan
from worker.events.formats import make_decoder
from worker.pipeline.load import parse_pipeline

NOW = 1_767_225_600_000
YEAR = 365 * 86_400_000
HOPPING, PER_EVENT = {"size": "3s", "every": "1s"}, {"size": "3s", "every": "event"}
SESSION = {"gap": "1s"}


def pipeline(window, **more):
    return {
        "name": "edges",
        "source": {"topic": "in", "partitioned_by_key": True},
        "key": "k",
        "time": {"field": "ts", "unit": "ms", "grace": "0s", "idle": "10s"},
        "windows": {"w": window},
        "aggregates": {"n": {"op": "count"}},
        "sink": {"topic": "out"},
    } | more


def event(time, key="a", **fields):
    return Event({"ts": time, "k": key, **fields}, timestamp=time if time > 0 else None)


def assert_right(runner, definition):
    runner.restart()
    runner.task.finish()
    runner.drain()
    assert_rows(runner.rows, recompute(definition, runner.history))


@pytest.mark.parametrize("letter", ["x", "é", "🙂"])
def test_a_key_may_have_4096_bytes_and_no_more(letter):
    longest = letter * (4096 // len(letter.encode()))
    runner = local(pipeline({"size": "1s"}))
    runner.feed([event(NOW, longest + "x"), event(NOW, longest)], NOW)
    assert_right(runner, pipeline({"size": "1s"}))
    assert [key for key, _ in runner.rows] == [longest]
    assert [(dead.offset, dead.reason) for dead in runner.dead_letters] == [(0, "too_large")]


def test_the_key_limit_covers_all_fields_together():
    runner = local(pipeline({"size": "1s"}, key=["k", "other"]))
    runner.feed([event(NOW, "x" * 3000, other="y" * 3000)], NOW)
    assert [dead.reason for dead in runner.task.take_dead_letters()] == ["too_large"]


def test_keys_of_several_fields_never_run_together():
    pairs = [("a", "bc"), ("ab", "c"), ('a","b', "c"), ("a", 'b","c'), ("a\0", "b"), ("a", "\0b")]
    definition = pipeline({"size": "1s"}, key=["k", "other"])
    runner = local(definition)
    runner.feed([event(NOW, first, other=second) for first, second in pairs], NOW)
    assert_right(runner, definition)
    assert len(runner.rows) == len(pairs)


@pytest.mark.parametrize("window", [HOPPING, PER_EVENT, SESSION, {"size": "2ms", "every": "1ms"}])
def test_a_jump_of_a_thousand_years_takes_a_few_steps(window):
    runner = local(pipeline(window))
    runner.feed([event(NOW - 1000 * YEAR), event(NOW)], NOW)
    for _ in range(10):
        runner.take(10)
    assert not runner.task.rows_due
    assert_right(runner, pipeline(window))


def test_a_quiet_key_costs_nothing_under_emit_changes():
    definition = pipeline(
        {"size": "1000s", "every": "1ms"}, sink={"topic": "out", "emit": "changes"}
    )
    runner = local(definition)
    runner.feed([event(NOW), event(NOW + 5), event(NOW + YEAR, "b")], NOW + YEAR)
    for _ in range(10):
        runner.take(10)
    assert not runner.task.rows_due
    rows = [json.loads(row) for _, row in runner.rows]
    assert [(row["window_end"] - NOW, row["n"]) for row in rows] == [(1, 1), (6, 2), (1_000_001, 1)]


@pytest.mark.parametrize("window", [HOPPING, PER_EVENT, SESSION])
def test_rows_come_in_bounded_batches_when_many_are_due_at_once(window):
    runner = local(pipeline(window))
    runner.feed([event(NOW, key) for key in range(3000)] + [event(NOW + YEAR)], NOW + YEAR)
    while runner.task.rows_due:
        before = len(runner.rows)
        runner.take(100)
        assert len(runner.rows) - before <= 200
    assert_right(runner, pipeline(window))


@pytest.mark.parametrize("window", [{"size": "1s"}, SESSION, PER_EVENT])
def test_one_key_with_megabytes_of_state_fits_in_small_records(window):
    aggregates = {"users": {"op": "distinct", "field": "u", "exact": True}}
    definition = pipeline(window, aggregates=aggregates)
    events = [event(NOW, u=letter * 700_000) for letter in "abc"]
    runner = local(definition)
    runner.feed(events, NOW)
    assert_right(runner, definition)

    group = Regrouped(definition | {"source": {"topic": "in"}}, {("in", 0): []}, targets=1)
    group.senders["in", 0].feed(events, NOW)
    group.senders["in", 0].commit()
    (receiver,) = group.receivers
    # A restart between the records of one large batch must neither lose nor repeat it.
    receiver.advance(2)
    receiver.restart()
    group.finish()
    assert group.rows == runner.rows


@pytest.mark.parametrize(
    "change",
    [
        {"key": "other"},
        {"time": {"field": "at"}},
        {"source": {"topic": "elsewhere", "partitioned_by_key": True}},
    ],
    ids=["key", "time", "source"],
)
def test_state_is_refused_under_another(change):
    runner = local(pipeline(HOPPING))
    runner.feed([event(NOW)], NOW)
    with pytest.raises(StateError, match="another definition"):
        runner.restart(plan_of(pipeline(HOPPING, **change)))


@pytest.mark.parametrize(("grace", "watermark"), [("0s", NOW + 1), ("1m", NOW - 5000)])
def test_a_new_grace_never_moves_the_watermark_back(grace, watermark):
    runner = local(pipeline(HOPPING, time={"field": "ts", "grace": "5s"}))
    runner.feed([event(NOW)], NOW)
    runner.restart(plan_of(pipeline(HOPPING, time={"field": "ts", "grace": grace})))
    runner.feed([event(NOW + 1)], NOW + 1)
    assert runner.task.watermark == watermark


def test_a_failing_aggregate_stops_the_task_and_is_named():
    aggregates = {"fragile": {"op": "tests.engine.monoids:Fragile", "field": "v"}}
    runner = local(pipeline(HOPPING, aggregates=aggregates))
    with pytest.raises(TwostackError, match="fragile"):
        runner.feed([event(NOW, v="break"), event(NOW + 9000)], NOW + 9000)
        runner.drain()


@pytest.mark.parametrize("window", [HOPPING, PER_EVENT, SESSION])
def test_an_outage_of_the_decoder_leaves_each_record_taken_once(window):
    calls = itertools.count(1)

    def flaky_decoder(*definition):
        def decode(value):
            if next(calls) % 3 == 0:
                raise Unavailable("the registry is down")
            return sound.decode(value)

        sound = make_decoder(*definition)
        return SimpleNamespace(
            decode=decode, key=sound.key, paths=sound.paths, scanner=lambda *_: None
        )

    events = [event(NOW + 400 * (n // 2)) for n in range(20)]
    records = [record_of(each, offset) for offset, each in enumerate(events)]
    runner = Runner(Local, Plan(parse_pipeline(pipeline(window)), flaky_decoder), ("in", 0))
    runner.task.skip_to(0)
    while runner.task.offset < len(records):
        with contextlib.suppress(Unavailable):
            runner.task.feed(records[runner.task.offset :], NOW + YEAR)
        runner.drain()
        runner.restart()
    runner.task.finish()
    runner.drain()
    assert_rows(runner.rows, recompute(pipeline(window), events))
    assert runner.counts.records == len(events)


@pytest.mark.parametrize("window", [HOPPING, PER_EVENT, SESSION])
def test_a_task_that_has_gone_quiet_asks_for_no_more_checkpoints(window):
    runner = local(pipeline(window))
    runner.feed([event(NOW)], NOW)
    asked = []
    for second in range(60):
        runner.tick(NOW + 1000 * second)
        runner.drain()
        if runner.task.dirty:
            asked.append(second)
            runner.commit()
    assert asked and max(asked) < 20


def two_sources(window):
    definition = pipeline(window, source={"topic": "in"})
    group = Regrouped(definition, {("in", 0): [], ("in", 1): []}, targets=1)
    for sender in group.senders.values():
        sender.now = NOW
        sender.task.disturb(NOW)
    return group, *group.senders.values()


@pytest.mark.parametrize("window", [{"size": "1s"}, PER_EVENT, SESSION])
def test_an_empty_partition_holds_rows_back_until_it_is_idle(window):
    group, busy, empty = two_sources(window)
    busy.feed([event(NOW - 5000), event(NOW)], NOW)
    empty.tick(NOW + 9999)
    group.settle()
    assert group.rows == []
    empty.tick(NOW + 10_000)
    group.settle()
    assert len(group.rows) == 1


@pytest.mark.parametrize("window", [{"size": "1s"}, PER_EVENT, SESSION])
@pytest.mark.parametrize("restart", [False, True])
def test_a_partition_that_was_given_up_reports_what_it_brings_too_late(window, restart):
    group, busy, empty = two_sources(window)
    (receiver,) = group.receivers
    busy.feed([event(NOW)], NOW)
    empty.tick(NOW + 10_000)
    group.settle()
    receiver.task.stop_waiting()
    for runner in group.runners if restart else ():
        runner.restart()
    first = len(empty.history)
    empty.feed([event(NOW - 5000, "tardy")] * 3 + [event(NOW + 7000, "timely")], NOW + 10_000)
    group.finish()
    assert sorted(key for key, _ in group.rows) == ["a", "timely"]
    letters = [(dead.reason, dead.offset, json.loads(dead.value)) for dead in receiver.dead_letters]
    assert letters == [("late", at, empty.history[at].value) for at in range(first, first + 3)]
    assert receiver.counts.late == {"w": 3}


def test_a_hot_key_costs_the_shuffle_under_a_hundredth_of_its_input():
    group, sender, _ = two_sources(HOPPING)
    events = [event(NOW + n // 10, v=n) for n in range(5000)]
    sender.feed(events, NOW + 1000)
    sender.commit()
    assert (
        sum(map(len, group.shuffle[0])) < sum(len(json.dumps(each.value)) for each in events) / 100
    )
