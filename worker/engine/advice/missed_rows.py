"""Why events missed their rows, and what would help: the one wording of that advice."""

from worker.aggregates.registry import OPS
from worker.base.hints import WHAT_A_REBUILD_LOSES
from worker.engine.advice.odd_input import follows_hint
from worker.engine.messages import Counts
from worker.pipeline.durations import format_duration
from worker.pipeline.model import Pipeline

# Events that need this much more grace were not merely overtaken on their way.
_BEYOND_DISORDER = 10 * 60_000


def cure(pipeline: Pipeline, counts: Counts) -> str:
    """Whole sentences, for counts that have late events or stragglers."""
    time = pipeline.time
    if leader := pipeline.source.follows:
        return f"They are rows that {leader} revised, or wrote again after a reset."
    if counts.grace_needed > time.grace:
        return _behind_others(pipeline, counts.grace_needed) + follows_hint(pipeline)
    not_behind = "They were not behind the others, so a longer time.grace is no cure"
    if time.idle is None:
        return f"{not_behind}: their rows were written under earlier settings."
    return (
        f"{not_behind}: their partition had been quiet, and the rows were written without them."
        f" A longer time.idle (now {format_duration(time.idle)}) waits for them."
    )


def repair(pipeline: Pipeline) -> str:
    """To follow the cure, where written rows can be written again."""
    sink, aggregates = pipeline.sink, pipeline.aggregates.values()
    can_rewrite = (
        all(window.every for window in pipeline.windows.values())
        and sink.rewrites
        and not any(each.op in OPS and OPS[each.op].looks_back for each in aggregates)
    )
    if not can_rewrite or pipeline.source.follows:
        return ""
    command = "`twostack rebuild FILE --rewrite-since TIME`"
    return f" {command} then repairs the rows that they missed. {WHAT_A_REBUILD_LOSES}"


def _behind_others(pipeline: Pipeline, needed: int) -> str:
    grace = f"time.grace: {format_duration(-(-needed // 1000) * 1000)}"
    if needed - pipeline.time.grace <= _BEYOND_DISORDER:
        return f"{grace} would have kept them."
    return (
        "So far behind the others, the likely cause is a producer's slow clock or old data, and"
        f" not disorder. {grace} would have kept them, but every row would wait that long."
    )
