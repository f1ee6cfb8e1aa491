"""`twostack replay`: a pipeline over a file, with no broker."""

import logging
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from worker.monitoring.logs import JsonFormatter, printable

log = logging.getLogger(__name__)


def replay(
    pipeline: Annotated[Path, typer.Argument(metavar="PIPELINE", help="The pipeline file.")],
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="JSON Lines, a JSON array or CSV, gzipped or not. - is stdin."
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
) -> None:
    """Run a pipeline over a file, with no broker.

    Rows go to stdout as JSON Lines, and a summary to stderr. The file is one partition, and its
    end closes every window.

    \b
    Examples:
      twostack replay pages.yaml events.jsonl.gz > rows.jsonl
      twostack replay pages.yaml export.csv --dead-letters rejected.jsonl
      cat events.jsonl | twostack replay cards.yaml - --key-field card --time-field ts
    """
    from worker.engine.memory import tune_gc
    from worker.files.output import dead_letter_file, progress_bar, write_rows
    from worker.files.replayer import Replayer, check_stand_ins
    from worker.files.stream import opened
    from worker.files.summary import Summary
    from worker.pipeline.load import load_pipeline

    loaded = load_pipeline(pipeline)
    check_stand_ins(loaded, key_field, time_field)
    noted: set[str] = set()

    def note(text: str) -> None:
        if text not in noted:
            noted.add(text)
            _tell([text], logging.WARNING)

    summary = Summary(loaded)
    with opened(file) as source:
        replayer = Replayer(
            loaded, source.chunks(), file, key_field=key_field, time_field=time_field, note=note
        )
        inputs = [os.stat(pipeline), *filter(None, [source.status])]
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


def _tell(lines: list[str], level: int) -> None:
    if any(isinstance(handler.formatter, JsonFormatter) for handler in logging.root.handlers):
        log.log(level, "%s", "\n".join(lines), extra={"kind": lines[0]})
    else:
        print(*map(printable, lines), sep="\n", file=sys.stderr)
