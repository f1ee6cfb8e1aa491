"""`replay` sorts unless it is told not to, and says what the files' own order would have cost."""

import gzip
import json
import os
import random
import re
import threading
from operator import itemgetter

import pandas
import pytest

from tests.history.jobs import CARDS, START, replay, write_lines
from tests.support.oracle import assert_rows, recompute
from tests.support.seeds import seeds
from worker.cli import files as command
from worker.replaying import collector, sorting
from worker.replaying.formats import stream

WINDOWS = {
    "tumbling": {"size": "10s"},
    "hopping": {"size": "1m", "every": "10s"},
    "per-event": {"size": "1m", "every": "event"},
    "at-once": {"size": "1m", "every": "event", "at_once": True},
    "session": {"gap": "5s"},
}


def windows(*names):
    return {"windows": {name: WINDOWS[name] for name in names}}


def payments(*seconds):
    return [{"card": "a", "ts": START + 1000 * each, "amount": 1} for each in seconds]


def grace_in(said):
    found = re.search(r"time\.grace: (\S+)", said)
    return found and found[1]


def dump(path, records):
    """Each is a partition, a timestamp and a value."""
    lines = [
        {"topic": "payments", "partition": at, "offset": offset, "ts": ts, "payload": json.dumps(x)}
        for offset, (at, ts, x) in enumerate(records)
    ]
    return write_lines(path, lines)


def test_a_parquet_file_sorted_by_card_gives_the_right_rows(tmp_path):
    rng = random.Random(1)
    events = [
        {"card": f"c{card}", "ts": START + time, "amount": rng.randrange(100)}
        for card in range(10)
        for time in sorted(rng.sample(range(600_000), 30))
    ]
    pandas.DataFrame(events).to_parquet(file := tmp_path / "payments.parquet")
    for pipeline in (CARDS | windows("at-once"), CARDS | windows("per-event", "hopping")):
        rows, said = replay(tmp_path, file, pipeline=pipeline)
        assert_rows(rows, recompute(pipeline, sorted(events, key=itemgetter("ts"))))
        assert "0 dead letters" in said
    assert grace_in(said).startswith("9m")


@pytest.mark.parametrize("kind", ["tumbling", "hopping", "per-event", "session"])
def test_the_grace_that_a_sorted_replay_names_would_have_given_its_rows_live(tmp_path, kind):
    for seed in seeds(3):
        rng, pipeline = random.Random(seed), CARDS | windows(kind)
        events = payments(*(7 * n - rng.randrange(40) for n in range(40)))
        file = write_lines(tmp_path / "events.jsonl", events)
        rows, said = replay(tmp_path, file, pipeline=pipeline)
        unsorted, advice = replay(tmp_path, file, "--no-sort", pipeline=pipeline)
        assert unsorted != rows
        assert "--no-sort" in advice
        if kind != "session":  # where an old event may find one to join
            assert grace_in(advice) == grace_in(said)
        pipeline["time"] = {"field": "ts", "grace": grace_in(said)}
        live, said = replay(tmp_path, file, "--no-sort", pipeline=pipeline)
        assert (live, grace_in(said)) == (rows, None)


def test_disorder_that_misses_no_row_asks_for_no_grace(tmp_path):
    file = write_lines(tmp_path / "events.jsonl", payments(9, 1, 12, 11))
    assert not grace_in(replay(tmp_path, file, pipeline=CARDS | windows("hopping"))[1])
    assert grace_in(replay(tmp_path, file)[1]) == "8s"


def test_stragglers_are_in_the_summary_with_their_cure(tmp_path):
    file = write_lines(tmp_path / "events.jsonl", payments(1, 12, 5, 6))
    _, said = replay(tmp_path, file, "--no-sort", pipeline=CARDS | windows("hopping"))
    assert re.search(r"stragglers .* window hopping.*: 2\n", said)
    assert grace_in(said) == "7s"


