"""The words of the periodic log: what a pipeline did, and why it wrote no rows."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from worker.base.hints import WHAT_A_REBUILD_LOSES, many
from worker.base.time_bounds import NEVER
from worker.engine.advice.missed_rows import cure, repair
from worker.engine.messages import Counts, Place
from worker.monitoring.status import PartitionStatus
from worker.pipeline.durations import format_duration
from worker.pipeline.model import Pipeline

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A source this much further behind than the others is worth naming.
_FAR_BEHIND_MS = 10_000
_KEY_BEHIND_MS = 5_000


def progress_line(
    counts: Counts, seconds: float, partitions: Sequence[PartitionStatus], now: int
) -> str:
    parts = [
        f"{many(counts.records, 'record')} ({counts.records / seconds:,.0f}/s)",
        many(counts.rows.total(), "row"),
    ]
    if late := counts.late.total():
        parts.append(f"{late:,} late")
    if stragglers := counts.stragglers.total():
        parts.append(many(stragglers, "straggler"))
    if unusable := counts.unusable.total():
        parts.append(many(unusable, "unusable value"))
    if counts.before_history:
        parts.append(f"{counts.before_history:,} skipped as before --until")
    if counts.duplicates:
        parts.append(many(counts.duplicates, "duplicate"))
    if dead := counts.dead_letters.total():
        parts.append(many(dead, "dead letter"))
    parts.append(many(sum(status.keys for status in partitions), "key"))
    parts.append(f"lag {sum(status.lag or 0 for status in partitions):,}")
    if (watermark := _least_watermark(partitions)) is not None:
        parts.append(f"watermark {max(0, now - watermark) / 1000:,.1f}s behind")
    parts.append(many(len(partitions), "partition"))
    return ", ".join(parts)


def why_no_rows(
    pipeline: Pipeline, counts: Counts, failures: int, partitions: Sequence[PartitionStatus]
) -> tuple[str, str]:
    """A short name for the likeliest cause, and the explanation. `counts` covers the period."""
    if not partitions:
        return "unassigned", (
            "this worker has no partitions: it is still joining the group, "
            "or the group has more workers than partitions"
        )
    if not all(status.fits for status in partitions):
        return "memory", "some state does not fit in memory. Start more workers, or give them more"
    restoring = [s.restore_remaining for s in partitions if s.restore_remaining is not None]
    if restoring:
        return "restoring", f"state is being restored, with {sum(restoring):,} records to go"
    if failures and not counts.records:
        return "commits", "commits are failing, and rows appear only once committed"
    if left := sum(status.rereads for status in partitions):
        return "rebuilding", f"the state is being rebuilt, with {left:,} source records to go"
    return (
        _all_dropped(pipeline, counts)
        or _all_incomplete(pipeline, partitions)
        or _held_by_a_key(pipeline, partitions)
        or _held_by_one_source(pipeline, partitions)
        or _waiting(pipeline, counts, partitions)
    )


def lateness(pipeline: Pipeline, counts: Counts) -> str | None:
    """A warning, if any of the period's events missed a row. It names the worst window."""
    found = [
        f"{many(count, 'event')} {fate.format(window)}"
        for by_window, fate in (
            (counts.late, "came late for window {}"),
            (counts.stragglers, "missed written rows of window {}, but counted in others"),
        )
        for window, count in (+by_window).most_common(1)
    ]
    if not found:
        return None
    return f"{', and '.join(found)}. {cure(pipeline, counts)}{repair(pipeline)}"


def slowest_sources(sources: Mapping[Place, int | None]) -> dict[Place, int | None]:
    """Those with the least watermark, or with none."""
    least = min(sources.values(), key=lambda mark: NEVER if mark is None else mark, default=None)
    return {place: mark for place, mark in sources.items() if mark == least}


def held_back(pipeline: Pipeline, sources: Mapping[Place, int | None]) -> str | None:
    """Which source regrouped rows wait for, if it is far behind the others."""
    latest = max((mark for mark in sources.values() if mark is not None), default=None)
    if latest is None:
        return None
    (topic, partition), mark = min(slowest_sources(sources).items())
    if mark is None:
        state = "it has given no event yet"
    elif latest - mark >= _FAR_BEHIND_MS:
        state = f"it is at {moment(mark)}, others at {moment(latest)}"
    else:
        return None
    culprit = f"partition {partition} of {topic}"
    return f"{culprit} holds the watermark back: {state}. {idle_note(pipeline)}"


