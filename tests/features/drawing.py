"""Random pipelines with several keys, and with the options that models ask for."""

from tests.engine.random_features import featured_pipeline
from tests.engine.random_pipelines import possible_overs, random_aggregate, random_pipeline

OTHER_KEYS = ("u", "n.id", "n.side", ["n.side", "u"], ["k", "u"], [], "j", "$key")


def with_several_keys(rng, unit, key_choices=OTHER_KEYS):
    pipeline = featured_pipeline(rng, "per-event", unit, regroups=True)
    pipeline["windows"] = {"w0": pipeline["windows"]["w0"]}
    overs, keys = possible_overs(pipeline["windows"].values(), unit), rng.sample(key_choices, 3)
    for name, aggregate in pipeline["aggregates"].items():
        if name not in ("all", "up") and rng.random() < 0.4:  # those two are in `derive`
            aggregate["key"] = rng.choice(keys)
    for number in range(rng.randint(1, 3)):
        pipeline["aggregates"][f"c{number}"] = random_aggregate(rng, overs) | {"key": keys[number]}
    pipeline["aggregates"]["by_id"] = {"op": "count", "key": "n.id"}
    if rng.random() < 0.4:
        add_options(rng, pipeline, unit)
    return pipeline


def with_options(rng, kind, unit, regroups):
    pipeline = random_pipeline(rng, kind, unit, regroups, others=(kind,))
    if kind == "event" and rng.random() < 0.4:
        pipeline = featured_pipeline(rng, "per-event", unit, regroups)
    add_options(rng, pipeline, unit)
    return pipeline


def add_options(rng, pipeline, unit):
    windows, aggregates = list(pipeline["windows"].values()), pipeline["aggregates"]
    choices = [
        {"op": "median", "field": "v"},
        {"op": "quantile", "field": "v", "q": rng.choice((0, 0.3, 0.5, 1)), "exact": True},
    ]
    if pipeline["sink"].get("emit") != "changes":
        half_life = {"half_life": f"{rng.choice((1, unit, 9 * unit))}ms"}
        choices += [{"op": "sum", "field": "v"} | half_life, {"op": "count"} | half_life]
        choices += [{"op": "count", "field": "j"} | half_life]
    for number, aggregate in enumerate(rng.sample(choices, 2)):
        aggregates[f"d{number}"] = aggregate
    overs = possible_overs(windows, unit)
    if not any("panes" in each or "max_events" in each for each in windows):
        size = min(int(each.get("size", "0ms")[:-2]) for each in windows)
        pairs = [(over, ago) for over in overs for ago in overs if over + ago <= size]
        for name, aggregate in aggregates.items():
            if pairs and name != "by_id" and rng.random() < 0.5:
                aggregate["over"], aggregate["ago"] = (f"{each}ms" for each in rng.choice(pairs))
    for window in windows:
        if window.get("every") == "event" and rng.random() < 0.4:
            window["every"] = f"{rng.choice((2, 3, 7))} events"
