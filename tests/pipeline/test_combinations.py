"""Window and sink settings that make no sense together are refused, with the reason."""

import pytest

from tests.pipeline.samples import loaded, problem
from worker.pipeline.checks.notes import notes

EVENT, SESSION = "{w: {size: 1m, every: event}}", "{w: {gap: 1m}}"
REVISE, TOP = "{revise: 1h}", "top: {n: 3, by: n}"
COUNTER = "{i: {op: increase, field: v}}"


def sink(settings):
    return f"{{topic: out, {settings}}}"


def window(settings):
    return {"windows": f"{{w: {{{settings}}}}}"}


def aggregate(settings):
    return {"aggregates": f"{{a: {{field: v, {settings}}}}}"}


REFUSED = [
    (window("size: 1mo"), "needs a zone"),
    (window("size: 1d, zone: America/New_Yrok"), "America/New_York"),
    (window("size: 3mo, every: 1d, zone: UTC"), "both be in months or neither"),
    (window("size: 1mo, every: 1w, cumulative: true, zone: UTC"), "does not end with every month"),
    (window("size: 3mo, every: 2mo, zone: UTC"), "Use 2mo or 4mo"),
    (window("size: 1mo, every: event"), "Write it in days"),
    (window("size: 1d, every: event, zone: UTC"), "has no boundaries"),
    (window("size: 1d, at_once: true"), "needs every: event"),
    (window("size: 1d, current: exclude"), "needs every: event"),
    (window("size: 1d, every: event, panes: 9, max_events: 3"), "can't count them back"),
    (window("size: 1d, every: event, panes: 0"), "from 1 to"),
    (window("gap: 1m, panes: 3"), "takes only gap"),
    ({"time": "{grace: 1mo}"}, "has no fixed length"),
    ({"time": REVISE, "windows": EVENT}, "needs tumbling, hopping or cumulative"),
    ({"time": REVISE, "sink": sink("emit: changes")}, "needs emit: all"),
    ({"time": REVISE, "sink": sink("on_empty: row")}, "needs on_empty: nothing"),
    ({"time": REVISE, "sink": sink(TOP)}, "could change the ranks"),
    ({"time": REVISE, "aggregates": COUNTER}, "needs its readings in order"),
    ({"time": REVISE, "derive": "{revised: n}"}, "revised"),
    ({"sink": sink("include: id")}, "needs per-event windows"),
    ({"sink": sink("include: n"), "windows": EVENT}, "already a column from sink.include"),
    ({"rollup": "[[]]", "windows": SESSION}, "needs tumbling, hopping or cumulative"),
    ({"rollup": "[[kk]]"}, "not a field of the key"),
    ({"rollup": "[[k]]"}, "the whole key"),
    ({"rollup": "[[], []]"}, "listed twice"),
    ({"rollup": "[[]]", "aggregates": COUNTER}, "one key's readings"),
    ({"rollup": "[[]]", **aggregate("op: 'tests.engine.monoids:Trail'")}, "commutative"),
    ({"rollup": "[[]]", "sink": sink(TOP)}, "totals along with their parts"),
    ({"sink": sink("top: {n: 3, by: m}")}, "not an aggregate or a derived column"),
    ({"sink": sink("top: {n: 3, by: n, per: j}")}, "not a field of the key"),
    ({"sink": sink(f"{TOP}, emit: changes")}, "needs emit: all"),
    ({"sink": sink(TOP), "windows": EVENT}, "needs tumbling, hopping or cumulative"),
    ({"sink": sink("emit: transitions")}, "those of sink.when"),
    ({"sink": sink("when: n > 1, for: 1m")}, "needs emit: transitions"),
    ({"sink": sink("when: n > 1, emit: transitions"), "windows": SESSION}, "needs tumbling"),
    ({"sink": sink("on_empty: fill")}, "fill needs an end"),
    ({"sink": sink("fill_for: 1h")}, "needs on_empty: fill"),
    ({"sink": sink("on_empty: fill, fill_for: 365d"), **window("size: 1s")}, "31,536,000 steps"),
    ({"aggregates": COUNTER, "windows": SESSION}, "needs stepped windows"),
    ({"aggregates": COUNTER, **window("size: 1m, every: event, panes: 9")}, "without max_events"),
    (aggregate("op: ewma"), "half_life"),
    (aggregate("op: histogram, buckets: [5, 1]"), "Write [1, 5]"),
    ({"aggregates": "{a: {op: sum, field: [x, y]}}"}, "not a list"),
]


@pytest.mark.parametrize(("sections", "reason"), REFUSED, ids=str)
def test_is_refused(sections, reason):
    assert reason in problem(**sections)


@pytest.mark.parametrize(
    ("sections", "note", "fix"),
    [
        (window("size: 1w"), "starts on Thursday", window("size: 1w, zone: UTC")),
        ({"time": "{zone: Asia/Tokyo}"}, "does not move", window("size: 1d, zone: Asia/Tokyo")),
        (
            {"sink": sink("when: n > 1, emit: changes")},
            "use emit: transitions",
            {"sink": sink("when: n > 1, emit: transitions")},
        ),
    ],
)
def test_a_likely_mistake_draws_a_note_until_its_advice_is_taken(sections, note, fix):
    assert note in "\n".join(notes(loaded(**sections)))
    assert note not in "\n".join(notes(loaded(**sections | fix)))
