"""The model of card-features.yaml. It needs scikit-learn."""

import functools
import logging
import math
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

FILE = Path(__file__).with_name("card-model.pickle")
FEATURES = ("amount", "count_10m", "amount_24h", "merchants_24h", "merchant_1h", "times_usual")


def train(table: Any, is_fraud: Any) -> None:
    from sklearn.ensemble import HistGradientBoostingClassifier

    model = HistGradientBoostingClassifier(max_iter=30, random_state=0)
    FILE.write_bytes(pickle.dumps(model.fit(_matrix(table), is_fraud)))
    _model.cache_clear()


def score(columns: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    if (model := _model()) is None:
        return {"risk": [None] * len(columns["card"])}
    return {"risk": model.predict_proba(_matrix(columns))[:, 1]}


@functools.cache
def _model() -> Any:
    if FILE.exists():
        return pickle.loads(FILE.read_bytes())
    logging.getLogger("twostack").warning("risk is null, since there is no %s yet", FILE.name)
    return None


def _matrix(columns: Any) -> list[list[float]]:
    return [list(map(_number, row)) for row in zip(*(columns[x] for x in FEATURES), strict=True)]


def _number(value: Any) -> float:
    """An included field is whatever its producer sent."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
