"""`twostack replay`, as a process."""

import gzip
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from itertools import takewhile

import pytest
import yaml

from tests.support.workers import ROOT, twostack

COMMAND = [sys.executable, "-m", "worker", "replay"]
PIPELINE = {
    "name": "test",
    "source": {"topic": "in"},
    "key": "k",
    "time": {"field": "ts", "unit": "ms", "grace": "0s"},
    "windows": {"w": {"size": "1s"}},
    "aggregates": {"total": {"op": "sum", "field": "v"}},
    "sink": {"topic": "out"},
}
EVENTS = [{"ts": 100, "k": "é", "v": 1.5}, {"ts": 200, "k": "é", "v": 2}]
ROW = {"k": "é", "window": "w", "window_start": 0, "window_end": 1000, "total": 3.5}


def lines_of(events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


def parsed(lines):
    return [json.loads(line) for line in lines.splitlines()]


def run(*arguments, **options):
    """With `options`, its streams are pipes or terminals."""
    if options:
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        result = subprocess.run([*COMMAND, *arguments], cwd=ROOT, **options)
        result.stderr = (result.stderr or b"").decode()
    else:
        result = twostack("replay", *arguments)
    assert "Traceback" not in result.stderr
    return result


@pytest.fixture
def files(tmp_path):
    def write(data, **changes):
        (tmp_path / "pipeline.yaml").write_text(yaml.safe_dump(PIPELINE | changes))
        (tmp_path / "events").write_bytes(data)
        return tmp_path / "pipeline.yaml", tmp_path / "events"

    return write


@pytest.mark.parametrize("case", sorted((ROOT / "tests/cases").iterdir()), ids=lambda at: at.name)
def test_the_worked_examples(case):
    def in_order(lines):
        rows = parsed(lines)
        if case.name == "revise":  # the example has each row's last version, less that column
            rows = {row["window_end"]: row | {"revised": None} for row in rows}.values()
        return sorted(rows, key=lambda row: str([*takewhile(is_text, row.values())]))

    def is_text(value):
        return isinstance(value, str | None)

    result = run(case / "pipeline.yaml", case / "events.jsonl", "--no-sort")
    assert result.returncode == 0
    assert in_order(result.stdout) == in_order((case / "rows.jsonl").read_bytes())


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(lines_of(EVENTS[:1])) + gzip.compress(lines_of(EVENTS[1:])),
        json.dumps(EVENTS, indent=2).encode("utf-16"),
        "Export\r\n\r\nTS; K ;V\r\n100;é;1,5\r\n200;é;2\r\n".encode("cp1252"),
    ],
    ids=["gzip", "array", "csv"],
)
def test_every_kind_of_file_gives_the_same_rows_from_stdin(files, data):
    pipeline, _ = files(b"")
    assert parsed(run(pipeline, "-", input=data).stdout) == [ROW]


@pytest.mark.parametrize("order", ["--sort", "--no-sort"])
def test_dead_letters_and_the_summary(files, tmp_path, order):
    records = ['{"ts":9000,"k":"a","v":"x"}', "", "\x1b[2J", '{"ts":9000}', '{"ts":1500,"k":"a"}']
    records += ['{"ts":"03/04/2026","k":"a"}', '{"ts":99999999999999,"k":"a"}']
    result = run(*files("\r\n".join(records).encode()), order, "--dead-letters", tmp_path / "dead")
    letters = parsed((tmp_path / "dead").read_bytes())
    reasons = {3: "undecodable", 4: "no_key", 5: "late", 6: "bad_time", 7: "future"}
    if order == "--sort":
        del reasons[5]
    assert [(each["line"], each["reason"], each["record"]) for each in letters] == [
        (line, reason, records[line - 1]) for line, reason in reasons.items()
    ]
    assert result.returncode == 0
    totals = "2 rows, 4" if order == "--sort" else "1 row, 5"
    assert f"Read 7 records: {totals} dead letters." in result.stderr
    for line, reason in reasons.items():
        assert f"{reason}: 1 (first on line {line}: " in result.stderr
    assert "blank lines: 1" in result.stderr
    assert "unusable values in total: 1" in result.stderr
    assert "time.format" in result.stderr
    assert "\x1b" not in result.stderr


def test_the_suggested_grace_keeps_every_event(files):
    data = lines_of({"ts": ts, "k": "a", "v": 1} for ts in (90_000, 80_500, 20_250, 95_000, 50_000))
    grace = run(*files(data)).stderr.partition("time.grace: ")[2].split()[0]
    result = run(*files(data, time=PIPELINE["time"] | {"grace": grace}), "--no-sort")
    assert sum(row["total"] for row in parsed(result.stdout)) == 5
    assert "grace" not in result.stderr


