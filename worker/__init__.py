"""Per-key sliding windows over Kafka, exactly once.

The names here are the whole public API. Everything in the subpackages may change.
"""

from worker.aggregates.count import Count
from worker.aggregates.extreme import Max, Min
from worker.aggregates.hyperloglog import Distinct
from worker.aggregates.multiset import ExactDistinct, TopK
from worker.aggregates.pick import ArgMax, ArgMin, First, Last
from worker.aggregates.quantile import Quantile
from worker.aggregates.sum import Mean, Sum
from worker.aggregates.variance import Stddev, Variance
from worker.windows.queues import Daba, TwoStack

__all__ = [
    "ArgMax",
    "ArgMin",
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
    "Variance",
]
