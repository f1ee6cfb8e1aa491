"""A key as someone asks for it, made into the text that the windows know it by."""

from typing import Any, NamedTuple

import msgspec

from worker.base.values import Unusable, as_text, literal
from worker.engine.intake.keying import too_long
from worker.pipeline.model import Pipeline


class AskedKey(NamedTuple):
    text: str
    rollup: tuple[bool, ...] | None  # which fields it has, if it is a roll-up's
    # If an event is asked about.
    other: str = ""  # the id of the aggregates' own key that this is
    before: int | None = None  # its time
    is_raw: bool = False  # the asker finishes the rows


class KeyParser:
    def __init__(self, pipeline: Pipeline) -> None:
        self._fields = pipeline.key
        self._rollups = {tuple(name in kept for name in pipeline.key) for kept in pipeline.rollup}

    def parse(self, key: Any) -> AskedKey:
        """From a row's record key, or from the JSON value that it spells. Raises ValueError."""
        try:
            found = self._parse(key)
            if too_long(found.text):
                raise ValueError(f"the key {literal(found.text)} is longer than any key can be")
        except (Unusable, UnicodeError, RecursionError):
            raise ValueError(f"{literal(key)} is no key: {self._shape()}") from None
        return found

    def of_event(self, text: str, other: str, before: int | None) -> AskedKey:
        """As another worker asks for it."""
        return AskedKey(text if other else self.parse(text).text, None, other, before, True)

    def _parse(self, key: Any) -> AskedKey:
        count = len(self._fields)
        if not count and key in ("", None, []):
            return AskedKey("", None)
        is_total = bool(self._rollups) and key in ("[null]", [None])
        if count == 1 and key is not None and not is_total:
            return AskedKey(as_text(key), None)
        try:
            parts = msgspec.json.decode(key) if type(key) is str else key
        except msgspec.DecodeError:
            parts = None
        kept = tuple(part is not None for part in parts) if type(parts) is list else ()
        if not count or not (kept == (True,) * count or kept in self._rollups):
            raise ValueError(f"{literal(key)} is no key: {self._shape()}")
        texts = [None if part is None else as_text(part) for part in parts]
        return AskedKey(msgspec.json.encode(texts).decode(), None if all(kept) else kept)

    def _shape(self) -> str:
        if len(self._fields) < 2:
            return (
                "write text or a number" if self._fields else "this pipeline has only the empty one"
            )
        nulls = ", with null for what a roll-up leaves out" * bool(self._rollups)
        return f"write a JSON array of its {', '.join(self._fields)}{nulls}"
