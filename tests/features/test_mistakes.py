"""What is said of a file that asks for a model's features in a way that can't work."""

import pytest

from tests.history.jobs import CARDS
from worker.base.errors import ConfigError
from worker.pipeline.load import parse_pipeline

EACH, HOP = {"size": "1h", "every": "event"}, {"size": "1h", "every": "10m"}
HALVE = "tests.features.models:halve"


def count(*windows, **settings):
    named = {f"w{number}": window for number, window in enumerate(windows)}
    return {"windows": named, "aggregates": {"n": {"op": "count"} | settings}}


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        (count(HOP, key="shop"), "needs a per-event window"),
        (count(EACH, EACH, key="shop"), "needs a pipeline with one window"),
        (count(EACH, ago="5m"), "needs over, as in {over: 1h, ago: 5m}"),
        (count(EACH, over="1h", ago="7d"), "Give that size: 7d1h"),
        (count(HOP, over="10m", ago="15m"), "Use 10m or 20m"),
        (count(EACH | {"panes": 9}, over="1m", ago="1m"), "has panes"),
        (count({"size": "1h"}, over="1h", ago="1h"), "reaches back 2h"),
        (count({"size": "1h", "every": "0 events"}), "not a whole number of at least 1"),
        (count({"size": "1h", "every": "5 events", "zone": "UTC"}), "has no boundaries"),
        (count(EACH, half_life="0"), "too short"),
        ({"aggregates": {"n": {"op": "max", "field": "v", "half_life": "1s"}}}, "count, sum and"),
        ({"enrich": {"function": HALVE, "columns": "n"}}, "already an aggregate"),
        ({"enrich": {"function": HALVE}}, "columns: is missing"),
        ({"enrich": {"function": f"{HALVE}d", "columns": "x"}}, "has no 'halved'"),
        ({"enrich": {"function": HALVE, "columns": "x"}, "derive": {"y": "x"}}, "not computed yet"),
        ({"source": {"topic": "in", "explode": {"items": "a"}}}, "Did you mean"),
    ],
)
def test_a_mistake_is_named(changes, says):
    with pytest.raises(ConfigError) as caught:
        parse_pipeline(CARDS | changes)
    assert says in str(caught.value)


def test_the_pipeline_s_own_key_is_no_other_and_fields_may_come_in_any_order():
    keys = {"a": ["shop", "card"], "b": ["shop", "device"], "c": ["device", "shop"]}
    aggregates = {name: {"op": "count", "key": key} for name, key in keys.items()}
    pipeline = parse_pipeline(CARDS | {"key": ["card", "shop"], "aggregates": aggregates})
    assert pipeline.other_keys == (("device", "shop"),)
