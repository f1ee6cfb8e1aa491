"""Each hint is followed to the letter, and must then do the job."""

import json
import re

import pytest
import yaml

from tests.pipeline.samples import loaded, pipeline_text, problem, problems_in
from tests.shaping.jobs import T, column, command, fed, run
from tests.support.workers import twostack
from worker.pipeline.checks.notes import notes

TOTAL = {"total": {"op": "sum", "field": "v"}}


def fields_in(advice):
    return yaml.safe_load(re.search(r"add (fields: \{.*?['\"\w]\})", advice)[1])


def setting_in(advice, name):
    return yaml.safe_load(re.search(rf"{re.escape(name)}: (\"[^\"]*\"|[\w$.]*\w)", advice)[1])


@pytest.mark.parametrize(
    "name", ["price * qty", "max(price, qty) * 2", "l[1]", 'number("6") + 0 * qty']
)
def test_a_name_that_reads_as_an_expression(name):
    events = [{"price": 3, "qty": 2, "l": [0, 6]}]
    (warning,) = run(events, aggregates={"total": {"op": "sum", "field": name}}).warnings
    place = re.search(r"write (\w+) in its place", warning)[1]
    fixed = run(events, aggregates={"total": {"op": "sum", "field": place}}, **fields_in(warning))
    assert (column(fixed, "total"), fixed.warnings) == ([6], [])


def test_validate_and_replay_warn_of_it_and_not_of_an_ordinary_name(tmp_path):
    result = command(tmp_path, [], key=["lower(k)", "user-agent", "@id", "Price (USD)", "$oid"])
    for said in (result.stderr, twostack("validate", tmp_path / "job.yaml").stdout):
        assert re.findall(r'key: "(.*?)" is read as', said) == ["lower(k)"]


def test_a_key_that_is_a_call_with_commas():
    listed = next(notes(loaded(key="[coalesce(a, b)]")))
    for advice in (problem(key="coalesce(a, b)"), listed):
        assert "[coalesce" not in advice
        place = re.search(r"write (\w+) in its place", advice)[1]
        assert column(run([{"b": "x"}], key=place, **fields_in(advice)), place) == ["x"]
    assert "[a, b]" in problem(key="a, b")


@pytest.mark.parametrize("name", ["user-agent", "usr_agent", "http.user-agent"])
def test_an_odd_name_in_an_expression(name):
    events = [{"http": {"user-agent": "x"}} if "." in name else {"user-agent": "x"}]
    (warning,) = run(events, source={"where": f'{name} == "x"'}).warnings
    spelling = re.search(r'write (field\(".*"\))', warning)[1]
    assert column(run(events, source={"where": f'{spelling} == "x"'}), "n") == [1]


@pytest.mark.parametrize(
    ("value", "total"),
    [
        ("B88=", 19.99),
        ("AYag", 1000),
        ({"scale": 1, "value": "Dw=="}, 1.5),
        ("4 Mar 2026 10:00", T),
    ],
    ids=str,
)
def test_a_value_that_is_no_number_yet(value, total):
    events = [{"v": value}]
    (direct,) = run(events, aggregates=TOTAL).warnings
    assert column(run(events, aggregates=TOTAL, **fields_in(direct)), "total") == [total]
    shaping = {"aggregates": {"total": {"op": "sum", "field": "x"}}}
    (computed,) = run(events, fields={"x": "v * 1"}, **shaping).warnings
    fields = fields_in(computed)["fields"] | {"x": "v * 1"}
    assert column(run(events, fields=fields, **shaping), "total") == [total]


def test_a_field_inside_an_array():
    events = [{"o": {"items": [{"v": 1}, {"v": 2}]}}]
    total = {"total": {"op": "sum", "field": "o.items.v"}}
    (warning,) = run(events, aggregates=total).warnings
    explode = {"explode": setting_in(warning, "source.explode")}
    assert column(run(events, aggregates=total, source=explode), "total") == [3]
    assert column(run(events, aggregates=total, **fields_in(warning)), "total") == [1]


