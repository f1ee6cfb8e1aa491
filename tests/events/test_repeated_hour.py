"""Local times through autumn's clock change. Each is written from a known instant."""

import json
from collections import Counter
from datetime import UTC, datetime

import pandas
import pytest

from tests.engine.harness import Source, plan_of
from tests.history.jobs import replay, write_lines
from tests.shaping.jobs import job, run
from tests.support.oracle import Event
from tests.support.oracle.values import packaged_zone
from worker.engine.entry import Local, Sender
from worker.events.time_reader import TimeReader
from worker.pipeline.model import Time

MINUTE, HOUR = 60_000, 3_600_000
PARIS = "Europe/Paris"
CHANGE = 1_761_440_400_000  # when 03:00 became 02:00 there, on 2025-10-26
NIGHT = range(CHANGE - 2 * HOUR, CHANGE + 2 * HOUR, 10 * MINUTE)
EACH_EVENT = {"w": {"size": "1m", "every": "event"}}


def local(time, pattern="%Y-%m-%d %H:%M:%S", zone=PARIS):
    return datetime.fromtimestamp(time / 1000, packaged_zone(zone)).strftime(pattern)


def ends(rows):
    return [row["window_end"] for row in rows]


@pytest.mark.parametrize(
    ("zone", "change"),
    [
        (PARIS, "2025-10-26T01:00"),
        ("America/New_York", "2025-11-02T06:00"),
        ("Australia/Lord_Howe", "2025-04-05T15:00"),  # by half an hour
        ("Antarctica/Troll", "2025-10-26T01:00"),  # by two hours
        ("America/Nuuk", "2025-10-26T01:00"),  # across midnight
        ("Europe/Moscow", "2014-10-25T22:00"),  # MSK before and after
        (PARIS, "2025-03-30T01:00"),  # forward
    ],
)
@pytest.mark.parametrize(
    ("pattern", "is_set"),
    [
        ("%Y-%m-%dT%H:%M:%S", False),
        ("%b %d, %Y %I:%M %p", False),
        ("%d/%m/%Y %H.%M", True),
        ("%Y%m%d%H%M", True),
    ],
)
def test_a_clock_that_is_read_in_order_gives_the_true_times(zone, change, pattern, is_set):
    reader = TimeReader(Time(field="ts", zone=zone, format=pattern if is_set else None))
    middle = int(datetime.fromisoformat(change).replace(tzinfo=UTC).timestamp()) * 1000
    previous = middle - 4 * HOUR
    for time in range(previous, middle + 3 * HOUR, 7 * MINUTE):
        text = local(time, pattern, zone)
        previous = reader.read(int(text) if text.isdigit() else text, previous)
        assert previous == time, text


def test_the_nearer_reading_is_taken_and_the_later_in_a_tie():
    reader, first = TimeReader(Time(field="ts", zone=PARIS)), CHANGE - HOUR
    assert reader.read("2025-10-26 02:00") == first
    assert reader.read("2025-10-26 02:00", first + 30 * MINUTE - 1) == first
    assert reader.read("2025-10-26 02:00", first + 30 * MINUTE) == CHANGE
    assert reader.read("2025-10-26 02:00", first) == first
    for certain in ("2025-10-26 02:00 CEST", "2025-10-26T02:00+02:00", first, str(first)):
        assert reader.read(certain, CHANGE) == first


@pytest.mark.parametrize(
    "changes",
    [
        {"time": {"field": "at"}},
        {"fields": {"t": "millis(at)"}},
        {"fields": {"t": 'millis(concat(day, " ", clock))'}},
        {"fields": {"t": 'concat(day, "T", clock)'}},
        {"fields": {"t": "at + 0"}},
    ],
    ids=str,
)
def test_a_computed_time_and_the_fact_agree(changes):
    events = [
        {"at": local(time), "day": local(time, "%F"), "clock": local(time, "%T")} for time in NIGHT
    ]
    result = run(
        events,
        time={"field": "t", "zone": PARIS} | changes.get("time", {}),
        fields=changes.get("fields", {}) | {"seen": "$time"},
        windows=EACH_EVENT,
        sink={"include": "seen"},
    )
    assert ends(result.rows) == [row["seen"] for row in result.rows] == list(NIGHT)


def test_an_event_from_the_future_does_not_count_as_the_previous_one():
    times = [local(CHANGE - HOUR), "2999-01-01 00:00:00", local(CHANGE - 50 * MINUTE)]
    result = run([{"ts": each} for each in times], time={"zone": PARIS}, windows=EACH_EVENT)
    assert ends(result.rows) == [CHANGE - HOUR, CHANGE - 50 * MINUTE]


@pytest.mark.parametrize("field", ["ts", "computed"])
def test_live_partitions_lose_nothing_through_restarts_in_the_repeated_hour(field):
    """They share a plan, and one is read an hour behind the other."""
    changes = {"source": {"partitioned_by_key": True}, "fields": {"computed": "millis(ts)"}}
    plan = plan_of(job(time={"field": field, "zone": PARIS}, **changes))
    ahead, behind = (Source(Local, plan, ("in", number)) for number in range(2))
    for now in NIGHT:
        for source, time in (ahead, now), (behind, now - HOUR):
            source.feed([Event({"ts": local(time), "k": "a"}, timestamp=time)], now)
            source.drain()
        if now % (20 * MINUTE) == 0:
            ahead.restart()
        else:
            behind.restart()
    for source, lag in (ahead, 0), (behind, HOUR):
        source.task.finish()
        source.drain()
        source.collect()
        rows = [json.loads(row) for _, row in source.rows]
        assert not source.dead_letters
        assert [(row["window_start"], row["n"]) for row in rows] == [(t - lag, 1) for t in NIGHT]


def test_a_partition_that_regroups_stores_its_previous_time_too():
    source = Source(Sender, plan_of(job(time={"zone": PARIS})), ("in", 0))
    for time in NIGHT:
        source.feed([Event({"ts": local(time), "k": "a"}, timestamp=time)], time)
        source.restart()
    assert (source.counts.admitted, source.dead_letters) == (len(NIGHT), [])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_events_and_labels_are_read_in_their_files_order_and_then_sorted(tmp_path, suffix):
    def write(name, times):
        frame = pandas.DataFrame({"ts": pandas.to_datetime(list(map(local, times))), "k": "a"})
        getattr(frame, f"to_{suffix}")(path := tmp_path / f"{name}.{suffix}", index=False)
        return path

    pipeline = job(time={"zone": PARIS}, windows={"w": {"size": "1d", "every": "event"}})
    events, labels = write("events", NIGHT[::-1]), write("labels", [t + MINUTE for t in NIGHT])
    assert ends(replay(tmp_path, events, pipeline=pipeline)[0]) == list(NIGHT)
    answers, _ = replay(tmp_path, events, "--at", labels, pipeline=pipeline)
    assert [row["n"] for row in answers] == list(range(1, len(NIGHT) + 1))


@pytest.mark.parametrize("fields", [{}, {"sent": "$timestamp"}], ids=["field", "timestamp"])
def test_each_file_starts_afresh(tmp_path, fields):
    times = NIGHT[6:]  # from 02:00, the first time
    file = write_lines(tmp_path / "night.jsonl", [{"ts": local(t), "k": "a"} for t in times])
    sink = {"topic": "out", "include": list(fields)} if fields else {}
    pipeline = job(fields=fields, windows=EACH_EVENT, sink=sink) | {"time": {"zone": PARIS}}
    rows, _ = replay(tmp_path, file, file, "--time-field", "ts", pipeline=pipeline)
    assert Counter(ends(rows)) == dict.fromkeys(times, 2)
