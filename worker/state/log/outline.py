"""A window's definition, as stored beside its items, so that a changed window can take them."""

from typing import Annotated, Literal

import msgspec

from worker.base.time_bounds import FOREVER
from worker.pipeline.durations import MAX_DURATION, Months
from worker.pipeline.model import Window
from worker.state.log.numbers import Count

_Span = Annotated[int, msgspec.Meta(ge=-MAX_DURATION, le=MAX_DURATION)]


class Outline(msgspec.Struct, array_like=True, frozen=True, omit_defaults=True):
    name: str
    kind: Literal["tumbling", "hopping", "cumulative", "event", "session"]
    size: _Span
    every: _Span = 0
    offset: _Span = 0
    revise: _Span = 0
    zone: str | None = None
    months: tuple[bool, bool] = (False, False)  # whether size and every are
    max_events: Count | None = None
    at_once: bool = False
    panes: Count | None = None
    rollup: tuple[bool, ...] | None = None  # which fields of the key it keeps
    key: str = ""  # the id of an aggregate's own key, whose events it holds
    key_name: str = ""

    def __post_init__(self) -> None:
        if self.size < 1 or (self.every > 0) == (self.kind in ("event", "session")):
            raise ValueError("no window is like that")

    @classmethod
    def of(cls, name: str, window: Window, revise: int) -> "Outline":
        spans = int(window.size), int(window.every), window.offset, revise
        months = isinstance(window.size, Months), isinstance(window.every, Months)
        limits = window.max_events and min(window.max_events, FOREVER), window.at_once, window.panes
        return cls(name, window.kind, *spans, window.zone, months, *limits)

    @property
    def window(self) -> Window:
        spans = zip((self.size, self.every), self.months, strict=True)
        size, every = (Months(span) if in_months else span for span, in_months in spans)
        features = {"zone": self.zone, "at_once": self.at_once, "panes": self.panes}
        return Window(self.kind, size, every, self.offset, self.max_events, **features)  # type: ignore[arg-type]

    @property
    def label(self) -> str:
        """What tells its rows from those of the others."""
        return self.name if self.rollup is None else f"{self.name} {self.rollup}"
