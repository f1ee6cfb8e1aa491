"""Tells the operator which rows and columns lack events, until when, and what to do."""

from collections.abc import Iterable, Iterator

from worker.base.hints import WHAT_A_REBUILD_LOSES
from worker.engine.messages import Incomplete
from worker.monitoring.logs import Log
from worker.monitoring.progress import moment
from worker.pipeline.model import Pipeline

REMEDIES = (
    "To fill in what is missing from the source topic, stop the workers and run `twostack rebuild`."
    f" {WHAT_A_REBUILD_LOSES} To write rows from what there is, set sink.incomplete: write."
)
_REPEAT_SECONDS = 300
_LEAST_SECONDS = 5  # during a rolling deploy, the time moves with every parcel


def latest(gaps: Iterable[Incomplete]) -> list[Incomplete]:
    """One for each window and column, over all partitions."""
    found = {(gap.window, gap.column): gap for gap in sorted(gaps, key=lambda gap: gap.until)}
    whole = {window: gap.until for (window, column), gap in found.items() if column is None}
    return [
        x for x in found.values() if x.column is None or x.until > whole.get(x.window, -1 << 62)
    ]


def describe(pipeline: Pipeline, gaps: Iterable[Incomplete], withheld: bool) -> Iterator[str]:
    columns: dict[tuple[str, int], list[str]] = {}
    for window, until, column in latest(gaps):
        columns.setdefault((window, until), []).extend(filter(None, [column]))
    for (window, until), names in columns.items():
        shape, rows = pipeline.windows.get(window), "rows that end before then"
        if shape and shape.kind == "session":
            rows = f"sessions that begin before {moment(until - shape.size + 999)}"
        if names:
            verb = "is" if len(names) == 1 else "are"
            fate = f"{', '.join(names)} {verb} {'null' if withheld else 'partial'} in {rows}"
        else:
            fate = f"{rows} {'are withheld' if withheld else 'lack their older events'}"
        yield f"window {window} is incomplete until {moment(until + 999)}: {fate}."


def describe_short(windows: Iterable[Incomplete]) -> str:
    """Of windows that begin with the first event that there is."""
    return "; ".join(
        f"window {window} covers less than its size until {moment(until + 999)}"
        for window, until, _ in latest(windows)
    )


class Announcer:
    def __init__(self, pipeline: Pipeline, log: Log) -> None:
        self._pipeline, self._log = pipeline, log
        self._withholds = pipeline.sink.withholds
        self._said: dict[tuple[str, str | None], tuple[int, float]] = {}  # until, and when
        self._has_told_of_first_run = False

    def hear_of_first_run(self, short: list[Incomplete]) -> None:
        if short and not self._has_told_of_first_run:
            self._has_told_of_first_run = True
            self._log.info(
                "first run: %s. To start from earlier events, stop the workers and run"
                " `twostack rebuild FILE --history FILES`.",
                describe_short(short),
            )

    def hear(self, gaps: Iterable[Incomplete], now: float) -> None:
        news = [gap for gap in latest(gaps) if self._is_news(gap, now)]
        self._said |= {(gap.window, gap.column): (gap.until, now) for gap in news}
        for line in describe(self._pipeline, news, self._withholds):
            if self._withholds:
                self._log.warning("%s %s", line, REMEDIES)
            else:
                self._log.info("%s", line)

    def _is_news(self, gap: Incomplete, now: float) -> bool:
        said = self._said.get((gap.window, gap.column))
        if said is None:
            return True
        return now - said[1] >= (_LEAST_SECONDS if gap.until > said[0] else _REPEAT_SECONDS)
