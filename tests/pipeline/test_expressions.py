import ast
import random
import re

import pytest

from tests.pipeline import plain_expressions as plain
from worker.pipeline.expressions import Expression


def run(text, condition=False, **event):
    expression = Expression(text, condition=condition)
    positions = {name: index for index, name in enumerate(expression.fields)}
    return expression.bind(positions)([event.get(name) for name in expression.fields])


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions_agree_with_a_plain_interpreter(seed):
    rng = random.Random(seed)
    positions = {name: index for index, name in enumerate(plain.FIELDS)}
    for _ in range(600):
        text = plain.random_expression(rng, rng.randint(1, 4))
        tree = ast.parse(text, mode="eval").body
        value = Expression(text).bind(positions)
        test = Expression(text, condition=True).bind(positions)
        for _ in range(12):
            values = rng.choices(plain.VALUES, k=len(positions))
            expected = plain.evaluate(tree, dict(zip(plain.FIELDS, values, strict=True)))
            assert repr(value(values)) == repr(expected), (text, values)
            assert test(values) is plain.is_true(expected), (text, values)


@pytest.mark.parametrize(
    ("text", "event", "expected"),
    [
        ("errors / views", {"errors": 1, "views": 4}, 0.25),
        ("errors / views", {"errors": 1, "views": 0}, None),
        ("x + 1", {}, None),
        ("x + 1", {"x": "12.5"}, 13.5),
        ("x + 1", {"x": "N/A"}, None),
        ("x == 1 or x < 1 or x > 1 or x <= 1 or x >= 1", {}, False),
        ("x != 1", {}, True),
        ("x is None and x == null", {}, True),
        ("status >= 500", {"status": "503"}, True),
        ("status >= 500", {"status": "60"}, False),
        ("status == '404'", {"status": 404}, True),
        ("zip == '01234'", {"zip": "1234"}, False),
        ("status in (404, 410)", {"status": "404"}, True),
        ("flagged == true", {"flagged": "TRUE"}, True),
        ("not flagged", {"flagged": "false"}, True),
        ("x or 0", {}, 0),
        ("round(x, 2)", {"x": 1.23456}, 1.23),
        ("field('user-agent') == 'curl'", {"user-agent": "curl"}, True),
        ("\u00b5s + a.\ufb01le", {"\u00b5s": 1, "a.\ufb01le": 2}, 3),
        ("a > 1\n  and a < 3", {"a": 2}, True),
        ("tag == '#1'", {"tag": "#1"}, True),
    ],
)
def test_nulls_text_and_names(text, event, expected):
    assert repr(run(text, **event)) == repr(expected)


@pytest.mark.parametrize(
    ("text", "event"),
    [
        ("x * 1000000000000", {"x": "abc"}),
        ("x * 1000000000000", {"x": [1]}),
        ("x % 1", {"x": "%999999999999d"}),
        ("x + x", {"x": "abc"}),
        ("round(x, -1000000000000)", {"x": 5}),
        ("x * x", {"x": 10**3999}),
        ("x / 3", {"x": 10**3999}),
        ("sqrt(x)", {"x": 10**3999}),
    ],
)
def test_what_would_run_away_in_python_is_null(text, event):
    assert run(text, **event) is None


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("__import__('os')", "not a function"),
        ("eval('1')", "not a function"),
        ("x.__class__", "attributes are not allowed"),
        ("'a'.upper", "only names"),
        ("x.lower()", "Write lower(text)"),
        ("(lambda: 1)()", "not allowed"),
        ("[y for y in x]", "not allowed"),
        ("f'{x}'", "not allowed"),
        ("(y := 1)", "not allowed"),
        ("abs(*x)", "not allowed"),
        ("b'a' == x", "not allowed"),
        ("1 << 99999999", "not allowed"),
        ("9 ** 9", "x * x"),
        ("x[0]", "indexing"),
        ("[x, x]", "only follow in"),
        ("x in [1] == y", "only follow in"),
        ("'a' * 9", "needs numbers"),
        ("1 if x else 2", "coalesce"),
        ("x in (1)", "square brackets"),
        ("x is 1", "=="),
        ("x = 1", "Compare with =="),
        ("x > 1 AND y", "Write and"),
        ("x || y", "Write or"),
        ("x > 5%", "0.05"),
        ("x == \u201ca\u201d", "straight quotes"),
        ("from == 1", 'field("from")'),
        ("user.class == 1", 'field("user.class")'),
        ("@timestamp > 1", 'field("@timestamp")'),
        ("5xx / n", 'field("5xx")'),
        ("field(x)", "one quoted name"),
        ("sqr(x)", 'Did you mean "sqrt"'),
        ("round(x, ndigits=1)", "round(x, digits)"),
        ("x > 1 # big\n and y", "comment"),
        ("# big\n x > 1", "comment"),
        ("x == '\\ud800'", "Unicode"),
        ("1e999", "too large"),
        (" ", "empty"),
    ],
)
def test_the_rest_of_python_is_refused_with_a_fix(text, fix):
    with pytest.raises(ValueError, match=re.escape(fix)):
        Expression(text)


@pytest.mark.parametrize(
    "text",
    [
        "x" + "+x" * 30_000,
        "-" * 60_000 + "x",
        "(" * 30_000 + "x" + ")" * 30_000,
        "x" + ".x" * 30_000,
        "x or " * 20_000 + "x",
        "0x" + "f" * 60_000,
        "(1 < " * 50 + "x" + " < 2)" * 50,
    ],
    ids=lambda text: text[:8],
)
def test_huge_expressions_are_refused(text):
    with pytest.raises(ValueError, match=r"deeper|longer|too |middle"):
        Expression(text)


def test_the_canonical_form_ignores_spelling_and_never_changes():
    one = Expression('user.id is not None and (status in (500,-1.5) or not lower(m)=="get")')
    other = Expression(
        "(field('user.id') != null) and (status in [0x1f4, -1.50] or not (lower(m) == 'get'))"
    )
    assert one.fields == ("user.id", "status", "m")
    assert one == other != Expression("status")
    assert one.canonical == (
        '["and",["!=",["field","user.id"],["value",null]],["or",["in",["field","status"],'
        '["list",500,-1.5]],["not",["==",["lower",["field","m"]],["value","get"]]]]]'
    )