def test_a_dump_needs_the_grace_of_its_worst_partition_and_ties_go_by_partition(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(collector, "RUN_EVENTS", 3)
    events = zip((1, 1, 1, 0, 0, 0), payments(500, 900, 897, 500, 900, 2), strict=True)
    records = [(at, START + 10**6, x | {"amount": at}) for at, x in events]
    file = dump(tmp_path / "dump.json", records[:-1])
    rows, said = replay(tmp_path, file, "--kcat")
    assert grace_in(said) == "3s"
    assert [row["total"] for row in rows] == [0, 1, 1, 1, 2]


@pytest.mark.parametrize("late", ["reject", "clamp"])
@pytest.mark.parametrize("kinds", [["at-once"], ["at-once", "tumbling"], ["per-event"]], ids=str)
def test_sorting_changes_nothing_for_fast_clocks_in_a_dump_that_is_in_order(tmp_path, kinds, late):
    """One event is ahead of its record's timestamp, and the last is from the future."""
    events = payments(1, 2, 100, 10**10)
    records = [(0, START + 1000 * n, each) for n, each in enumerate(events, 1)]
    file = dump(tmp_path / "dump.json", records)
    pipeline = CARDS | windows(*kinds)
    pipeline["source"] = {"topic": "payments", "partitioned_by_key": True}
    pipeline["time"] = CARDS["time"] | {"late": late}
    (rows, said), (unsorted, _) = (
        replay(tmp_path, file, "--kcat", order, pipeline=pipeline)
        for order in ("--sort", "--no-sort")
    )
    assert sorted(rows, key=str) == sorted(unsorted, key=str)
    assert len([row for row in rows if row["window"] == kinds[0]]) == 3 + ("at-once" in kinds)
    assert ("future: 1 (first on line 4" in said) == (kinds != ["at-once"])


def test_a_damaged_file_gives_no_sorted_rows_and_says_how_to_get_some(tmp_path):
    file = write_lines(tmp_path / "events.gz", [{"card": "a"}, *payments(1, 2, 3)])
    file.write_bytes(gzip.compress(file.read_bytes())[:-4])
    rows, said = replay(tmp_path, file, "--dead-letters", tmp_path / "dead", status=1)
    assert not rows
    assert "--no-sort" in said
    assert json.loads((tmp_path / "dead").read_text())["line"] == 1
    assert [row["n"] for row in replay(tmp_path, file, "--no-sort", status=1)[0]] == [1, 2, 3]


def test_a_pipe_that_stays_open_draws_a_note_and_is_sorted_at_its_end(tmp_path, monkeypatch):
    told, tell = threading.Event(), command.tell
    monkeypatch.setattr(stream, "OPEN_PIPE_SECONDS", 0)
    monkeypatch.setattr(command, "tell", lambda *given: (tell(*given), told.set()))
    os.mkfifo(pipe := tmp_path / "pipe")

    def write():
        with pipe.open("w") as lines:
            print(*map(json.dumps, payments(2, 1)), sep="\n", file=lines, flush=True)
            told.wait(30)

    threading.Thread(target=write, daemon=True).start()
    rows, said = replay(tmp_path, pipe)
    assert "--no-sort" in said.partition("Read 2 records")[0]
    assert [row["window_end"] - START for row in rows] == [1000, 2000]


def test_a_pipe_that_its_writer_has_closed_draws_no_note(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "OPEN_PIPE_SECONDS", 0)
    ours, theirs = os.pipe()
    with open(theirs, "w") as lines:
        json.dump(payments(1), lines)
    with open(ours, "rb"):
        assert replay(tmp_path, f"/dev/fd/{ours}")[1] == "Read 1 record: 1 row, 0 dead letters.\n"


def test_large_values_are_merged_a_few_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(sorting, "BLOCK_BYTES", 3000)
    written = []
    monkeypatch.setattr("worker.replaying.output.write_rows", lambda x: written.append(x.split()))
    events = [each | {"text": "x" * 1000} for each in payments(*range(160, 0, -1))]
    pipeline = CARDS | {"sink": {"topic": "out", "include": "text"}}
    replay(tmp_path, write_lines(tmp_path / "events.jsonl", events), pipeline=pipeline)
    assert sum(map(len, written)) == 160
    assert max(map(len, written)) <= 40


def test_events_come_in_the_files_order_and_labels_need_sorting(tmp_path):
    file = write_lines(tmp_path / "events.jsonl", payments(2, 1))
    shown, _ = replay(tmp_path, file, "--events", pipeline=CARDS | windows("tumbling"))
    assert [each["$line"] for each in shown] == [1, 2]
    assert "leave out --sort" in replay(tmp_path, file, "--events", "--sort", status=2)[1]
    assert "leave out --no-sort" in replay(tmp_path, file, "--at", file, "--no-sort", status=2)[1]
