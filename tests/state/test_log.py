"""A checkpoint writes what changed, and the live log follows live state, not history."""

import json

import pytest

from tests.engine.harness import plan_of
from tests.state.common import NOW, Log, drain, records, restored, shipped
from worker.engine.entry import Local, Receiver, Sender

START = 1_767_225_600_000
SUM = {"total": {"op": "sum", "field": "v"}}


def plan(window, aggregates=SUM, regroup=False, **sink):
    pipeline = {
        "name": "log",
        "source": {"topic": "in", "partitioned_by_key": not regroup},
        "key": "k",
        "time": {"field": "ts", "grace": "0s"},
        "windows": {"w": window},
        "aggregates": aggregates,
        "sink": {"topic": "out", **sink},
    }
    return plan_of(pipeline)


def work(task, log, events):
    task.feed(records(events, max(task.offset, 0)), NOW)
    drain(task)
    return log.commit(task)


@pytest.mark.parametrize(
    ("window", "sink"),
    [
        ({"size": "30d"}, {}),
        ({"size": "10s", "every": "1s"}, {}),
        ({"size": "10s", "every": "1s"}, {"emit": "changes"}),
        ({"size": "10s", "every": "event"}, {}),
        ({"size": "30d", "every": "event", "max_events": 2}, {}),
        ({"gap": "1h"}, {}),
    ],
    ids=str,
)
def test_history_does_not_pile_up(window, sink):
    made = plan(window, **sink)
    task, log, spans, sizes = Local(made, "in", 0, NOW), Log(), [], []
    for second in range(600):
        events = [{"ts": START + 1000 * second, "k": key, "v": second} for key in range(30)]
        checkpoint = work(task, log, events)
        spans.append(checkpoint.number - checkpoint.oldest)
        sizes.append(log.size())
    assert max(spans) < 100
    assert max(sizes[300:]) < 1.5 * max(sizes[:300])
    twin = restored(Local(made, "in", 0, NOW), log)
    task.finish()
    twin.finish()
    assert drain(twin) == drain(task)


def test_a_restore_in_the_middle_of_a_snapshot(monkeypatch):
    monkeypatch.setattr("worker.engine.tasks.checkpointer.SLICE_BYTES", 7)
    made = plan({"size": "1d"})
    task, log = Local(made, "in", 0, NOW), Log()
    work(task, log, [{"ts": START, "k": key, "v": 1} for key in range(100)])
    unfinished = 0
    for count in range(2, 100):
        work(task, log, [{"ts": START, "k": key, "v": 1} for key in (0, 99)])
        unfinished += task.dirty
        twin = restored(Local(made, "in", 0, NOW), log)
        twin.finish()
        totals = sorted(json.loads(row)["total"] for row in drain(twin))
        assert totals == [1] * 98 + [count] * 2
    assert unfinished > 5


def test_one_event_in_a_large_pane_writes_little():
    made = plan({"size": "1d"}, {"users": {"op": "distinct", "field": "v", "exact": True}})
    task, log = Local(made, "in", 0, NOW), Log()
    work(task, log, [{"ts": START, "k": "a", "v": f"{n:01000}"} for n in range(2000)])
    assert log.written > 2_000_000
    log.written = 0
    for n in range(100):
        work(task, log, [{"ts": START, "k": "a", "v": n}])
    # One snapshot, to learn how large the live state is, and then only changes.
    assert log.written < 2_200_000
    twin = restored(Local(made, "in", 0, NOW), log)
    twin.finish()
    assert json.loads(*drain(twin))["users"] == 2100


def test_a_receiver_restored_between_the_pieces_of_a_parcel():
    made = plan({"size": "1d"}, {"text": {"op": "last", "field": "v"}, "n": {"op": "count"}}, True)
    parcels = []
    for partition, text in enumerate(["a" * 1_200_000, "b"]):
        sender = Sender(made, "in", partition, NOW)
        sender.feed(records([{"ts": START - partition, "k": "k", "v": text}], 0), NOW)
        parcels.append([value for _, value in shipped(sender, sender.checkpoint(), 1)])
    large, [small] = parcels
    assert len(large) == 3
    sent = records([large[0], small, *large[1:]], 0)
    task, log = Receiver(made, "log.shuffle", 0, NOW), Log()
    task.expect([("in", 0), ("in", 1)])
    task.feed(sent[:3], NOW)
    assert log.commit(task).offset == 0
    task = restored(Receiver(made, "log.shuffle", 0, NOW), log)
    task.feed(sent[task.offset :], NOW)
    task.finish()
    rows = [json.loads(row) for row in drain(task)]
    assert [(row["n"], len(row["text"])) for row in rows] == [(1, 1), (1, 1_200_000)]


@pytest.mark.parametrize("every", ["1s", "event"])
def test_a_snapshot_cuts_a_large_key_over_many_checkpoints(monkeypatch, every):
    monkeypatch.setattr("worker.engine.tasks.checkpointer.SLICE_BYTES", 2000)
    aggregates = {"n": {"op": "count"}, "text": {"op": "last", "field": "v"}}
    made = plan({"size": "1d", "every": every}, aggregates, when="n < 0 or text == 'end'")
    task, log = Local(made, "in", 0, NOW), Log()
    events = [{"ts": START + 1000 * n, "k": "a", "v": f"{n:0200}"} for n in range(500)]
    work(task, log, events)
    whole, sizes = log.written, []
    with monkeypatch.context() as patch:
        patch.setattr("worker.state.log.log.StateLog.is_bloated", lambda *_: True)
        log.commit(task)
    while task.dirty:
        log.written = 0
        log.commit(task)
        sizes.append(log.written)
        twin = restored(Local(made, "in", 0, NOW), log)
        last = [{"ts": START + 500_000, "k": "a", "v": "end"}, {"ts": START + 501_000, "k": "b"}]
        twin.feed(records(last, twin.offset), NOW)
        assert [json.loads(row)["n"] for row in drain(twin)] == [501]
    assert sum(sizes) > 0.9 * whole
    assert max(sizes) < whole / 10


def test_a_restore_lets_each_record_go_once_it_is_applied():
    made = plan({"size": "1d"})
    task, log = Local(made, "in", 0, NOW), Log()
    for key in range(5):
        work(task, log, [{"ts": START, "k": key, "v": 1}])
    twin = Local(made, "in", 0, NOW)
    assert {twin.keys + len(log) for _ in twin.restore(log)} == {6}
