import ast
import json
import random
import re
from contextlib import suppress

import pytest

from tests.pipeline import plain_expressions as plain
from tests.pipeline.samples import loaded
from tests.support.seeds import seeds
from worker.base.errors import Rejected
from worker.base.hints import suggest
from worker.events.shaping.shape import new_scope
from worker.expressions import Expression, terms
from worker.expressions.binding import Binder, by_position
from worker.expressions.functions import FUNCTIONS

PIPELINE = loaded()


def bound(expression, names):
    scope = new_scope(PIPELINE, {"t": {"7": {"a": 1}, "true": 2}})
    positions = {name: at for at, name in enumerate(names)}
    return Binder(scope, "fields.x", by_position(positions)).bind(expression.tree)


def run(text, **event):
    expression = Expression(text)
    return bound(expression, expression.fields).evaluate(
        [event.get(name) for name in expression.fields]
    )


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions_agree_with_a_plain_interpreter(seed):
    rng = random.Random(seed)
    for _ in range(600):
        text = plain.random_expression(rng, rng.randint(1, 4))
        tree = ast.parse(text, mode="eval").body
        term = bound(Expression(text), plain.FIELDS)
        for _ in range(12):
            values = rng.choices(plain.VALUES, k=len(plain.FIELDS))
            expected = plain.evaluate(tree, dict(zip(plain.FIELDS, values, strict=True)))
            assert repr(term.evaluate(values)) == repr(expected), (text, values)
            assert terms.Not(term).evaluate(values) is not plain.is_true(expected), (text, values)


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
        ("bid > ask", {"bid": "100.01", "ask": "99.99"}, True),
        ("a < b", {"a": "10", "b": "9x"}, True),
        ("a == b", {"a": "1.0", "b": "1"}, False),
        ("zip < '5'", {"zip": "10"}, True),
        ("a < b", {"a": "2026-03-04T11:00:00+02:00", "b": "2026-03-04T10:00:00Z"}, True),
        ("a - '2026-03-04T10:00:00Z'", {"a": "2026-03-04 10:00:01.5"}, 1500),
        ("a + 0", {"a": "2026-03-04"}, None),
        ("startswith(status, 5)", {"status": 503.0}, True),
        ("concat(a, '$', 2.50, true)", {"a": 7.0}, "7$2.5true"),
        ("bids[0][1]", {"bids": [["9.5", 3]]}, 3),
        ("tags['a b'].c.d", {"tags": {"a b": {"c": {"d": 1}}}}, 1),
        ("zip[:2]", {"zip": 75001}, "75"),
        ("doc.$oid", {"doc.$oid": 1}, 1),
        ("extract(s, 'b(x)?')", {"s": "abc"}, None),
        ("replace(s, r'(\\w)@(\\w)', r'\\2\\\\\\1')", {"s": "a@b"}, "b\\a"),
        ("replace(s, '(a)', w)", {"s": "ab", "w": "\\1"}, "\\1b"),
        ("parse_json(s).a[-1]", {"s": '{"a": [1, "\\ud800"]}'}, "\ufffdd800"),
        ("parse_json(s)", {"s": "{'a': 1}"}, None),
        ("find(l, 'k.id', 7).v", {"l": [3, {"k": {"id": "7"}, "v": 1}, {"k.id": 7, "v": 2}]}, 1),
        ("find(l, 'k', missing)", {"l": [{"v": 1}]}, None),
        ("decimal(s, 2)", {"s": "+DE="}, -19.99),
        ("decimal(s, -2)", {"s": "AQ=="}, 100),
        ("decimal(s, 2)", {"s": "19.99"}, 19.99),
        ("lookup('t', id).a + lookup('t', true)", {"id": 7.0}, 3),
        ("millis(x)", {"x": "4 Mar 2026 10:00"}, 1772618400000),
        ("hour(x, zone)", {"x": "2026-07-01T23:30:00Z", "zone": "Europe/Paris"}, 1),
        ("hour(x, zone)", {"x": 0, "zone": "../../etc/passwd"}, None),
        ("weekday(x, 'Asia/Tokyo')", {"x": "2026-03-07T15:00:00Z"}, 7),
        ("hour(x, 'Asia/Tokyo')", {"x": "9999-12-31T23:00:00Z"}, None),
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
        ("x[::2]", "no step"),
        ("x[1, 2]", "only follow in"),
        ("items.0.sku", "items[0].sku"),
        ("items[*].sku", "source.explode"),
        ("$kye", "Did you mean $key"),
        ("$oid", 'field("$oid")'),
        ("$key.id", "parse_json($key).id"),
        ("$headers.x-tenant", '$headers["x-tenant"]'),
        ("$headers.from", '$headers["from"]'),
        ("a + '-' + b", "concat(a, b)"),
        ("trim(x)", 'Did you mean "strip"'),
        ("matches(x, y)", "pattern in quotes"),
        ("matches(x, '(')", "not a pattern"),
        ("matches(x, 'a(?=b)')", "linear time"),
        ("matches(x, '\\ba')", "Write r before"),
        ("replace(x, 'a', r'\\1')", "no group 1"),
        ("lookup(t, x)", "name in quotes"),
        ("hour(x, 'Paris')", "Europe/Paris"),
        ("x like 'a%'", "matches(x"),
        ("[x, x]", "only follow in"),
        ("x in [1] == y", "only follow in"),
        ("'a' * 9", "needs numbers"),
        ("x ? 1 : 2", "a if test else b"),
        ("1 if x", "else"),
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
        "x" + "[0]" * 20_000,
        "x if x else " * 5_000 + "x",
        "0x" + "f" * 60_000,
        "(1 < " * 50 + "x" + " < 2)" * 50,
    ],
    ids=lambda text: text[:8],
)
def test_huge_expressions_are_refused(text):
    with pytest.raises(ValueError, match=r"deeper|longer|too |middle"):
        Expression(text)