def key_behind(
    pipeline: Pipeline,
    partitions: Iterable[Mapping[str, int]],
    least: int = _KEY_BEHIND_MS,
) -> str | None:
    """Which of a pipeline's keys its rows wait for, if that is far behind."""
    by, key = max(((by, key) for own in partitions for key, by in own.items()), default=(-1, ""))
    if by < least:
        return None
    return (
        f"key {key} is {format_duration(by)} behind. Look for a partition of"
        f" {pipeline.name}.shuffle that lags or has no worker: it may have a hot key"
    )


def idle_note(pipeline: Pipeline) -> str:
    idle = pipeline.time.idle
    if leader := pipeline.source.follows:
        return f"The watermark follows the rows of {leader}, once they are read: see its status"
    if idle is None:
        return (
            "With time.idle: never, only new events move a watermark. Set it to a duration, or "
            "have every partition get events"
        )
    silence = f"{format_duration(idle)} of silence"
    return f"Once a partition is read to its end, the clock writes its rows after {silence}"


def moment(ms: int) -> str:
    """A time in UTC, to the second."""
    try:
        return (_EPOCH + timedelta(seconds=ms // 1000)).isoformat().replace("+00:00", "Z")
    except OverflowError:
        return f"{ms} ms"


def _all_dropped(pipeline: Pipeline, counts: Counts) -> tuple[str, str] | None:
    if counts.suppressed and pipeline.sink.emit == "transitions":
        return "calm", "with emit: transitions, no incident has begun or ended"
    if counts.suppressed:
        return "when", f"sink.when dropped all {counts.suppressed:,} rows that were due"
    dead = counts.dead_letters.total()
    causes = {
        f"filtered by {pipeline.source.filters}": counts.filtered,
        "before the --until of rebuild --history": counts.before_history,
        "duplicates": counts.duplicates,
        "empty or missing arrays": counts.empty,
        "tombstones or blank": counts.skipped,
        **counts.dead_letters,
    }
    if counts.admitted > counts.duplicates or not 0 < counts.records <= sum(causes.values()):
        return None
    listed = ", ".join(f"{number:,} {cause}" for cause, number in causes.items() if number)
    text = f"none of {counts.records:,} records counted: {listed}"
    if dead:
        text += f". See the topic {pipeline.name}.dead-letters"
    return "dropped", text


def _all_incomplete(
    pipeline: Pipeline, partitions: Sequence[PartitionStatus]
) -> tuple[str, str] | None:
    gaps = [gap for status in partitions for gap in status.incomplete if gap.column is None]
    if not pipeline.sink.withholds or pipeline.windows.keys() - {x.window for x in gaps}:
        return None
    until = moment(min(gap.until for gap in gaps) + 999)
    return "incomplete", (
        f"every window is incomplete until at least {until}. Use sink.incomplete: write, or"
        f" `twostack rebuild`. {WHAT_A_REBUILD_LOSES.rstrip('.')}"
    )


def _held_by_a_key(
    pipeline: Pipeline, partitions: Sequence[PartitionStatus]
) -> tuple[str, str] | None:
    text = key_behind(pipeline, (each.keys_behind for each in partitions), 0)
    return ("key", text) if text else None


def _held_by_one_source(
    pipeline: Pipeline, partitions: Sequence[PartitionStatus]
) -> tuple[str, str] | None:
    sources = next((status.sources for status in partitions if status.sources), {})
    text = held_back(pipeline, sources)
    return ("held", text) if text else None


def _waiting(
    pipeline: Pipeline, counts: Counts, partitions: Sequence[PartitionStatus]
) -> tuple[str, str]:
    held = any(status.keys or status.waiting for status in partitions)
    if not counts.records and not held:
        if lag := sum(status.lag or 0 for status in partitions):
            return "stalled", f"{lag:,} records are waiting, but none could be read and committed"
        return "silent", f"no new records in {', '.join(pipeline.source.topics)}"
    if pipeline.regroups and all(status.sources is None for status in partitions):
        return "sender", "this worker has only source partitions: the others write the rows"
    watermark = _least_watermark(partitions)
    text = "waiting for event time to reach the end of a window"
    if watermark is not None:
        text += f": the watermark is at {moment(watermark)}"
    if pipeline.time.patience and not pipeline.source.follows:
        patience = format_duration(pipeline.time.patience)
        text += f". It follows a leap in event time only after time.patience ({patience})"
    if pipeline.sink.emit == "changes":
        text += ". With emit: changes, an unchanged row is not written"
    return "waiting", text if counts.records else f"{text}. {idle_note(pipeline)}"


def _least_watermark(partitions: Sequence[PartitionStatus]) -> int | None:
    return min((s.watermark for s in partitions if s.watermark is not None), default=None)
