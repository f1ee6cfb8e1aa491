"""What `worker.replay` gives."""

from functools import cached_property
from typing import Any

import nanoarrow

from worker.base.errors import ConfigError
from worker.replaying.sheet import Sheet, in_batches


class Result:
    """Its rows are kept packed, and become dicts or Arrow's columns when those are asked for."""

    def __init__(
        self,
        sheet: Sheet,
        pieces: list[bytes],
        dead_letters: list[dict[str, Any]],
        warnings: list[str],
    ) -> None:
        self._sheet, self._pieces = sheet, pieces
        # Each has the reason, the detail, the event's index from 0, and the event.
        self.dead_letters = dead_letters
        self.warnings = warnings

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        names, rows = self._sheet.names, []
        for columns in map(self._sheet.values, in_batches(self._pieces)):
            values = zip(*(each.listed() for each in columns), strict=True)
            rows += [dict(zip(names, row, strict=True)) for row in values]
        return rows

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        table = self._sheet.table_type(self._sheet.types_in(self._pieces))
        batches = list(self._sheet.batches(self._pieces, table, table))
        return nanoarrow.Array.from_chunks(batches).__arrow_c_stream__()

    def to_pandas(self) -> Any:
        try:
            import pyarrow

            return pyarrow.table(self).to_pandas()
        except ImportError:
            fix = "pip install 'twostack-worker[pandas]'"
            raise ConfigError(f"to_pandas needs pandas and pyarrow: {fix}") from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and self._parts() == other._parts()

    def __repr__(self) -> str:
        rows, dead_letters, warnings = self._parts()
        return f"Result({len(rows):,} rows, {len(dead_letters):,} dead letters, {warnings=})"

    def _parts(self) -> tuple[list[Any], list[Any], list[str]]:
        return self.rows, self.dead_letters, self.warnings
