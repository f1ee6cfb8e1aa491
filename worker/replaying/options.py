"""What a replay is asked to do, and the combinations that make no sense."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from worker.base.errors import ConfigError
from worker.base.hints import listed, quoted, suggest
from worker.memory.state_file import check_folder
from worker.pipeline.model import RECORD_KEY, Pipeline
from worker.replaying.formats.inputs import Input


@dataclass(frozen=True)
class ReplayOptions:
    events: Sequence[Input]
    labels: Sequence[Input] = ()  # which need `sort`
    key_field: str | None = None
    time_field: str | None = None
    label_time: str | None = None
    arrival_field: str | None = None
    inclusive: bool = False
    sort: bool = True
    kcat: bool = False
    shows_events: bool = False  # in place of rows
    packs_rows: bool = False  # for a table. Answers always are
    processes: int = 1
    max_memory: int | None = None  # for them all
    state_dir: Path | None = None
    from_python: bool = False

    def option(self, name: str) -> str:
        """An option's name, as the user writes it."""
        return name if self.from_python else f"--{name.replace('_', '-')}"

    def check(self, pipeline: Pipeline) -> None:
        problems = [*self._lacking(pipeline), *self._stray()]
        topics = pipeline.source.topics
        for topic in sorted({each.topic for each in self.events if each.topic} - {*topics}):
            problems.append(f"{quoted(topic)} is not in source.topic. {suggest(topic, topics)}")
        if self.processes > 1 and (reason := self._why_unsplit(pipeline)):
            problems.append(f"--processes splits the work by key, but {reason}.")
        if problems:
            raise ConfigError("\n".join(problems))
        check_folder(self.state_dir)

    def _lacking(self, pipeline: Pipeline) -> list[str]:
        problems, topics = [], pipeline.source.topics
        if RECORD_KEY in pipeline.key and not self.key_field and (self.labels or not self.kcat):
            problems.append(
                "The pipeline's key is $key, and a file has no record keys."
                f" Name the field that stands in for them with {self.option('key_field')}."
            )
        is_unstamped = not self.kcat or (self.labels and not self.label_time)
        if pipeline.time.field is None and not self.time_field and is_unstamped:
            problems.append(
                "The pipeline has no time.field, and a file has no record timestamps."
                f" Name the field that stands in for them with {self.option('time_field')}."
            )
        has_no_topic = not self.kcat and any(each.topic is None for each in self.events)
        if len(topics) > 1 and "$topic" in pipeline.facts() and has_no_topic:
            how = "events={NAME: EVENTS, ...}" if self.from_python else "--topic NAME=FILE"
            problems.append(
                f"The pipeline reads $topic, which may be {listed(map(quoted, topics))}."
                f" Say which one each file stands for, with {how}."
            )
        return problems

    def _stray(self) -> list[str]:
        at = self.option("at")
        names = ("label_time", "arrival_field", "inclusive")
        given = [self.option(name) for name in names if getattr(self, name) and not self.labels]
        problems = [f"{name} is about labels. Name them with {at}." for name in given]
        if self.labels and not self.sort:
            unsorted = "sort=False" if self.from_python else "--no-sort"
            problems.append(f"{at} needs the events in order of time: leave out {unsorted}.")
        if self.kcat and any(each.topic for each in self.events):
            problems.append("A dump says which topic it is of: leave out --topic.")
        return problems

    def _why_unsplit(self, pipeline: Pipeline) -> str | None:
        without = "Leave the option out"
        if self.shows_events:
            return f"--events does no work for keys. {without}"
        if not pipeline.key:
            return f"the pipeline has only the global key. {without}"
        if pipeline.sink.top and not self.labels:
            return f"sink.top compares keys. {without}"
        if self.regroups_unsorted(pipeline):
            return f"unsorted partitions are regrouped in one process. {without}, or --no-sort"
        if not self.sort and any(each.kind == "session" for each in pipeline.windows.values()):
            return f"it can't tell which events are late for a session. {without}, or --no-sort"
        for path in (each.name for each in (*self.events, *self.labels)):
            if path == "-" or not os.path.isfile(path):
                name = "standard input" if path == "-" else path
                return (
                    f"each process reads all the input, and {name} is no plain file. Save it as one"
                )
            if os.path.dirname(os.path.abspath(path)) in ("/dev", "/dev/fd"):
                once = f"{path} may be read only once"
                return f"each process opens all the input, and {once}. Name the file"
        return None

    def regroups_unsorted(self, pipeline: Pipeline) -> bool:
        has_partitions = self.kcat or len({each.topic for each in self.events}) > 1
        return has_partitions and pipeline.regroups and not (self.sort or self.shows_events)
