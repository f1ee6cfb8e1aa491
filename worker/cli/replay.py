"""`twostack replay`: a pipeline over files, with no broker."""

import logging
import os
import signal
import sys
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from worker.base.errors import ConfigError
from worker.base.hints import quoted, suggest
from worker.cli.options import processes_option
from worker.monitoring.logs import JsonFormatter, printable

if TYPE_CHECKING:
    from worker.pipeline.model import Pipeline

log = logging.getLogger(__name__)


def replay(
    pipeline: Annotated[Path, typer.Argument(metavar="PIPELINE", help="The pipeline file.")],
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...",
            help="JSON Lines, a JSON array, CSV or text, gzipped or not, or Parquet. - is stdin.",
        ),
    ],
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
            help="For each key and time in this file, give the windows as they stood just before.",
        ),
    ] = None,
    kcat: Annotated[bool, typer.Option("--kcat", help="The files are dumps by kcat -J.")] = False,
    dead_letters: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Write the records that count in no window here."),
    ] = None,
    key_field: Annotated[
        str | None, typer.Option(metavar="FIELD", help="Stands in for the record's key, $key.")
    ] = None,
    time_field: Annotated[
        str | None, typer.Option(metavar="FIELD", help="Stands in for the record's timestamp.")
    ] = None,
    events: Annotated[
        bool,
        typer.Option("--events", help="Print each event as the windows see it, in place of rows."),
    ] = False,
    table: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=FILE",
            help="Stands in for a topic table: objects with key, value and perhaps timestamp.",
        ),
    ] = None,
    processes: Annotated[
        int,
        processes_option("Split the keys among this many processes. Each key gets the same rows."),
    ] = 1,
) -> None:
    """Run a pipeline over files, with no broker.

    Rows go to stdout as JSON Lines, and a summary to stderr. The events of all the files are sorted
    by time, so each of them counts, and their end closes every window.

    \b
    Examples:
      twostack replay pages.yaml events.jsonl.gz > rows.jsonl
      twostack replay pages.yaml export.csv --dead-letters rejected.jsonl
      twostack replay pages.yaml 2026-*.parquet --output rows.csv
      twostack replay cards.yaml payments.parquet --at labels.csv --output training.parquet
      twostack replay spans.yaml spans.jsonl --events | head
      tail -f events.jsonl | twostack replay pages.yaml - --no-sort
      cat events.jsonl | twostack replay cards.yaml - --key-field card --time-field ts
    """
    from worker.engine.garbage import tune_gc
    from worker.kafka.restore.memory_limit import Memory, default_limit
    from worker.pipeline.load import load_pipeline
    from worker.replaying.history import History, NothingUsable, ReplayOptions
    from worker.replaying.output import (
        ProgressDisplay,
        check_not_input,
        dead_letter_file,
        write_rows,
    )
    from worker.replaying.report import ReplayReport
    from worker.replaying.row_files import kind_of, row_file
    from worker.replaying.tables import TableFiles

    loaded = load_pipeline(pipeline)
    if events and output and kind_of(output) != "json":
        raise ConfigError("--events gives JSON Lines: end the name of --output in .jsonl.")
    if events and (sort or at):
        raise ConfigError(
            "--events gives JSON Lines in the files' order: leave out --sort and --at."
        )
    if at and sort is False:
        raise ConfigError("--at needs the events in order of time: leave out --no-sort.")
    sort = sort is not False and not events
    noted: set[str] = set()

    def note(text: str) -> None:
        if text not in noted:
            noted.add(text)
            _tell([text], logging.WARNING)

    history = History(
        loaded, ReplayOptions(files, key_field, time_field, events, sort, at, kcat, processes), note
    )
    paths = _table_paths(loaded, table or [])
    found = TableFiles(loaded, note, Memory(default_limit()).has_room)
    tables = found.own(but=paths) | {name: found.stand_in(name, x) for name, x in paths.items()}
    own = [str(pipeline.parent / each.file) for each in loaded.tables.values() if each.file]
    inputs = _statuses([str(pipeline), *own, *paths.values(), *files, *filter(None, [at])])
    if output:
        check_not_input("--output", output, inputs)
        if dead_letters and os.path.realpath(dead_letters) == os.path.realpath(output):
            raise ConfigError(
                f"{output}: the rows would overwrite the dead letters. Name two files."
            )
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up
    summary, of_labels = ReplayReport(loaded, sort), ReplayReport(loaded, sort)
    shows_rows = sys.stdout.isatty() and not output
    is_label = False
    tune_gc()

    def sum_up() -> None:
        lines = of_labels.label_lines() if at else []
        if not is_label:  # or it ended before the events
            lines += summary.lines(letters_kept=dead_letters is not None)
        _tell(lines, logging.INFO)

    try:
        with (
            row_file(output, history.columns) if output else nullcontext(write_rows) as write,
            dead_letter_file(dead_letters, inputs) as write_letters,
            closing(ProgressDisplay(lambda line: _tell([line], logging.INFO))) as progress,
            closing(history.steps(tables)) as steps,
        ):
            for is_label, (rows, letters, counts, doing, share) in steps:
                if shows_rows and (rows or not sort):
                    progress.close()  # rows on a terminal are progress enough
                if rows:
                    write(rows)
                if letters:
                    write_letters(letters)
                for warning in counts.warnings:
                    note(f"{at}: {warning}" if is_label else warning)
                (of_labels if is_label else summary).add(counts, letters)
                progress.show(doing, share)
    except NothingUsable:
        sum_up()  # which has the reasons
        raise
    sum_up()


def _statuses(paths: list[str]) -> list[os.stat_result]:
    """A file that is missing is reported now, and not after all those before it."""
    if paths.count("-") > 1:
        raise ConfigError("Standard input can be read only once, and - is named twice.")
    found = []
    for path in paths:
        try:
            found.append(os.stat(0 if path == "-" else path))
        except OSError as error:
            if path != "-":
                raise ConfigError(f"{path}: can't read the file: {error.strerror}.") from None
    return found


def _table_paths(pipeline: "Pipeline", options: list[str]) -> dict[str, str]:
    paths = {name: path for name, _, path in (option.partition("=") for option in options)}
    for name, path in paths.items():
        if not path:
            raise ConfigError(f"--table takes NAME=FILE, and {quoted(name)} names no file.")
        if name not in pipeline.tables:
            fix = suggest(name, pipeline.tables) if pipeline.tables else "Leave the option out."
            raise ConfigError(f"--table: the pipeline has no table {quoted(name)}. {fix}")
    for name, table in pipeline.tables.items():
        if table.topic and name not in paths:
            raise ConfigError(
                f"The table {quoted(name)} is a topic, and replay uses no broker. Name a stand-in"
                f' with --table {name}=FILE. Its lines are like {{"key": 7, "value": {{...}}}}.'
            )
    return paths


def _tell(lines: list[str], level: int) -> None:
    if any(isinstance(handler.formatter, JsonFormatter) for handler in logging.root.handlers):
        log.log(level, "%s", "\n".join(lines), extra={"kind": lines[0]})
    else:
        print(*map(printable, lines), sep="\n", file=sys.stderr)
