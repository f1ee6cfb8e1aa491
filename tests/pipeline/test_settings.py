"""What each key of a pipeline means, and what is said when it is wrong."""

import pytest

from tests.pipeline.samples import loaded, pipeline_text, problem, problems_in
from worker.expressions import Expression
from worker.pipeline.load import parse_pipeline
from worker.pipeline.model import Aggregate, Export, Sink, Source, Time, Window


def test_defaults():
    pipeline = loaded(aggregates="{u: {op: distinct, field: user.id}}")
    assert pipeline.source == Source(("in",), "json", "earliest", None, False)
    assert pipeline.time == Time(
        None, "auto", "UTC", None, 5_000, 120_000, 10_000, "keep", 3_600_000
    )
    assert pipeline.sink == Sink("out", "json", None, None, "all", "nothing")
    assert pipeline.aggregates["u"].options == {"precision": 12, "exact": False}
    assert (pipeline.commit_every, pipeline.export, pipeline.regroups) == (100, None, True)


def test_every_setting_reaches_the_model():
    pipeline = loaded(
        schema_registry="{url: 'http://r:1', max.retries: 2, bearer.auth.token: t}",
        source="{topic: [a, b], format: avro, start: latest, where: x, partitioned_by_key: yes}",
        key="[$key, user.id]",
        time="{field: t, unit: us, zone: Asia/Tokyo, format: '%d.%m.%Y', grace: 0, idle: never,"
        " late: clamp, max_ahead: 1d}",
        aggregates="{a: {op: arg_max, field: f, by: g, where: y, over: 20s, nan: skip}}",
        derive="{d: a + 1, e: d * 2}",
        sink="{topic: o, format: avro, key: [key, window], when: e, emit: changes, on_empty: row}",
        commit_every="1 second",
        export="{columns: e, max_series: 5_000}",
    )
    x, y, e = map(Expression, "xye")
    assert pipeline.source == Source(("a", "b"), "avro", "latest", x, True)
    assert pipeline.time == Time(
        "t", "us", "Asia/Tokyo", "%d.%m.%Y", 0, None, 10_000, "clamp", 86_400_000
    )
    assert pipeline.aggregates == {"a": Aggregate("arg_max", {}, "f", "g", y, 20_000, "skip")}
    assert pipeline.sink == Sink("o", "avro", ("key", "window"), e, "changes", "row")
    assert (pipeline.commit_every, pipeline.export) == (1000, Export(("e",), 5000))
    assert pipeline.schema_registry == {
        "url": "http://r:1",
        "max.retries": 2,
        "bearer.auth.token": "t",
    }
    assert " ".join(pipeline.columns) == "key user.id window window_start window_end a d e"


