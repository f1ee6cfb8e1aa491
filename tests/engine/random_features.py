"""Random pipelines that combine calendars, revisions, alerts and the rest, wherever they may."""

import datetime

from tests.engine.random_pipelines import KINDS, STEPPED, WHERES, possible_overs, random_pipeline
from tests.support.oracle.values import UNITS, duration

HOUR, DAY = UNITS["h"], UNITS["d"]
# A zone, and a moment near which its calendar is odd.
ODD_TIMES = {
    "an hour skipped": ("America/New_York", "2026-03-08T07:00Z"),
    "an hour twice": ("Europe/Paris", "2026-10-25T01:00Z"),
    "half an hour skipped": ("Australia/Lord_Howe", "2026-10-03T15:30Z"),
    "half an hour twice": ("Australia/Lord_Howe", "2026-04-04T15:00Z"),
    "a skipped midnight": ("America/Sao_Paulo", "2018-11-04T03:00Z"),
    "the hour before midnight twice": ("America/Sao_Paulo", "2018-02-18T02:00Z"),
    "a skipped day": ("Pacific/Apia", "2011-12-30T10:00Z"),
    "45 minutes ahead": ("Asia/Kathmandu", "2026-12-31T18:15Z"),
    "a leap February": ("Pacific/Chatham", "2024-02-29T00:00Z"),
}
# By the unit of the events' times.
CALENDAR_WINDOWS = {
    HOUR // 6: [("30m", None), ("1h", None), ("2h", "15m"), ("3h", "1h"), ("1d", "1h")],
    3 * HOUR: [("1d", None), ("1d", "6h"), ("3d", "1d"), ("1w", None), ("1w", "1d")],
    3 * DAY: [("1mo", None), ("3mo", "1mo"), ("12mo", "3mo"), ("2w", "1w"), ("1mo", "1d")],
}
FEATURES = ("revise", "rollup", "top", "transitions", "fill", "per-event", "readings", "lists")


def featured_pipeline(rng, feature, unit, regroups, calendar=None):
    """It has that feature, and any others that go with it. `calendar` is a zone."""
    kinds = STEPPED
    if feature == "per-event":
        kinds = ("event", "event", "last_n")
    elif feature == "readings" and not calendar:
        kinds = (*STEPPED, "event")
    elif feature == "lists" and not calendar:
        kinds = KINDS
    pipeline = random_pipeline(rng, rng.choice(kinds), unit, regroups, others=kinds)
    if calendar:
        _follow_calendar(rng, pipeline, unit, calendar)
    wanted = {feature, *(each for each in FEATURES if rng.random() < 0.25)}
    windows, sink = list(pipeline["windows"].values()), pipeline["sink"]
    is_stepped = not any("gap" in each or each.get("every") == "event" for each in windows)
    for name, clashes in _CLASHES.items():
        if name in wanted and name != feature and clashes & wanted:
            wanted.remove(name)
    wanted -= _CLASHES.get(feature, set())
    if not is_stepped:
        wanted -= {"revise", "rollup", "top", "transitions", "fill"}
    if any("gap" in each or "max_events" in each for each in windows):
        wanted.discard("readings")
    if wanted & {"revise", "top", "transitions"}:
        sink |= {"emit": "all", "on_empty": "nothing"}
    for name in FEATURES:
        if name in wanted:
            _ADD[name](rng, pipeline, unit)
    return pipeline


