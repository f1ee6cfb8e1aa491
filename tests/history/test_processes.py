"""`replay --processes` gives each key the rows that one process does, and reports as one does."""

import gzip
import json
import multiprocessing
import os
import random
import re
import signal
from collections import defaultdict

import pandas
import pytest

from tests.engine.random_events import random_steps
from tests.engine.random_features import FEATURES, featured_pipeline
from tests.history.jobs import CARDS, START, replay, write_lines
from tests.support.oracle import Event
from tests.support.seeds import seeds
from worker.replaying import collector, shares
from worker.replaying.formats import stream

PAYMENTS = [{"card": f"c{n % 7}", "ts": START + 500 * n, "amount": n} for n in range(60)]
SEVERAL = "--processes", 3


def by_key(rows):
    series = defaultdict(list)
    for row in rows:
        key = [value for name, value in row.items() if name in ("card", "k", "key", "n.side")]
        series[json.dumps([key, row["window"]])].append(row)
    return series


def compare(folder, *arguments, pipeline=CARDS, status=0):
    """Gives the rows and what was said. Warnings may come in another order."""
    results = []
    for options in ((), SEVERAL):
        letters = folder / "letters.jsonl"
        given = *arguments, *options, "--dead-letters", letters
        rows, said = replay(folder, *given, pipeline=pipeline, status=status)
        # Of a NaN and the null that it makes, a process tells of whichever it meets first.
        lines = [x for x in said.splitlines() if not re.search("is NaN,|is written as null", x)]
        results.append((by_key(rows), letters.read_text(), sorted(lines)))
    for one, several in zip(*results, strict=True):
        assert several == one, pipeline
    assert not multiprocessing.active_children()
    return rows, said


@pytest.mark.parametrize("mode", ["--sort", "--no-sort", "--at"])
@pytest.mark.parametrize("feature", [each for each in FEATURES if each != "top"])
def test_random_pipelines_give_what_one_process_does(tmp_path, monkeypatch, feature, mode):
    monkeypatch.setattr(stream, "CHUNK_BYTES", 1500)
    monkeypatch.setattr(collector, "RUN_EVENTS", 30)
    for seed in seeds(2):
        rng = random.Random(f"{seed} {feature} {mode}")
        while True:
            pipeline = featured_pipeline(rng, feature, 1000, regroups=False)
            has_sessions = any("gap" in each for each in pipeline["windows"].values())
            is_plain = pipeline["key"] not in ([], "$key") and "field" in pipeline["time"]
            is_refused = "top" in pipeline["sink"] or (has_sessions and mode == "--no-sort")
            if is_plain and not is_refused:
                break
        if rng.random() < 0.4:
            pipeline["source"]["dedupe"] = {"by": "u", "within": "3s"}
        steps = random_steps(rng, 1000, 120, start=START)
        events = [x.value for x in steps if isinstance(x, Event) and isinstance(x.value, dict)]
        events = [each | {"k": rng.choice("abcdefg")} if "k" in each else each for each in events]
        labels = [{"k": x.get("k"), "ts": x.get("ts"), "n": x.get("n")} for x in events[::5]]
        at = [write_lines(tmp_path / "labels.jsonl", labels)] * (mode == "--at")
        file = write_lines(tmp_path / "events.jsonl", events)
        compare(tmp_path, file, mode, *at, pipeline=pipeline)


def test_an_event_is_late_because_of_another_process_s_key(tmp_path):
    ahead = [{"card": "fast", "ts": START + 10**6, "amount": 1}]
    file = write_lines(tmp_path / "events.jsonl", PAYMENTS[:30] + ahead + PAYMENTS[30:])
    rows, said = compare(tmp_path, file, "--no-sort")
    assert len(rows) == 31
    assert "late: 30" in said


