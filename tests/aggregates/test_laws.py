"""One suite of laws, run over every aggregate in the registry."""

import contextlib
import copy
import functools
import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import worker
from tests.aggregates.common import assert_same, build, options_of
from worker.aggregates.registry import OPS
from worker.base.errors import TwostackError
from worker.base.message_pack import pack, unpack
from worker.base.values import Unusable

VARIANTS = [(name, {}) for name in OPS] + [
    ("distinct", {"exact": True}),
    ("distinct", {"precision": 4}),
    ("quantile", {"exact": True}),
    ("count", {"half_life": 2000}),
    ("sum", {"half_life": 2000}),
]
numbers = st.one_of(
    st.integers(-5, 5),
    st.integers(-(10**6), 10**6),
    st.floats(-1e6, 1e6),
    st.sampled_from([math.nan, math.inf, -math.inf, None]),
)
runs = st.lists(st.tuples(numbers, numbers), max_size=12)
strangers = st.one_of(
    st.recursive(st.one_of(numbers, st.integers(), st.binary(), st.text()), st.lists, max_leaves=6),
    st.sampled_from([worker.Distinct(18).unit("x"), worker.Quantile(0.5).unit(3), {"a": -1}]),
)
each_op = pytest.mark.parametrize(("name", "options"), VARIANTS, ids=str)
# The rows of the others also depend on the window's bounds. The oracle's tests cover those.
SELF_CONTAINED = [x for x in VARIANTS if not (OPS[x[0]].looks_back or "half_life" in x[1])]
quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def as_written(name, options):
    own = options_of(name, **options)
    half_life = own.pop("half_life", 0)
    return own | ({"half_life": f"{half_life}ms"} if half_life else {})


def fold(name, monoid, run, start=0):
    """Its usable values, a second apart."""
    partial = monoid.empty()
    for second, pair in enumerate(run, start):
        with contextlib.suppress(Unusable):
            unit = monoid.unit_at(pair if OPS[name].needs_by else pair[0], 1000 * second)
            partial = monoid.combine(partial, unit)
    return partial


@each_op
@quick
@given(runs, runs, runs)
def test_combine_is_associative_and_keeps_its_arguments(name, options, first, second, third):
    monoid = build(name, **options)
    a, b, c = map(functools.partial(fold, name, monoid), (first, second, third), (0, 20, 40))
    before = [pack(partial) for partial in (a, b, c)]
    left = monoid.combine(monoid.combine(a, b), c)
    right = monoid.combine(a, monoid.combine(b, c))
    assert_same(monoid.finalize(left), monoid.finalize(right))
    assert [pack(partial) for partial in (a, b, c)] == before


@each_op
@quick
@given(runs)
def test_empty_is_the_identity(name, options, run):
    monoid = build(name, **options)
    partial = fold(name, monoid, run)
    expected = monoid.finalize(partial)
    assert_same(expected, monoid.finalize(monoid.combine(monoid.empty(), partial)))
    assert_same(expected, monoid.finalize(monoid.combine(partial, monoid.empty())))


@each_op
@quick
@given(runs, runs)
def test_a_stored_partial_goes_on_as_the_original_would(name, options, first, second):
    monoid = build(name, **options)
    a, b = fold(name, monoid, first), fold(name, monoid, second, 20)
    restored = unpack(pack(a))
    assert_same(monoid.finalize(monoid.combine(a, b)), monoid.finalize(monoid.combine(restored, b)))


@pytest.mark.parametrize(("name", "options"), SELF_CONTAINED, ids=str)
@pytest.mark.parametrize("every", ["3s", "event"])
def test_a_sliding_window_equals_combining_its_values(name, options, every):
    """A window folds, merges and subtracts in place, and none of that may show."""
    monoid, rng, op = build(name, **options), random.Random(name), OPS[name]
    pool = [None, 0, 1, 2, -7, 0.5, -1e3, 3e-9, 2**62, 1e60]
    pairs = [(rng.choice(pool[: 8 + 2 * (n < 5)]), rng.choice(pool)) for n in range(200)]
    events = [{"ts": 1000 * n, "v": v, "by": by} for n, (v, by) in enumerate(pairs)]
    aggregate = {"op": name, "field": "v", **as_written(name, options)}
    pipeline = {
        "name": "laws",
        "source": {"topic": "in"},
        "key": [],
        "time": {"field": "ts", "unit": "ms"},
        "windows": {"w": {"size": "30s", "every": every}},
        "aggregates": {"it": aggregate | ({"by": "by"} if op.needs_by else {})},
        "sink": {"topic": "out"},
    }
    rows = worker.replay(pipeline, events).rows
    assert len(rows) >= 60
    for row in rows:
        start, end = (row[bound] + (every == "event") for bound in ("window_start", "window_end"))
        held = [pair for n, pair in enumerate(pairs) if start <= 1000 * n < end]
        assert_same(monoid.finalize(fold(name, monoid, held)), row["it"])


@each_op
@quick
@given(st.lists(strangers, min_size=2, max_size=2), runs)
def test_what_is_no_partial_is_refused_or_harmless(name, options, others, run):
    monoid = build(name, **options)
    own = fold(name, monoid, run)
    before = copy.deepcopy(own)
    for a, b in (others, (own, others[0]), (others[1], own)):
        with contextlib.suppress(TwostackError, TypeError, ValueError, LookupError, OverflowError):
            monoid.finalize(monoid.combine(a, b))
    assert pack(own) == pack(before)


@pytest.mark.parametrize("every", ["3s", "event"])
def test_aggregates_of_one_field_give_together_what_each_gives_alone(every):
    """They may share a prepared value, and must then prepare it alike."""
    events = [{"ts": 1000 * n, "v": v} for n, v in enumerate([3, -7, 0.5, "12", -2.5, 40])]
    aggregates = {
        f"a{number}": {"op": name, "field": "v", **as_written(name, options)}
        | ({"by": "v"} if OPS[name].needs_by else {})
        for number, (name, options) in enumerate(SELF_CONTAINED)
    }

    def rows(chosen):
        windows = {"w": {"size": "6s", "every": every}}
        pipeline = {"name": "laws", "source": {"topic": "in"}, "key": [], "windows": windows}
        pipeline |= {"time": {"field": "ts", "unit": "ms"}, "sink": {"topic": "out"}}
        return worker.replay(pipeline | {"aggregates": chosen}, events).rows

    together = rows(aggregates)
    assert together
    for name, aggregate in aggregates.items():
        assert [row[name] for row in rows({name: aggregate})] == [row[name] for row in together]
