"""With `--arrival-field`, a label sees the events that a live pipeline had taken by then."""

import json

import pytest

from tests.engine.checks import FRESH_SKETCHES, UNITS, seeded, showing
from tests.engine.harness import local
from tests.engine.random_events import random_steps
from tests.engine.random_features import FEATURES, featured_pipeline
from tests.engine.random_pipelines import KINDS, random_pipeline
from tests.history.jobs import CARDS, START, replay, write_lines
from tests.serving.test_answers import ask
from tests.support.oracle import Event
from tests.support.oracle.answers import Asked
from tests.support.oracle.compare import differences
from tests.support.seeds import seeds
from worker.engine.answers import Answerer
from worker.windows import key_in_order


class AskedUpTo(Asked):
    """Only a step has events that are dated after the answer."""

    def _events(self, window, key):
        is_stepped = self.windows[window].stepped
        return [x for x in super()._events(window, key) if is_stepped or x.time <= self.until]


def draw(rng, feature):
    """A pipeline, and events in order of arrival. Some are late, and some are ahead of time."""
    unit = rng.choice(UNITS)
    make = random_pipeline if feature in KINDS else featured_pipeline
    pipeline = make(rng, feature, unit, regroups=False) | {"key": "k", "serve": True}
    pipeline["time"] |= {"field": "ts", "unit": "ms", "idle": "never"}
    pipeline["sink"].pop("top", None)
    pipeline["source"].pop("where", None)
    pipeline.pop("rollup", None)
    steps, events, arrival = random_steps(rng, unit, 120, exact=True, start=START), [], 0
    for value in (step.value for step in steps if isinstance(step, Event)):
        if isinstance(value, dict) and type(value.get("ts")) is int:
            arrival = max(arrival, value["ts"] + rng.choice((0, 0, 1, unit, -3 * unit, -70 * unit)))
            events.append(Event(value | {"seen": arrival}, None, arrival, arrival))
    return pipeline, events


@pytest.mark.parametrize("feature", [*KINDS, *(x for x in FEATURES if x not in ("top", "rollup"))])
def test_training_rows_hold_what_a_live_pipeline_had_taken(feature, tmp_path, monkeypatch):
    for seed in seeds(6):
        with seeded(seed, f"arrival {feature}") as rng:
            monkeypatch.setattr(key_in_order, "BUSY_ITEMS", rng.choice([1, 512]))
            pipeline, events = draw(rng, feature)
            times = sorted(x.now + rng.choice((0, 1, 1, 1, 9)) for x in rng.sample(events, 20))
            labels = [{"k": rng.choice(("a", "a", "42", "nobody")), "at": time} for time in times]
            # Files that are cut by event time, as a lake's are.
            cut = sorted(events, key=lambda each: (each.now * 7) % 5)
            file = write_lines(tmp_path / "events.jsonl", [each.value for each in cut])
            at = "--at", write_lines(tmp_path / "labels.jsonl", labels), "--label-time", "at"
            with showing(pipeline):
                rows, _ = replay(tmp_path, file, *at, "--arrival-field", "seen", pipeline=pipeline)
                wanted, live = [], local(pipeline, events)
                for label in labels:
                    while live.pending and live.pending[0].now < label["at"]:
                        live.advance(1)
                        live.drain()
                    asked = AskedUpTo(pipeline, {("", 0): live.history}, FRESH_SKETCHES)
                    asked.until, key = label["at"] - 1, (label["k"],)
                    own = list(asked.rows(key, asked.until))
                    wanted += [label | row for row in own]
                    [(_, as_of, served)] = ask(Answerer(live.plan), [live.task], [key])
                    for row, answer in (
                        zip(own, served, strict=True) if as_of == asked.until else ()
                    ):
                        assert not differences(json.loads(answer), row)
                for found, row in zip(rows, wanted, strict=True):
                    assert not differences(found, row), f"found {found}\nwanted {row}"


def test_a_dump_s_timestamps_are_its_arrivals_and_an_event_needs_one(tmp_path):
    def record(offset, sent, value):
        place = {"topic": "payments", "partition": 0, "offset": offset}
        return place | {"tstype": "create", "ts": sent, "payload": json.dumps(value)}

    paid = [{"card": "a", "ts": START + n, "amount": 10**n} for n in range(3)]
    sent = [START + 5, START + 500, -1]
    dump = write_lines(tmp_path / "dump.json", map(record, range(3), sent, paid))
    labels = [{"card": "a", "ts": START + ms} for ms in (5, 6, 500, 501)]
    options = "--kcat", "--at", write_lines(tmp_path / "labels.jsonl", labels), "--arrival-field"
    rows, said = replay(tmp_path, dump, *options, "$timestamp", pipeline=CARDS)
    assert [row["total"] for row in rows] == [0, 1, 1, 11]
    assert "bad_time: 1 (first on line 3" in said
    rows, _ = replay(tmp_path, dump, *options, "$timestamp", "--inclusive")
    assert [row["total"] for row in rows] == [1, 1, 11, 11]
