"""The built-in `op` names. Validation, the schema, the engine and the law tests all read this."""

from worker.aggregates import (
    count,
    extreme,
    hyperloglog,
    mean,
    multiset,
    pick,
    quantile,
    sum,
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
}
