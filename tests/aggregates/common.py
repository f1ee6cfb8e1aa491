import math
from functools import reduce

import pytest

from worker.aggregates.registry import OPS

REQUIRED = {"q": 0.9, "k": 3, "half_life": 2000, "buckets": [-1, 0.5, 100]}


def options_of(name, **options):
    defaults = {
        option: REQUIRED.get(option, spec.maximum) if spec.default is None else spec.default
        for option, spec in OPS[name].options.items()
    }
    return defaults | options


def build(name, **options):
    return OPS[name].build(**options_of(name, **options))


def fold(monoid, values):
    return reduce(monoid.combine, map(monoid.unit, values), monoid.empty())


def result(monoid, values):
    return monoid.finalize(fold(monoid, values))


def assert_same(a, b):
    if isinstance(a, float) and math.isnan(a):
        assert math.isnan(b)
    elif isinstance(a, list):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    elif isinstance(a, float):
        assert b == pytest.approx(a, rel=1e-9, abs=1e-9)
    else:
        assert a == b
