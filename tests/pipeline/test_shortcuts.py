"""Terms that work on words, at the edges of what a word holds."""

import ast
import itertools
import math
import random
from datetime import datetime

import pytest

from tests.pipeline import plain_expressions as plain
from tests.pipeline.samples import loaded
from tests.pipeline.test_expressions import bound
from tests.support.oracle.values import packaged_zone
from worker.base.errors import Rejected
from worker.events.shaping.shape import new_scope
from worker.expressions import Expression
from worker.expressions.binding import Binder, by_position
from worker.expressions.versions import VersionedTable

INTEGERS = [0, 1, 7, 2**31, 2**53, 2**53 + 1, 2**62 - 1, 2**62, 2**63, 2**70]
FLOATS = [0.0, 0.1, 0.5, 1.0, 2.5, 7.0, 1.1 * 100, 2.0**53, 2.0**62, 2.0**70, 1e-300, 1e308]
NUMBERS = [sign * each for each in (*INTEGERS, *FLOATS, math.inf) for sign in (1, -1)]
NUMBERS += [math.nan, None, True, False, "7", "007", "-0", "-0.0", "2.50", "-.5", "7.", ".", "-"]
NUMBERS += ["1.2.3", "7-", "", "0.30000000000000004", *map(str, INTEGERS[4:])]
TEXTS = ["", "a", "Az@[`{", "abcdefgh", "abcdefghi", "bcdefghi", " \t\x1c a b\x1f\r\n", "\x00a\x1b"]
TEXTS += ["é", "Éa ß", " \u00a0a\u2003", "😀a", "a" * 65, "a" * 8192, "a" * 8193, "é" * 4097]
TEXTS += [None, True, 7, -(2**62), 2**63, 7.0, 2.5, ["a", None], {"a": 1}]
LISTED = f"7, 2.5, -0.0, 1e-300, {2**53 + 1}, {2**62}, {2.0**70}"


def check(text, rows):
    tree, term = ast.parse(text, mode="eval").body, bound(Expression(text), ["a", "b"])
    for a, b in rows:
        assert repr(term.evaluate([a, b])) == repr(plain.evaluate(tree, {"a": a, "b": b})), (a, b)


@pytest.mark.parametrize(
    "text",
    [f"a {sign} b" for sign in ("+", "-", "*", "/", "//", "%", "==", "<", ">=")]
    + ["min(a, b)", "max(a, b)"],
)
def test_two_numbers(text):
    check(text, itertools.product(NUMBERS, repeat=2))


@pytest.mark.parametrize(
    "text",
    [f"{name}(a)" for name in ("-", "+", "abs", "sqrt", "log", "floor", "ceil", "round", "number")]
    + [f"a in [{LISTED}]", "a in ['7', 'nan', 'inf', '2.50', None]", "a in [True, 7]"],
)
def test_one_number(text):
    check(text, [(each, None) for each in NUMBERS])


@pytest.mark.parametrize("text", ["a // b", "a % b", "number(a)"])
def test_random_decimals(text):
    rng = random.Random(1)

    def decimal():
        return f"{rng.uniform(-1, 1) * 10 ** rng.randint(-2, 17):.{rng.randint(0, 20)}f}"

    check(text, [(decimal(), rng.choice([decimal(), 0.1, -3])) for _ in range(2000)])


@pytest.mark.parametrize(
    "text",
    ["concat(a, b)", "startswith(a, b)", "endswith(a, b)", "a in b", "a < 'b'"]
    + [f"split(a, b)[{which}]" for which in (0, 1, -1, -3)],
)
def test_two_texts(text):
    check(text, itertools.product(TEXTS, repeat=2))


@pytest.mark.parametrize(
    "text",
    [f"{name}(a)" for name in ("text", "len", "lower", "upper", "strip")]
    + ["split(a, 'aa')[-1]", "split(a, ' ')[-1]", f"a in ['é', 'abcdefghi', '{'a' * 8193}', 7]"],
    ids=lambda text: text[:20],
)
def test_one_text(text):
    check(text, [(each, None) for each in TEXTS * 2])


@pytest.mark.parametrize("text", ["a[b:]", "a[:b]", "a[2:b]", "a[b:-2]"])
def test_slices(text):
    check(text, itertools.product(TEXTS, [0, 1, 8, 9, -1, -9, -10, 2**62 - 1, 1.0, None]))


@pytest.mark.parametrize(
    "text",
    [
        *("-a", "sqrt(a)", "ceil(a * 100)", "round(a, 2)", "round(a + 0.025, 2)", "len(b)"),
        *("concat(b, 'é', 7)", "upper(b)", "strip(b)", "endswith(b, 'x')", "b[1:]", "'x' in b"),
        *("hour(1772618400, 'Asia/Tokyo')", "split(b, '/')[1]"),
    ],
)
def test_ordinary_values_never_reach_the_function(text):
    term = bound(Expression(text), ["a", "b"])
    term.function = None
    assert term.evaluate(["1.10", "/checkout/x"]) is not None


def test_a_rounded_zero_keeps_its_sign():
    term = bound(Expression("round(a, 2)"), ["a"])
    for number in (-0.0, -0.001, -0.005, 0.001):
        assert repr(term.evaluate([number])) == repr(math.copysign(0.0, number))


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Australia/Lord_Howe", "Pacific/Apia"])
def test_the_clock_through_a_year(zone):
    terms = [bound(Expression(f"{name}(a, '{zone}')"), ["a"]) for name in ("hour", "weekday")]
    for second in [*range(0, 200_000, 9000), *range(1_300_000_000, 1_332_000_000, 17_003)]:
        local = datetime.fromtimestamp(second, packaged_zone(zone))
        found = [term.evaluate([local.isoformat()]) for term in terms]
        assert found == [local.hour, local.isoweekday()]


def bound_with(text, tables):
    scope = new_scope(loaded(), tables)
    return scope, Binder(scope, "fields.x", by_position({"a": 0})).bind(Expression(text).tree)


@pytest.mark.parametrize(("text", "cost"), [("concat(a, 10)", 5), ("split(a, '-')[0]", 35)])
def test_the_limit_counts_characters_each_time(text, cost):
    scope, term = bound_with(text, {})
    scope.room = 2 * cost
    assert term.evaluate(["é-😀"]) == term.evaluate(["é-😀"])
    assert scope.room == 0
    with pytest.raises(Rejected, match="limit"):
        term.evaluate(["é-😀"])


def test_a_repeated_key_finds_what_the_table_holds_now():
    table = VersionedTable({})
    _, term = bound_with("lookup('t', a).plan", {"t": table.entries})
    for time, plan in enumerate([None, "free", "paid", None]):
        table.put("7", time, plan and {"plan": plan})
        assert [term.evaluate([key]) for key in (7, "7", 7.0, 8)] == [plan, plan, plan, None]
