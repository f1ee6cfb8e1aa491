"""A value that is no number, or no time, is counted and named wherever one is needed."""

import json
import re

import pytest

from tests.shaping.jobs import T, column, command, fed, run

TOTAL = {"total": {"op": "sum", "field": "v"}}
PRICES = ["10.00", "$12.50", "#REF!", "N/A", "", None]


def counted(events, **changes):
    records = [json.dumps({"ts": T, "k": "a"} | each).encode() for each in events]
    counts = fed(records, **changes)[0].take_counts()
    return dict(counts.unusable), counts.warnings


@pytest.mark.parametrize(
    ("place", "changes"),
    [
        ("total", {"aggregates": {"total": {"op": "sum", "field": "price"}}}),
        ("fields.v", {"fields": {"v": "qty * price"}, "aggregates": TOTAL}),
        ("fields.v", {"fields": {"v": "price * qty - price / 9"}, "aggregates": TOTAL}),
        ("fields.v", {"fields": {"v": "coalesce(number(price), 0)"}, "aggregates": TOTAL}),
        ("fields.v", {"fields": {"v": "max(qty, round(price, 1))"}, "aggregates": TOTAL}),
        ("source.where", {"source": {"where": "0 < price < 99"}}),
        ("source.where", {"source": {"where": "price > qty"}}),
        ("aggregates.n.where", {"aggregates": {"n": {"op": "count", "where": "-price < 0"}}}),
    ],
)
def test_an_expression_counts_what_a_direct_sum_does(place, changes):
    unusable, (warning,) = counted([{"price": each, "qty": "2"} for each in PRICES], **changes)
    assert unusable == {place: 2}
    assert re.match(rf"{place}: (in price, )?'\$12.50' is not a number", warning)
    assert "price" in warning or place == "total"


@pytest.mark.parametrize(
    ("place", "changes"),
    [("derive.x", {"derive": {"x": "p * 2"}}), ("sink.when", {"sink": {"when": "p > 1"}})],
)
def test_a_row_names_its_column(place, changes):
    events = [{"k": str(at), "price": each} for at, each in enumerate(PRICES)]
    last = {"p": {"op": "last", "field": "price"}}
    unusable, (warning,) = counted(events, aggregates=last, **changes)
    assert unusable == {place: 2} and warning.startswith(f"{place}: in p, '$12.50' is not")


def test_each_bad_field_is_named_and_each_element_counted():
    unusable, warnings = counted(
        [{"items": [{"price": "?", "qty": 1}] * 2 + [{"price": 1, "qty": "x"}]}],
        source={"explode": "items"},
        fields={"w": "items.price * items.qty", "v": "w + 1"},
        aggregates=TOTAL,
    )
    assert unusable == {"fields.w": 3}
    assert [each.split(",")[0] for each in warnings] == [
        "fields.w: in items.price",
        "fields.w: in items.qty",
    ]


@pytest.mark.parametrize(
    "operand",
    ['field("a b")', "l[0]", "coalesce(s, 0)", 'split(s, ",")[-1]', "s[0:1]", "parse_json(j).p"],
)
def test_a_part_is_named_as_it_is_written(operand):
    event = {"a b": "?", "l": ["?"], "s": "?", "j": '{"p": "?"}'}
    _, (warning,) = counted([event], fields={"v": f"1 + {operand}"}, aggregates=TOTAL)
    assert warning.startswith(f"fields.v: in {operand}, '?' is not a number")


@pytest.mark.parametrize(
    "changes",
    [
        {"fields": {"v": "price * 2 if number(price) is not None else 0"}},
        {"fields": {"v": "price * 2"}, "source": {"where": "number(price) is not None"}},
        {"fields": {"v": "price == 10 or price in [1, 2] or price < '5'"}},
        {"fields": {"v": "millis(price) is None"}},
        {
            "fields": {"v": "1", "t": "ts + price"},
            "time": {"field": "t"},
            "source": {"where": "price == 10"},
        },
    ],
)
def test_values_that_are_expected_can_be_left_out_quietly(changes):
    assert counted([{"price": each} for each in PRICES], aggregates=TOTAL, **changes) == ({}, [])


@pytest.mark.parametrize("expression", ["floor(x)", "round(x)", "x > 1", "1 > x"])
@pytest.mark.parametrize("nan", [float("nan"), "NaN"])
def test_a_nan_that_would_vanish(expression, nan):
    events = [{"x": 1.5}, {"x": nan}]
    unusable, (warning,) = counted(events, fields={"v": expression}, aggregates=TOTAL)
    assert unusable == {"fields.v": 1} and warning.startswith("fields.v: in x, ")