PIECES = [
    *"()[]:,.$'\"\\#-+*%<= \n\0",
    "'" * 3,
    " if ",
    " else ",
    " in ",
    "é",
    "\ud800",
    "1e9",
    "r'",
    "x",
]
PIECES += ["$key", "$headers", "$value", ".0", "(x, 'a')", "[-1]", "[:2]", "'(a'", "'Mars'", "None"]
PIECES += [f"{name}(" for name in FUNCTIONS]


@pytest.mark.parametrize("seed", seeds(4))
def test_damaged_expressions_are_refused_in_words_or_run_without_failing(seed):
    rng, accepted = random.Random(seed), 0
    for _ in range(2500):
        text = plain.random_expression(rng, rng.randint(1, 3))
        for _ in range(rng.randint(1, 2)):
            at = rng.randint(0, len(text))
            text = text[:at] + rng.choice(PIECES) + text[at + rng.randint(0, 2) :]
        if rng.random() < 0.3:
            name, function = rng.choice(list(FUNCTIONS.items()))
            arguments = rng.choices([text, "a", "b", "'t'", "2", "'UTC'"], k=function.fewest)
            text = f"{name}({', '.join(arguments)})"
        try:
            expression = Expression(text)
        except ValueError as error:
            assert type(error) is ValueError and str(error).isprintable(), text
            continue
        if set(expression.tables) <= {"t"}:
            names = [name for _, name in expression.leaves]
            term, accepted = bound(expression, names), accepted + 1
            for _ in range(5):
                with suppress(Rejected):
                    json.dumps(term.evaluate(rng.choices(plain.VALUES, k=len(names))))
    assert accepted > 100


def test_an_unknown_function_gets_the_whole_list():
    with pytest.raises(ValueError) as refusal:
        Expression("zzzz(x)")
    assert str(refusal.value).partition("Use one of ")[2] == ", ".join([*FUNCTIONS, "field."])


def test_a_list_that_is_cut_says_so():
    assert suggest("zzzz", map(str, range(1100))).endswith(", 98, 99 and 1,000 more.")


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