@pytest.mark.parametrize(
    ("text", "window"),
    [
        ("{size: 1s}", Window("tumbling", 1000, 1000)),
        ("{size: 1s, every: 1s, cumulative: false}", Window("tumbling", 1000, 1000)),
        ("{size: 4s, every: 1s, offset: -1s}", Window("hopping", 4000, 1000, 3000)),
        ("{size: 4s, every: 1s, cumulative: true}", Window("cumulative", 4000, 1000)),
        ("{size: 1000s, every: 1ms}", Window("hopping", 1_000_000, 1)),
        (
            "{size: 1s, every: event, max_events: 5, algorithm: daba}",
            Window("event", 1000, 0, 0, 5, "daba"),
        ),
        ("{gap: 1s}", Window("session", 1000)),
    ],
)
def test_window_kinds(text, window):
    assert loaded(windows=f"{{w: {text}}}").windows == {"w": window}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{size: 1h, every: 7m}", ".size: 1h is not a multiple of every (7m). Use 56m or 1h3m."),
        ("{size: 60}", "60 has no unit. Write 60s"),
        ("{size: 0s}", "at least 1ms"),
        ("{size: 1m, every: 1h}", "swapped"),
        ("{size: 1000001ms, every: 1ms}", "the limit is 1,000,000. Use 10ms"),
        ("{size: 1m, slide: 10s}", 'Did you mean "every"?'),
        ("{size: 1m, every: events}", 'Did you mean "event"?'),
        ("{size:1m}", 'a colon and a space after "size"'),
        ("1m", "{size: 1m, every: 10s}"),
        ("{}", "needs a size"),
        ("{gap: 1m, size: 1h}", "Remove size"),
        ("{size: 1d, cumulative: true}", "needs every"),
        ("{size: 1d, max_events: 5}", "needs every: event"),
        ("{size: 1d, algorithm: daba}", "needs every: event"),
        ("{size: 1d, every: event, offset: 1h}", "Remove offset"),
        ("{size: 1d, every: event, max_events: 1.5}", "whole number"),
    ],
)
def test_a_wrong_window_gets_its_fix(text, message):
    assert message in problem(windows=f"{{w: {text}}}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{op: avg, field: x}", '.op: unknown "avg". Did you mean "mean"?'),
        ("{op: quantle, field: x, q: 0.5}", 'Did you mean "quantile"?'),
        ("{op: p99, field: x}", "Write op: quantile, q: 0.99."),
        ("{op: p999, field: x}", "q: 0.999."),
        ("{op: quantile, field: x, q: 99}", "Write 0.99."),
        ("{op: quantile, field: x, q: p99.9}", "Write 0.999."),
        ("{op: quantile, field: x, q: 95%}", "Write 0.95."),
        ("{op: quantile, field: x, q: .nan}", "from 0 to 1"),
        ("{op: quantile, field: x, q: 0,99}", "a comma ends it"),
        ("{op: quantile, field: x}", ".q: is missing"),
        ("{op: distinct, field: x, precision: 19}", "from 4 to 18"),
        ("{op: sum}", ".field: is missing"),
        ("{op: sum, field: x, k: 3}", "It is for top_k, last_k and largest_k."),
        ("{op: arg_min, field: x}", ".by: is missing"),
        ("{field: x}", ".op: is missing"),
        ("count", "Write {op: count}."),
        ("{op: count, where: a = 1}", "Compare with =="),
        ("{op: count, where: m == 'GET' or 'PUT'}", '"PUT" is compared with no field'),
        ('{op: count, where: \'"user-agent" == "curl"\'}', "write field("),
        ("{op: count, where: '\"a > 1\"'}", "Remove its quotes"),
        ("{op: count, over: 2m}", 'longer than window "w". Use at most 1m.'),
        ("{op: count, over: 15s}", "Use 10s or 20s."),
        ("{op: mine.py, field: x}", "module:name"),
        ("{op: 'no_such_module:Thing', field: x}", "can't import"),
    ],
)
def test_a_wrong_aggregate_gets_its_fix(text, message):
    found = problem(aggregates=f"{{a: {text}}}")
    assert found.startswith("pipeline:1: aggregates.a")
    assert message in found


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"name": "page stats"}, 'Try "page-stats"'),
        ({"name": "n" * 237}, "longer than 236"),
        ({"source": "{topic: '..'}"}, "not a topic"),
        ({"source": "{topic: ^in.*}"}, "pattern"),
        ({"source": "{topic: []}"}, "is empty"),
        ({"source": "{topic: [a, a]}"}, "twice"),
        ({"source": "{topic: p.dead-letters}"}, "internal topics"),
        ({"source": "{topic: in, format: protobuf}"}, "schema_registry: {url"),
        ({"source": "in"}, "{topic: page-views}"),
        ({"sink": "{topic: in}"}, "also a source"),
        ({"sink": "{topic: p.state}"}, "internal topics"),
        ({"sink": "{topic: out, when: nn > 1}"}, 'Did you mean "n"?'),
        ({"sink": "{topic: out, where: n > 1}"}, 'Did you mean "when"?'),
        ({"sink": "{topic: out, key: [windows]}"}, 'Did you mean "window"?'),
        ({"key": "a, b"}, "write [a, b]"),
        ({"key": ""}, "$key or []"),
        ({"key": "$.user.id"}, 'Write "user.id"'),
        ({"key": "[$key, key]"}, "already a column of the key"),
        ({"key": "window"}, "already a column of every row"),
        ({"aggregates": "{k: {op: count}}"}, "already a column of the key"),
        ({"aggregates": "{}"}, "is empty"),
        ({"aggregates": "{a: {op: count, over: 1s}}", "windows": "{w: {gap: 1m}}"}, "session"),
        ({"windows": "[{size: 1m}]"}, "not a list"),
        ({"derive": "{n: '1'}"}, "already an aggregate"),
        ({"derive": "{a: b, b: n}"}, "not computed yet"),
        ({"derive": "{a: a + 1}"}, "not computed yet"),
        ({"derive": "{a: p-99}", "aggregates": "{p-99: {op: count}}"}, 'field("p-99")'),
        ({"time": "{grace: }"}, "has no value"),
        ({"time": "{idle: off}"}, '"never"'),
        ({"time": "{unit: millis}"}, '"ms"'),
        ({"time": "{zone: new york}"}, '"America/New_York"'),
        ({"time": "{zone: ../../x}"}, "not a known time zone"),
        ({"time": "{format: yyyy-MM-dd}"}, "not a strptime pattern"),
        ({"time": "{format: '%Y-%M-%d'}"}, "year, month and day"),
        ({"time": "{format: '%Y-%m-%d %I:%M'}"}, "Add %p"),
        ({"time.field": "ts"}, "time: {field: ...}"),
        ({"grace": "5s"}, "Indent it under time."),
        ({"window": "{w: {size: 1m}}", "windows": None}, 'Did you mean "windows"?'),
        ({"name": None}, "name: is missing"),
        ({"export": "{columns: [k]}"}, "not an aggregate"),
        ({"export": "{columns: t}", "aggregates": "{t: {op: top_k, field: x, k: 1}}"}, "a list"),
        ({"schema_registry": "{url: registry:8081}"}, "http://"),
        ({"schema_registry": "{schema.registry.url: 'http://r'}"}, 'Did you mean "url"?'),
        (
            {
                "sink": "{topic: out, format: avro}",
                "key": "[a.b, a_b]",
                "schema_registry": "{url: 'http://r'}",
            },
            "would both be a_b",
        ),
    ],
)
def test_one_slip_gets_one_message_with_its_fix(sections, message):
    found = problem(**sections)
    assert found.startswith("pipeline:1: ")
    assert message in found


