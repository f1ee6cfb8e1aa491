"""`enrich`: the user's function, which adds columns to many rows at once."""

import json
from math import isfinite
from typing import Any

from worker.base import usercode
from worker.base.errors import UserCodeError
from worker.base.hints import many
from worker.base.values import literal, shown
from worker.events.shaping.transform import as_json
from worker.pipeline.model import Enrich, Pipeline


class Enrichment:
    def __init__(self, pipeline: Pipeline, enrich: Enrich) -> None:
        self._enrich, self._function = enrich, usercode.find(enrich.function, pipeline.folder)
        self._first = pipeline.columns.index(enrich.columns[0])
        self._given = pipeline.columns[: self._first]

    def fill_in(self, rows: list[list[Any]]) -> None:
        """Each row has a place for every column."""
        columns = zip(self._given, zip(*rows, strict=True), strict=False)
        given = {name: list(map(_as_written, values)) for name, values in columns}
        try:
            result = self._function(given)
        except (Exception, SystemExit) as error:
            raise self._failure(f"raised {shown(error, 300)}") from error
        for position, name in enumerate(self._enrich.columns, self._first):
            values = self._column(result, name)
            if type(values) is not list or len(values) != len(rows):
                found = many(len(values), "value") if type(values) is list else "no list"
                raise self._failure(f"gave {found} as {literal(name)} for {many(len(rows), 'row')}")
            for row, value in zip(rows, values, strict=True):
                row[position] = value

    def _column(self, result: Any, name: str) -> Any:
        try:
            values = result[name]
        except Exception as error:
            wanted = "It must give a dict of lists, or a DataFrame"
            raise self._failure(f"gave no column {literal(name)}. {wanted}") from error
        try:
            return json.loads(json.dumps(values, default=_as_python))
        except (TypeError, ValueError, RecursionError) as error:
            raise self._failure(f"gave {literal(name)} values that are not JSON") from error

    def _failure(self, what: str) -> UserCodeError:
        return UserCodeError(
            f"enrich ({self._enrich.function}) {what}. Fix its code and start again."
        )


def _as_written(value: Any) -> Any:
    return None if type(value) is float and not isfinite(value) else value


def _as_python(value: Any) -> Any:
    """Also the arrays, columns and numbers of NumPy, pandas, Polars and Arrow."""
    for method in ("tolist", "to_list", "to_pylist"):
        if hasattr(value, method):
            return getattr(value, method)()
    return None if type(value).__name__ in ("NAType", "NaTType") else as_json(value)
