"""`twostack replay`: a pipeline over a file, with no broker."""

import logging
import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from worker.errors import ConfigError
from worker.monitoring.logs import JsonFormatter, printable
from worker.pipeline.hints import quoted, suggest

if TYPE_CHECKING:
    from worker.pipeline.model import Pipeline

log = logging.getLogger(__name__)


def replay(
    pipeline: Annotated[Path, typer.Argument(metavar="PIPELINE", help="The pipeline file.")],
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="JSON Lines, a JSON array, CSV or text, gzipped or not. - is stdin.",
        ),
    ],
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
            metavar="NAME=FILE", help="Stands in for a topic table: objects with key and value."
        ),
    ] = None,
) -> None:
    """Run a pipeline over a file, with no broker.

    Rows go to stdout as JSON Lines, and a summary to stderr. The file is one partition, and its
    end closes every window.

    \b
    Examples:
      twostack replay pages.yaml events.jsonl.gz > rows.jsonl
      twostack replay pages.yaml export.csv --dead-letters rejected.jsonl
      twostack replay spans.yaml spans.jsonl --events | head
      cat events.jsonl | twostack replay cards.yaml - --key-field card --time-field ts
    """
    from worker.engine.memory import tune_gc
    from worker.files.output import dead_letter_file, progress_bar, write_rows
    from worker.files.reading import EventFile
    from worker.files.replayer import Replayer
    from worker.files.report import ReplayReport
    from worker.files.stand_ins import StandIns, check_stand_ins
    from worker.files.stream import opened
    from worker.files.tables import TableFiles
    from worker.kafka.restore.memory_limit import Memory, default_limit
    from worker.pipeline.load import load_pipeline

    loaded = load_pipeline(pipeline)
    check_stand_ins(loaded, key_field, time_field)
    paths = _table_paths(loaded, table or [])
    noted: set[str] = set()

    def note(text: str) -> None:
        if text not in noted:
            noted.add(text)
            _tell([text], logging.WARNING)

    summary = ReplayReport(loaded)
    files = TableFiles(loaded, note, Memory(default_limit()).has_room)
    tables = files.own(but=paths) | {name: files.stand_in(name, at) for name, at in paths.items()}
    stand_ins = StandIns(loaded, key_field, time_field, note)
    with opened(file) as source:
        open_source = partial(EventFile, source.chunks(), file, note)
        replayer = Replayer(stand_ins, open_source, tables, events=events)
        own = [pipeline.parent / each.file for each in loaded.tables.values() if each.file]
        read = [pipeline, *own, *(Path(path) for path in paths.values() if path != "-")]
        inputs = [*map(os.stat, read), *filter(None, [source.status])]
        tune_gc()
        with (
            dead_letter_file(dead_letters, inputs) as write_letters,
            progress_bar(source) as show_progress,
        ):
            for rows, letters, counts in replayer.steps():
                if rows:
                    write_rows(rows)
                if letters:
                    write_letters(letters)
                for warning in counts.warnings:
                    note(warning)
                summary.add(counts, letters)
                show_progress()
    _tell(summary.lines(letters_kept=dead_letters is not None), logging.INFO)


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