def test_a_flood_of_bad_records_does_not_flood_stderr(files):
    result = run(*files(b"".join(b'{"ts": %d\n' % n for n in range(20_000))))
    assert "undecodable: 20,000" in result.stderr
    assert len(result.stderr.splitlines()) == 4


def test_a_wrong_unit_and_a_misspelled_field_draw_warnings(files):
    result = run(*files(lines_of([{"ts": 1767225600, "k": "a", "vv": 1}] * 3)))
    assert "time.unit: s" in result.stderr
    assert "vv" in result.stderr


@pytest.mark.parametrize("data", [lines_of(EVENTS), "k,v,ts\né,1.5,100\né,2,200".encode()])
def test_fields_stand_in_for_the_records_key_and_timestamp(files, data):
    paths = files(data, key="$key", time={"unit": "ms"})
    refused = run(*paths)
    assert refused.returncode == 2
    assert "--key-field" in refused.stderr
    assert "--time-field" in refused.stderr
    (row,) = parsed(run(*paths, "--key-field", "k", "--time-field", "ts").stdout)
    assert (row["key"], row["total"]) == ("é", 3.5)


def test_a_stand_in_timestamp_holds_the_watermark_back(files):
    paths = files(lines_of({"ts": ts, "sent": 100, "k": "a", "v": 1} for ts in (9000, 100)))
    assert len(parsed(run(*paths, "--no-sort").stdout)) == 1
    assert len(parsed(run(*paths, "--no-sort", "--time-field", "sent").stdout)) == 2


def test_a_pipeline_for_avro_replays_json_with_no_registry(files, registry):
    source, sink = {"topic": "in", "format": "avro"}, {"topic": "out", "format": "avro"}
    paths = files(lines_of(EVENTS), source=source, sink=sink, schema_registry={"url": registry.url})
    assert parsed(run(*paths).stdout) == [ROW]
    assert registry.requests == []


@pytest.mark.parametrize(
    ("data", "status", "message"),
    [
        (gzip.compress(lines_of(EVENTS))[:-6], 1, "events: the gzip data is cut short"),
        (b"PK\x03\x04....", 2, "events: the file is a zip archive"),
        (b"tss,k,v\n1,a,2\n", 2, "Did you mean 'tss'?"),
        (b'ts,k,v\n1,a,2\n1,a,"1,234"\n', 2, "events: line 3: '1,234' in column 'v' could be"),
        (json.dumps({"data": EVENTS}, indent=1).encode(), 1, "source.explode: data"),
    ],
    ids=["cut", "zip", "column", "ambiguous", "wrapped"],
)
def test_a_file_that_cannot_be_read_says_why(files, data, status, message):
    result = run(*files(data))
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


def test_bad_paths_are_usage_errors_and_spare_the_input(files, tmp_path):
    pipeline, events = files(lines_of(EVENTS))
    assert run(pipeline, tmp_path / "absent").returncode == 2
    assert run(pipeline, events, "--dead-letters", events).returncode == 2
    assert events.read_bytes() == lines_of(EVENTS)


def test_rows_come_while_stdin_is_open_and_a_closed_pipe_ends_quietly(files):
    pipeline, _ = files(b"")
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*COMMAND, pipeline, "-", "--no-sort"], cwd=ROOT, **pipes) as process:
        process.stdin.write(lines_of([*EVENTS, {"ts": 1000, "k": "a"}]))
        process.stdin.flush()
        assert json.loads(process.stdout.readline()) == ROW
        process.stdout.close()
        process.stdin.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


def on_a_terminal(streams, paths):
    ours, theirs = pty.openpty()
    result = run(
        *paths, **dict.fromkeys(streams.split(), theirs), env=os.environ | {"TERM": "xterm"}
    )
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while chunk := terminal.read(4096):
            shown += chunk
    return result, shown.decode()


def test_a_terminal_gets_a_progress_bar(files):
    result, shown = on_a_terminal("stderr", files(lines_of(EVENTS)))
    assert "100%" in shown
    assert parsed(result.stdout) == [ROW]


def test_the_bar_gives_way_to_rows_on_the_same_terminal(files):
    _, shown = on_a_terminal("stdout stderr", files(lines_of(EVENTS)))
    before, _, after = shown.partition('{"k"')
    assert "100%" in before
    assert "\x1b" not in after


def test_rows_on_a_terminal_hold_no_control_codes(files):
    key = '\x1b[2J\x9b\u202e"\n[red]'
    _, shown = on_a_terminal("stdout", files(lines_of([{"ts": 1, "k": key}])))
    assert shown.strip().isprintable()
    assert json.loads(shown)["k"] == key