def start_near(rng, moment, unit):
    time = int(datetime.datetime.fromisoformat(moment).timestamp()) * 1000
    return (time // unit - rng.choice((3, 10, 25))) * unit


def _follow_calendar(rng, pipeline, unit, zone):
    for name in pipeline["windows"]:
        size, every = rng.choice(CALENDAR_WINDOWS[unit])
        window = pipeline["windows"][name] = {"size": size, "zone": zone}
        if every:
            window["every"] = every
            if rng.random() < 0.4 or size.endswith("mo") != every.endswith("mo"):
                window["cumulative"] = True
        if rng.random() < 0.3 and duration(every or size) > 3 * HOUR:
            window["offset"] = "150m"  # into the hour that is skipped or shown twice
    (first, *others) = pipeline["windows"].values()
    for aggregate in pipeline["aggregates"].values():
        if aggregate.pop("over", None) and not (others or "cumulative" in first):
            aggregate |= {"over": first["every"]} if "every" in first else {}


def _revise(rng, pipeline, unit):
    pipeline["time"]["revise"] = f"{rng.choice((1, 3, 8, 70)) * unit}ms"


def _rollup(rng, pipeline, unit):
    pipeline["key"], subsets = rng.choice((("k", [[]]), (["k", "n.side"], [["k"], ["n.side"], []])))
    pipeline["rollup"] = rng.sample(subsets, rng.randint(1, len(subsets)))
    for aggregate in pipeline["aggregates"].values():
        if aggregate["op"].endswith("Trail"):
            aggregate["op"] = aggregate["op"].replace("Trail", "Members")
            aggregate.pop("args", None)


def _top(rng, pipeline, unit):
    by = rng.choice(({"op": "count"}, {"op": "max", "field": "v", "where": "i % 3 == 0"}))
    pipeline["aggregates"]["score"], pipeline["key"] = by, rng.choice(("u", ["k", "n.side"]))
    top = pipeline["sink"]["top"] = {"n": rng.choice((1, 2, 5)), "by": "score"}
    if rng.random() < 0.5:
        top["order"] = rng.choice(("asc", "desc"))
    if pipeline["key"] != "u" and rng.random() < 0.6:
        top["per"] = rng.choice(("n.side", ["k"], ["n.side", "k"]))


def _transitions(rng, pipeline, unit):
    pipeline["aggregates"]["all"], sink = {"op": "count"}, pipeline["sink"]
    sink["emit"] = "transitions"
    sink.setdefault("when", rng.choice(("all >= 2", "all == 0", "all % 3 != 1", "all < 4")))
    if rng.random() < 0.7:
        sink["for"] = f"{rng.choice((1, 2, 5, 12)) * unit}ms"


def _fill(rng, pipeline, unit):
    pipeline["sink"] |= {"on_empty": "fill", "fill_for": f"{rng.choice((1, 3, 7, 40)) * unit}ms"}


def _per_event(rng, pipeline, unit):
    windows = [each for each in pipeline["windows"].values() if each.get("every") == "event"]
    for window in windows:
        if rng.random() < 0.5:
            window["current"] = "exclude"
        if rng.random() < 0.5:
            window["at_once"] = True
        if rng.random() < 0.5 and "max_events" not in window:
            window["panes"] = rng.choice((1, 2, 5, 30, 720))
            window.pop("algorithm", None)
    if len(windows) == len(pipeline["windows"]) and rng.random() < 0.6:
        pipeline["sink"]["include"] = rng.sample(["i", "j", "n.id", "v"], rng.randint(1, 3))


def _readings(rng, pipeline, unit):
    for window in pipeline["windows"].values():
        window.pop("at_once", None)
        window.pop("panes", None)
    for op in rng.sample(["increase", "time_weighted_mean", "increase"], 2):
        steps = rng.choice((1, 2, 5, 60, None))
        lookback = {"lookback": f"{steps * unit}ms"} if steps else {}
        _add_aggregate(rng, pipeline, unit, {"op": op, "field": "v", **lookback})


def _lists(rng, pipeline, unit):
    choices = [
        {"op": "histogram", "field": "v", "buckets": rng.choice(([0], [-2, 0.25, 3, 2**62]))},
        {"op": "last_k", "field": rng.choice(("i", "j")), "k": rng.choice((1, 3, 20))},
        {"op": "largest_k", "field": "v", "k": rng.choice((1, 3, 20))},
        {"op": "tests.engine.monoids:Members", "field": ["u", "n.id"]},
    ]
    if pipeline["sink"].get("emit") != "changes":
        half_life = rng.choice((1, unit, 9 * unit))
        choices.append({"op": "ewma", "field": "v", "half_life": f"{half_life}ms"})
    for aggregate in rng.sample(choices, 2):
        _add_aggregate(rng, pipeline, unit, aggregate)


def _add_aggregate(rng, pipeline, unit, aggregate):
    windows = pipeline["windows"].values()
    overs = [] if any("zone" in each for each in windows) else possible_overs(windows, unit)
    if overs and rng.random() < 0.4:
        aggregate["over"] = f"{rng.choice(overs)}ms"
    if rng.random() < 0.25:
        aggregate["where"] = rng.choice(WHERES)
    pipeline["aggregates"][f"b{len(pipeline['aggregates'])}"] = aggregate


_CLASHES = {
    "revise": {"top", "transitions", "fill", "readings"},
    "top": {"revise", "rollup", "transitions", "fill"},
    "rollup": {"top", "readings"},
    "readings": {"revise", "rollup"},
    "transitions": {"revise", "top"},
    "fill": {"revise", "top"},
}
_ADDERS = (_revise, _rollup, _top, _transitions, _fill, _per_event, _readings, _lists)
_ADD = dict(zip(FEATURES, _ADDERS, strict=True))
