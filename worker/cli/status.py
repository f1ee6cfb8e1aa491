"""`twostack status`."""

import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_HEADINGS = ("TOPIC", "PARTITION", "OFFSET", "LAG", "WATERMARK", "MEMBER")


def status(pipeline: Annotated[Path, typer.Argument(show_default=False)]) -> None:
    """Show a pipeline's members, and each partition's lag and watermark as last committed.

    It also says which partition rows wait for, what is withheld as incomplete, how far a rebuild
    has come, and whether a worker with this file waits because the members run another.

    \b
    Examples:
      twostack status pages.yaml
    """
    from worker.kafka.admin.group_members import why_wait, with_other_files
    from worker.kafka.admin.status import report, why_rows_wait
    from worker.kafka.admin.stored_regrouping import as_deployed
    from worker.monitoring.incomplete import REMEDIES, describe
    from worker.monitoring.logs import printable
    from worker.pipeline.load import load_pipeline

    loaded = load_pipeline(pipeline)
    cluster, warning = as_deployed(loaded, f"describe {loaded.name}")
    with cluster.attempt(f"describe {loaded.name}"):
        members, partitions = report(cluster)

    numbers = {member: str(number) for number, member in enumerate(sorted(map(str, members)), 1)}
    print(f"{loaded.name}: {len(members) or 'no'} member{'' if len(members) == 1 else 's'}")
    for member, number in numbers.items():
        print(f"  {number}: {printable(member)}")
    table: list[tuple[str, ...]] = [_HEADINGS]
    for each in partitions:
        offset = "-" if each.offset is None else each.offset
        cells = (*each.place, offset, each.lag, _time(each.pointer.due))
        table.append((*map(str, cells), numbers.get(each.member or "", "-")))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print()
    for row in table:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    if waiting := why_rows_wait(cluster.clients.pipeline, partitions, time.time_ns() // 10**6):
        print(f"\nrows wait: {printable(waiting)}.")
    if blockers := with_other_files(members, cluster.clients):
        print(f"\nwaiting: {printable(why_wait(blockers))}.")
    if warning:
        print(f"\nwarning: {warning}")
    left = sum(x.pointer.rereads_to - (x.offset or 0) for x in partitions if x.pointer.rereads_to)
    if left:
        print(f"\nrebuilding: {left:,} source records to go")
    if gaps := [gap for each in partitions for gap in each.pointer.incomplete]:
        print("", *map(printable, describe(loaded, gaps, True)), REMEDIES, sep="\n")


def _time(watermark: int | None) -> str:
    if watermark is None:
        return "-"
    try:
        moment = _EPOCH + timedelta(milliseconds=watermark)
    except OverflowError:  # `grace` can take it past the calendar's start
        return str(watermark)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