def test_all_problems_come_at_once_in_the_order_of_their_lines():
    found = problems_in(
        "name: p\n"
        "sink:\n"
        "  topic: in\n"
        "  when: rate > 1\n"
        "source:\n"
        "  topic:\n"
        "    - in\n"
        "key:\n"
        "  - k\n"
        "  - k\n"
        "windows:\n"
        "  w:\n"
        "    every: 7m\n"
        "    size: 1h\n"
        "aggregates:\n"
        "  a: {op: avg, field: x}\n"
        "  a: {op: count}\n"
        "  b:\n"
        "    op: sum\n"
    )
    assert [line.split(": ")[:2] for line in found] == [
        ["pipeline:3", "sink.topic"],
        ["pipeline:4", "sink.when"],
        ["pipeline:10", "key[1]"],
        ["pipeline:14", "windows.w.size"],
        ["pipeline:16", "aggregates.a.op"],
        ["pipeline:17", "duplicate key"],
        ["pipeline:18", "aggregates.b.field"],
    ]


def test_a_dict_is_read_like_a_file():
    as_dict = {
        "name": "p",
        "source": {"topic": "in", "partitioned_by_key": True},
        "key": (),
        "windows": {5: {"size": "1m"}},
        "aggregates": {"q": {"op": "quantile", "field": "x", "q": 1e-05}},
        "sink": {"topic": "out"},
    }
    assert parse_pipeline(as_dict) == parse_pipeline(
        pipeline_text(
            source="{topic: in, partitioned_by_key: true}",
            key="[]",
            windows="{5: {size: 1m}}",
            aggregates="{q: {op: quantile, field: x, q: 0.00001}}",
        )
    )
    assert problems_in(as_dict | {"commit_every": 5}) == [
        "pipeline: commit_every: 5 has no unit. Write 5s, 5ms or 5m."
    ]
    as_dict["time"] = as_dict
    assert "nesting" in problems_in(as_dict)[0]
