"""Per-key sliding windows over Kafka, exactly once.

The names here are the whole public API. Everything in the subpackages may change.
"""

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
else:

    def __getattr__(name: str) -> object:
        """`replay` brings in the whole engine, which a user of the queues does not need."""
        if name != "replay":
            raise AttributeError(f"module 'worker' has no attribute {name!r}")
        from worker.api import replay

        return replay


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
]