def test_a_list_as_a_key_or_a_number():
    events = [{"k": ["a", "b"]}]
    explode = setting_in(run(events).dead_letters[0]["detail"], "source.explode")
    assert column(run(events, source={"explode": explode}), "k") == ["a", "b"]
    events = [{"v": [1, 2]}]
    explode = setting_in(run(events, aggregates=TOTAL).warnings[0], "source.explode")
    assert column(run(events, aggregates=TOTAL, source={"explode": explode}), "total") == [3]


def test_json_inside_a_text():
    events, total = [{"body": '{"v": 4}'}], {"total": {"op": "sum", "field": "body.v"}}
    (warning,) = run(events, aggregates=total).warnings
    assert column(run(events, aggregates=total, **fields_in(warning)), "total") == [4]


def test_a_record_that_is_no_object():
    def detail(record):
        return fed([record])[0].take_dead_letters()[0].detail

    event = {"ts": T, "k": "a"}
    array, twice = json.dumps([event]).encode(), json.dumps(json.dumps(event)).encode()
    assert fed([array], source={"explode": setting_in(detail(array), "source.explode")})[1]
    assert fed([twice], key="event.k", time={"field": "event.ts"}, **fields_in(detail(twice)))[1]
    text = {"format": setting_in(detail(b"%d a" % T), "source.format")}
    assert fed([b"%d a" % T], source=text, fields={"ts": "$value[:13]", "k": "$value[-1]"})[1]


def test_a_file_that_is_one_object(tmp_path):
    data = [{"data": [{"ts": T, "k": "a"}] * 2}]
    advice = command(tmp_path, data).stderr.partition("The file is one object.")[2]
    explode = setting_in(advice, "source.explode")
    fixed = command(
        tmp_path, data, source={"explode": explode}, key="data.k", time={"field": "data.ts"}
    )
    assert column(fixed, "n") == [2]


@pytest.mark.parametrize("key", ["who", "user.id", "user-id", "$key", "$headers.x-id"])
def test_a_missing_key(key):
    record = b'{"ts": %d}' % T
    detail = fed([record], key=key)[0].take_dead_letters()[0].detail
    name = detail.rpartition("key by ")[2] if key.startswith("$") else key
    assert fed([record], key=name, **fields_in(detail))[1][0][name] == "unknown"


def test_a_fact_as_a_name():
    (warning,) = run([{}], aggregates={"x": {"op": "max", "field": "$offset"}}).warnings
    fixed = run([{}], aggregates={"x": {"op": "max", "field": "computed"}}, **fields_in(warning))
    assert column(fixed, "x") == [1]


def test_a_constant_whose_quotes_yaml_took():
    (warning,) = run([{}], fields={"k": "paris"}).warnings
    assert column(run([{}], fields={"k": yaml.safe_load(warning.split()[-1][:-1])}), "k") == [
        "paris"
    ]


def test_an_elements_field_without_its_array():
    (warning,) = run(
        [{"items": [{"p": 1}], "pp": 0}], source={"explode": "items"}, key="p"
    ).warnings
    assert 'The nearest one that appears is "items.p"' in warning


@pytest.mark.parametrize(
    ("fields", "fix"),
    [
        ("{k: concat(a, b)}", "put quotes around it"),
        ("{k: a[0]}", "holds [ ] in quotes"),
        ('\n  k: split(a, " #")', "put quotes around it"),
        ('\n  k: split(a, ": ")', "Put quotes around the whole value"),
    ],
)
def test_an_expression_that_yaml_breaks(fields, fix):
    assert fix in problems_in(pipeline_text(fields=fields))[0]


def test_a_key_that_takes_a_columns_name():
    advice = problem(key="window")
    (name,) = fields_in(advice)["fields"]
    assert column(run([{"window": "left"}], key=name, **fields_in(advice)), name) == ["left"]


@pytest.mark.parametrize(
    ("value", "what", "start"),
    [
        (46085.4166666667, "spreadsheet", T),
        (20516, "days", T - 36_000_000),
        (20260304, "YYYYMMDD", T - 36_000_000),
        (202603041000, "YYYYMMDDhhmm", T),
        ("20260304100000", "YYYYMMDDhhmmss", T),
        (20260304100000123, "YYYYMMDDhhmmssfff", T),
        (639082152000000000, ".NET ticks", T),
        (134170920000000000, "Windows", T),
    ],
)
def test_a_number_that_is_another_kind_of_time(value, what, start):
    events = [{"ts": value}] * 3
    (warning,) = run(events).warnings
    assert what in warning
    if "time.format" in warning:
        fixed = run(events, time={"format": setting_in(warning, "time.format")})
    else:
        fixed = run(events, time={"field": setting_in(warning, "time.field")}, **fields_in(warning))
    assert (column(fixed, "window_start"), fixed.warnings) == ([start], [])