@pytest.mark.parametrize("mode", ["--sort", "--no-sort"])
def test_a_damaged_file_gives_the_rows_and_the_message_of_one_process(tmp_path, monkeypatch, mode):
    monkeypatch.setattr(stream, "CHUNK_BYTES", 100)
    whole = gzip.compress(write_lines(tmp_path / "events.jsonl", PAYMENTS).read_bytes())
    (file := tmp_path / "cut.jsonl.gz").write_bytes(whole[:-20])
    rows, said = compare(tmp_path, file, mode, status=1)
    assert bool(rows) == (mode == "--no-sort")
    assert "cut short" in said


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
def test_every_kind_of_output_has_all_the_answers(tmp_path, kind):
    file = write_lines(tmp_path / "events.jsonl", PAYMENTS)
    labels = [{"card": x["card"], "ts": x["ts"], "id": n} for n, x in enumerate(PAYMENTS)]
    at = "--at", write_lines(tmp_path / "labels.jsonl", labels)
    expected, _ = replay(tmp_path, file, *at)
    replay(tmp_path, file, *at, *SEVERAL, "--output", output := tmp_path / f"out.{kind}")
    read = {"csv": pandas.read_csv, "parquet": pandas.read_parquet}.get(kind)
    table = read(output) if read else pandas.read_json(output, lines=True)
    assert sorted(zip(table["id"], table["n"], strict=True)) == [
        (x["id"], x["n"]) for x in expected
    ]


def test_a_warning_about_rows_is_given_once(tmp_path):
    events = [each | {"shop": f"shop {each['card']}"} for each in PAYMENTS]
    pipeline = CARDS | {"aggregates": {"shop": {"op": "last", "field": "shop"}}}
    pipeline["derive"] = {"twice": "shop - 2"}
    file = write_lines(tmp_path / "events.jsonl", events)
    one, several = (replay(tmp_path, file, *x, pipeline=pipeline)[1] for x in ((), SEVERAL))
    assert several.count("derive.twice") == one.count("derive.twice") == 2
    assert "derive.twice: 60" in several


@pytest.mark.parametrize("known", [*(f"c{n}" for n in range(4)), "nobody"])
def test_labels_are_said_to_match_nothing_only_if_none_does_in_any_process(tmp_path, known):
    labels = [{"card": card, "ts": START + 20_000} for card in (known, "x", "y")]
    file = write_lines(tmp_path / "events.jsonl", PAYMENTS)
    _, said = compare(tmp_path, file, "--at", write_lines(tmp_path / "labels.jsonl", labels))
    assert ("No label has an event" in said) == (known == "nobody")


@pytest.mark.parametrize(
    ("changes", "options", "reason"),
    [
        ({"key": []}, [], "global key"),
        ({}, ["-"], "standard input"),
        ({}, ["--events"], "--events"),
        ({}, ["--kcat", "--no-sort"], "regrouped"),
        ({"windows": {"visit": {"gap": "5s"}}}, ["--no-sort"], "session"),
        (
            {"windows": {"1m": {"size": "1m"}}, "sink": {"topic": "o", "top": {"n": 1, "by": "n"}}},
            [],
            "sink.top",
        ),
    ],
)
def test_what_can_t_be_split_is_refused(tmp_path, changes, options, reason):
    file = write_lines(tmp_path / "events.jsonl", PAYMENTS)
    rows, said = replay(tmp_path, file, *options, *SEVERAL, pipeline=CARDS | changes, status=2)
    assert not rows
    assert said.startswith("--processes")
    assert reason in said


def test_a_process_that_is_killed_fails_the_replay_and_leaves_no_output(tmp_path, monkeypatch):
    def share(index, count, real=shares.KeyShare):
        if index == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return real(index, count)

    monkeypatch.setattr(shares, "KeyShare", share)
    file, output = write_lines(tmp_path / "events.jsonl", PAYMENTS), tmp_path / "rows.csv"
    _, said = replay(tmp_path, file, *SEVERAL, "--output", output, status=137)
    assert "Process 2 was ended by signal 9" in said
    assert not output.exists()
    assert not multiprocessing.active_children()
