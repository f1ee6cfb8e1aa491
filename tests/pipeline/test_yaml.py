"""YAML as people write and save it, and YAML that is meant to do harm."""

import codecs

import pytest

from tests.pipeline.samples import loaded, pipeline_text, problem, problems_in
from worker.base.errors import ConfigError
from worker.pipeline.load import load_pipeline, parse_pipeline


@pytest.mark.parametrize("word", ["on", "no", "5", "010", "1.10", "1e3", "2026-01-01", "True"])
def test_words_that_yaml_would_convert_stay_names(word):
    pipeline = loaded(
        name=word,
        key=f"[{word}]",
        source=f"{{topic: {word}}}",
        windows=f"{{{word}: {{size: 1m}}}}",
        aggregates=f"{{null: {{op: sum, field: {word}}}}}",
        kafka=f"{{sasl.password: {word}}}",
    )
    texts = (pipeline.name, *pipeline.key, *pipeline.source.topics, *pipeline.windows)
    assert {*texts, pipeline.aggregates["null"].field, pipeline.kafka["sasl.password"]} == {word}


def test_anchors_and_merge_keys():
    pipeline = loaded(
        aggregates="""
  p50: &latency {op: quantile, field: ms, q: 0.5}
  p99: {<<: *latency, q: 0.99}
  p90: {q: 0.9, <<: [{field: other}, *latency]}
  again: *latency"""
    )
    assert [(each.field, each.options["q"]) for each in pipeline.aggregates.values()] == [
        ("ms", 0.5),
        ("ms", 0.99),
        ("other", 0.9),
        ("ms", 0.5),
    ]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (b"", "utf-16-le"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
    ],
)
def test_encodings_and_line_ends(tmp_path, mark, encoding, newline):
    text = f"---\n{pipeline_text(key='café')}---\n".replace("\n", newline)
    (tmp_path / "p.yaml").write_bytes(mark + text.encode(encoding))
    assert load_pipeline(tmp_path / "p.yaml").key == ("café",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name: p\nkey: café\n".encode("cp1252"), r"p\.yaml:2: .*Save the file as UTF-8"),
        (b"#" * (2**20 + 1), "limit of 1 MiB"),
        (b"# nothing yet\n", "is empty"),
        (b'{"ts": 1, "page": "/"}\n', "not a pipeline"),
        (None, "No such file"),
    ],
    ids=["cp1252", "huge", "empty", "events", "missing"],
)
def test_files_that_hold_no_pipeline(tmp_path, content, message):
    if content is not None:
        (tmp_path / "p.yaml").write_bytes(content)
    with pytest.raises(ConfigError, match=message):
        load_pipeline(tmp_path / "p.yaml")


@pytest.mark.parametrize(
    ("source", "line", "fix"),
    [
        ("\n\ttopic: in", 2, "indented with a tab"),
        ("\n\xa0\xa0topic: in", 2, "special space"),
        ("\n  topic: in\n  topic: other", 3, '"topic" is already set on line 2'),
        ("{topic: ${TOPIC}}", 1, 'in quotes: "${NAME}"'),
        ("{topic: in, where: a in [1, 2]}", 1, "holds a list in quotes"),
        ("\n  topic: in\n  where: 'x' in path", 3, "around the whole value"),
        ("\n  topic: in\n  where: @x > 1", 3, "starts with a symbol"),
        ("\n  topic: in\n  where: !bot and x", 3, "write not"),
        ("\n  topic: in\n    start: latest", 3, "indentation"),
        ("\n  topic:in\n  start: latest", 2, "space after the colon"),
        ("\n  topic:\xa0in\n  start: latest", 2, "special space"),
        ("{topic: in}\n```", 2, "Markdown"),
        ("{topic: in", 1, "brackets"),
        ("{topic: *other}", 1, "names nothing"),
        ("&loop {topic: *loop}", 1, "names nothing"),
        ("{topic: {{ topic }}}", 1, "template"),
        ("{topic: in, <<: 5}", 1, "takes a mapping"),
        ("{topic: !!python/name:os.system in}", 1, "tags are not supported"),
        ("{topic: \x1b}", 1, "U+001B"),
        ("{topic: in}\n---", 3, "second YAML document"),
    ],
)
def test_a_slip_in_the_yaml_gets_its_line_and_fix(source, line, fix):
    found = problem(source=source)
    assert found.startswith(f"pipeline:{line}: ")
    assert fix in found


def bomb(first, level):
    lines = [f"a0: &a0 {first}", *(f"a{n}: &a{n} " + level(f"*a{n - 1}") for n in range(1, 60))]
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (bomb("[x]", lambda alias: f"[{alias}, {alias}]"), "50,000 values"),
        (bomb("{x: y}", lambda alias: f"{{<<: [{alias}, {alias}]}}"), "50,000 values"),
        (bomb("x" * 400_000, lambda alias: f"[{alias}]"), "1 MiB"),
        (bomb("x", lambda alias: f"[{alias}]"), "limit of 32"),
        ("name: " + "[" * 1_000_000, "limit of 32"),
        ("- " * 500_000, "limit of 32"),
        ("name: [" + "x," * 500_000 + "]", "50,000 values"),
        (pipeline_text(derive="".join(f"\n  d{n}: n" for n in range(1001))), "1,000 entries"),
        (pipeline_text() + "".join(f"x{n}: 1\n" for n in range(20_000)), "after 100 problems"),
    ],
    ids=range(9),
)
def test_limits(text, limit):
    assert limit in problems_in(text)[-1]


def test_messages_hold_no_control_characters():
    odd = r'"a\e[2J\nb"'
    found = problems_in(pipeline_text(name=odd, time=f"{{{odd}: 1}}", derive=f"{{{odd}: {odd}}}"))
    assert len(found) == 3
    assert all(line.isprintable() and r"\x1b" in line for line in found)


def test_variables_fill_any_kind_of_value_and_cannot_change_the_structure(monkeypatch):
    password = "a: {b, [c #d\n'${E}"
    for name, value in {
        "N": "14",
        "EXACT": "true",
        "SIZE": "2",
        "PW": password,
        "NONE": "",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("UNSET", raising=False)
    pipeline = loaded(
        kafka="\n  sasl.password: ${PW}\n  client.id: $x-$${N}\n  sasl.username: ${UNSET:-}",
        windows='{w: {size: "${SIZE}m", every: "${UNSET:-10s}", offset: "${NONE:-1s}"}}',
        aggregates='{u: {op: distinct, field: x, precision: "${N}", exact: "${EXACT}"}}',
    )
    window = pipeline.windows["w"]
    assert pipeline.kafka == {"sasl.password": password, "client.id": "$x-${N}"}
    assert (window.size, window.every, window.offset) == (120_000, 10_000, 1000)
    assert pipeline.aggregates["u"].options == {"precision": 14, "exact": True}


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("${UNSET}", "does not set UNSET. Export it, or write ${UNSET:-default}."),
        ("${UNSET:5s}", "${NAME:-default}"),
        ("${UNSET", "${NAME:-default}"),
        ("${UNSET:-${BARE}}", "${NAME:-default}"),
        ("${BARE}", "5 has no unit. Write 5s, 5ms or 5m. (The value comes from BARE.)"),
    ],
)
def test_wrong_variables(monkeypatch, value, message):
    monkeypatch.delenv("UNSET", raising=False)
    monkeypatch.setenv("BARE", "5")
    assert message in problem(commit_every=value)


def test_a_variable_in_a_comment_is_left_alone():
    assert parse_pipeline("# set ${NO_SUCH_VARIABLE}\n" + pipeline_text()).name == "p"
