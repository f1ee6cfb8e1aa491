"""A row of a few events may be read from their values, and must equal one from a queue's totals."""

import random

import pytest

from tests.state.common import NOW, drain, records
from tests.state.test_log import START, plan
from worker.engine.entry import Local
from worker.windows import view

LISTING = {
    "events": {"op": "count"},
    "values": {"op": "count", "field": "v"},
    "last": {"op": "last", "field": "v"},
    "distinct": {"op": "distinct", "field": "v", "exact": True},
}
# It shares its partial with `distinct`, and needs the total.
TOP = {"top": {"op": "top_k", "field": "v", "k": 2}}
VALUES = [None, "", "a", 1, "1", "é", "8 digits", "nine long", "nine lone", "x" * 401]


def rows(aggregates):
    rng, time, events = random.Random(1), START, []
    for _ in range(1000):
        time += rng.choice((0, 300, 300, 1000, 3000))
        events.append({"k": rng.choice("ab"), "ts": time, "v": rng.choice(VALUES)})
    task = Local(plan({"size": "10s", "every": "event"}, aggregates), "in", 0, NOW)
    task.feed(records(events, 0), NOW)
    task.finish()
    return drain(task)


@pytest.mark.parametrize("aggregates", [LISTING, LISTING | TOP], ids=["alone", "shared"])
def test_listed_values_give_the_rows_of_totals(aggregates, monkeypatch):
    listed = rows(aggregates)
    monkeypatch.setattr(view, "FEW_EVENTS", 0)
    assert len(listed) == 1000
    assert listed == rows(aggregates)
