"""The two sketches, against exact answers and against the reference libraries."""

import functools
import math
import random
import statistics
import sys
from fractions import Fraction

import pytest
from ddsketch import DDSketch

from tests.aggregates.common import result
from tests.support.needs import missing
from worker import Distinct, Quantile
from worker.base.build import COMPILED


def estimates(precision, values, sizes):
    """The estimate after each number of values in `sizes`."""
    monoid, found = Distinct(precision), {}
    sketches = []  # of 2^n values each, the largest first, so that few combines are large
    for count, value in enumerate(values, 1):
        sketches.append(monoid.unit(value))
        for _ in range((count & -count).bit_length() - 1):
            sketches.append(monoid.combine(sketches.pop(), sketches.pop()))
        if count in sizes:
            partial = functools.reduce(monoid.combine, sketches)
            found[count] = monoid.finalize(partial)
    assert len(partial) <= 5 + 3 * 2**precision, "a partial stays bounded"
    return found


def test_distinct_error_from_one_value_to_a_million():
    digits = 6 if COMPILED else 5  # interpreted, the last one takes minutes
    sizes = {round(10 ** (step / 4)) for step in range(4 * digits + 1)}
    found = estimates(12, range(10**digits), sizes)
    assert (min(found), max(found)) == (1, 10**digits)
    for size, estimate in found.items():
        assert estimate == pytest.approx(size, rel=3.5 * 1.04 / 64)


@pytest.mark.parametrize(("precision", "trials"), [(4, 400), (8, 40)])
def test_distinct_has_no_biased_range(precision, trials):
    registers = 2**precision
    # The plain estimator is worst near 2.5 values a register.
    sizes = {round(registers * load) for load in (0.5, 1, 2, 2.5, 3, 5, 12)}
    runs = [
        estimates(precision, (f"{trial}/{n}" for n in range(max(sizes))), sizes)
        for trial in range(trials)
    ]
    standard_error = 1.04 / math.sqrt(registers)
    for size in sizes:
        errors = [run[size] / size - 1 for run in runs]
        assert abs(statistics.mean(errors)) < 3 * standard_error / math.sqrt(trials)
        assert statistics.stdev(errors) < 1.25 * standard_error


def test_distinct_is_as_accurate_as_datasketches():
    if sys.version_info >= (3, 14):
        missing("datasketches has no wheel for this Python")
    from datasketches import hll_sketch, hll_union

    ours, theirs = [], []
    for trial in range(30):
        values = [f"user-{trial}-{n}" for n in range(3000)]
        halves = hll_sketch(8), hll_sketch(8)
        for index, value in enumerate(values):
            halves[index % 2].update(value)
        # Merged, as in a window. A sketch that never merges can use a better estimator.
        union = hll_union(8)
        for half in halves:
            union.update(half)
        theirs.append(union.get_estimate() / 3000 - 1)
        ours.append(estimates(8, values, {3000})[3000] / 3000 - 1)
    assert math.hypot(*ours) < 1.4 * math.hypot(*theirs)


SHAPES = {
    "latency": lambda rng: rng.lognormvariate(4, 1),
    "signed": lambda rng: rng.choice([0, rng.gauss(0, 100)]),
    "whole": lambda rng: rng.randint(1, 20),
    "wide": lambda rng: rng.choice([-1, 1]) * 10 ** rng.uniform(-300, 300),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("accuracy", [0.001, 0.01, 0.2])
def test_quantiles_are_within_their_accuracy(shape, accuracy):
    rng = random.Random(shape)
    values = [SHAPES[shape](rng) for _ in range(300)]
    sketch = Quantile(0.5, accuracy)
    partial = None
    for value in values:
        partial = sketch.combine(partial, sketch.unit(value))
    for q in (0, 0.07, 0.5, 0.99, 1):
        exact = sorted(values)[max(math.ceil(Fraction(str(q)) * 300), 1) - 1]
        assert abs(Quantile(q, accuracy).finalize(partial) - exact) <= accuracy * abs(exact)


def test_the_rank_is_worked_out_in_exact_decimals():
    assert 0.07 * 100 > 7
    assert result(Quantile(0.07), [10**n for n in range(1, 101)]) == pytest.approx(1e7, rel=0.01)


def test_quantiles_at_the_ends_of_the_floats():
    assert result(Quantile(1), [1, math.inf]) == math.inf
    assert result(Quantile(0), [1, -(10**400)]) == -math.inf
    assert result(Quantile(1), [1.797e308]) == pytest.approx(1.797e308, rel=0.01)


@pytest.mark.parametrize("q", [0.5, 0.9, 0.99])
def test_quantiles_agree_with_the_ddsketch_package(q):
    rng = random.Random(3)
    values = [rng.lognormvariate(4, 1) for _ in range(1000)]
    theirs = DDSketch(0.01)
    for value in values:
        theirs.add(value)
    # Each is within 1% of the same value.
    assert result(Quantile(q), values) == pytest.approx(theirs.get_quantile_value(q), rel=0.0203)
