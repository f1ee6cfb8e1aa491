"""Sorting and `--at`, against recomputation, with runs so short that all is merged from disk."""

import os
import signal
import subprocess
import sys

import pytest
import yaml

from tests.engine.checks import FRESH_SKETCHES, UNITS, seeded, showing
from tests.engine.random_events import random_steps
from tests.engine.random_features import FEATURES, featured_pipeline
from tests.history.jobs import CARDS, START, replay, write_lines
from tests.support.oracle import Event, assert_rows, recompute
from tests.support.oracle.answers import Asked
from tests.support.oracle.compare import differences
from tests.support.seeds import seeds
from tests.support.waiting import wait_until
from tests.support.workers import ROOT
from worker.replaying import collector, sorted_replay, sorting, spool
from worker.replaying.formats import stream


@pytest.fixture(autouse=True)
def _short_runs(monkeypatch):
    monkeypatch.setattr(stream, "CHUNK_BYTES", 600)
    monkeypatch.setattr(collector, "RUN_EVENTS", 7)
    monkeypatch.setattr(sorted_replay, "_EVENTS_A_STEP", 9)
    for name, value in {"BLOCK_ITEMS": 3, "RUNS_AT_ONCE": 4}.items():
        monkeypatch.setattr(sorting, name, value)
    monkeypatch.setattr(spool, "SPOOLED_BYTES", 100)


def shuffled(rng, feature, folder):
    """A pipeline, its events in the order of their times and lines, and the files they are in."""
    unit = rng.choice(UNITS)
    pipeline = featured_pipeline(rng, feature, unit, regroups=False)
    pipeline["time"] |= {"field": "ts", "unit": "ms"}
    pipeline["key"] = "k" if pipeline["key"] == "$key" else pipeline["key"]
    steps = random_steps(rng, unit, 120, exact=True, start=START)
    values = [step.value for step in steps if isinstance(step, Event)]
    events = [each for each in values if isinstance(each, dict) and type(each.get("ts")) is int]
    rng.shuffle(events)
    files = [write_lines(folder / f"{n}.jsonl", events[n * 50 : n * 50 + 50]) for n in range(3)]
    return pipeline, sorted(events, key=lambda event: event["ts"]), files


@pytest.mark.parametrize("feature", FEATURES)
def test_sorted_rows(feature, tmp_path):
    for seed in seeds(4):
        with seeded(seed, f"sorted {feature}") as rng:
            pipeline, events, files = shuffled(rng, feature, tmp_path)
            with showing(pipeline):
                rows, said = replay(tmp_path, *files, pipeline=pipeline)
                assert_rows(rows, recompute(pipeline, events, ops=FRESH_SKETCHES))
                assert "late" not in said


@pytest.mark.parametrize("feature", FEATURES)
def test_each_label_sees_just_the_events_before_it(feature, tmp_path):
    for seed in seeds(4):
        with seeded(seed, f"at {feature}") as rng:
            pipeline, events, files = shuffled(rng, feature, tmp_path)
            pipeline["key"], labels = "k", []
            pipeline.pop("rollup", None)
            pipeline["sink"].get("top", {}).pop("per", None)
            for number, event in enumerate(rng.sample(events, 15)):
                time = event["ts"] + rng.choice((0, 0, 1, 1, -1, 7, 3000))
                labels.append({"label": number, "k": rng.choice(("a", "42", "nobody")), "ts": time})
            at = write_lines(tmp_path / "labels.jsonl", labels)
            with showing(pipeline):
                rows, _ = replay(tmp_path, *files, "--at", at, pipeline=pipeline)
                wanted = []
                for label in sorted(labels, key=lambda each: each["ts"]):
                    before = [event for event in events if event["ts"] < label["ts"]]
                    asked = Asked(pipeline, {("", 0): before}, FRESH_SKETCHES)
                    own = asked.rows((label["k"],), label["ts"] - 1)
                    wanted += [label | row for row in own]
                for found, row in zip(rows, wanted, strict=True):
                    assert not differences(found, row), f"found {found}\nwanted {row}"


def test_the_events_of_a_batch_are_sorted_and_deduplicated_one_by_one(tmp_path):
    source = {"topic": "in", "explode": "$value", "dedupe": {"by": "id", "within": "1m"}}
    batches = [[(1, 9), (2, 1)], [(3, 5), (1, 2)]]
    lines = [[{"card": "a", "id": id, "ts": START + t} for id, t in own] for own in batches]
    file = write_lines(tmp_path / "batches.jsonl", lines)
    rows, said = replay(tmp_path, file, pipeline=CARDS | {"source": source})
    assert [(row["window_end"] - START, row["n"]) for row in rows] == [(1, 1), (2, 2), (5, 3)]
    assert "duplicates dropped by source.dedupe: 1" in said


def test_labels_keep_their_columns_and_may_have_a_computed_key_or_its_input(tmp_path):
    pipeline = CARDS | {"fields": {"card": "upper(pan)"}, "sink": {"topic": "out", "include": "id"}}
    events = write_lines(tmp_path / "events.jsonl", [{"pan": "a", "ts": START, "amount": 5}])
    labels = tmp_path / "labels.csv"
    labels.write_text(
        "id;PAN;card;ts;score\n007;a;;2026-01-01 00:00:01;\n"
        "8;;A;2026-01-01 00:00:02;0,5\n9;a;;soon;1\n"
    )
    rows, said = replay(tmp_path, events, "--at", labels, pipeline=pipeline)
    assert [(x["id"], x["score"], x["card"], x["total"]) for x in rows] == [
        ("007", None, "A", 5),
        ("8", "0,5", "A", 5),
    ]
    assert f"with no answer, as bad_time: 1 (first on line 4 of {labels}" in said
    labels.write_text("card,ts\nA,46023.5\n")
    said = replay(tmp_path, events, "--at", labels, pipeline=pipeline)[1]
    assert "spreadsheet" in said
    assert "No label has an event" in said


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_sort_leaves_nothing_behind(tmp_path, number):
    (folder := tmp_path / "out").mkdir()
    (file := tmp_path / "cards.yaml").write_text(yaml.safe_dump(CARDS))
    (output := folder / "rows.csv").write_text("earlier rows")
    command = [sys.executable, "-m", "worker", "replay", file, "-", "--output", output]
    options = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": ROOT}
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(folder)}, **options) as process:
        process.stdin.write(b'{"card": "a", "ts": 1767225600000}\n' * 5000)
        process.stdin.flush()
        wait_until(lambda: len(list(folder.iterdir())) > 1, "the unfinished file")
        process.send_signal(number)
        assert process.wait(30)
        assert b"Traceback" not in process.stderr.read()
    assert [(each, each.read_text()) for each in folder.iterdir()] == [(output, "earlier rows")]
