"""What a rebuild will do, in words, before it asks."""

from collections.abc import Iterator

from worker.base.hints import WHAT_A_REBUILD_LOSES, many
from worker.base.time_bounds import FOREVER, NEVER
from worker.engine.messages import Incomplete
from worker.engine.tasks.older_formats import NO_SIZES
from worker.kafka.admin.rebuild import Rebuilder
from worker.monitoring.incomplete import describe, describe_short
from worker.monitoring.progress import moment
from worker.pipeline.durations import format_duration
from worker.state.log.sources import listed


def outlook(rebuilder: Rebuilder) -> Iterator[str]:
    pipeline, former = rebuilder.plan.pipeline, rebuilder.former
    yield from _history(rebuilder)
    if former.heads:
        yield f"{pipeline.name} will read about {rebuilder.rereads:,} records again, from:"
    else:
        yield f"{pipeline.name} will read its source from:"
    for (topic, partition), offset in sorted(rebuilder.starts.items()):
        yield f"  {topic} partition {partition}: offset {offset}"
    if rebuilder.incomplete:
        is_new = former.history_to > NEVER and not rebuilder.seeds
        cause = "The topic does not go back to" if is_new else "Retention has removed"
        yield f"{cause} some of the input that it needs, so:"
        withheld = pipeline.sink.withholds
        yield from (f"  {line}" for line in describe(pipeline, rebuilder.incomplete, withheld))
        later = "Give a later --until, if the files have those events."
        yield later if rebuilder.seeds else WHAT_A_REBUILD_LOSES
    elif former.heads:
        complete = "" if rebuilder.seeds else ", and all will be complete"
        yield f"Its rows go on from where they stopped{complete}."
    yield from _rewrites(rebuilder)
    if former.guessed:
        yield (
            f"warning: the state of {listed(former.guessed)} is lost or damaged, so rows go"
            " on from the committed watermark. Rows at that moment may be repeated or missing."
        )
    if former.has_unknown_windows:
        yield f"warning: rows that a changed window still owed may be skipped: {NO_SIZES}"


def _history(rebuilder: Rebuilder) -> Iterator[str]:
    seeds, until = rebuilder.seeds, rebuilder.until
    if seeds is None:
        return
    yield (
        f"The files give {many(seeds.count, 'event')} from {moment(seeds.earliest)} until"
        f" {moment(until)}. The topic gives those from then on."
    )
    if seeds.latest < until - 1:
        yield (
            f"warning: the files end at {moment(seeds.latest)}, {_about(until - seeds.latest)}"
            " before --until. Any events in between will not count."
        )
    if (start := rebuilder.topic_start) is not None and start > until:
        yield (
            f"warning: the topic starts at {moment(start)}, {_about(start - until)} after --until."
            " Any events in between will not count."
        )
    sized = (each for each in rebuilder.plan.windows if each.definition.kind != "session")
    short = (Incomplete(each.name, each.grid.first_whole(seeds.earliest)) for each in sized)
    if text := describe_short(each for each in short if each.until > until):
        yield f"The files go back no further, so {text}."


def _about(span: int) -> str:
    return format_duration(span - span % 1000 or span)


def _rewrites(rebuilder: Rebuilder) -> Iterator[str]:
    if rebuilder.rewrites:
        yield "It will write these rows again, with revised: true:"
    elif rebuilder.rewrite_from != FOREVER:
        yield "No row that it has written ends after that time, so none will be written again."
    for window, (asked, whole, last) in rebuilder.rewrites.items():
        since = "the first" if whole == NEVER else moment(whole)
        rows = f"those that end from {since} to {moment(last)}" if whole <= last else "none"
        lost = "earlier ones" if whole <= last else "they"
        why = f" Retention has removed input that {lost} need, so they stay as they are."
        yield f"  window {window}: {rows}.{why if asked < whole else ''}"
