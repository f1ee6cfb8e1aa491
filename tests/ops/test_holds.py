"""What the operator hears when rows, or reading, wait for a partition that stands still."""

import pytest

from tests.ops.helpers import Clock, pages, scrape
from worker.kafka.admin.status import PartitionReport, why_rows_wait
from worker.kafka.restore.pointers import Pointer
from worker.monitoring.metrics import Metrics
from worker.monitoring.status import PartitionStatus

NOON = 1_767_268_800_000  # 2026-01-01T12:00:00Z
NEVER_IDLE = {"time": {"field": "ts", "idle": "never", "patience": "0s"}}
REGROUPED = {"source": {"topic": "views"}}
ONE_EMPTY = {("views", 0): NOON, ("views", 1): None}
OWNER = PartitionStatus("pages.shuffle", 0, waiting=5, sources=ONE_EMPTY)
PAUSED = PartitionStatus("views", 0, watermark=NOON, is_paused=True, sources=ONE_EMPTY)
SILENT = PartitionStatus("views", 1, watermark=NOON, waiting=1)


class Operator:
    def __init__(self, caplog, changes):
        self.clock, self._caplog = Clock(), caplog
        self.metrics = Metrics(self.clock)
        self._pipeline = self.metrics.pipeline(pages(**changes))

    def watch(self, seconds, *statuses):
        for passed in (0, seconds):
            self.clock.now += passed
            self._pipeline.set_partitions(statuses)
            self._pipeline.turned(True)

    def sees(self):
        """The partitions in the metric, how many warnings there were, and whether it is ready."""
        held = scrape(self.metrics, "twostack_rows_held_seconds", "partition")
        warnings = [each for each in self._caplog.records if each.levelname == "WARNING"]
        return [int(number) for (number,) in held], len(warnings), not self.metrics.unready()


@pytest.mark.parametrize(
    ("changes", "status", "seconds", "is_ready", "words"),
    [
        (REGROUPED | NEVER_IDLE, OWNER, 60, True, "1m for views 1: no event has come"),
        (REGROUPED | NEVER_IDLE, PAUSED, 60, False, "Reading of views 0 is paused"),
        (REGROUPED, OWNER, 190, True, "after 2m of silence"),
        (REGROUPED, PAUSED, 60, True, "Reading of views 0 is paused"),
        (NEVER_IDLE, SILENT, 60, True, "for views 1: the watermark stands at 2026-01-01T12:00:00Z"),
        (NEVER_IDLE | {"windows": {"1h": {"size": "1h"}}}, SILENT, 3600, True, "Set it to a"),
    ],
)
def test_a_hold_is_told_once_it_is_overdue(caplog, changes, status, seconds, is_ready, words):
    operator = Operator(caplog, changes)
    operator.watch(seconds - 1, status)
    assert operator.sees() == ([], 0, True)
    operator.watch(1, status)
    assert operator.sees() == ([1], 1, is_ready)
    assert words in caplog.text
    operator.watch(299, status)
    assert operator.sees() == ([1], 1, not status.is_paused)
    operator.watch(1, status)
    operator.watch(0, PartitionStatus("views", 0))
    assert operator.sees() == ([], 2, True)


def test_a_pause_is_told_at_once_although_the_hold_just_was(caplog):
    operator = Operator(caplog, REGROUPED | NEVER_IDLE)
    operator.watch(60, OWNER)
    operator.watch(1, OWNER, PAUSED)
    assert operator.sees() == ([1], 2, False)


def test_a_backfill_that_moves_is_no_hold_and_nor_is_a_partition_that_keeps_no_rows(caplog):
    operator = Operator(caplog, REGROUPED | NEVER_IDLE)
    for moved in range(10):
        sources = {("views", 0): NOON, ("views", 1): moved}
        paused = PartitionStatus("views", 0, is_paused=True, sources=sources)
        operator.watch(59, paused, PartitionStatus("views", 2))
    assert operator.sees() == ([], 0, True)


@pytest.mark.parametrize(
    ("changes", "pointer", "words"),
    [
        (REGROUPED | NEVER_IDLE, Pointer(1), "partition 1 of views holds the watermark back"),
        (REGROUPED, Pointer(1, watermark=NOON - 60_000), "it is at 2026-01-01T11:59:00Z"),
        (REGROUPED, Pointer(1, left_out=True), None),
        (NEVER_IDLE, Pointer(1, watermark=NOON - 600_000), "views 1: read to the end"),
        (NEVER_IDLE, Pointer(1, watermark=NOON - 5_000), None),
        (NEVER_IDLE, Pointer(1), None),
    ],
)
def test_status_names_the_partition(changes, pointer, words):
    pointers = enumerate([Pointer(1, watermark=NOON), pointer])
    reports = [PartitionReport(("views", number), None, 0, 0, each) for number, each in pointers]
    said = why_rows_wait(pages(**changes), reports, NOON)
    assert words in said if words else said is None
