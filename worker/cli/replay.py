"""`twostack replay`: a pipeline over files, with no broker."""

import os
import signal
import sys
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from worker.base.errors import ConfigError
from worker.cli.files import (
    DeadLettersOption,
    FileReading,
    KcatOption,
    KeyFieldOption,
    TableOption,
    TimeFieldOption,
    TopicOption,
    inputs_of,
)
from worker.cli.options import MaxMemoryOption, StateDirOption, processes_option


def replay(
    pipeline: Annotated[Path, typer.Argument(metavar="PIPELINE", help="The pipeline file.")],
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE...",
            help="JSON Lines, a JSON array, CSV or text, gzipped or not, or Parquet; a folder or a"
            " glob of them. - is stdin.",
            show_default=False,
        ),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write the rows here: .parquet, .csv or .jsonl."
        ),
    ] = None,
    sort: Annotated[
        bool | None,
        typer.Option(
            "--sort/--no-sort",
            help="Order all events by time first, which is the default, or take them as they come.",
            show_default=False,
        ),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="For each label in this file, give the windows as they stood just before it.",
        ),
    ] = None,
    label_time: Annotated[
        str | None,
        typer.Option(metavar="FIELD", help="The labels' time, if it has another name."),
    ] = None,
    arrival_field: Annotated[
        str | None,
        typer.Option(
            metavar="FIELD",
            help="When each event became known: a label sees only those that had. In a dump, it"
            " is $timestamp.",
        ),
    ] = None,
    inclusive: Annotated[
        bool, typer.Option("--inclusive", help="A label also sees the events of its own time.")
    ] = False,
    topic: TopicOption = None,
    kcat: KcatOption = False,
    dead_letters: DeadLettersOption = None,
    key_field: KeyFieldOption = None,
    time_field: TimeFieldOption = None,
    events: Annotated[
        bool,
        typer.Option("--events", help="Print each event as the windows see it, in place of rows."),
    ] = False,
    table: TableOption = None,
    processes: Annotated[
        int,
        processes_option("Split the keys among this many processes. Each key gets the same rows."),
    ] = 1,
    max_memory: MaxMemoryOption = None,
    state_dir: StateDirOption = None,
) -> None:
    """Run a pipeline over files, with no broker.

    Rows go to stdout as JSON Lines, and a summary to stderr. The events of all the files are sorted
    by time, so each of them counts, and their end closes every window.

    \b
    Examples:
      twostack replay pages.yaml events.jsonl.gz > rows.jsonl
      twostack replay pages.yaml export.csv --dead-letters rejected.jsonl
      twostack replay pages.yaml 2026-*.parquet --output rows.csv
      twostack replay cards.yaml lake/payments/ --at labels.csv --output training.parquet
      twostack replay ads.yaml --topic views=views.jsonl --topic clicks=clicks.jsonl
      twostack replay spans.yaml spans.jsonl --events | head
      tail -f events.jsonl | twostack replay pages.yaml - --no-sort
      cat events.jsonl | twostack replay cards.yaml - --key-field card --time-field ts
    """
    from worker.engine.garbage import tune_gc
    from worker.memory.limit import limit_of
    from worker.pipeline.load import load_pipeline
    from worker.replaying.history import History
    from worker.replaying.options import ReplayOptions
    from worker.replaying.output import check_not_input, write_rows
    from worker.replaying.row_files import kind_of, row_file

    if not (files or topic):
        raise ConfigError("Name a FILE of events after the pipeline, or - for standard input.")
    loaded = load_pipeline(pipeline)
    is_table = bool(output and kind_of(output) != "json")
    if events and is_table:
        raise ConfigError("--events gives JSON Lines: end the name of --output in .jsonl.")
    if events and (sort or at):
        raise ConfigError(
            "--events gives JSON Lines in the files' order: leave out --sort and --at."
        )
    options = ReplayOptions(
        inputs_of(files, topic),
        inputs_of([at] if at else [], None),
        key_field,
        time_field,
        label_time,
        arrival_field,
        inclusive,
        sort=sort is not False and not events,
        kcat=kcat,
        shows_events=events,
        packs_rows=is_table,
        processes=processes,
        max_memory=limit_of(max_memory),
        state_dir=state_dir,
    )
    reading = FileReading(pipeline, loaded, options, table, dead_letters)
    history = History(loaded, options, reading.tables, reading.note)
    if output:
        check_not_input("--output", output, reading.inputs)
        if dead_letters and os.path.realpath(dead_letters) == os.path.realpath(output):
            raise ConfigError(
                f"{output}: the rows would overwrite the dead letters. Name two files."
            )
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up
    tune_gc()
    with (
        row_file(output, history.sheet) if output else nullcontext(write_rows) as write,
        closing(history.steps()) as steps,
    ):

        def write_answers(rows: bytes) -> None:
            write(history.sheet().json_lines(rows))

        shows_rows = sys.stdout.isatty() and not output
        reading.follow(steps, write_answers if at and not is_table else write, shows_rows)
    reading.sum_up()
