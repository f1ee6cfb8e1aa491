"""Spot-checks a user's aggregate against the laws that windows rely on.

Partials are compared by the results that they lead to, since equal ones may look different. Each
is built afresh for every use, so that a `combine` that changes its arguments misleads no check.
"""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

from worker.aggregates.custom import Custom
from worker.base.errors import TwostackError
from worker.base.values import shown

Build = Callable[[], Any]

# The floats are exact in binary, so that rounding in `finalize` can't pass for a broken law.
_SAMPLES: tuple[tuple[Any, ...], ...] = (
    (1, 2, 3, 0, 7, 10, -4, 200, 500),
    (0.5, 2.25, 10.75, -1.5, 100.125),
    ("a", "b", "c", "ok", "error", "fail"),
    (True, False),
)
_ROUNDS = 60
_TOLERANCE = 1e-6


def check_laws(custom: Custom) -> str | None:
    """A counter-example, or None. Only the kinds of value that the aggregate takes are tried."""
    crash, checked = None, False
    for values in _accepted(custom):
        try:
            findings = [_LawCheck(custom, runs).broken_law() for runs in _draws(values)]
        except Exception as error:
            # `unit` may let through a kind of value that the aggregate was never meant for.
            crash = crash or f"on values such as {shown(values)}, it raised {shown(error, 200)}."
            continue
        checked = True
        if finding := next(filter(None, findings), None):
            return finding
    return None if checked else crash


def can_check(custom: Custom) -> bool:
    return any(_accepted(custom))


def _accepted(custom: Custom) -> Iterator[list[Any]]:
    for samples in _SAMPLES:
        values = []
        lists = [
            list((samples * (custom.fields + 1))[at : at + custom.fields])
            for at in range(len(samples))
        ]
        for value in lists if custom.fields else samples:
            with suppress(Exception):
                custom.monoid.unit(value)
                values.append(value)
        if values:
            yield values


def _draws(values: list[Any]) -> Iterator[list[list[Any]]]:
    """Three runs of values at a time, the shortest first."""
    rng = random.Random(0)
    for done in range(_ROUNDS):
        longest = 1 + 3 * done // _ROUNDS
        yield [rng.choices(values, k=rng.randint(1, longest)) for _ in range(3)]


class _LawCheck:
    def __init__(self, custom: Custom, runs: Sequence[list[Any]]) -> None:
        self._custom, self._monoid, self._runs = custom, custom.monoid, runs
        self._a, self._b, self._c = map(self._builder, runs)

    def broken_law(self) -> str | None:
        for law, left, right, builds in self._laws():
            try:
                results = self._differing_results(*builds)
            except TwostackError as error:
                return str(error)
            if results:
                given = ", ".join(
                    f"{n} = {shown(r)}" for n, r in zip("abc", self._runs, strict=True)
                )
                return (
                    f"{law}. With partials of the values {given}: "
                    f"{left} leads to {shown(results[0])}, but {right} to {shown(results[1])}."
                )
        return self._unfit_result()

    def _laws(self) -> Iterator[tuple[str, str, str, tuple[Build, Build]]]:
        a, b, c, join, monoid = self._a, self._b, self._c, self._join, self._monoid
        changes = "combine must not change its arguments"
        yield changes, "a", "a after combine(a, b)", (a, _after(a, lambda x: join(lambda: x, b)()))
        yield changes, "b", "b after combine(a, b)", (b, _after(b, lambda x: join(a, lambda: x)()))
        changes = "finalize must not change its argument"
        yield changes, "a", "a after finalize(a)", (a, _after(a, monoid.finalize))
        identity = "empty() must change nothing (if these values can't occur, let unit raise)"
        yield identity, "a", "combine(empty(), a)", (a, join(monoid.empty, a))
        yield identity, "a", "combine(a, empty())", (a, join(a, monoid.empty))
        yield (
            "combine must be associative",
            "combine(combine(a, b), c)",
            "combine(a, combine(b, c))",
            (join(join(a, b), c), join(a, join(b, c))),
        )
        if self._custom.commutative:
            claim = "commutative is True, so order must not matter"
            yield claim, "combine(a, b)", "combine(b, a)", (join(a, b), join(b, a))
        stored = "decode must undo encode"
        yield stored, "a", "a after storing", (a, lambda: self._custom.stored((a(),))[0])

    def _unfit_result(self) -> str | None:
        try:
            self._custom.finalize(None)
        except TwostackError as error:
            return f"a window may hold no values, and then {error}"
        try:
            self._custom.finalize((self._a(),))
        except TwostackError as error:
            return str(error)
        return None

    def _differing_results(self, one: Build, other: Build) -> tuple[Any, Any] | None:
        """A difference may show only once more values are combined."""
        join, c = self._join, self._c
        for pair in ((one, other), (join(one, c), join(other, c)), (join(c, one), join(c, other))):
            first, second = (self._monoid.finalize(build()) for build in pair)
            if not _close(first, second):
                return first, second
        return None

    def _builder(self, values: list[Any]) -> Build:
        return lambda: reduce(self._monoid.combine, map(self._monoid.unit, values))

    def _join(self, left: Build, right: Build) -> Build:
        return lambda: self._monoid.combine(left(), right())


def _after(build: Build, use: Callable[[Any], object]) -> Build:
    def used() -> Any:
        partial = build()
        use(partial)
        return partial

    return used


def _close(a: Any, b: Any) -> bool:
    if isinstance(a, int | float) and isinstance(b, int | float) and float in (type(a), type(b)):
        return math.isclose(a, b, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE) or (a != a and b != b)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_close, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_close(a[key], b[key]) for key in a)
    return bool(a == b)
