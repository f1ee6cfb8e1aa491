"""`round`, `floor` and `ceil` agree with decimal arithmetic on the numbers as they were written."""

import decimal
import math
import random
from fractions import Fraction

import pytest

from tests.pipeline import plain_expressions as plain
from tests.pipeline.test_expressions import bound, run
from worker.expressions import Expression


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ceil(1.10 * 100)", 110),
        ("floor(4.35 * 100)", 435),
        ("floor(-1.10 * 100)", -110),
        ("round(2.675, 2)", 2.68),
        ("round(2.665, 2)", 2.66),
        ("round(1.015 * 100)", 102),
        ("round(0.1 + 0.2, 17)", 0.3),
        ("round(1249.9999999999998, -2)", 1200.0),
        ("round(1349.9999999999998, -2)", 1400.0),
        ("ceil(1.00000000000001)", 2),
        ("ceil(1e-300)", 1),
        ("round(1.5e-30, 30)", 2e-30),
        ("round(1e14, 400)", 1e14),
        ("floor(1772618400123456.5)", 1772618400123456),
        ("round(1772618400123456.5, 1)", 1772618400123456.5),
        ("ceil(9007199254740993)", 9007199254740993),
        ("round(25, -1)", 20),
    ],
)
def test_examples(text, expected):
    assert repr(run(text)) == repr(expected)


def test_products_of_amounts_round_as_the_exact_product_does():
    rng = random.Random(1)
    texts = ["floor(a * b)", "ceil(a * b)", "round(a * b)", "round(a * b, 2)"]
    terms = [bound(Expression(text), ["a", "b"]) for text in texts]
    for _ in range(4000):
        a = f"{rng.randint(-99999, 99999)}e-{rng.randint(1, 3)}"
        b = rng.choice(["1", "100", "1000", "0.5", "1.1", "7"])
        exact = Fraction(a) * Fraction(b)
        expected = [math.floor(exact), math.ceil(exact), round(exact), float(round(exact, 2))]
        assert [term.evaluate([a, b]) for term in terms] == expected, (a, b)


def test_the_shortcut_changes_nothing_at_any_distance_from_a_tie():
    rng, names = random.Random(2), ["floor", "ceil", "round"]
    whole = {name: bound(Expression(f"{name}(x)"), ["x"]) for name in names}
    placed = bound(Expression("round(x, n)"), ["x", "n"])
    for _ in range(5000):
        places = rng.choice([0, 0, rng.randint(-5, 25)])
        x = rng.randint(-(10 ** rng.randint(0, 17)), 10 ** rng.randint(0, 17)) / 2 / 10**places
        x += math.ulp(x) * rng.randint(-120, 120)
        assert placed.evaluate([x, places]) == plain.rounded(round, x, places), (x, places)
        for name, term in whole.items():
            assert term.evaluate([x]) == plain.call(name, [x]), (name, x)


def test_a_programs_own_decimal_context_does_not_matter():
    with decimal.localcontext(prec=2, rounding=decimal.ROUND_DOWN, traps=[decimal.Inexact]):
        assert run("round(122.675, 2)") == 122.68
