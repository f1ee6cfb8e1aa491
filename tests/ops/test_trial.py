"""What `validate --connect` says about a sample of records."""

import json

import pytest

from tests.ops.helpers import pages
from worker.base.errors import TwostackError
from worker.engine.previews.trial import try_sample
from worker.engine.records import Record

NOW = 1_767_268_800_000


def view(page="/a", ago=1000, **fields):
    return {"ts": NOW - ago, "page": page, "ms": 5} | fields


def findings(*partitions, **changes):
    def record(offset, event):
        value = json.dumps(event).encode() if isinstance(event, dict) else event
        return Record(value, key=b"k", offset=offset)

    sample = {
        ("views", number): [record(*numbered) for numbered in enumerate(events)]
        for number, events in enumerate(partitions)
    }
    return "\n".join(try_sample(pages(**changes), sample, NOW))


def test_good_records_give_a_row_and_no_warning():
    first, row = findings([view(), view(ms=9)], [view("/b")]).split("\n")
    assert first == "tried the newest 3 records: 3 counted in a window"
    shown = json.loads(row.removeprefix("a row from part of them: "))
    assert (shown["page"], shown["views"], shown["slowest"]) == ("/a", 2, 9)


def test_an_alert_that_does_not_fire_still_shows_a_row():
    assert '"views":1' in findings([view()], sink={"topic": "stats", "when": "views > 99"})


def test_every_record_is_accounted_for():
    events = [view(), b"<html>", view(page=None), None, view(ms=-1), view(ago=601_000)]
    text = findings(events, source={"topic": "views", "where": "ms > 0"})
    assert "tried the newest 6 records: 1 counted in a window" in text
    assert "tombstones or blank: 1" in text
    assert "dropped by source.where: 1" in text
    assert "dead letters (undecodable): 1, like offset 1 of views partition 0" in text
    assert "dead letters (no_key): 1, like offset 2 of views partition 0: page is missing" in text
    assert "time.grace: 10m would have kept them" in text


def test_a_misspelt_field_is_matched_with_the_real_one():
    aggregates = {"slowest": {"op": "max", "field": "latency"}}
    text = findings([view(latency_ms=4)], aggregates=aggregates)
    assert 'The nearest one that appears is "latency_ms"' in text


def test_a_key_in_two_partitions_breaks_the_promise():
    text = findings([view(7)], [b"junk", view("7")])
    assert "is in views partition 0 and in views partition 1" in text
    assert "remove any source.partitioned_by_key" in text


def test_a_pipeline_that_regroups_may_have_keys_anywhere():
    assert "warning" not in findings([view()], [view()], source={"topic": "views"})


def test_a_sample_with_nothing_usable_is_a_failure():
    with pytest.raises(TwostackError, match="can use none"):
        findings([view(), view()], key="url")


def test_a_window_of_very_many_steps_is_not_played_to_its_end():
    windows = {"11d": {"size": "11d", "every": "1s"}}
    assert '"window":"11d"' in findings([view(str(n)) for n in range(500)], windows=windows)


def test_an_alert_that_does_not_fire_shows_a_row_with_no_state():
    sink = {"topic": "out", "when": "views > 9", "emit": "transitions", "key": "state"}
    found = findings([view()], sink=sink)
    assert '"views":1' in found
    assert "state" not in found
