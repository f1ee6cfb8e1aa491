"""What `replay` and `rebuild --history` share: options about files, and telling how they read."""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from worker.base.errors import ConfigError
from worker.base.hints import quoted, suggest
from worker.monitoring.logs import JsonFormatter, printable

if TYPE_CHECKING:
    from worker.pipeline.model import Pipeline
    from worker.replaying.formats.inputs import Input
    from worker.replaying.options import ReplayOptions
    from worker.replaying.replayer import Step

log = logging.getLogger(__name__)

TopicOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=FILE", help="A file, folder or glob, and the topic it stands for."),
]
KcatOption = Annotated[bool, typer.Option("--kcat", help="The files are dumps by kcat -J.")]
DeadLettersOption = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Write the records that count in no window here."),
]
KeyFieldOption = Annotated[
    str | None, typer.Option(metavar="FIELD", help="Stands in for the record's key, $key.")
]
TimeFieldOption = Annotated[
    str | None, typer.Option(metavar="FIELD", help="Stands in for the record's timestamp.")
]
TableOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=FILE",
        help="Stands in for a topic table: objects with key, value and perhaps timestamp.",
    ),
]


def inputs_of(paths: Sequence[str] | None, topics: Sequence[str] | None) -> list["Input"]:
    from worker.replaying.formats.inputs import inputs_at

    named = [(None, path) for path in paths or ()] + _pairs("--topic", topics)
    return [each for topic, path in named for each in inputs_at(path, topic)]


class FileReading:
    """Making one reads the tables."""

    def __init__(
        self,
        file: Path,
        pipeline: "Pipeline",
        options: "ReplayOptions",
        table_options: Sequence[str] | None,
        dead_letters: str | None,
    ) -> None:
        from worker.memory.limit import Memory, default_limit
        from worker.replaying.report import ReplayReport
        from worker.replaying.tables import TableFiles

        options.check(pipeline)
        self._options, self._dead_letters, self._noted = options, dead_letters, set[str]()
        paths = _table_paths(pipeline, table_options)
        found = TableFiles(pipeline, self.note, Memory(default_limit()).has_room)
        self.tables = found.own(but=paths)
        self.tables |= {name: found.stand_in(name, path) for name, path in paths.items()}
        own = [str(file.parent / each.file) for each in pipeline.tables.values() if each.file]
        read = [each.name for each in (*options.events, *options.labels)]
        self.inputs = _statuses([str(file), *own, *paths.values(), *read])
        self._reports = [ReplayReport(pipeline, options.sort) for _ in ("events", "labels")]
        self._is_label = False

    def note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            tell([text], logging.WARNING)

    def follow(
        self,
        steps: Iterable[tuple[bool, "Step"]],
        write: Callable[[bytes], None],
        shows_rows: bool = False,
    ) -> None:
        """Each step comes with whether it is one of reading labels."""
        from worker.replaying.history import NothingUsable
        from worker.replaying.output import ProgressDisplay, dead_letter_file

        try:
            with (
                dead_letter_file(self._dead_letters, self.inputs) as write_letters,
                closing(ProgressDisplay(tell_progress)) as progress,
            ):
                for self._is_label, (rows, letters, counts, doing, share) in steps:
                    if shows_rows and (rows or not self._options.sort):
                        progress.close()  # rows on a terminal are progress enough
                    if rows:
                        write(rows)
                    if letters:
                        write_letters(letters)
                    for warning in counts.warnings:
                        self.note(f"{doing}: {warning}" if self._is_label else warning)
                    self._reports[self._is_label].add(counts, letters)
                    progress.show(doing, share)
        except NothingUsable:
            self.sum_up()  # which has the reasons
            raise

    def sum_up(self, of_rows: bool = True) -> None:
        events, labels = self._reports
        lines = labels.label_lines() if self._options.labels else []
        if not self._is_label:  # or it ended before the events
            lines += events.lines(self._dead_letters is not None, of_rows)
        tell(lines, logging.INFO)


def tell_progress(line: str) -> None:
    tell([line], logging.INFO)


def tell(lines: list[str], level: int) -> None:
    if any(isinstance(handler.formatter, JsonFormatter) for handler in logging.root.handlers):
        log.log(level, "%s", "\n".join(lines), extra={"kind": lines[0]})
    else:
        print(*map(printable, lines), sep="\n", file=sys.stderr)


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


def _pairs(option: str, values: Sequence[str] | None) -> list[tuple[str | None, str]]:
    pairs: list[tuple[str | None, str]] = []
    for name, _, path in (value.partition("=") for value in values or ()):
        if not path:
            raise ConfigError(f"{option} takes NAME=FILE, and {quoted(name)} names no file.")
        pairs.append((name, path))
    return pairs


def _table_paths(pipeline: "Pipeline", options: Sequence[str] | None) -> dict[str, str]:
    paths = {name or "": path for name, path in _pairs("--table", options)}
    for name in (name for name in paths if name not in pipeline.tables):
        fix = suggest(name, pipeline.tables) if pipeline.tables else "Leave the option out."
        raise ConfigError(f"--table: the pipeline has no table {quoted(name)}. {fix}")
    for name, table in pipeline.tables.items():
        if table.topic and name not in paths:
            raise ConfigError(
                f"The table {quoted(name)} is a topic, and files are read without one. Name a"
                f' stand-in with --table {name}=FILE. Its lines are like {{"key": 7, "value":'
                " {...}}."
            )
    return paths
