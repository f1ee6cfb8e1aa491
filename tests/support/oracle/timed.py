"""Aggregates that need times: functions of (time, value) pairs, the entry and the row's bounds.

`before` is the last reading in the lookback, as a pair at the window's start, in a list.
"""

import itertools
import math
from fractions import Fraction

from tests.support.oracle.values import Near, duration, finite


def _total(terms, divisor):
    if not all(map(finite, terms)):
        return math.nan
    value = sum(map(Fraction, terms)) / divisor
    return Near(float(value), 1e-12 * sum(map(abs, terms)) / divisor)


def increase(pairs, before, end, spec):
    readings = [value for _, value in before + pairs] if pairs else []
    steps = [new if new < old else new - old for old, new in itertools.pairwise(readings)]
    return sum(steps) if all(type(step) is int for step in steps) else _total(steps, 1)


def time_weighted_mean(pairs, before, end, spec):
    pairs = before + pairs
    if not pairs:
        return None
    if pairs[0][0] == end:
        return pairs[-1][1]
    spans = itertools.pairwise([*pairs, (end, None)])
    areas = [value * (until - since) for (since, value), (until, _) in spans if until > since]
    return _total(areas, end - pairs[0][0])


def ewma(pairs, before, end, spec):
    if not pairs:
        return None
    if not all(finite(value) for _, value in pairs):
        return math.nan
    newest, half_life = pairs[-1][0], duration(spec["half_life"])
    weights = [2.0 ** ((time - newest) / half_life) for time, _ in pairs]
    terms = [weight * value for weight, (_, value) in zip(weights, pairs, strict=True)]
    return Near(math.fsum(terms) / sum(weights), 1e-11 * sum(map(abs, terms)) + 1e-250)


def decayed(pairs, before, end, spec):
    values = [1 if spec["op"] == "count" else value for _, value in pairs]
    if not all(map(finite, values)):
        return math.nan
    weights = [2.0 ** ((time - end) / duration(spec["half_life"])) for time, _ in pairs]
    terms = [weight * value for weight, value in zip(weights, values, strict=True)]
    return Near(math.fsum(terms), 1e-11 * sum(map(abs, terms)) + 1e-250)


READINGS = {"increase": increase, "time_weighted_mean": time_weighted_mean}
TIMED = READINGS | {"ewma": ewma}
