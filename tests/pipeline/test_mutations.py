"""Whatever stands in any place of a pipeline, it runs or is refused with a message."""

import copy
import functools
import operator

import pytest

import worker

FULL = {
    "name": "p",
    "kafka": {"client.id": "c"},
    "schema_registry": {"url": "http://registry"},
    "source": {"topic": ["in"], "where": "v > 0", "partitioned_by_key": True},
    "key": ["k"],
    "time": {"field": "ts", "unit": "s", "zone": "UTC", "grace": "1s", "idle": "1m"},
    "windows": {
        "a": {"size": "2s", "every": "1s", "offset": "1s", "cumulative": False},
        "b": {"size": "2s", "every": "event", "max_events": 2, "algorithm": "daba"},
    },
    "aggregates": {
        "q": {"op": "quantile", "field": "v", "q": 0.5, "accuracy": 0.1, "over": "1s"},
        "own": {"op": "tests.pipeline.monoids:Joined", "field": "v", "args": {"a": [1]}},
    },
    "derive": {"d": "q + 1"},
    "sink": {"topic": "out", "format": "avro", "key": ["k"], "when": "d > 0", "emit": "changes"},
    "export": {"columns": ["d"], "max_series": 1},
}
ABSENT = object()
ODD = [
    ABSENT,
    None,
    "",
    "x",
    "2s",
    "\ud800",
    "${UNSET_}",
    0,
    -1,
    1e300,
    True,
    [],
    [[]],
    {},
    {"x": {}},
]
EVENTS = [{"k": "a", "ts": 1_600_000_000 + second, "v": 1} for second in range(3)]


def places(value, above=()):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield (*above, key)
        yield from places(value[key], (*above, key))


def test_the_pipeline_that_is_varied_gives_rows():
    assert worker.replay(FULL, EVENTS).rows


@pytest.mark.parametrize("place", list(places(FULL)), ids=lambda p: ".".join(map(str, p)))
def test_any_value_runs_or_is_refused(place):
    for odd in ODD:
        pipeline = copy.deepcopy(FULL)
        parent = functools.reduce(operator.getitem, place[:-1], pipeline)
        if odd is ABSENT:
            del parent[place[-1]]
        else:
            parent[place[-1]] = odd
        try:
            worker.replay(pipeline, EVENTS, time_field="ts")
        except worker.ConfigError as error:
            lines = str(error).split("\n")
            assert all(line.startswith("pipeline: ") and line.isprintable() for line in lines), odd
