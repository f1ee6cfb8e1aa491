"""`twostack validate`: everything that can be known about pipeline files without running them."""

from pathlib import Path
from typing import Annotated

import typer

from worker.base.errors import ConfigError, TwostackError
from worker.cli.options import MaxMemoryOption, StateDirOption
from worker.monitoring.logs import printable


def validate(
    pipelines: Annotated[
        list[Path],
        typer.Argument(metavar="PIPELINE...", help="Pipeline files.", show_default=False),
    ],
    connect: Annotated[
        bool,
        typer.Option(
            "--connect",
            help="Also check the brokers and topics, say what the file would change in the "
            "deployed state, and try it on the newest records. Writes nothing.",
        ),
    ] = False,
    max_memory: MaxMemoryOption = None,
    state_dir: StateDirOption = None,
) -> None:
    """Check pipeline files, and report every problem with its line and a fix.

    For a valid file, it notes how many rows a key can produce. Your own aggregates are imported,
    and spot-checked against the monoid laws.

    \b
    Examples:
      twostack validate pages.yaml
      twostack validate config/pipelines/*.yaml
      twostack validate --connect pages.yaml
    """
    from worker.kafka.client.properties import check_property
    from worker.memory.gauge import overflowing
    from worker.memory.limit import Memory, limit_of
    from worker.memory.state_file import check_folder
    from worker.pipeline.checks.laws import check_laws
    from worker.pipeline.checks.notes import notes
    from worker.pipeline.load import load_pipeline
    from worker.replaying.tables import TableFiles

    problems: list[TwostackError] = []
    limit = limit_of(max_memory)
    has_room = Memory(limit).has_room
    check_folder(state_dir)
    for path in pipelines:
        remarks: list[str] = []
        try:
            pipeline = load_pipeline(
                path, check_property=check_property, check_aggregate=check_laws
            )
            tables = TableFiles(pipeline, remarks.append, has_room).own()
        except TwostackError as error:
            problems.append(error)
            continue
        print(printable(f"{path}: {pipeline.name} is valid."))
        remarks += [f"table {name}: {len(own):,} entries." for name, own in tables.items()]
        for note in (*notes(pipeline), *remarks):
            print(f"  {printable(note)}")
        if connect:
            from worker.kafka.admin.probe import probe

            try:
                with overflowing(limit, state_dir) as overflow:
                    for finding in probe(pipeline, tables, has_room, overflow):
                        print(f"  {printable(finding)}", flush=True)
            except TwostackError as error:
                error.args = (f"{path}: {error}",)
                problems.append(error)
    if problems:
        misconfigured = any(problem.exit_status == ConfigError.exit_status for problem in problems)
        raise (ConfigError if misconfigured else TwostackError)("\n".join(map(str, problems)))
