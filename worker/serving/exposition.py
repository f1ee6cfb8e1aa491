"""A scrape's text, written by prometheus_client a few samples at a time.

Given everything at once, it holds about 500 bytes for each series. Window state is then allocated
in between, which keeps that memory from ever going back to the system.
"""

import copy
from collections.abc import Callable, Iterator
from itertools import islice

from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

_SAMPLES_AT_ONCE = 500


def pieces(source: Collector, encode: Callable[[Collector], bytes]) -> Iterator[bytes]:
    """Joined, these are `encode(source)`. A family's samples may be an iterator."""
    ending = encode(_Families())
    for family in source.collect():
        samples, part = iter(family.samples), copy.copy(family)
        part.samples = []
        heading = encode(_Families(part)).removesuffix(ending)
        yield heading
        while some := list(islice(samples, _SAMPLES_AT_ONCE)):
            part.samples = some
            yield encode(_Families(part)).removeprefix(heading).removesuffix(ending)
    yield ending


class _Families(Collector):
    def __init__(self, *families: Metric) -> None:
        self._families = families

    def collect(self) -> tuple[Metric, ...]:
        return self._families
