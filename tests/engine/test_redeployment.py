"""Windows and aggregates come and go. The rest keep their state, and no value is ever wrong."""

import json
import math
from collections import defaultdict

import pytest

from tests.engine.checks import FRESH_SKETCHES, UNITS, seeded, showing
from tests.engine.harness import Regrouped, local, plan_of
from tests.engine.random_events import random_steps, scatter
from tests.engine.random_pipelines import (
    KINDS,
    possible_overs,
    random_aggregate,
    random_time,
    random_window,
)
from tests.support.oracle import recompute, recompute_regrouped
from tests.support.oracle.compare import agrees
from tests.support.seeds import seeds

SECTIONS = ("windows", "aggregates")


class Releases:
    """A pipeline with everything, and a run of releases that each have some of it."""

    def __init__(self, rng, kind, unit, regroups):
        self.rng = rng
        kinds = (kind, rng.choice((kind, *KINDS)), rng.choice((kind, *KINDS)))
        # State goes by definition, so two names for one window can't be told apart.
        drawn = [random_window(rng, each, unit) for each in kinds]
        unique = {str(window | {"algorithm": None}): window for window in drawn}
        windows = {f"w{n}": window for n, window in enumerate(unique.values())}
        overs = possible_overs(windows.values(), unit)
        self.whole = {
            "name": "changing",
            "source": {"topic": ["in", "also"], "partitioned_by_key": not regroups},
            "key": "k",
            "time": random_time(rng, unit),
            "windows": windows,
            "aggregates": {f"a{n}": random_aggregate(rng, overs) for n in range(5)},
            "sink": {"topic": "out"},
        }
        self.since = dict.fromkeys([*windows, *self.whole["aggregates"]], -math.inf)

    def next(self):
        """Columns are shuffled and some are renamed: neither may matter."""
        release, chosen = dict(self.whole), set()
        for section in SECTIONS:
            names = list(self.whole[section])
            names = self.rng.sample(names, self.rng.randint(len(names) // 2 or 1, len(names)))
            chosen.update(names)
            suffixes = ("", "", "_renamed") if section == "aggregates" else ("",)
            release[section] = {
                name + self.rng.choice(suffixes): self.whole[section][name] for name in names
            }
        self.since = {name: self.since.get(name, math.inf) for name in chosen}
        return release

    def rolled_out(self, sources):
        """Every task runs the latest release, so what is new sees every event from here on."""
        seen = [source.task.watermark or 0 for source in sources]
        for source in sources:
            values = [getattr(step, "value", None) for step in source.history]
            times = [value.get("ts") for value in values if isinstance(value, dict)]
            seen += [int(time) for time in times if time not in (None, "soon")]
        for name, since in self.since.items():
            if since == math.inf:
                self.since[name] = max(seen)

    def owed(self, name, columns):
        """Whether `name` has been deployed for the whole of this row's window."""
        gap = int(self.whole["windows"][columns["window"]].get("gap", "0ms")[:-2])
        return columns["window_start"] - gap > self.since.get(name, math.inf)

    def check(self, rows, expected):
        found = defaultdict(list)
        for _, row in rows:
            row = {name.removesuffix("_renamed"): each for name, each in json.loads(row).items()}
            found[row["window"], (row["k"],)].append(row)
        assert found.keys() <= expected.series.keys()
        for series, wanted in expected.series.items():
            if wanted is not None:
                self._check_series(found[series], wanted)

    def _check_series(self, found, wanted):
        """The rows are a subsequence of the oracle's, and leave out none that is owed."""
        for row in wanted:
            outcomes = [each for each in (row.columns, *row.alternatives) if each]
            if found and any(self._fits(found[0], each) for each in outcomes):
                found.pop(0)
            elif None not in row.alternatives:
                owed = self.owed(row.columns["window"], row.columns)
                assert not owed, f"wanted {row.columns}, found {found[:1]}, since {self.since}"
        if found:
            near = [
                row.columns for row in wanted if row.columns["window_end"] == found[0]["window_end"]
            ]
            raise AssertionError(f"wrong row {found[0]}, wanted {near}, since {self.since}")

    def _fits(self, row, columns):
        for name in self.whole["aggregates"]:
            if name not in row and self.owed(name, columns):
                return False
        return all(
            agrees(value, columns[name]) or (value is None and not self.owed(name, columns))
            for name, value in row.items()
        )


@pytest.mark.parametrize("kind", KINDS)
def test_one_partition(kind):
    for seed in seeds(8):
        with seeded(seed, f"redeployed {kind}") as rng:
            unit = rng.choice(UNITS)
            releases = Releases(rng, kind, unit, regroups=False)
            with showing(releases.whole):
                runner = local(releases.next(), random_steps(rng, unit, 200))
                batch, restarts = rng.choice((2, 8)), rng.choice((0, 0.1))
                changes = sorted(rng.sample(range(30, 200), rng.choice((1, 2, 5))))
                while runner.pending:
                    runner.advance(rng.randint(1, batch))
                    runner.fidget(rng, restarts)
                    if changes and len(runner.pending) < changes[-1]:
                        changes.pop()
                        runner.restart(plan_of(releases.next()))
                        releases.rolled_out([runner])
                runner.task.finish()
                runner.drain()
                expected = recompute(releases.whole, runner.history, ops=FRESH_SKETCHES)
                releases.check(runner.rows, expected)


@pytest.mark.parametrize("kind", KINDS)
def test_rolling_over_senders_and_receivers(kind):
    for seed in seeds(6):
        with seeded(seed, f"rolling {kind}") as rng:
            unit = rng.choice(UNITS)
            releases = Releases(rng, kind, unit, regroups=True)
            steps = scatter(rng, random_steps(rng, unit, 200, disorder=rng.choice((0, 3, 20))))
            with showing(releases.whole):
                group = Regrouped(releases.next(), steps, targets=rng.choice((1, 2)))
                for _ in range(rng.choice((1, 2, 3))):
                    roll_out(rng, group, plan_of(releases.next()))
                    releases.rolled_out(group.senders.values())
                work(rng, group, 10**6)
                group.finish()
                expected = recompute_regrouped(releases.whole, group.histories, ops=FRESH_SKETCHES)
                releases.check(group.rows, expected)


def roll_out(rng, group, plan):
    """Tasks move to the new release one by one, and some go back to an old worker on the way."""
    work(rng, group, rng.randrange(25))
    old, pace = group.runners[0].plan, rng.choice((1, 4, 10))
    for runner in rng.sample(group.runners, len(group.runners)):
        for each in rng.choice(([plan], [plan], [plan, old, plan])):
            runner.restart(each)
            work(rng, group, rng.randrange(pace))


def work(rng, group, steps):
    for _ in range(steps):
        if not group.busy:
            return
        group.step(rng, batch=5, restarts=0.03)
