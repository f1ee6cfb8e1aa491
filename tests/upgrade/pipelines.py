"""The pipelines that are upgraded, as changes to a Deployment's own."""

# Several windows share a step, and several are per event: format 1 stored each apart.
HOPPING = {
    "hop": {"size": "12s", "every": "2s"},
    "long-hop": {"size": "30s", "every": "2s"},
    "shifted-hop": {"size": "12s", "every": "2s", "offset": "500ms"},
}
STEPPED = HOPPING | {
    "tumbling": {"size": "20s", "offset": "7s"},
    "cumulative": {"size": "40s", "every": "2s", "cumulative": True, "offset": "10s"},
}
PER_EVENT = {
    "each": {"size": "12s", "every": "event"},
    "long-each": {"size": "25s", "every": "event"},
    "daba": {"size": "15s", "every": "event", "algorithm": "daba"},
}
EVERY_WINDOW = {
    **STEPPED,
    **PER_EVENT,
    "last-n": {"size": "50s", "every": "event", "max_events": 5},
    "session": {"gap": "3s"},
}

# Events are numbered in order of sending, so this tells who read a row's oldest event.
OLDEST = {"oldest": {"op": "min", "field": "id"}}
TRAIL = {"op": "monoids:Trail", "field": "id"}  # a user's own, and not commutative
EVERY_AGGREGATE = OLDEST | {
    "n": {"op": "count"},
    "slow": {"op": "count", "where": "ms > 500"},
    "total": {"op": "sum", "field": "ms"},
    "huge": {"op": "sum", "field": "huge"},
    **{op: {"op": op, "field": "price"} for op in ("sum", "mean", "min", "variance", "stddev")},
    "max": {"op": "max", "field": "ms"},
    "first": {"op": "first", "field": "user"},
    "last": {"op": "last", "field": "price"},
    "arg_min": {"op": "arg_min", "field": "user", "by": "price"},
    "arg_max": {"op": "arg_max", "field": "id", "by": "ms"},
    "users": {"op": "distinct", "field": "user"},
    "exact_users": {"op": "distinct", "field": "user", "exact": True},
    "median": {"op": "quantile", "field": "price", "q": 0.5},
    "top": {"op": "top_k", "field": "user", "k": 2},
    "trail": TRAIL,
    "members": {"op": "monoids:Members", "field": "user"},
}
# Exact, so that the oracle knows which rows are unchanged.
EXACT = {name: EVERY_AGGREGATE[name] for name in ("oldest", "n", "total", "last", "top", "trail")}
RECENT = {
    "recent_n": {"op": "count", "over": "4s"},
    "recent_sum": {"op": "sum", "field": "price", "over": "4s"},
    "recent_max": {"op": "max", "field": "ms", "over": "8s"},
    "recent_users": {"op": "distinct", "field": "user", "exact": True, "over": "8s"},
    "recent_trail": TRAIL | {"over": "4s"},
}

PUNCTUAL = [
    {"windows": EVERY_WINDOW, "aggregates": EVERY_AGGREGATE},
    {"windows": HOPPING | PER_EVENT, "aggregates": EXACT | RECENT},
    {"windows": STEPPED, "aggregates": EXACT, "sink": {"emit": "changes", "on_empty": "row"}},
]
# Not for regrouping, under which a straggler has more than one right outcome.
# Nor for sessions, where format 1's worker refused stragglers that are now taken.
NO_SESSION = {name: window for name, window in EVERY_WINDOW.items() if "gap" not in window}
WITH_STRAGGLERS = [
    {"windows": NO_SESSION, "aggregates": EXACT, "time": {"late": late}}
    for late in ("clamp", "reject")
]
