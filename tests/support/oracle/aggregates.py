"""Each aggregate as a function of the list of values in its window, oldest first."""

import functools
import importlib
import itertools
import math
import statistics
from collections import Counter
from fractions import Fraction

from tests.support.oracle.expressions import evaluate
from tests.support.oracle.timed import READINGS, TIMED, decayed
from tests.support.oracle.values import Near, Unusable, duration, finite, lookup, number, text

NUMERIC = {"sum", "mean", "min", "max", "variance", "stddev", "quantile", "median", *TIMED}
LISTS_OF_NUMBERS = {"histogram", "largest_k"}


class Aggregate:
    """One entry of `aggregates`. `ops` maps an op to a function of (values, the entry)."""

    def __init__(self, spec, ops):
        self.spec = spec
        self.op = spec["op"]
        self.lookback = duration(spec.get("lookback", "1d")) if self.op in READINGS else None
        self.lost_steps = set()  # the key and time of each reading that had its last too far back
        self.monoid = None
        if self.op not in ops | TIMED:
            module, name = self.op.split(":")
            self.monoid = getattr(importlib.import_module(module), name)(**spec.get("args", {}))
        else:
            self._function = (ops | TIMED)[self.op]

    @property
    def in_pane_order(self):
        return self.monoid is not None and not getattr(self.monoid, "commutative", False)

    def read(self, event):
        """The event's value for this aggregate, or None if it has none. Raises Unusable."""
        if "where" in self.spec and not evaluate(self.spec["where"], event):
            return None
        if "field" not in self.spec:
            return True
        if isinstance(self.spec["field"], list):
            value = [lookup(event, name) for name in self.spec["field"]]
            value = None if None in value else value
        else:
            value = lookup(event, self.spec["field"])
        if value is None:
            return None
        by = self._number(lookup(event, self.spec["by"])) if "by" in self.spec else None
        if by != by:
            raise Unusable
        if self.spec.get("nan") == "skip" and not finite(value):
            return None
        if self.op in NUMERIC | LISTS_OF_NUMBERS:
            return self._number(value)
        if self.op in ("distinct", "top_k"):
            return text(value)
        if self.op in ("arg_min", "arg_max"):
            return None if by is None else (by, value)
        if self.monoid is not None:
            try:
                self.monoid.unit(value)
            except Exception:
                raise Unusable from None
        return value

    def timed_result(self, pairs, before, end, now):
        """`end` is its span's, and `now` the time that ages are taken at."""
        if "half_life" in self.spec and self.op != "ewma":
            return decayed(pairs, before, now, self.spec)
        if self.op not in TIMED:
            return self.result([value for _, value in pairs])
        if any(value != value for _, value in pairs):
            return math.nan
        return self._function(pairs, before, end, self.spec)

    def result(self, values):
        if self.monoid is not None:
            units = map(self.monoid.unit, values)
            partial = functools.reduce(self.monoid.combine, units, self.monoid.empty())
            return self.monoid.finalize(partial)
        if not values and self.op not in (*LISTS_OF_NUMBERS, "last_k"):
            return {"count": 0, "sum": 0, "distinct": 0, "top_k": []}.get(self.op)
        if self.op in NUMERIC and any(value != value for value in values):
            return math.nan
        return self._function(values, self.spec)

    def _number(self, value):
        value = number(value)
        return None if self.spec.get("nan") == "skip" and not finite(value) else value


def total(values, spec):
    integers = [value for value in values if isinstance(value, int)]
    floats = [value for value in values if isinstance(value, float)]
    if not floats:
        return sum(integers)
    if infinities := [value for value in floats if math.isinf(value)]:
        return sum(infinities)
    value = math.fsum([sum(integers), *floats])
    # Compensation leaves the result's last bits, and a second-order share of the terms' size.
    rounding = 1e-15 * (abs(value) + sum(map(abs, integers)))
    return Near(value, rounding + 1e-28 * sum(map(abs, floats)))


def mean(values, spec):
    whole = total(values, spec)
    if isinstance(whole, Near):
        return Near(whole.value / len(values), 2 * whole.error / len(values))
    return whole / len(values)


def stddev(values, spec):
    if len(values) < 2:
        return None
    if not all(map(finite, values)):
        return math.nan
    value = statistics.stdev(map(Fraction, values))
    return Near(value, 1e-9 * value + 1e-14 * max(map(abs, values)))


def variance(values, spec):
    root = stddev(values, spec)
    if not isinstance(root, Near):
        return root
    return Near(root.value**2, root.error * (2 * root.value + root.error))


def distinct(values, spec):
    count = len(set(values))
    if spec.get("exact") or count == 1:
        return count
    standard_error = 1.04 / math.sqrt(2 ** spec.get("precision", 12))
    return Near(count, 2 + 5 * standard_error * count)  # Small counts lose whole collisions.


def quantile(values, spec):
    rank = max(1, math.ceil(Fraction(str(spec["q"])) * len(values)))
    value = sorted(values)[rank - 1]
    if spec.get("exact"):
        return value
    return Near(value, abs(value) * spec.get("accuracy", 0.01) * (1 + 1e-9))


def median(values, spec):
    low, high = statistics.median_low(values), statistics.median_high(values)
    return low if low == high else Near(low / 2 + high / 2, 1e-15 * (abs(low) + abs(high)))


def top_k(values, spec):
    ranked = sorted(Counter(values).items(), key=lambda item: (-item[1], item[0]))
    return [{"value": value, "count": count} for value, count in ranked[: spec["k"]]]


def histogram(values, spec):
    up_to = [sum(value <= bound for value in values) for bound in spec["buckets"]]
    return [high - low for low, high in itertools.pairwise([0, *up_to, len(values)])]


def largest_k(values, spec):
    numbers = sorted((value for value in values if value == value), reverse=True)
    return [*(value for value in values if value != value), *numbers][: spec["k"]]


OPS = {
    "count": lambda values, spec: len(values),
    "sum": total,
    "mean": mean,
    "min": lambda values, spec: min(values),
    "max": lambda values, spec: max(values),
    "variance": variance,
    "stddev": stddev,
    "first": lambda values, spec: values[0],
    "last": lambda values, spec: values[-1],
    "arg_min": lambda pairs, spec: min(pairs, key=lambda pair: pair[0])[1],
    "arg_max": lambda pairs, spec: max(pairs, key=lambda pair: pair[0])[1],
    "distinct": distinct,
    "quantile": quantile,
    "median": median,
    "top_k": top_k,
    "histogram": histogram,
    "largest_k": largest_k,
    "last_k": lambda values, spec: values[::-1][: spec["k"]],
}
