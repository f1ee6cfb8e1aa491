"""The laws hold for wrong answers too, so these check that each answer is the right one."""

import math
import random
import statistics
from fractions import Fraction

import pytest

from tests.aggregates.common import build, result
from worker import ArgMax, ArgMin, Count, First, Last, Max, Mean, Min, Stddev, Sum, TopK, Variance
from worker.aggregates.registry import OPS
from worker.base.values import Unusable, as_number, as_text

NUMERIC = ["sum", "mean", "min", "max", "variance", "stddev", "quantile"]


@pytest.mark.parametrize("name", OPS)
def test_over_no_values(name):
    expected = dict.fromkeys(("count", "sum", "distinct", "increase"), 0)
    expected |= {"top_k": [], "last_k": [], "largest_k": [], "histogram": [0, 0, 0, 0]}
    assert result(build(name), []) == expected.get(name)


def test_integer_sums_are_exact_at_any_size():
    total = result(Sum(), [2**63, 2**63, 1, 10**40])
    assert (total, type(total)) == (2**64 + 1 + 10**40, int)


def test_float_sums_are_compensated():
    assert result(Sum(), [1e20, 1.0, -1e20]) == 1.0
    assert result(Sum(), [10**30 + 1, -1e30]) == 10**30 + 1 - int(1e30)
    rng = random.Random(1)
    values = [rng.uniform(-1, 1) * 10 ** rng.randint(0, 12) for _ in range(2000)]
    assert result(Sum(), values) == math.fsum(values)


def test_numbers_too_large_for_a_float_are_infinite():
    assert result(Sum(), [10**400, 0.5]) == math.inf
    assert result(Mean(), [-(10**400), 1]) == -math.inf
    assert result(Mean(), [10**400, -(10**400), 3]) == 1


def test_infinities_follow_ieee_754():
    assert result(Sum(), [math.inf, 1.0, 2.0]) == math.inf
    assert math.isnan(result(Sum(), [math.inf, 1.0, -math.inf]))
    assert result(Min(), [math.inf, 3]) == 3
    assert math.isnan(result(Variance(), [math.inf, 3]))


@pytest.mark.parametrize("name", NUMERIC)
@pytest.mark.parametrize("values", [[math.nan, 1, 2], [1, math.nan, 2], [1, 2, math.nan]])
def test_a_nan_anywhere_gives_nan(name, values):
    assert math.isnan(result(build(name), values))


@pytest.mark.parametrize("far", [0, 10**9, 10**18, 1e12])
def test_variance_is_stable_far_from_zero(far):
    rng = random.Random(2)
    values = [far + rng.randint(0, 9) for _ in range(500)]
    expected = statistics.variance(map(Fraction, values))
    assert result(Variance(), values) == pytest.approx(float(expected), rel=1e-12)
    assert result(Stddev(), values) == pytest.approx(math.sqrt(expected), rel=1e-12)
    assert result(Variance(), values[:1]) is None


def test_plain_results():
    values = [3, "-1.5", None, True, "NA", 7]
    assert [result(m(), values) for m in (Sum, Mean, Min, Max)] == [9.5, 2.375, -1.5, 7]
    assert [result(m(), values) for m in (Count, First, Last)] == [5, 3, 7]


def test_the_earliest_wins_a_tie_and_a_nan_is_missing():
    pairs = [("nan", math.nan), ("a", 2), ("b", 1), ("c", 2), ("d", 1), (None, 9)]
    assert (result(ArgMax(), pairs), result(ArgMin(), pairs)) == ("a", "b")


def test_top_k_breaks_ties_by_value_and_compares_as_text():
    assert result(TopK(2), ["b", 42, "a", 42.0, "42", "c"]) == [
        {"value": "42", "count": 3},
        {"value": "a", "count": 1},
    ]


@pytest.mark.parametrize(
    ("value", "text"),
    [(42.0, "42"), (-0.0, "0"), (0.1, "0.1"), (1e-7, "1e-7"), (1e22, "1e22"), (True, "true")],
)
def test_a_value_as_text(value, text):
    assert as_text(value) == text


@pytest.mark.parametrize(
    "value", ["1_000", "0x10", "1,5", "twelve", "\N{ARABIC-INDIC DIGIT ONE}", [1], {}, "9" * 5000]
)
def test_what_is_no_number(value):
    with pytest.raises(Unusable):
        as_number(value)
