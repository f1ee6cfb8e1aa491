"""The periodic line, and the explanation when no rows come."""

import logging
from collections import Counter

import pytest

from tests.ops.helpers import Clock, pages
from worker.engine.messages import Counts, DeadLetter
from worker.monitoring.metrics import Metrics
from worker.monitoring.status import PartitionStatus

NOON = 1_767_268_800_000  # 2026-01-01T12:00:00Z
BUSY = PartitionStatus("views", 0, lag=0, watermark=NOON, keys=2)
REGROUPED = {"source": {"topic": "views"}}


@pytest.fixture(autouse=True)
def _info(caplog):
    caplog.set_level(logging.INFO, "twostack")


def watched(**changes):
    clock = Clock(NOON / 1000)
    return Metrics(clock).pipeline(pages(**changes)), clock


def shuffle(*marks):
    sources = {("views", number): mark for number, mark in enumerate(marks)}
    return PartitionStatus("pages.shuffle", 0, waiting=5, sources=sources)


def test_each_line_covers_its_own_period(caplog):
    one, clock = watched()
    one.set_partitions([BUSY, PartitionStatus("views", 1, lag=1200, watermark=NOON - 2000, keys=1)])
    missed = {"late": Counter(a=1), "stragglers": Counter(b=2), "unusable": Counter(c=3)}
    for seconds, records in [(5, 4000), (5, 8000), (29, 30), (1, 30)]:
        one.committed(Counts(records=records, rows=Counter({"1m": 3}), **missed), 0.01)
        clock.now += seconds
        one.turned(True)
    rest = (
        "6 rows, 2 late, 4 stragglers, 6 unusable values, 3 keys, lag 1,200, watermark {}s behind,"
        " 2 partitions"
    )
    assert [each.message for each in caplog.records if each.levelno == logging.INFO] == [
        "12,000 records (1,200/s), " + rest.format(12.0),
        "60 records (2/s), " + rest.format(42.0),
    ]


@pytest.mark.parametrize(
    ("changes", "partitions", "counts", "expected"),
    [
        ({}, [], Counts(), "has no partitions"),
        (
            {},
            [BUSY, PartitionStatus("views", 1, restore_remaining=1500)],
            Counts(),
            "1,500 records",
        ),
        ({}, [PartitionStatus("views", 0, lag=0)], Counts(), "no new records in views"),
        ({}, [PartitionStatus("views", 0, lag=8)], Counts(), "8 records are waiting"),
        ({}, [BUSY], Counts(records=9), "event time to reach the end of a window"),
        ({}, [BUSY], Counts(records=9, filtered=8), "watermark is at 2026-01-01T12:00:00Z"),
        ({}, [BUSY], Counts(), "the clock writes its rows after 2m of silence"),
        ({}, [BUSY], Counts(records=9), "only after time.patience (10s)"),
        ({"time": {"idle": "never"}}, [BUSY], Counts(), "only new events move a watermark"),
        ({}, [BUSY], Counts(records=9, filtered=9), "9 filtered by source.where"),
        ({}, [BUSY], Counts(records=9, suppressed=4), "sink.when dropped all 4 rows"),
        (
            {},
            [BUSY],
            Counts(records=9, dead_letters=Counter(late=9), grace_needed=41_200),
            "9 late. See the topic pages.dead-letters",
        ),
        (
            {},
            [BUSY],
            Counts(records=9, skipped=2, dead_letters=Counter(no_key=7)),
            "2 tombstones or blank, 7 no_key",
        ),
        (REGROUPED, [shuffle(NOON, None)], Counts(records=9), "partition 1 of views holds"),
        (REGROUPED, [shuffle(NOON, NOON, NOON - 60_000)], Counts(), "partition 2 of views holds"),
        (REGROUPED, [shuffle(NOON, NOON - 500)], Counts(records=9), "waiting for event time"),
        (REGROUPED, [BUSY], Counts(records=9), "the others write the rows"),
    ],
)
def test_the_log_says_why_no_rows_come(caplog, changes, partitions, counts, expected):
    one, clock = watched(**changes)
    one.set_partitions(partitions)
    one.committed(counts, 0.01)
    clock.now += 10
    one.turned(True)
    assert caplog.messages[-1].startswith("no rows: ")
    assert expected in caplog.messages[-1]


