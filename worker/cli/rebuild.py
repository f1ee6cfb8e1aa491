"""`twostack rebuild`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from worker.base.time_bounds import FOREVER, NEVER
from worker.cli.asking import YesOption, confirm
from worker.cli.reset import read_target
from worker.monitoring.logs import printable

if TYPE_CHECKING:
    from worker.kafka.admin.rebuild import Rebuilder
    from worker.pipeline.model import Pipeline

_REWRITE = "--rewrite-since"


def rebuild(
    pipeline: Annotated[Path, typer.Argument(show_default=False)],
    rewrite_since: Annotated[
        str | None,
        typer.Option(
            metavar="earliest|latest|TIME",
            help="Also write the rows that end after TIME again, with revised: true. TIME is "
            "ISO 8601 or an epoch number.",
        ),
    ] = None,
    yes: YesOption = False,
) -> None:
    """Have the next run build a pipeline's state again from its source. Stop its workers first.

    It reads as far back as the longest window needs. Rows then go on from where they stopped, and
    no row or dead letter is repeated. `twostack status` shows the progress.

    To repair rows that missed events, raise time.grace and add --rewrite-since.

    \b
    Examples:
      twostack rebuild pages.yaml
      twostack rebuild pages.yaml --yes && twostack run pages.yaml
      twostack rebuild pages.yaml --rewrite-since 2026-03-01T12:00:00Z
    """
    from worker.engine.plan.plan import Plan
    from worker.kafka.admin.rebuild import Rebuilder
    from worker.kafka.admin.reset import check_unused
    from worker.kafka.client.clients import Clients
    from worker.kafka.client.cluster import Cluster
    from worker.pipeline.load import load_pipeline
    from worker.replaying.tables import TableFiles

    loaded = load_pipeline(pipeline, revised_by=None if rewrite_since is None else _REWRITE)
    rewrite_from = _first_end("latest" if rewrite_since is None else rewrite_since, loaded)
    tables = TableFiles(loaded, lambda _: None, lambda *_: True).own()
    cluster = Cluster(Clients(loaded))
    with cluster.attempt(f"rebuild {loaded.name}"):
        check_unused(cluster)
        rebuilder = Rebuilder(cluster, Plan(loaded, tables=tables), rewrite_from)
        print(*map(printable, _outlook(loaded, rebuilder)), sep="\n", flush=True)
        if not yes:
            confirm(f"Drop the state of {loaded.name}, and have it built again?", "rebuild")
        rebuilder.commit()
    print("Ready. Start the workers, and follow their progress with `twostack status`.")


def _first_end(since: str, pipeline: "Pipeline") -> int:
    target = read_target(_REWRITE, since, pipeline.time.zone)
    if isinstance(target, int):
        return target + 1
    return NEVER if target == "earliest" else FOREVER


def _outlook(pipeline: "Pipeline", rebuilder: "Rebuilder") -> Iterator[str]:
    from worker.engine.tasks.older_formats import NO_SIZES
    from worker.monitoring.incomplete import describe
    from worker.state.log.sources import listed

    yield f"{pipeline.name} will read about {rebuilder.rereads:,} records again, from:"
    for (topic, partition), offset in sorted(rebuilder.starts.items()):
        yield f"  {topic} partition {partition}: offset {offset}"
    if rebuilder.incomplete:
        yield "Retention has removed some of the input that it needs, so:"
        withheld = pipeline.sink.withholds
        yield from (f"  {line}" for line in describe(pipeline, rebuilder.incomplete, withheld))
    else:
        yield "Its rows go on from where they stopped, and all will be complete."
    yield from _rewrites(rebuilder)
    if rebuilder.guessed:
        yield (
            f"warning: the state of {listed(rebuilder.guessed)} is lost or damaged, so rows go"
            " on from the committed watermark. Rows at that moment may be repeated or missing."
        )
    if rebuilder.has_unknown_windows:
        yield f"warning: rows that a changed window still owed may be skipped: {NO_SIZES}"


def _rewrites(rebuilder: "Rebuilder") -> Iterator[str]:
    from worker.monitoring.progress import moment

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
