"""`twostack rebuild`."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from worker.base.errors import ConfigError
from worker.base.time_bounds import FOREVER, NEVER
from worker.cli.asking import YesOption, confirm
from worker.cli.files import (
    DeadLettersOption,
    FileReading,
    KcatOption,
    KeyFieldOption,
    TableOption,
    TimeFieldOption,
    TopicOption,
    inputs_of,
    tell_progress,
)
from worker.cli.options import MaxMemoryOption, StateDirOption
from worker.cli.reset import read_target, read_time
from worker.monitoring.logs import printable

if TYPE_CHECKING:
    from worker.pipeline.model import Pipeline
    from worker.replaying.options import ReplayOptions
    from worker.replaying.seeds import Seeds

_REWRITE = "--rewrite-since"


def rebuild(
    pipeline: Annotated[Path, typer.Argument(show_default=False)],
    history: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help="Take the events before --until from this file, folder or glob. Repeatable.",
        ),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="Where the topic takes over from the files.  [default: the earliest time from "
            "which it holds everything]",
        ),
    ] = None,
    rewrite_since: Annotated[
        str | None,
        typer.Option(
            metavar="earliest|latest|TIME",
            help="Also write the rows that end after TIME again, with revised: true. TIME is "
            "ISO 8601 or an epoch number.",
        ),
    ] = None,
    topic: TopicOption = None,
    kcat: KcatOption = False,
    dead_letters: DeadLettersOption = None,
    key_field: KeyFieldOption = None,
    time_field: TimeFieldOption = None,
    table: TableOption = None,
    max_memory: MaxMemoryOption = None,
    state_dir: StateDirOption = None,
    yes: YesOption = False,
) -> None:
    """Have the next run build a pipeline's state again from its source. Stop its workers first.

    It reads as far back as the longest window needs. Rows then go on from where they stopped, and
    no row or dead letter is repeated. `twostack status` shows the progress.

    State that is older than the topic holds is discarded. --history takes those events from files,
    as `replay` reads them. It also works before the first run.

    To repair rows that missed events, raise time.grace and add --rewrite-since.

    \b
    Examples:
      twostack rebuild pages.yaml
      twostack rebuild pages.yaml --yes && twostack run pages.yaml
      twostack rebuild cards.yaml --history lake/payments/ --until 2026-03-01T00:00:00Z
      twostack rebuild pages.yaml --rewrite-since 2026-03-01T12:00:00Z
    """
    from worker.engine.plan.plan import Plan
    from worker.kafka.admin.rebuild import Rebuilder
    from worker.kafka.admin.rebuild_outlook import outlook
    from worker.kafka.admin.reset import check_unused
    from worker.kafka.client.clients import Clients
    from worker.kafka.client.cluster import Cluster
    from worker.memory.gauge import overflowing
    from worker.memory.limit import limit_of
    from worker.pipeline.load import load_pipeline
    from worker.replaying.options import ReplayOptions
    from worker.replaying.tables import TableFiles

    loaded = load_pipeline(pipeline, revised_by=None if rewrite_since is None else _REWRITE)
    rewrite_from = _first_end("latest" if rewrite_since is None else rewrite_since, loaded)
    files, limit = inputs_of(history, topic), limit_of(max_memory)
    options = ReplayOptions(files, (), key_field, time_field, kcat=kcat, state_dir=state_dir)
    _check(loaded, options, bool(until or kcat or dead_letters or key_field or time_field or table))
    asked = None if until is None else read_time("--until", until, loaded.time.zone)
    reading = (
        FileReading(pipeline, loaded, options, table, dead_letters) if options.events else None
    )
    tables = TableFiles(loaded, lambda _: None, lambda *_: True).own()
    cluster = Cluster(Clients(loaded))
    with cluster.attempt(f"rebuild {loaded.name}"), ExitStack() as stack:
        check_unused(cluster)
        overflow = stack.enter_context(overflowing(limit, state_dir))
        plan = Plan(loaded, tables=tables, overflow=overflow)
        rebuilder = Rebuilder(cluster, plan, bool(reading))
        if reading:
            rebuilder.check_until(asked)
            seeds = _read_history(loaded, options, reading, stack)
            _show("the history", rebuilder.take_history(seeds, asked))
        rebuilder.prepare(rewrite_from)
        print(*map(printable, outlook(rebuilder)), sep="\n", flush=True)
        if not yes:
            confirm(f"Drop the state of {loaded.name}, and have it built again?", "rebuild")
        _show("the state", rebuilder.commit())
    print("Ready. Start the workers, and follow their progress with `twostack status`.")


def _check(pipeline: "Pipeline", options: "ReplayOptions", has_file_options: bool) -> None:
    if has_file_options and not options.events:
        raise ConfigError("--until and the options about files need --history FILE.")
    if options.events and not pipeline.regroups:
        raise ConfigError(
            "--history needs a pipeline that regroups, since a file does not say which partition a"
            " producer would give a key. Remove source.partitioned_by_key."
        )


def _read_history(
    pipeline: "Pipeline", options: "ReplayOptions", reading: FileReading, stack: ExitStack
) -> "Seeds":
    from worker.engine.garbage import tune_gc
    from worker.replaying.history import History, some_usable
    from worker.replaying.seeds import Seeds

    tune_gc()
    history = History(pipeline, options, reading.tables, reading.note, gives_rows=False)
    events = stack.enter_context(history.collecting())
    steps = some_usable(history.read_events(events), "record")
    reading.follow(((False, step) for step in steps), lambda _: None)
    reading.sum_up(of_rows=False)
    return stack.enter_context(closing(Seeds(events)))


def _show(doing: str, shares: Iterator[float]) -> None:
    from worker.replaying.output import ProgressDisplay

    with closing(ProgressDisplay(tell_progress)) as progress:
        for share in shares:
            progress.show(doing, share)


def _first_end(since: str, pipeline: "Pipeline") -> int:
    target = read_target(_REWRITE, since, pipeline.time.zone)
    if isinstance(target, int):
        return target + 1
    return NEVER if target == "earliest" else FOREVER
