"""Records that would blow a worker up. Each runs in a process with capped memory and CPU time."""

import json
import resource
import subprocess
import sys

import pytest
import yaml

from tests.shaping.jobs import T, column, job, run
from worker.base.build import COMPILED

MB = 2**20
GOOD = {"ts": T, "k": "good", "s": "ab", "a": [{"b": [1]}]}


def capped(folder, pipeline, *records, memory=1024 * MB):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CPU, (30 if COMPILED else 90,) * 2)

    (folder / "job.yaml").write_text(yaml.safe_dump(pipeline, sort_keys=False))
    (folder / "events.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    command = [sys.executable, "-m", "worker", "replay", "job.yaml", "events.jsonl"]
    return subprocess.run(command, cwd=folder, preexec_fn=limit, capture_output=True, text=True)


def doubling(function):
    return (
        {"x0": "s"} | {f"x{n}": function.format(f"x{n - 1}") for n in range(1, 13)} | {"x": "x12"}
    )


BOMBS = {
    "nested arrays": (
        "a.b",
        {"x": "a.b"},
        lambda: {"a": [{"b": [0] * 1000}] * 2000},
        "100,000 events",
    ),
    "one long array": (
        "a.b",
        {"x": "a.b"},
        lambda: {"a": {"b": [0] * 5_000_000}},
        "100,000 events",
    ),
    "a large outer text": (
        "a",
        {"x": "upper(s)"},
        lambda: {"s": "x" * MB, "a": [0] * 99_000},
        "64 MiB",
    ),
    "a wide outer object": (
        "a",
        {"x": "len($value)"},
        lambda: {"a": [0] * 99_000, **dict.fromkeys(map(str, range(99_000)), 0)},
        "64 MiB",
    ),
    "concat in every element": (
        "a",
        {"x": 'replace(s, "", s)'},
        lambda: {"s": "x" * 300, "a": [0] * 99_000},
        "64 MiB",
    ),
    "doubling": (None, doubling("concat({0}, {0})"), lambda: {"s": "x" * MB}, "16 MiB"),
    "squaring": (None, {"x": 'replace(s, ".", s)'}, lambda: {"s": "x" * MB}, "16 MiB"),
    "many matches": (None, {"x": 'replace(s, "x*y|x", "")'}, lambda: {"s": "x" * 4 * MB}, "64 MiB"),
    "many pieces": (None, {"x": 'split(s, ",")[0]'}, lambda: {"s": "ab," * 5 * MB}, "64 MiB"),
    "deep JSON": (None, {"x": "parse_json(s)"}, lambda: {"s": "[" * 4 * MB}, "128 levels"),
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_a_record_past_a_limit_is_a_dead_letter_and_work_goes_on(tmp_path, bomb):
    explode, fields, payload, limit = BOMBS[bomb]
    counted = {"n": {"op": "count"}, "xs": {"op": "count", "field": "x"}}
    pipeline = job(source={"explode": explode}, fields=fields, aggregates=counted)
    result = capped(tmp_path, pipeline, {"ts": T, "k": "bomb"} | payload(), GOOD)
    assert result.returncode == 0, result.stderr
    assert '{"k":"good"' in result.stdout
    assert "too_large: 1 " in result.stderr
    assert limit in result.stderr


def test_a_pattern_that_would_backtrack_for_ever_does_not(tmp_path):
    pipeline = job(fields={"k": 'text(matches(s, "^(a+)+$") or extract(s, "(a|aa)*b"))'})
    result = capped(tmp_path, pipeline, {"ts": T, "s": "a" * 8 * MB + "!"}, {"ts": T, "s": "aaa"})
    assert [json.loads(row)["k"] for row in result.stdout.splitlines()] == ["true"]


def test_the_largest_batch_that_is_allowed_counts_whole():
    shaping = {"source": {"explode": "a"}, "fields": {"k": 'concat(k, "-", a % 2)'}}
    assert column(run([{"a": list(range(100_000))}], **shaping), "n") == [50_000, 50_000]


def test_a_row_past_the_limit_gets_a_null_and_a_warning():
    result = run(
        [{"s": "x" * 9 * MB}],
        aggregates={"s": {"op": "last", "field": "s"}},
        derive={"twice": "len(concat(s, s))"},
    )
    assert column(result, "twice") == [None]
    assert "16 MiB" in result.warnings[0]


def test_a_table_that_outgrows_memory_says_so(tmp_path):
    rows = (f"{n},{n}{'x' * 500}\n" for n in range(400_000))
    (tmp_path / "t.csv").write_text("id,v\n" + "".join(rows))
    pipeline = job(tables={"t": {"file": "t.csv", "key": "id"}})
    result = capped(tmp_path, pipeline, GOOD, memory=200 * MB)
    assert result.returncode == 1
    assert 'The table "t" does not fit in memory' in result.stderr
    assert "Traceback" not in result.stderr
