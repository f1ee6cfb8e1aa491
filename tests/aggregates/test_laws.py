"""One suite of laws, run over every aggregate in the registry."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from worker.windows.two_stack import Stacks

from tests.aggregates.common import assert_same, build, fold
from worker.aggregates.monoid import Stamp
from worker.aggregates.packing import pack, unpack
from worker.aggregates.registry import OPS
from worker.values import Unusable

VARIANTS = [(name, {}) for name in OPS] + [
    ("distinct", {"exact": True}),
    ("distinct", {"precision": 4}),
]
numbers = st.one_of(
    st.integers(-5, 5),
    st.integers(-(10**6), 10**6),
    st.floats(-1e6, 1e6),
    st.sampled_from([math.nan, math.inf, -math.inf, None]),
)
runs = st.lists(st.tuples(numbers, numbers), max_size=12)
pytestmark = pytest.mark.parametrize(("name", "options"), VARIANTS, ids=str)
quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def usable(name, monoid, run):
    values = []
    for pair in run:
        value = pair if OPS[name].needs_by else pair[0]
        try:
            monoid.unit(value)
        except Unusable:
            continue
        values.append(value)
    return values


def stored(monoid, partial):
    return None if partial is None else pack(monoid.encode(partial))


@quick
@given(runs, runs, runs)
def test_combine_is_associative_and_keeps_its_arguments(name, options, first, second, third):
    monoid = build(name, **options)
    a, b, c = (fold(monoid, usable(name, monoid, run)) for run in (first, second, third))
    before = [stored(monoid, partial) for partial in (a, b, c)]
    left = monoid.combine(monoid.combine(a, b), c)
    right = monoid.combine(a, monoid.combine(b, c))
    assert_same(monoid.finalize(left), monoid.finalize(right))
    assert [stored(monoid, partial) for partial in (a, b, c)] == before


@quick
@given(runs)
def test_empty_is_the_identity(name, options, run):
    monoid = build(name, **options)
    partial = fold(monoid, usable(name, monoid, run))
    expected = monoid.finalize(partial)
    assert_same(expected, monoid.finalize(monoid.combine(monoid.empty(), partial)))
    assert_same(expected, monoid.finalize(monoid.combine(partial, monoid.empty())))


@quick
@given(runs, runs)
def test_a_stored_partial_goes_on_as_the_original_would(name, options, first, second):
    monoid = build(name, **options)
    a, b = (fold(monoid, usable(name, monoid, run)) for run in (first, second))
    restored = None if a is None else monoid.decode(unpack(stored(monoid, a)))
    assert_same(monoid.finalize(monoid.combine(a, b)), monoid.finalize(monoid.combine(restored, b)))


@quick
@given(runs, runs)
def test_folding_and_merging_in_place_equal_combining(name, options, first, second):
    monoid = build(name, **options)
    first, second = usable(name, monoid, first), usable(name, monoid, second)
    partial, other = None, fold(monoid, second)
    for value in first:
        prepared = None if value is None else monoid.prepare(value)
        if prepared is not None:
            partial = monoid.fold(partial, prepared, Stamp())
    before = stored(monoid, other)
    merged = monoid.seal(monoid.merge(monoid.merge(partial, other), other))
    expected = fold(monoid, first + second + second)
    assert_same(monoid.finalize(expected), monoid.finalize(merged))
    assert stored(monoid, other) == before


@quick
@given(st.lists(st.tuples(st.sampled_from("ppoia"), st.integers(0, 99), runs), max_size=25))
def test_its_slider_equals_recomputation(name, options, steps):
    monoid = build(name, **options)
    slider, partials = monoid.slider() or Stacks(monoid), []
    for time, (action, where, run) in enumerate(steps):
        partial, stamp = None, Stamp()
        for stamp.arrival, value in enumerate(usable(name, monoid, run), 100 * time):
            prepared = None if value is None else monoid.prepare(value)
            partial = partial if prepared is None else monoid.fold(partial, prepared, stamp)
        partial = monoid.seal(partial)
        index = where % max(len(partials), 1)
        if action == "p" or not partials:
            slider.push(partial)
            partials.append(partial)
        elif action == "o":
            slider.pop(partials.pop(0))
        elif action == "i":
            slider.insert(index, partial)
            partials.insert(index, partial)
        else:
            old, partials[index] = partials[index], monoid.combine(partials[index], partial)
            slider.amend(index, old, partial, partials[index])
        expected = None
        for held in partials:
            expected = monoid.combine(expected, held)
        assert_same(monoid.finalize(expected), monoid.finalize(slider.total()))
