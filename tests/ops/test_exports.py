import random

import pytest

from tests.ops.helpers import Clock, pages, scrape
from worker.monitoring.metrics import Metrics
from worker.monitoring.status import PartitionStatus


class Exporting:
    def __init__(self, max_series=100):
        self.metrics = Metrics(Clock())
        export = {"columns": ["views", "slowest"], "max_series": max_series}
        self.pipeline = self.metrics.pipeline(pages(export=export))
        self.own(0, 1)

    def own(self, *partitions):
        self.pipeline.set_partitions(PartitionStatus("views", number) for number in partitions)

    def commit(self, partition, watermark, **entries):
        exports = {("1m", key): (until, tuple(values)) for key, (until, *values) in entries.items()}
        self.pipeline.export("views", partition, exports, watermark)

    def series(self):
        return scrape(self.metrics, "twostack_aggregate", "key", "column")

    def keys(self):
        return {key for key, _ in self.series()}

    def unpublished(self):
        return scrape(self.metrics, "twostack_unpublished_values_total")[()]


def test_the_newest_values_are_published():
    worker = Exporting()
    worker.commit(0, 10, a=(70, 1, 2.5))
    worker.commit(0, 20, a=(80, 3, 4.5))
    assert worker.series() == {("a", "views"): 3, ("a", "slowest"): 4.5}


@pytest.mark.parametrize("value", [None, "text", [1], float("nan"), float("inf"), 10**400])
def test_a_value_that_is_no_finite_number_removes_its_series(value):
    worker = Exporting()
    worker.commit(0, 10, a=(70, 1, 2))
    worker.commit(0, 20, a=(80, True, value))
    assert worker.series() == {("a", "views"): 1}


def test_a_series_goes_when_its_own_partition_passes_its_window():
    worker = Exporting()
    worker.commit(0, 10, a=(70, 1, 1))
    worker.commit(1, 10, b=(70, 1, 1))
    worker.commit(0, 69)
    assert worker.keys() == {"a", "b"}
    worker.commit(0, 70)
    assert worker.keys() == {"b"}


def test_a_series_goes_with_its_partition():
    worker = Exporting()
    worker.commit(0, 10, a=(70, 1, 1))
    worker.commit(1, 10, b=(70, 1, 1))
    worker.own(1)
    assert worker.keys() == {"b"}


def test_values_past_the_cap_are_counted_until_there_is_room():
    worker = Exporting(max_series=4)
    worker.commit(0, 10, a=(50, 1, 1), b=(90, 1, 1), c=(90, 1, 1))
    worker.commit(0, 20, c=(90, 2, 2), b=(90, 2, 2))
    assert (worker.keys(), worker.unpublished()) == ({"a", "b"}, 4)
    assert worker.series()["b", "views"] == 2
    worker.commit(0, 50, c=(90, 3, 3))
    assert (worker.keys(), worker.unpublished()) == ({"b", "c"}, 4)


@pytest.mark.parametrize("cap", [1, 7, 1000])
def test_what_is_published_is_current_and_within_the_cap(cap):
    chance, worker, truth = random.Random(cap), Exporting(cap), {}
    for watermark in range(150):
        entries = {
            f"k{chance.randrange(30)}": (watermark + chance.randrange(12), watermark, -watermark)
            for _ in range(chance.randrange(4))
        }
        worker.commit(0, watermark, **entries)
        truth |= entries
        if chance.random() < 0.3:
            current = {
                (key, column): value
                for key, (until, *values) in truth.items()
                for column, value in zip(("views", "slowest"), values, strict=True)
                if until > watermark
            }
            series = worker.series()
            assert len(series) <= cap
            assert series.items() <= current.items()
            assert series == current or cap < 60