@pytest.mark.parametrize("nan", [float("nan"), "NaN"])
@pytest.mark.parametrize("op", [{"op": "sum"}, {"op": "max"}, {"op": "quantile", "q": 0.5}])
def test_a_nan_that_makes_a_column_null_and_its_cure(op, nan):
    events = [{"price": each} for each in (2, nan, nan)]
    changes = {"aggregates": {"x": op | {"field": "price"}}, "derive": {"y": "x * 2"}}
    unusable, (warning,) = counted(events, **changes)
    assert unusable == {"x": 2} and column(run(events, **changes), "x", "y") == [(None, None)]
    assert warning.startswith('x: "price" is NaN') and "nan: skip" in warning
    changes["aggregates"]["x"]["nan"] = "skip"
    assert counted(events, **changes) == ({}, [])
    assert column(run(events, **changes), "x") == [pytest.approx(2, 0.02)]


@pytest.mark.parametrize(
    ("values", "changes", "words"),
    [
        (["inf"], {}, 'total is written as null where it is infinite. Look in "v"'),
        (["inf", "-inf"], {"derive": {"y": "total + 1"}}, "total is written as null where it is N"),
        ([1e308, 1e308], {}, "total is written as null"),
        ([1e308], {"derive": {"y": "total * 10"}}, "y is written as null"),
        ([float("nan")], {"aggregates": {"total": {"op": "last", "field": "v"}}}, 'Look in "v"'),
    ],
)
def test_any_other_column_that_json_cannot_hold(values, changes, words):
    events = [{"k": key, "v": each} for key in "ab" for each in values]
    (warning,) = counted(events, **{"aggregates": TOTAL} | changes)[1]
    assert words in warning


def test_a_computed_nan_is_traced_to_the_events_fields():
    fields = {"net": "price - 1", "v": "net * qty"}
    (warning,) = counted([{"price": "NaN", "qty": 2}], fields=fields, aggregates=TOTAL)[1]
    assert warning.startswith('total: "v" (made from "price", "qty") is NaN')


def test_the_summary_of_a_replay_has_the_count(tmp_path):
    data = f"ts,k,price\n{T},a,2\n{T},a,#REF!\n"
    result = command(tmp_path, data, name="a.csv", fields={"v": "price * 2"}, aggregates=TOTAL)
    assert column(result, "total") == [4]
    assert "unusable values in fields.v: 1" in result.stderr


def last_of(expression, values, **changes):
    events = [{"k": str(at), "shipped": each} for at, each in enumerate(values)]
    last = {"v": {"op": "last", "field": "v"}}
    result = run(events, fields={"v": expression}, aggregates=last, **changes)
    return [value for _, value in column(result, "k", "v")], result.warnings


@pytest.mark.parametrize(
    ("value", "what", "time"),
    [
        (46085.4166666667, "spreadsheet", T),
        ("46085", "spreadsheet", T - 36_000_000),
        (20516, "days since 1970", T - 36_000_000),
        (20260304, "YYYYMMDD", T - 36_000_000),
        (639082152000000000, ".NET ticks", T),
    ],
)
def test_another_kind_of_time_is_unusable_and_the_fix_reads_it(value, what, time):
    for call in ("millis", "hour", "weekday"):
        values, (warning,) = last_of(f"{call}(shipped)", [value])
        assert values == [None] and what in warning and "in shipped" in warning
    fix = re.search(r"write (.*) for its", warning)[1]
    assert last_of(f"millis({fix})", [value]) == ([time], [])


def test_what_is_no_time_is_reported_under_its_own_name():
    values, (warning,) = last_of("millis(shipped)", ["03/04/2026", "N/A", "2026-03-04T10:00Z"])
    assert values == [None, None, T]
    assert warning.startswith("fields.v: in shipped, the value is '03/04/2026', which may have")


def test_an_old_time_is_a_time():
    values = [500_000_040, -300_000_000_000, 0, "1970-01-01T12:48:05Z"]
    times = [500_000_040_000, -300_000_000_000, 0, 46_085_000]
    assert last_of("millis(shipped)", values) == (times, [])


@pytest.mark.parametrize(("value", "words"), [(46085, "spreadsheet"), (T // 1000, "looks like s")])
def test_a_stated_unit_is_obeyed_with_a_warning(value, words):
    values, (warning,) = last_of("millis(shipped)", [value], time={"unit": "ms"})
    assert values == [value] and words in warning
