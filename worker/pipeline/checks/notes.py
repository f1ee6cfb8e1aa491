"""What is worth knowing about a valid pipeline before it is deployed."""

from collections.abc import Iterator

from worker.aggregates.custom import load_custom
from worker.aggregates.registry import OPS
from worker.base.hints import quoted
from worker.expressions.syntax import holds_number
from worker.pipeline.checks.laws import can_check
from worker.pipeline.checks.names import name_warnings
from worker.pipeline.checks.oauth import missing_tokens
from worker.pipeline.durations import DAY, Months, format_duration
from worker.pipeline.model import Pipeline, Window, key_name


def notes(pipeline: Pipeline) -> Iterator[str]:
    yield from (f"warning: {warning}" for warning in name_warnings(pipeline))
    for place, expression in pipeline.expressions().items():
        for text in filter(holds_number, expression.ordered_texts()):
            yield (
                f"{place}: {quoted(text)} is in quotes, so other text is compared with it letter by"
                f" letter. To compare numbers, write number({quoted(text)})."
            )
    for name, window in pipeline.windows.items():
        if pipeline.sink.emit == "transitions":
            yield f"window {name}: two rows for each incident."
        else:
            yield f"window {name}: {_rows(window, pipeline.sink.fill_for)}"
    yield from _on_the_calendar(pipeline)
    if leader := pipeline.source.follows:
        ignored = "time.grace, time.patience and time.idle"
        yield f"Rows wait for those of {leader}, so {ignored} have no effect."
    if pipeline.sink.when and pipeline.sink.emit == "changes":
        yield (
            "With emit: changes, an incident whose values are those of the last one is hidden."
            " For alerts, use emit: transitions."
        )
    if (shared := pipeline.owned_together) is not None:
        keys = f"the keys with one {', '.join(shared)}" if shared else "all keys"
        yield f"Events are regrouped through {pipeline.name}.shuffle, and one worker gets {keys}."
    elif pipeline.other_keys:
        keys = ", ".join(map(key_name, (pipeline.key, *pipeline.other_keys)))
        yield f"Events are regrouped through {pipeline.name}.shuffle, once for each of {keys}."
    elif pipeline.rollup or pipeline.sink.top:
        yield f"Events are regrouped through {pipeline.name}.shuffle, as rows across keys need."
    elif pipeline.regroups:
        yield (
            f"Events are regrouped by key through {pipeline.name}.shuffle. If a key never spans "
            "partitions, source.partitioned_by_key: true saves that work."
        )
    elif len(pipeline.source.topics) > 1:
        yield "With partitioned_by_key, a key that is in two topics gets separate rows from each."
    if not any(window.every for window in pipeline.windows.values()):
        unused = {"emit": pipeline.sink.emit != "all", "on_empty": pipeline.sink.on_empty == "row"}
        for setting in filter(unused.get, unused):
            yield f"sink.{setting} has no effect on per-event and session windows."
    for name, aggregate in pipeline.aggregates.items():
        if aggregate.op in OPS:
            continue
        if can_check(
            load_custom(aggregate.op, aggregate.options, pipeline.folder, name, aggregate.field)
        ):
            yield f"aggregate {name}: passed spot checks of associativity, identity and encoding."
        else:
            yield f"aggregate {name}: not checked, as its unit refuses all of the sample values."
    if not pipeline.kafka.keys() & {"bootstrap.servers", "metadata.broker.list"}:
        yield "kafka.bootstrap.servers is not set. replay works without it, and run needs it."
    if problem := missing_tokens(pipeline):
        yield f"run can't sign in: {problem}"
    if oauth := pipeline.oauth:
        region = f" for {oauth.region}" if oauth.region else ""
        yield f"Tokens come from {oauth.provider}{region}. Only --connect asks it for one."


def _on_the_calendar(pipeline: Pipeline) -> Iterator[str]:
    for name, window in pipeline.windows.items():
        if not window.every or window.zone:
            continue
        if pipeline.time.zone != "UTC":
            fix = f"For that zone's clock, give it zone: {pipeline.time.zone}."
            yield f"window {name}: time.zone does not move windows. {fix}"
        period = window.size if window.kind == "cumulative" else window.every
        if period % (7 * DAY) == 0 and not window.offset:
            fix = "With a zone, such as zone: UTC, it starts on Monday."
            yield f"window {name}: a plain week starts on Thursday, as 1970 did. {fix}"


def _rows(window: Window, fill_for: int) -> str:
    if window.kind == "event":
        count = window.every_events
        return f"one row for {f'every {count:,} events of a key' if count > 1 else 'each event'}."
    if window.kind == "session":
        return f"one row for each session, so at most {_daily(window.size)}."
    longest = window.size.count * 31 * DAY if isinstance(window.size, Months) else window.size
    is_daily = isinstance(window.size, Months) and not isinstance(window.every, Months)
    steps = (longest if is_daily else window.size) // window.every + fill_for // window.every
    lone = f"{'up to ' * (window.kind == 'cumulative')}{steps:,}" if steps > 1 else ""
    return f"at most {_daily(window.every)}." + (
        f" A lone event gives {lone} rows." if lone else ""
    )


def _daily(step: int) -> str:
    if step >= DAY:
        return f"one row a key every {format_duration(step)}"
    return f"{-(-DAY // step):,} rows a key each day"
