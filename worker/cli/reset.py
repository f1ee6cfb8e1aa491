"""`twostack reset`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from worker.base.errors import ConfigError, Rejected
from worker.base.values import literal
from worker.cli.asking import YesOption, confirm

if TYPE_CHECKING:
    from worker.kafka.admin.reset import Target


def reset(
    pipeline: Annotated[Path, typer.Argument(show_default=False)],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="earliest|latest|TIME",
            help="Where to start again. TIME is ISO 8601 or an epoch number, and is compared with "
            "records' Kafka timestamps.  [default: the pipeline's source.start]",
        ),
    ] = None,
    yes: YesOption = False,
) -> None:
    """Drop a pipeline's state and move its offsets. Stop its workers first.

    Rows already written stay in the sink, and input that is read again gives its rows again. To
    repeat none, use `twostack rebuild`.

    \b
    Examples:
      twostack reset pages.yaml
      twostack reset pages.yaml --to 2026-03-01T12:00:00Z --yes
    """
    from worker.kafka.admin.reset import check_unused, reset_pipeline
    from worker.kafka.client.clients import Clients
    from worker.kafka.client.cluster import Cluster
    from worker.pipeline.load import load_pipeline

    loaded = load_pipeline(pipeline)
    to = loaded.source.start if to is None else to
    target = read_target("--to", to, loaded.time.zone)
    cluster = Cluster(Clients(loaded))
    with cluster.attempt(f"reset {loaded.name}"):
        check_unused(cluster)
        if not yes:
            confirm(f"Drop all the state of {loaded.name}, and start again from {to}?", "reset")
        offsets = reset_pipeline(cluster, target)
    print(f"Dropped the state of {loaded.name}. It starts again from:")
    for (topic, partition), offset in sorted(offsets.items()):
        print(f"  {topic} partition {partition}: offset {offset}")


def read_target(option: str, to: str, zone: str) -> "Target":
    if to == "earliest":
        return "earliest"
    if to == "latest":
        return "latest"
    return read_time(option, to, zone, "earliest, latest or ")


def read_time(option: str, text: str, zone: str, others: str = "") -> int:
    from worker.events.time_reader import TimeReader
    from worker.pipeline.model import Time

    try:
        return TimeReader(Time(zone=zone)).read(text)
    except Rejected:
        raise ConfigError(
            f"{option}: {literal(text)} is not {others}a time like 2026-03-01T12:00:00Z."
        ) from None
