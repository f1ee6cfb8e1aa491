"""Random pipelines over the events of random_events.py. Every duration is a multiple of `unit`."""

KINDS = ("tumbling", "hopping", "cumulative", "event", "last_n", "session")
STEPPED = KINDS[:3]
WHERES = ("i % 2 == 0", "v > 0", "u != 'u1' and v is not None", "u in ('u2', 'u3', 'u5')")
# Counted in panes or events. The engine recomputes short windows and keeps stacks for long ones.
LENGTHS = (2, 3, 4, 7, 9, 12, 24, 48)
FIXED = ("count", "sum", "min", "max")  # by themselves, they let cumulative panes collapse


def random_window(rng, kind, unit):
    every, length = rng.choice((1, 1, 2, 3)) * unit, rng.choice(LENGTHS)
    if kind == "session":
        return {"gap": f"{rng.choice((1, 2, 3, 8)) * unit}ms"}
    if kind in STEPPED:
        window = {"size": f"{every * length}ms"}
        if kind != "tumbling":
            window["every"] = f"{every}ms"
        if kind == "cumulative":
            window["cumulative"] = True
        period = every if kind == "hopping" else every * length
        if period > 1 and rng.random() < 0.3:
            window["offset"] = f"{rng.choice((1, period // 2, period - 1))}ms"
        return window
    window = {"size": f"{length * unit}ms", "every": "event"}
    if kind == "last_n":
        window["max_events"] = rng.choice((1, *LENGTHS))
    if rng.random() < 0.4:
        window["algorithm"] = "daba"
    return window


def random_aggregate(rng, overs=(), exact=False, ops=None):
    """`exact` leaves out results whose last bits depend on how the values were grouped."""
    choices = [
        {"op": "count"},
        {"op": "count", "field": rng.choice(("v", "j"))},
        *({"op": op, "field": "v"} for op in ("sum", "mean", "min", "max")),
        *({"op": op, "field": "v"} for op in ("variance", "stddev") if not exact),
        *({"op": op, "field": rng.choice(("i", "j"))} for op in ("first", "last")),
        *({"op": op, "field": rng.choice(("i", "j")), "by": "v"} for op in ("arg_min", "arg_max")),
        {"op": "distinct", "field": "u", "precision": rng.choice((4, 6, 12, 18))},
        {"op": "distinct", "field": "n.id"},
        {"op": "distinct", "field": rng.choice(("u", "n.id")), "exact": True},
        {"op": "quantile", "field": "v", "q": rng.choice((0, 0.1, 0.5, 0.7, 0.99, 1))},
        {"op": "quantile", "field": "v", "q": 0.5, "accuracy": rng.choice((0.001, 0.1))},
        {"op": "top_k", "field": "u", "k": rng.choice((1, 3, 50))},
        {"op": "tests.engine.monoids:Trail", "field": rng.choice(("i", "u"))},
        {"op": "tests.engine.monoids:Trail", "field": "i", "args": {"separator": "|"}},
        {"op": "tests.engine.monoids:Members", "field": "u"},
    ]
    aggregate = rng.choice([each for each in choices if ops is None or each["op"] in ops])
    if rng.random() < 0.25:
        aggregate["where"] = rng.choice(WHERES)
    if overs and rng.random() < 0.5:
        aggregate["over"] = f"{rng.choice(overs)}ms"
    numeric = aggregate["op"] != "count" and "v" in (aggregate.get("field"), aggregate.get("by"))
    if numeric and rng.random() < 0.3:
        aggregate["nan"] = "skip"
    return aggregate


def possible_overs(windows, unit):
    """The values of `over` that suit every one of the windows."""

    def suits(over, window):
        if "every" not in window or "cumulative" in window:
            return False
        every = 1 if window["every"] == "event" else int(window["every"][:-2])
        return over % every == 0 and over <= int(window["size"][:-2])

    overs = [count * unit for count in (1, 2, 3, 6, 12, 18, 24)]
    return [over for over in overs if all(suits(over, window) for window in windows)]


def random_time(rng, unit):
    return {
        "field": "ts",
        "unit": "ms",
        "grace": f"{rng.choice((0, 0, 1, 3, 10)) * unit}ms",
        "idle": rng.choice(("never", f"{4 * unit}ms", f"{20 * unit}ms")),
        "late": rng.choice(("keep", "keep", "reject", "clamp")),
        "max_ahead": f"{50 * unit}ms",
    }


def random_pipeline(rng, kind, unit, regroups=False, others=KINDS):
    """The first window is of `kind`, and others may share its panes or its events."""
    kinds = [kind, *(rng.choice((kind, *others)) for _ in range(rng.choice((0, 0, 1, 2))))]
    windows = {f"w{n}": random_window(rng, each, unit) for n, each in enumerate(kinds)}
    sink = {"topic": "out"}
    if any(each in STEPPED for each in kinds):
        sink["emit"] = rng.choice(("all", "all", "changes"))
        sink["on_empty"] = rng.choice(("nothing", "nothing", "row"))
    overs = possible_overs(windows.values(), unit)
    exact = sink.get("emit") == "changes"
    count = rng.choice((1, 1, 2, 4, 8))
    ops = rng.choice((None, None, None, FIXED))
    pipeline = {
        "name": "random",
        "source": {"topic": ["in", "also"] if regroups else "in"},
        "key": rng.choice(("k", "k", ["k", "n.side"], [], "$key")),
        "time": random_time(rng, unit),
        "windows": windows,
        "aggregates": {f"a{n}": random_aggregate(rng, overs, exact, ops) for n in range(count)},
        "sink": sink,
    }
    pipeline["source"]["partitioned_by_key"] = not regroups
    if rng.random() < 0.07:
        del pipeline["time"]["field"], pipeline["time"]["unit"]
    if rng.random() < 0.2:
        pipeline["source"]["where"] = "i % 5 != 0"
    if rng.random() < 0.35:
        _add_rules(rng, pipeline)
    if rng.random() < 0.15:
        sink["key"] = rng.choice((["window"], ["window", "window_end"]))
    return pipeline


def _add_rules(rng, pipeline):
    pipeline["aggregates"] |= {"all": {"op": "count"}, "up": {"op": "count", "where": "v > 0"}}
    derived = {"share": "up / all", "rest": "1 - share"}
    if rng.random() < 0.3:
        derived["rate"] = "all / (window_end - window_start)"
    if rng.random() < 0.1:
        derived["until"] = "window_end + 1"
    pipeline["derive"] = derived
    if rng.random() < 0.7:
        conditions = ("all >= 3", "all % 2 == 1", "rest < 0.5", "up == 0", "window_end % 3 == 0")
        pipeline["sink"]["when"] = rng.choice(conditions)