def test_a_time_that_really_is_old():
    (warning,) = run([{"ts": 500_000_040}]).warnings
    fixed = run([{"ts": 500_000_040}], time={"unit": setting_in(warning, "time.unit")})
    assert ("1985" in warning, column(fixed, "window_start"), fixed.warnings) == (
        True,
        [500_000_040_000],
        [],
    )
    assert not run([{"ts": "1985-11-05T00:00:00Z"}]).warnings


def test_a_quoted_number_in_a_comparison():
    note = next(notes(loaded(source="{topic: in, where: 'v < \"20\"'}")))
    fixed = re.search(r"write (.*)\.$", note)[1]
    events = [{"v": "100"}, {"v": "3"}, {"v": "4"}]
    assert column(run(events, source={"where": 'v < "20"'}), "n") == [1]
    assert column(run(events, source={"where": f"v < {fixed}"}), "n") == [2]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            {"x": "s[9]"},
            "fields.x is null for all of the first 3 events. It read values like s = 'a-b'.",
        ),
        ({"y": "s[9]", "x": "y + 1"}, "fields.y is null"),
        (
            {"x": 'coalesce(extract(s, "[0-9]+"), 0)'},
            "extract gave null for all of the first 3 events. It looked in 'a-b'",
        ),
        (
            {"x": 'coalesce(lookup("t", s).tier, 0)'},
            "It looked for 'a-b', and the table has keys like 'A-B'",
        ),
        ({"x": 'coalesce(lookup("t", upper(s)).teir, 0)'}, "nothing was at .teir"),
        ({"x": 'lookup("t", ss).tier'}, 'the field "ss" is in none'),
        ({"p": "o", "x": "p.nmae"}, 'The nearest one that appears is "name"'),
        ({"x": "y", "y": "1"}, "move it above"),
        ({"x": "$headers.tenant"}, 'the header "tenant" is in none'),
    ],
    ids=str,
)
def test_what_is_null_for_every_event_draws_one_warning(fields, words):
    result = run(
        [{"s": "a-b", "o": {"name": 1}}] * 3,
        {"t": {"A-B": {"tier": 1}}},
        tables={"t": {"topic": "t"}},
        fields=fields,
        aggregates={"last": {"op": "last", "field": "x"}},
    )
    (warning,) = result.warnings
    assert words in warning


def test_a_table_whose_keys_are_records_is_told_of_its_key():
    result = run(
        [{"id": 7}],
        {"t": {'{"id":7}': {"tier": 1}}},
        tables={"t": {"topic": "t"}},
        fields={"k": 'coalesce(lookup("t", id).tier, 0)'},
    )
    (warning,) = result.warnings
    assert "name it in the table's key" in warning


def test_one_value_is_enough_for_silence_and_a_long_stream_is_warned_early():
    shaping = {"fields": {"v": 'extract(s, "[0-9]+")'}, "aggregates": TOTAL}
    assert not run([{"s": "x"}] * 900 + [{"s": "1"}] + [{"s": "x"}] * 2000, **shaping).warnings
    (warning,) = run([{"s": "x"}] * 2000 + [{"s": "1"}], **shaping).warnings
    assert "first 1,000 events" in warning


def test_an_array_that_no_record_has():
    (warning,) = run([{"items": [{"v": 1}]}], source={"explode": "itms"}).warnings
    assert 'The nearest one that appears is "items"' in warning


def test_a_wide_header_that_lacks_a_column_is_listed_whole(tmp_path):
    names = ["ts", *(f"c{at}" for at in range(40))]
    result = command(tmp_path, f"{','.join(names)}\n{T}{',1' * 40}\n", name="wide.csv")
    assert f"only {', '.join(map(repr, names))}. " in result.stderr
