"""Per-key sliding windows over Kafka, exactly once.

The names here are the whole public API. Everything in the subpackages may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from worker.aggregates.count import Count
from worker.aggregates.extreme import Max, Min
from worker.aggregates.hyperloglog import Distinct
from worker.aggregates.mean import Mean
from worker.aggregates.multiset import ExactDistinct, TopK
from worker.aggregates.pick import ArgMax, ArgMin, First, Last
from worker.aggregates.quantile import Quantile
from worker.aggregates.sum import Sum
from worker.aggregates.variance import Stddev, Variance
from worker.base.errors import ConfigError, TwostackError
from worker.sliding.public import Daba, TwoStack

if TYPE_CHECKING:
    from worker.api import replay
    from worker.spark import replay_on_spark
else:

    def __getattr__(name: str) -> object:
        """These bring in the whole engine, which a user of the queues does not need."""
        module = {"replay": "worker.api", "replay_on_spark": "worker.spark"}.get(name)
        if module is None:
            raise AttributeError(f"module 'worker' has no attribute {name!r}")
        return getattr(import_module(module), name)


__all__ = [
    "ArgMax",
    "ArgMin",
    "ConfigError",
    "Count",
    "Daba",
    "Distinct",
    "ExactDistinct",
    "First",
    "Last",
    "Max",
    "Mean",
    "Min",
    "Quantile",
    "Stddev",
    "Sum",
    "TopK",
    "TwoStack",
    "TwostackError",
    "Variance",
    "replay",
    "replay_on_spark",
]
