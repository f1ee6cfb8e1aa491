"""Computed fields, the facts of a record, and times that serve as values."""

import json

import pytest

from tests.engine.harness import local, plan_of
from tests.pipeline.samples import problem
from tests.shaping.jobs import T, column, command, fed, job, reasons, run
from tests.support.oracle import Event
from worker import Min, replay
from worker.base.errors import StateError
from worker.engine.records import Record


def last_of(*names):
    return {name: {"op": "last", "field": name} for name in names}


def test_a_field_sees_the_event_and_those_above_it():
    fields = {"early": "v + 1", "v": "v * 10", "late": "v + 1", "o": "user", "user.id": "o.id + 1"}
    aggregates = last_of("early", "v", "late", "o.id", "user.id", "user.age")
    result = run([{"v": 2, "user": {"id": 7, "age": 30}}], fields=fields, aggregates=aggregates)
    assert column(result, *aggregates) == [(3, 20, 21, 7, 8, 30)]
    assert not result.warnings


def test_a_thousand_fields_can_each_build_on_the_last():
    fields = {f"f{n}": f"f{n - 1} + f{n - 1} - f{n - 1} + 1" for n in range(1, 1001)}
    assert column(run([{"f0": 0}], fields=fields, aggregates=last_of("f1000")), "f1000") == [1000]


def test_fields_serve_as_key_time_and_in_conditions():
    events = [
        {"who": "A", "s": 0},
        {"who": "a", "s": 5},
        {"who": "B", "s": 6},
        {"who": "a", "s": 61},
    ]
    result = run(
        events,
        source={"where": 'k != "b"'},
        fields={"k": "lower(who)", "ts": "ts + 1000 * s", "is_late": "$time % 60000 > 2000"},
        aggregates={"n": {"op": "count"}, "slow": {"op": "count", "where": "is_late"}},
    )
    assert column(result, "window_start", "k", "n", "slow") == [
        (T, "a", 2, 1),
        (T + 60_000, "a", 1, 0),
    ]


def test_a_dropped_event_is_no_dead_letter_and_its_computed_time_still_counts():
    huge = "x" * 9_000_000
    events = [
        {"at": T + 600_000, "skip": True},
        {"at": "soon", "skip": True, "pad": huge},
        {"at": T},
    ]
    fields = {"ts": "at if pad is None else concat(pad, pad)", "k": "concat(pad, pad) or k"}
    result = run(events, source={"where": "not skip"}, fields=fields)
    assert [(each["index"], each["reason"]) for each in result.dead_letters] == [(2, "late")]


