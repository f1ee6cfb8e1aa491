"""A running pipeline is edited at random. No row is wrong, and what is missing was announced."""

import copy
import dataclasses
import json
import math
from collections import Counter, defaultdict

import pytest

from tests.engine.checks import FRESH_SKETCHES, UNITS, seeded, showing
from tests.engine.fleet import Fleet, by_key
from tests.engine.random_events import random_steps
from tests.engine.random_features import FEATURES, featured_pipeline
from tests.engine.random_pipelines import (
    KINDS,
    LENGTHS,
    possible_overs,
    random_aggregate,
    random_time,
    random_window,
)
from tests.support.oracle import assert_rows, recompute_regrouped
from tests.support.oracle.compare import agrees
from tests.support.oracle.values import duration
from tests.support.seeds import seeds

DIVISORS = (3, 5, 7)
ORDERLY = {"op": "increase", "field": "i"}, {"op": "tests.engine.monoids:Trail", "field": "i"}


class Editor:
    def __init__(self, rng, kind, unit, regroups):
        self.rng, self.kind, self.unit = rng, kind, unit
        # A wider pane orders its stragglers differently, so these go with input that has none.
        self.is_orderly = rng.random() < 0.3
        time = random_time(rng, unit) | {"idle": "never", "late": rng.choice(("keep", "reject"))}
        self.file = {
            "name": "edited",
            "source": {"topic": ["in", "also"], "partitioned_by_key": not regroups},
            "fields": {"c": "i % 3"},
            "key": "k",
            "time": time | ({"grace": f"{70 * unit}ms"} if self.is_orderly else {}),
            "windows": {"w0": random_window(rng, kind, unit)},
            "aggregates": {"cs": {"op": "sum", "field": "c"}, "a0": self._aggregate()},
            "sink": {"topic": "out"},
        }

    def edit(self):
        self.file = copy.deepcopy(self.file)
        edits = [self._resize] * 4 + [self._restep, self._respan] * 2
        edits += [self._add_window, self._add_aggregate, self._remove, self._recompute]
        for edit in self.rng.sample(edits, self.rng.choice((1, 1, 2, 3))):
            edit()
        windows = self.file["windows"].values()
        overs = possible_overs(windows, self.unit)
        for name, aggregate in self.file["aggregates"].items():
            if duration(aggregate.get("over", "0s")) not in overs:
                aggregate.pop("over", None)
            if aggregate["op"] == "increase" and any({"gap", "max_events"} & {*w} for w in windows):
                self.file["aggregates"][name] = {"op": "count"}
        return self.file

    def _aggregate(self):
        plain = ("count", "sum", "max", "last", "quantile", "distinct", "top_k")
        if self.is_orderly and self.kind not in ("session", "last_n"):
            own = dict(self.rng.choice(ORDERLY))
            return own | ({"lookback": f"{3 * self.unit}ms"} if own["op"] == "increase" else {})
        return random_aggregate(self.rng, ops=plain)

    def _window(self):
        return self.rng.choice(list(self.file["windows"].values()))

    def _resize(self):
        window, length = self._window(), self.rng.choice(LENGTHS)
        if "max_events" in window and self.rng.random() < 0.5:
            window["max_events"] = length
        elif window.get("every", "event") == "event" and "every" in window:
            window["size"] = f"{length * self.unit}ms"
        elif "every" in window:
            window["size"] = f"{length * duration(window['every'])}ms"
        else:
            self._restep(window)

    def _restep(self, window=None):
        window = window or self._window()
        factor = self.rng.choice((2, 3, 0.5))
        for setting in ("size", "every", "gap") if window.get("every") != "event" else ():
            if setting in window and duration(window.get("every", window[setting])) % 2 == 0:
                window[setting] = f"{int(duration(window[setting]) * factor)}ms"
        if "every" in window and window["every"] != "event":
            size, every = duration(window["size"]), duration(window["every"])
            length = self.rng.choice((size // every, max(1, size // every // 3)))
            window["size"] = f"{length * every}ms"

    def _respan(self):
        overs = possible_overs(self.file["windows"].values(), self.unit)
        aggregate = self.rng.choice(list(self.file["aggregates"].values()))
        aggregate["over"] = f"{self.rng.choice([*overs, 0])}ms"

    def _add_window(self):
        kind = self.rng.choice((self.kind, self.kind, *KINDS))
        self.file["windows"][f"w{self.rng.getrandbits(30)}"] = random_window(
            self.rng, kind, self.unit
        )

    def _add_aggregate(self):
        self.file["aggregates"][f"a{self.rng.getrandbits(30)}"] = self._aggregate()

    def _remove(self):
        section = self.file[self.rng.choice(("windows", "aggregates"))]
        if len(section) > 1:
            del section[self.rng.choice(list(section))]

    def _recompute(self):
        self.file["fields"]["c"] = f"i % {self.rng.choice(DIVISORS)}"


def expected_under(file, partitions):
    """The oracle knows no computed fields, so its events are given the one that there is."""
    divisor = int(file["fields"]["c"].split()[-1])

    def computed(event):
        if not isinstance(event.value, dict) or "i" not in event.value:
            return event
        return dataclasses.replace(event, value=event.value | {"c": event.value["i"] % divisor})

    steps = {place: list(map(computed, events)) for place, events in partitions.items()}
    return recompute_regrouped(file, steps, ops=FRESH_SKETCHES)


class Judge:
    def __init__(self, fleet, files):
        self.fleet, self.files = fleet, files
        self.expected = [expected_under(file, fleet.partitions) for file in files]
        self.written = defaultdict(list)  # by window and key: the number of a file, and a row
        for file, _, row in fleet.rows:
            row, number = json.loads(row), [each is file for each in files].index(True)
            self.written[row["window"], (row["k"],)].append((number, row))

    def check(self):
        for series in {each for expected in self.expected for each in expected.series}:
            if all(expected.series.get(series, []) is not None for expected in self.expected):
                self._check_series(series)
        assert self.written.keys() <= {x for each in self.expected for x in each.series}

    def _check_series(self, series):
        found = self.written[series]
        ends = [row["window_end"] for _, row in found]
        assert ends == sorted(ends), f"out of order: {found}"
        if "event" not in {x["windows"].get(series[0], {}).get("every") for x in self.files}:
            assert len(set(ends)) == len(ends), f"repeated: {found}"
        for number, expected in enumerate(self.expected):
            own = [row for each, row in found if each == number]
            for wanted in expected.series.get(series, []):
                outcomes = filter(None, (wanted.columns, *wanted.alternatives))
                if own and any(self._fits(number, own[0], each) for each in outcomes):
                    own.pop(0)
            assert not own, f"wrong under file {number}: {own[0]}"
        self._check_nothing_is_missing(series, ends)

    def _check_nothing_is_missing(self, series, ends):
        """An end that every file would write is there as often, unless one announced a gap."""
        owed = []
        for number, expected in enumerate(self.expected):
            rows = [
                x.columns for x in expected.series.get(series, []) if None not in x.alternatives
            ]
            owed.append(Counter(x["window_end"] for x in rows if not self._was_told(number, x)))
        assert not (missing := self._common(owed) - Counter(ends)), f"{series} lacks {missing}"
        assert all(
            count
            <= max(
                Counter(x.columns["window_end"] for x in each.series.get(series, []))[end]
                for each in self.expected
            )
            for end, count in Counter(ends).items()
        ), f"{series} has repeats"

    def _common(self, counters):
        first, *others = counters
        for other in others:
            first = first & other
        return first

    def _fits(self, number, row, columns):
        return list(row) == list(columns) and all(
            agrees(value, columns[name])
            or (value is None and self._was_told(number, row, name))
            or self._lost_a_step(number, row, name)
            for name, value in row.items()
        )

    def _lost_a_step(self, number, row, name):
        """That is counted, and happens only within `lookback` of a gap."""
        lookback = self.files[number]["aggregates"].get(name, {}).get("lookback")
        if not (lookback and name in self.fleet.counts.unusable):
            return False
        earlier = row | {"window_end": row["window_end"] - duration(lookback)}
        return self._was_told(number, earlier, name)

    def _was_told(self, number, row, column=None):
        file, window = self.files[number], row["window"]
        gap = duration(file["windows"][window].get("gap", "0s"))
        until = max(
            (
                each.until
                for own, each in self.fleet.announced
                if own is file and each.window == window and each.column in (None, column)
            ),
            default=-math.inf,
        )
        return (row["window_start"] + gap if gap else row["window_end"]) < until


@pytest.mark.parametrize("rebuilds", [False, True], ids=["deployed", "rebuilt"])
@pytest.mark.parametrize("regroups", [False, True], ids=["local", "regrouped"])
@pytest.mark.parametrize("kind", KINDS)
def test_random_edits(kind, regroups, rebuilds):
    for seed in seeds(6):
        with seeded(seed, f"edits {kind} {regroups} {rebuilds}") as rng:
            unit = rng.choice(UNITS)
            editor = Editor(rng, kind, unit, regroups)
            steps = random_steps(rng, unit, 220, exact=True, disorder=rng.choice((0, 3, 20)))
            files = [editor.file]
            with showing(files):
                fleet = Fleet(rng, editor.file, by_key(rng, steps), rng.choice((1, 2)) * regroups)
                for _ in range(rng.choice((1, 1, 2, 3))):
                    fleet.work(rng.randrange(10, 70) * (1 + regroups))
                    files.append(editor.edit())
                    if rebuilds:
                        fleet.rebuild(editor.file, len(fleet.shuffle))
                    else:
                        fleet.roll_out(editor.file, rng.choice((1, 1, 6)))
                fleet.finish()
                assert not (rebuilds and fleet.announced)
                Judge(fleet, files).check()


@pytest.mark.parametrize("feature", FEATURES)
def test_rebuilds_repeat_and_skip_nothing(feature):
    """The file stays as it is, but for whether it regroups, and into how many partitions."""
    for seed in (*seeds(7), 16, 22, 79, 142):
        with seeded(seed, f"rebuilt {feature}") as rng:
            unit = rng.choice(UNITS)
            file = featured_pipeline(rng, feature, unit, regroups=True)
            if file["key"] not in ("k", ["k", "n.side"]) or "field" not in file["time"]:
                continue
            file["time"] |= {"idle": "never", "grace": f"{6 * unit}ms"}
            if file["sink"].get("emit") == "changes":  # which remembers further back than a window
                file["sink"].pop("when", None)
            disorder = 12 if "revise" in file["time"] else 3
            steps = random_steps(rng, unit, 160, exact=True, disorder=disorder)
            must_regroup = "rollup" in file or "top" in file["sink"]

            def layout(file=file, must_regroup=must_regroup, rng=rng):
                targets = rng.randint(must_regroup, 2)
                source = file["source"] | {"partitioned_by_key": not targets}
                return file | {"source": source}, targets

            with showing(file):
                first, targets = layout()
                fleet = Fleet(rng, first, by_key(rng, steps), targets)
                for _ in range(rng.choice((1, 2, 3))):
                    fleet.work(rng.randrange(90))
                    fleet.rebuild(*layout())
                fleet.finish()
                expected = recompute_regrouped(file, fleet.partitions, ops=FRESH_SKETCHES)
                assert_rows([row for *_, row in fleet.rows], expected)
                letters = Counter((x.topic, x.partition, x.offset) for x in fleet.dead_letters)
                assert set(letters.values()) <= {1}
                assert letters.total() >= sum(why != "late" for _, why in expected.dead_letters)
