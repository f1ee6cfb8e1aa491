"""State and shuffle records of every released format open, and the work goes on from them."""

import pytest

from tests.state import sample
from tests.state.common import NOW, drain, records, restored, shipped
from tests.support.oracle import assert_rows, recompute, recompute_regrouped
from worker.engine.tasks import Local, Receiver, Sender
from worker.state.frames import FORMAT

formats = pytest.mark.parametrize("version", range(1, FORMAT + 1))
REST = records(sample.EVENTS[sample.HALF :], sample.HALF)


def fixture(version):
    return sample.read_fixture(sample.HERE / f"format-{version}.msgpack.gz")


@formats
def test_one_partition(version):
    stored = fixture(version)["local"]
    task = restored(Local(sample.plan(False), "in", 0, NOW), stored["state"])
    assert (task.offset, task.rows_due) == (sample.HALF, True)
    task.feed(REST, NOW)
    task.finish()
    assert_rows(stored["rows"] + drain(task), recompute(sample.pipeline(False), sample.EVENTS))


@formats
def test_regrouped(version):
    stored, plan = fixture(version)["regrouped"], sample.plan(True)
    sender = restored(Sender(plan, "in", 0, NOW), stored["state"])
    sender.feed(REST, NOW)
    sender.finish()
    for target, value in shipped(sender, sender.checkpoint(), sample.TARGETS):
        stored["shuffle"][target].append(value)
    rows = stored["rows"]
    for target, sent in enumerate(stored["shuffle"]):
        receiver = restored(Receiver(plan, "sample.shuffle", target, NOW), stored["state"])
        receiver.feed(records(sent, 0)[receiver.offset :], NOW)
        rows += drain(receiver)
    assert_rows(rows, recompute_regrouped(sample.pipeline(True), {("in", 0): sample.EVENTS}))
