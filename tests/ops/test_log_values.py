"""A live worker's log names records, and shows nothing that they hold."""

import json
import logging
import sys

import pytest

from tests.engine.harness import plan_of
from tests.shaping.jobs import T, job
from tests.support.deployment import Deployment
from worker.base.errors import TwostackError
from worker.base.privacy import hide_values, revealed
from worker.engine.entry import Local
from worker.engine.records import Record
from worker.monitoring.logs import JsonFormatter, TextFormatter

CARD = "4111111111111111"
TEXT = f"card {CARD}"


def refuse(event):
    raise KeyError(event["v"])


def unwrap(event):
    return event["v"]


class Picky:
    empty, finalize = staticmethod(list), staticmethod(len)

    def unit(self, value):
        return [float(value)]

    def combine(self, a, b):
        raise ValueError(f"{a} and {b}")


def summed(field="v", **settings):
    return {"aggregates": {"s": {"op": "sum", "field": field}}} | settings


def computed(expression, **settings):
    return summed("x", fields={"x": expression}, **settings)


PICKY = {"aggregates": {"s": {"op": f"{__name__}:Picky", "field": "v"}}}
LEAKS = {
    "no JSON": ({}, TEXT.encode()),
    "no object": ({}, json.dumps(TEXT).encode()),
    "key": ({}, {"k": {"card": CARD}}),
    "time": ({}, {"ts": TEXT}),
    "time's format": ({"time": {"format": "%Y%m%d"}}, {"ts": TEXT}),
    "odd time": ({}, {"ts": int(CARD[:8])}),
    "sum": (summed(), {"v": TEXT}),
    "arithmetic": (computed("v * 2"), {"v": TEXT}),
    "decimal": (computed("decimal(v, 2)"), {"v": TEXT}),
    "millis": (computed("millis(v)"), {"v": TEXT}),
    "parse_json": (computed("parse_json(v).x"), {"v": TEXT}),
    "pattern": (computed('extract(v, "x(y)")'), {"v": TEXT}),
    "lookup": (computed('lookup("t", v)', tables={"t": {"topic": "t"}}), {"v": TEXT}),
    "data as a name": (summed("amount"), {"cards": {CARD: {"amount": 1}}}),
    "transform raises": ({"source": {"transform": f"{__name__}:refuse"}}, {"v": TEXT}),
    "transform gives": ({"source": {"transform": f"{__name__}:unwrap"}}, {"v": TEXT}),
    "unit": (PICKY, {"v": TEXT}),
    "combine": (PICKY, {"v": int(CARD)}),
}


@pytest.fixture
def hiding():
    hide_values()
    yield
    hide_values(False)


def logged(message, **fields):
    record = logging.makeLogRecord({"msg": message, "levelname": "WARNING"} | fields)
    return TextFormatter().format(record) + JsonFormatter().format(record)


def messages(settings, event):
    """All that a worker would log, after three such records."""
    value = event if type(event) is bytes else json.dumps({"k": "a", "ts": T} | event).encode()
    plan = plan_of(job(**settings))
    plan.advice.names_records = True
    task = Local(plan, "in", 2, T)
    try:
        task.feed([Record(value, None, T, offset) for offset in (7, 8, 9)], T)
        task.finish()
        task.rows(100)
    except TwostackError as error:
        return [str(error)]
    return [*task.take_counts().warnings, *(each.detail for each in task.take_dead_letters())]


@pytest.mark.parametrize("leak", LEAKS)
def test_a_message_that_would_quote_a_record_gives_the_kind_of_value(leak, request):
    plain = messages(*LEAKS[leak])
    assert CARD[:8] in "".join(map(logged, plain))
    request.getfixturevalue("hiding")
    marked = messages(*LEAKS[leak])
    assert "--log-values" in (log := "".join(map(logged, marked)))
    assert CARD[:4] not in log
    assert list(map(revealed, marked)) == plain


@pytest.mark.parametrize("leak", ["odd time", "sum", "arithmetic", "decimal", "millis", "unit"])
def test_a_warning_about_a_value_names_its_record(leak):
    assert messages(*LEAKS[leak])[0].endswith("at offset 7 of in partition 2.")


def test_an_unforeseen_error_shows_where_it_was_raised_but_not_what_it_says(hiding):
    try:
        refuse({"v": TEXT})
    except KeyError:
        log = logged("failed", exc_info=sys.exc_info())
    assert "in refuse" in log
    assert "<KeyError>" in log
    assert CARD not in log


def test_a_worker_logs_values_only_when_asked_and_dead_letters_keep_them(broker, tmp_path):
    for options in ((), ("--log-values",)):
        with Deployment(broker, tmp_path, partitions=1) as deployed:
            deployed.put(0, {"ts": TEXT, "page": "/"})
            deployed.put(0, {"ts": deployed.time, "page": "/", "ms": TEXT})
            deployed.flush()
            worker = deployed.start(options=options)
            worker.wait_for_log(r"dead letter \(bad_time\) at offset 0 of \S+ partition 0: 'ts' is")
            worker.wait_for_log(r"is not a number.* at offset 1 of \S+ partition 0")
            assert (CARD in worker.log()) == bool(options)
            ((headers, _),) = deployed.dead_letters()
            assert headers["detail"].startswith(f"'ts' is '{TEXT}', which")
