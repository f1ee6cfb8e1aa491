"""Notices the source partitions that stand still while rows, or reading, wait for them."""

from collections.abc import Iterable
from dataclasses import dataclass

from worker.engine.messages import Place
from worker.monitoring.logs import Log
from worker.monitoring.progress import idle_note, moment, slowest_sources
from worker.monitoring.status import PartitionStatus
from worker.pipeline.durations import format_duration
from worker.pipeline.model import Pipeline
from worker.state.log.sources import listed

_NOTICE_SECONDS = 60
_REPEAT_SECONDS = 300


@dataclass(frozen=True)
class Hold:
    watermark: int | None
    since: float


class HoldWatch:
    """Other threads may read its attributes, which are replaced whole."""

    def __init__(self, pipeline: Pipeline, log: Log) -> None:
        self.seconds: dict[Place, float] = {}  # of the holds that have lasted too long
        self.has_stopped_reading = False  # for longer than the clock would take to end it
        self._pipeline, self._log = pipeline, log
        time = pipeline.time
        self._excused = ((time.idle or 0) + time.patience) / 1000
        steps = (
            each.size if each.kind == "session" else each.every
            for each in pipeline.windows.values()
        )
        self._step = max(_NOTICE_SECONDS, min(steps) / 1000)
        self._holds: dict[Place, Hold] = {}
        self._said = False, -float(_REPEAT_SECONDS)  # whether of a pause, and when

    def hear(self, statuses: Iterable[PartitionStatus], now: float) -> None:
        if self._pipeline.is_at_once:
            return
        waiting = [each for each in statuses if each.waiting or each.is_paused]
        paused = [(each.topic, each.partition) for each in waiting if each.is_paused]
        marks = {(x.topic, x.partition): x.watermark for x in waiting if x.sources is None}
        # All the regrouped partitions of a worker wait for the same sources.
        marks |= slowest_sources(next((each.sources for each in waiting if each.sources), {}))
        self._holds = {place: self._hold(place, mark, now) for place, mark in marks.items()}
        self.seconds = {
            place: now - hold.since
            for place, hold in self._holds.items()
            if now - hold.since >= self._patience(hold, bool(paused))
        }
        longest = max(self.seconds.values(), default=0)
        self.has_stopped_reading = bool(paused) and longest >= _NOTICE_SECONDS + self._excused
        told_of_pause, said_at = self._said
        if self.seconds and (bool(paused) > told_of_pause or now - said_at >= _REPEAT_SECONDS):
            self._said = bool(paused), now
            self._warn(paused, longest)

    def _hold(self, place: Place, watermark: int | None, now: float) -> Hold:
        known = self._holds.get(place)
        return known if known and known.watermark == watermark else Hold(watermark, now)

    def _patience(self, hold: Hold, is_pausing: bool) -> float:
        """A watermark that has stood still for less than a step may have delayed no row."""
        if is_pausing:
            return _NOTICE_SECONDS
        return self._excused + (_NOTICE_SECONDS if hold.watermark is None else self._step)

    def _warn(self, paused: list[Place], seconds: float) -> None:
        marks = [mark for at in self.seconds if (mark := self._holds[at].watermark) is not None]
        cause = "no event has come from there"
        if marks:
            cause = f"the watermark stands at {moment(min(marks))}, so no newer event has counted"
        pause = f" Reading of {listed(paused)} is paused, to bound memory." if paused else ""
        self._log.warning(
            "rows have waited %s for %s: %s.%s %s.",
            *(format_duration(int(seconds) * 1000), listed(self.seconds), cause, pause),
            idle_note(self._pipeline),
        )
