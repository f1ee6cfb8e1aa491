"""The built-in `op` names. Validation, the schema, the engine and the law tests all read this."""

from worker.aggregates import (
    count,
    ewma,
    extreme,
    histogram,
    hyperloglog,
    increase,
    largest_k,
    last_k,
    mean,
    multiset,
    pick,
    quantile,
    sum,
    time_weighted_mean,
    variance,
)
from worker.aggregates.op import Op

OPS: dict[str, Op] = {
    "count": count.COUNT,
    "sum": sum.SUM,
    "mean": mean.MEAN,
    "min": extreme.MIN,
    "max": extreme.MAX,
    "variance": variance.VARIANCE,
    "stddev": variance.STDDEV,
    "first": pick.FIRST,
    "last": pick.LAST,
    "arg_min": pick.ARG_MIN,
    "arg_max": pick.ARG_MAX,
    "distinct": hyperloglog.DISTINCT,
    "quantile": quantile.QUANTILE,
    "top_k": multiset.TOP_K,
    "last_k": last_k.LAST_K,
    "largest_k": largest_k.LARGEST_K,
    "histogram": histogram.HISTOGRAM,
    "ewma": ewma.EWMA,
    "increase": increase.INCREASE,
    "time_weighted_mean": time_weighted_mean.TIME_WEIGHTED_MEAN,
}
