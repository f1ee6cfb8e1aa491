"""`rebuild --rewrite-since`: rows that stragglers left short are written again, whole."""

import json

import pytest
import yaml

from tests.engine.checks import seeded, showing
from tests.engine.fleet import Fleet, by_key
from tests.support.oracle import Event, assert_rows, recompute_regrouped
from tests.support.seeds import seeds
from tests.support.workers import twostack

WINDOWS = (
    {"size": "10ms"},
    {"size": "30ms", "every": "5ms"},
    {"size": "40ms", "every": "10ms", "cumulative": True},
)
FILE = {
    "name": "rewritten",
    "source": {"topic": ["in", "also"]},
    "key": ["k", "side"],
    "time": {"field": "ts", "unit": "ms", "idle": "never", "grace": "0ms"},
    "windows": {"w": WINDOWS[1]},
    "aggregates": {"n": {"op": "count"}, "ids": {"op": "sum", "field": "i"}},
    "sink": {"topic": "out"},
}


def disorderly(rng):
    times = (1000 + 2 * i - rng.choice((0, 0, 3, 25)) for i in range(120))
    return [
        Event({"ts": time, "k": rng.choice("abc"), "side": i % 2, "i": i}, now=2000)
        for i, time in enumerate(times)
    ]


def laid_out(file, targets):
    return file | {"source": file["source"] | {"partitioned_by_key": not targets}}, targets


def last_versions(rows):
    """By end, window and key. Every version but the first must say that it is one."""
    found = {}
    for row in map(json.loads, rows):
        name = row["window_end"], row["window"], str(row["k"]), str(row.get("side"))
        assert row.pop("revised", False) or name not in found, row
        found[name] = row
    return dict(sorted(found.items()))


def assert_whole_from(first_end, fleet, file):
    plain = file | {"time": {k: v for k, v in file["time"].items() if k != "revise"}}
    expected = recompute_regrouped(plain, fleet.partitions)
    for rows in expected.series.values():
        rows[:] = [row for row in rows if row.columns["window_end"] >= first_end]
    found = last_versions(row for *_, row in fleet.rows).values()
    assert_rows([row for row in found if row["window_end"] >= first_end], expected)


@pytest.mark.parametrize("feature", ["plain", "rollup", "revise"])
def test_a_longer_grace_repairs_the_rows_after_the_time(feature):
    repaired = 0
    for seed in seeds(10):
        with seeded(seed, f"rewrite {feature}") as rng:
            file = FILE | {"windows": dict(zip("vw", rng.sample(WINDOWS, 2), strict=True))}
            file |= {"rollup": [["side"], []]} if feature == "rollup" else {}
            file["time"] = file["time"] | ({"revise": "7ms"} if feature == "revise" else {})
            patient = file | {"time": file["time"] | {"grace": "30ms"}}
            least, first_end = int(feature == "rollup"), rng.randrange(990, 1200)
            with showing(file):
                first, targets = laid_out(file, rng.randint(least, 2))
                fleet = Fleet(rng, first, by_key(rng, disorderly(rng)), targets)
                fleet.work(10**4)
                fleet.rebuild(*laid_out(patient, rng.randint(least, 2)), first_end)
                old = [row for *_, row in fleet.rows]
                for _ in range(rng.choice((0, 1, 2))):
                    fleet.work(rng.randrange(50))
                    fleet.rebuild(*laid_out(patient, rng.randint(least, 2)))
                fleet.finish()
                assert_whole_from(first_end, fleet, patient)
                before = last_versions(old)
                again = last_versions(row for *_, row in fleet.rows[len(old) :])
                again = {name: row for name, row in again.items() if name in before}
                assert feature == "revise" or all(name[0] >= first_end for name in again)
                repaired += sum(row != before[name] for name, row in again.items())
    assert repaired


@pytest.mark.parametrize("incomplete", ["withhold", "write"])
def test_no_row_is_written_again_from_part_of_its_events(incomplete):
    with seeded(0) as rng:
        file, _ = laid_out(FILE | {"sink": {"topic": "out", "incomplete": incomplete}}, 0)
        patient = file | {"time": file["time"] | {"grace": "30ms"}}
        fleet = Fleet(rng, file, {("in", 0): disorderly(rng)}, 0)
        fleet.work(10**4)
        fleet.rebuild(patient, 0, rewrite_from=1050, kept_from=1100)
        ((_, rewrite),), count = fleet.sources[0].task.windowing.rewrites(), len(fleet.rows)
        fleet.finish()
    assert (rewrite.asked, rewrite.whole) == (1050, 1130)
    assert min(last_versions(row for *_, row in fleet.rows[count:]))[0] == 1130
    assert_whole_from(1130, fleet, patient)


@pytest.mark.parametrize(
    ("change", "since", "problem"),
    [
        ({"windows": {"w": {"gap": "1s"}}}, "0", "--rewrite-since: needs tumbling, hopping or"),
        ({"sink": {"topic": "out", "emit": "changes"}}, "0", "sink.emit, or --rewrite-since."),
        ({"sink": {"topic": "out", "top": {"n": 1, "by": "n"}}}, "0", "top, or --rewrite-since."),
        ({"aggregates": {"up": {"op": "increase", "field": "i"}}}, "0", "it, or --rewrite-since."),
        ({}, "noon", "--rewrite-since: 'noon' is not earliest, latest or a time like"),
    ],
)
def test_a_rewrite_is_refused_where_a_revision_is(tmp_path, change, since, problem):
    path = tmp_path / "pipeline.yaml"
    kafka = {"kafka": {"bootstrap.servers": "127.0.0.1:1"}}
    path.write_text(yaml.safe_dump(FILE | kafka | change))
    refused = twostack("rebuild", path, "--rewrite-since", since)
    assert refused.returncode
    assert problem in refused.stderr