def test_the_facts_of_a_record():
    names = ["key", "topic", "partition", "offset", "timestamp", "time", "value", "headers"]
    fields = {f"the_{name}": f"${name}" for name in names}
    fields |= {"odd": '$headers["x-id"]', "own": 'field("$time")', "inner": "$value.v"}
    value = {"ts": T // 1000, "v": 1, "$time": "mine", "$offset": "kept"}
    headers = [("tenant", b"old"), ("x-id", b"\xff"), ("tenant", b"acme"), ("none", None)]
    record = Record(json.dumps(value).encode(), b"k1", T + 5, 41, headers)
    aggregates = last_of(*fields, "$offset", "$headers.tenant") | {
        "by_key": last_of("$key")["$key"]
    }
    del aggregates["$headers.tenant"]
    _, [row] = fed(
        [record], ("in", 3), fields=fields, key=["$headers.tenant", "$key"], aggregates=aggregates
    )
    every_header = {"tenant": "acme", "x-id": "0xff", "none": None}
    assert [row[f"the_{name}"] for name in names] == [
        "k1",
        "in",
        3,
        41,
        T + 5,
        T,
        value,
        every_header,
    ]
    assert [row[name] for name in ("odd", "own", "inner", "$offset")] == ["0xff", "mine", 1, "kept"]
    assert (row["$headers.tenant"], row["key"], row["by_key"]) == ("acme", "k1", "k1")


def test_time_is_the_records_timestamp_without_a_field_and_null_if_there_is_none():
    shaping = {"fields": {"t": "$time"}, "aggregates": last_of("t"), "time": {"field": None}}
    assert fed([Record(b'{"k": 1}', timestamp=1234)], **shaping)[1][0]["t"] == 1234
    result = run([{"ts": "soon"}, {}], source={"where": "$time is not None"})
    assert (column(result, "n"), reasons(result)) == ([1], [])


def test_a_time_in_a_header():
    record = Record(b'{"k": 1}', headers=[("ce_time", b"2026-03-04T10:00:05Z")])
    assert fed([record], time={"field": "$headers.ce_time"})[1][0]["window_start"] == T


def test_text_records_have_only_facts():
    lines = [b"a 1\r\n", b"\xef\xbb\xbfa 2", b"a 4 \xff", b"  ", None, b"null"]
    task, rows = fed(
        [Record(line, timestamp=T) for line in lines],
        source={"format": "text"},
        fields={"k": "$value[0]", "v": 'split($value, " ")[1]'},
        time={"field": None},
        aggregates={"total": {"op": "sum", "field": "v"}},
    )
    assert [(row["k"], row["total"]) for row in rows] == [("a", 7), ("n", 0)]
    assert task.take_counts().skipped == 2


def test_milliseconds_are_not_read_again_in_the_time_fields_unit():
    fields = {"h": "hour($time)", "h2": "hour(ts)", "h3": "hour(millis(ts) + 3600000)"}
    result = run(
        [{"ts": T // 1000}],
        time={"field": "at", "unit": "s", "zone": "Asia/Tokyo"},
        fields={"at": "millis(ts)", **fields},
        aggregates=last_of(*fields),
        derive={"day": "weekday(window_start)", "there": 'hour(window_end, "America/New_York")'},
    )
    assert column(result, "window_start", *fields, "day", "there") == [(T, 19, 19, 20, 3, 5)]


@pytest.mark.parametrize(("zone", "hours"), [("UTC", 0), ("Europe/Paris", 1)])
def test_iso_times_are_numbers_in_aggregates_and_expressions(zone, hours):
    events = [
        {"seen": "2026-03-04 10:00:00", "s": "new"},
        {"seen": "2026-03-04T10:30:00+02:00", "s": "old"},
    ]
    result = run(
        [*events, {"seen": "2026-03-04"}],
        time={"zone": zone},
        fields={"age": "ts - seen"},
        aggregates={
            "newest": {"op": "max", "field": "seen"},
            "state": {"op": "arg_max", "field": "s", "by": "seen"},
            "youngest": {"op": "min", "field": "age"},
        },
    )
    local_ms = hours * 3_600_000
    assert column(result, "newest", "state", "youngest") == [(T - local_ms, "new", local_ms)]
    assert "'2026-03-04' is not a number" in result.warnings[0]
    assert Min().finalize(Min().unit("2026-03-04T10:00:00Z")) == T


def test_stand_ins_for_the_facts_in_a_file(tmp_path):
    events = [{"ts": T, "sent": T + 7, "id": 5, "$headers": {"tenant": "acme"}}]
    shaping = {
        "key": ["$headers.tenant", "id_text"],
        "fields": {"id_text": "$key", "delay": "$timestamp - $time", "line": "$offset"},
        "aggregates": last_of("delay", "line"),
    }
    result = command(tmp_path, events, "--key-field", "id", "--time-field", "sent", **shaping)
    assert column(result, "$headers.tenant", "id_text", "delay", "line") == [("acme", "5", 7, 1)]
    assert "unless --key-field names a stand-in" in command(tmp_path, events, **shaping).stderr


def test_a_csv_cell_keeps_its_spelling_on_its_way_to_a_key_or_a_text_function(tmp_path):
    data = f"TS;Version;Build;Price;Qty\n{T};1.10;2.0;2,5;2\n{T};1.1;2.50;1,5;4\n"
    fields = {"k": 'coalesce(version, "none")', "b": 'concat("b", build)', "v": "price * qty"}
    result = command(tmp_path, data, name="e.csv", fields=fields, aggregates=last_of("b", "v"))
    assert column(result, "k", "b", "v") == [("1.1", "b2.50", 6), ("1.10", "b2.0", 5)]


def test_replay_prints_the_events_that_windows_see(tmp_path):
    items = [{"id": 1, "v": 2}, {"id": 1, "v": 3}, {"id": 2, "v": -1}, {"id": 3, "v": 4, "x": "y"}]
    result = command(
        tmp_path,
        [{"k": "a", "items": items}, {"ts": T // 1000, "k": "a", "items": items}],
        "--events",
        source={
            "explode": "items",
            "where": "items.v > 0",
            "dedupe": {"by": "items.id", "within": "1h"},
        },
        fields={"unread": "items.v * 2", "k": "upper(k)"},
    )
    shared = {"$line": 2, "$time": T, "ts": T // 1000, "k": "A"}
    assert result.rows == [
        shared | {"items": items[n], "unread": 2 * items[n]["v"]} for n in (0, 3)
    ]
    assert "duplicates dropped by source.dedupe: 1" in result.stderr


def test_a_computed_field_is_part_of_the_definition_of_what_reads_it():
    def shaped(name, formula, **more):
        aggregates = {
            "v": {"op": "sum", "field": name},
            "big": {"op": "count", "where": f"{name} > 1"},
        }
        return job(fields={"base": formula, name: "base + 0", **more}, aggregates=aggregates)

    def after(changed):
        runner = local(shaped("x", "v * 2"))
        runner.feed([Event({"ts": T, "k": "a", "v": 1})], 2 * T)
        runner.restart(plan_of(changed))
        runner.task.finish()
        runner.drain()
        row = json.loads(runner.rows[0][1])
        return row["v"], row["big"]

    assert after(shaped("renamed", "(v*2)", unused="1")) == (2, 1)
    assert after(shaped("x", "v * 3")) == (None, None)
    with pytest.raises(StateError, match="key was"):
        after(shaped("x", "v * 2", k="lower(k)"))


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"fields": "{a: $time + 1, b: a}", "time": "{field: b}"}, "is computed from $time"),
        ({"fields": "{$x: 1}"}, "start with $"),
        ({"derive": "{x: $offset}"}, "reads a row"),
        ({"fields": "{x: 'lookup(\"plan\", k)'}", "tables": "{plans: {topic: t}}"}, '"plans"?'),
        ({"tables": "{t: {topic: t, file: f}}"}, "either a topic or a file"),
        ({"tables": "{t: {topic: t, format: text, value: after}}"}, "plain text has none"),
        ({"tables": f"{{t: {{file: {__file__}, key: id, value: after}}}}"}, "is for a topic"),
        ({"tables": "{t: {topic: t, format: avro}}"}, "needs a Schema Registry"),
        ({"tables": "{t: {file: none.csv, key: id}}"}, 'no file "none.csv"'),
        ({"source": "{topic: in, format: text}"}, 'has no field "k"'),
        ({"source": "{topic: in, format: text}", "fields": "{k: b, b: $value}"}, "above"),
        ({"source": "{topic: in, format: text, explode: a}", "key": "[]"}, "holds no array"),
        ({"source": "{topic: in, explode: 'a[*].b[]'}"}, 'Write "a.b"'),
        ({"source": "{topic: in, transform: clean.py}"}, "module:function"),
        ({"source": "{topic: in, transform: 'math:pi'}"}, "is not a function"),
        ({"source": "{topic: in, dedupe: {by: id}}"}, "dedupe.within: is missing"),
        ({"source": "{topic: in, fields: {}}"}, "top level"),
    ],
    ids=str,
)
def test_what_makes_no_sense_is_refused_when_the_file_loads(sections, message):
    assert message in problem(**sections)


def test_events_in_memory_must_suit_the_source():
    with pytest.raises(TypeError, match="must be a str"):
        replay(job(source={"format": "text"}, key=[], fields={"ts": "$value"}), [{"ts": T}])