def test_failing_commits_are_named_as_the_cause(caplog):
    one, clock = watched()
    one.set_partitions([BUSY])
    one.commit_failed()
    clock.now += 10
    one.turned(True)
    assert "no rows: commits are failing" in caplog.text


def test_one_cause_is_repeated_only_every_five_minutes(caplog):
    one, clock = watched()
    for _ in range(12):
        clock.now += 30
        one.turned(False)
    assert caplog.text.count("no rows") == 2
    one.set_partitions([BUSY])
    clock.now += 30
    one.turned(True)
    assert caplog.text.count("no rows") == 3


def test_a_flood_of_dead_letters_logs_one_of_each_reason_a_period(caplog):
    one, clock = watched()
    letters = [
        DeadLetter(reason, "why", None, b"", "views", 3, offset)
        for offset in range(1000)
        for reason in ("undecodable", "late")
    ]
    for seconds in (1, 1, 10, 1):
        one.note_dead_letters(letters)
        clock.now += seconds
        one.turned(True)
    warnings = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert warnings == 2 * [
        "dead letter (undecodable) at offset 0 of views partition 3: why",
        "dead letter (late) at offset 0 of views partition 3: why",
    ]


def warnings_of(caplog, counts, **changes):
    one, clock = watched(**changes)
    one.committed(counts, 0.01)
    for _ in range(2):  # the second period has nothing to tell
        clock.now += 30
        one.turned(True)
    return [each.message for each in caplog.records if each.levelno == logging.WARNING]


def test_a_period_in_which_no_event_missed_a_row_draws_no_warning(caplog):
    assert warnings_of(caplog, Counts(records=9, admitted=9, late=Counter({"1m": 0}))) == []


@pytest.mark.parametrize(
    ("records", "missed", "expected"),
    [
        (50_000, {"late": Counter({"1m": 1})}, "1 event came late for window 1m."),
        (
            50_000,
            {"stragglers": Counter({"{1m}": 10})},
            "10 events missed written rows of window {1m},",
        ),
        (
            0,
            {"late": Counter(a=1, b=3), "stragglers": Counter(c=2)},
            "window b, and 2 events missed",
        ),
    ],
)
def test_any_event_that_misses_a_row_draws_one_warning(caplog, records, missed, expected):
    counts = Counts(records=records, admitted=records, grace_needed=41_200, **missed)
    [warning] = warnings_of(caplog, counts)
    assert expected in warning


CHANGES = {"sink": {"topic": "out", "emit": "changes"}}
FOLLOWS = {"source": {"topic": "views", "follows": "first"}, "time": {"field": "window_end"}}


@pytest.mark.parametrize(
    ("changes", "grace_needed", "said", "unsaid"),
    [
        ({}, 41_200, "time.grace: 42s would have kept them. `twostack rebuild FILE --rew", "idle"),
        ({}, 240_000, "time.grace: 4m would have kept them", "clock"),
        ({}, 1_205_000, "a producer's slow clock or old data", "idle"),
        (CHANGES, 0, "A longer time.idle (now 2m) waits for them", "rebuild"),
        ({"time": {"idle": "never"}}, 0, "time.grace is no cure", "time.idle"),
        ({"windows": {"1m": {"size": "1m", "every": "event"}}}, 9000, "grace: 9s", "rebuild"),
        ({"time": {"field": "window_end"}}, 41_200, "name it in source.follows", "idle"),
        (FOLLOWS, 41_200, "rows that first revised", "grace"),
    ],
)
def test_the_advice_names_the_real_cause(caplog, changes, grace_needed, said, unsaid):
    counts = Counts(records=9, late=Counter({"1m": 2}), grace_needed=grace_needed)
    [warning] = warnings_of(caplog, counts, **changes)
    assert said in warning
    assert unsaid not in warning
