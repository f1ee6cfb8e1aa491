"""One `twostack replay`: from its options, the steps of its work."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial

from worker.base.errors import ConfigError, TwostackError
from worker.engine.messages import Counts
from worker.engine.plan.plan import Plan
from worker.pipeline.model import AS_OF, Pipeline
from worker.replaying.feeding import Chunks, Opener, from_dumps, from_files
from worker.replaying.formats.inputs import open_records
from worker.replaying.formats.stream import DamagedFile
from worker.replaying.formats.text import Notify
from worker.replaying.replayer import (
    EventReplayer,
    KeyShare,
    RegroupingReplayer,
    Replayer,
    Step,
    plan_for,
)
from worker.replaying.shares import Steps, in_processes
from worker.replaying.sorted_replay import Collector, Labels, label_pipeline, sorted_steps
from worker.replaying.stand_ins import StandIns, check_stand_ins
from worker.replaying.tables import Entries

_OPEN_PIPE = (
    "The input is still open, and rows come only at its end, once the events are sorted."
    " --no-sort gives rows as the events come."
)
_NO_ROWS = (
    "No rows were written, as any of them may lack events from the rest."
    " --no-sort writes those that come before the damage."
)


class NothingUsable(TwostackError):
    """Every record, or every label, was a dead letter."""


@dataclass(frozen=True)
class ReplayOptions:
    files: Sequence[str]
    key_field: str | None = None
    time_field: str | None = None
    events: bool = False
    sort: bool = True
    at: str | None = None  # which needs `sort`
    kcat: bool = False
    processes: int = 1


class History:
    def __init__(self, pipeline: Pipeline, options: ReplayOptions, note: Notify) -> None:
        if options.at or not options.kcat:
            check_stand_ins(pipeline, options.key_field, options.time_field)
        elif options.key_field or options.time_field:
            note("--key-field and --time-field have no effect, as a dump has keys and timestamps.")
        # An answer is for a whole key.
        self._pipeline = replace(pipeline, rollup=()) if options.at else pipeline
        if options.processes > 1 and (reason := _why_unsplit(self._pipeline, options)):
            raise ConfigError(f"--processes splits the work by key, but {reason}.")
        self._options, self._tell, self._share = options, note, KeyShare()
        self._labels: Labels | None = None
        self._could_stream = options.sort and not options.at  # with --no-sort
        self._if_held_open = partial(self._note, _OPEN_PIPE) if self._could_stream else None

    def columns(self) -> list[str]:
        own = [*self._pipeline.columns]
        return list(dict.fromkeys([*self._labels.columns, *own, AS_OF])) if self._labels else own

    def steps(self, tables: Mapping[str, Entries]) -> Steps:
        pipeline, chunks = self._events(tables)
        plan = plan_for(pipeline, tables, self._options.events)
        if self._options.processes == 1:
            return self._steps(plan, chunks, tables, time.time, KeyShare())
        began = time.time()  # so that all agree on what is in the future
        steps = partial(self._steps, plan, chunks, tables, lambda: began)
        return in_processes(self._options.processes, steps, plan.advice.topics)

    def _steps(
        self,
        plan: Plan,
        chunks: Chunks,
        tables: Mapping[str, Entries],
        clock: Callable[[], float],
        share: KeyShare,
    ) -> Steps:
        options, self._share = self._options, share
        if not options.sort:
            if options.events:
                replayer: Replayer = EventReplayer(plan, clock)
            elif options.kcat and plan.pipeline.regroups:
                replayer = RegroupingReplayer(plan, clock)
            else:
                replayer = Replayer(plan, clock, share)
            yield from ((False, step) for step in _some_usable(replayer.steps(chunks), "record"))
            return
        with ExitStack() as stack:
            if options.at:  # first, since a mistake there should not wait for all the events
                stand_ins = self._stand_ins(label_pipeline(self._pipeline), lambda _: None)
                note = partial(self._note_on, options.at)
                self._labels = Labels(self._pipeline, stand_ins, tables, clock, note, share)
                lines = from_files(stand_ins, self._openers([options.at]), tables)
                steps = stack.enter_context(closing(self._labels)).steps(lines)
                yield from ((True, step) for step in _some_usable(steps, "label"))
            events = stack.enter_context(closing(Collector(plan, clock, bool(options.at), share)))
            try:
                yield from ((False, step) for step in _some_usable(events.steps(chunks), "record"))
            except DamagedFile as error:
                if self._could_stream and events.has_events:
                    raise DamagedFile(f"{error}\n{_NO_ROWS}") from None
                raise
            now = int(clock() * 1000)
            yield from ((False, step) for step in sorted_steps(events, self._labels, now))

    def _events(self, tables: Mapping[str, Entries]) -> tuple[Pipeline, Chunks]:
        files = self._options.files
        if self._options.kcat:
            named = [(self._name(path), path) for path in files]
            return self._pipeline, from_dumps(named, self._note, self._if_held_open)
        stand_ins = self._stand_ins(self._pipeline, self._note)
        return stand_ins.pipeline, from_files(stand_ins, self._openers(files), tables)

    def _stand_ins(self, pipeline: Pipeline, note: Notify) -> StandIns:
        return StandIns(pipeline, self._options.key_field, self._options.time_field, note)

    def _openers(self, paths: Sequence[str]) -> list[tuple[str, Opener]]:
        names, opener = (
            map(self._name, paths),
            partial(open_records, if_held_open=self._if_held_open),
        )
        return [
            (name, partial(opener, path, partial(self._note_on, name)))
            for name, path in zip(names, paths, strict=True)
        ]

    def _note(self, text: str) -> None:
        if not self._share.index:
            self._tell(text)

    def _note_on(self, name: str, text: str) -> None:
        self._note(f"{name}: {text}" if name else text)

    def _name(self, path: str) -> str:
        return path if len(self._options.files) > 1 or self._options.at else ""


def _why_unsplit(pipeline: Pipeline, options: ReplayOptions) -> str | None:
    without = "Leave the option out"
    if options.events:
        return f"--events does no work for keys. {without}"
    if not pipeline.key:
        return f"the pipeline has only the global key. {without}"
    if pipeline.sink.top and not options.at:
        return f"sink.top compares keys. {without}"
    if options.kcat and not options.sort and pipeline.regroups:
        return f"an unsorted dump is regrouped in one process. {without}, or --no-sort"
    if not options.sort and any(each.kind == "session" for each in pipeline.windows.values()):
        return f"it can't tell which events are late for a session. {without}, or --no-sort"
    for path in filter(None, [*options.files, options.at]):
        if path == "-" or (os.path.exists(path) and not os.path.isfile(path)):
            name = "standard input" if path == "-" else path
            return f"each process reads all the input, and {name} is no plain file. Save it as one"
        if os.path.dirname(os.path.abspath(path)) in ("/dev", "/dev/fd"):
            return (
                f"each process opens all the input, and {path} may be read only once. Name the file"
            )
    return None


def _some_usable(steps: Iterator[Step], what: str) -> Iterator[Step]:
    """Fails once all are read, so that no answer is made from no events."""
    counts = Counts()
    for step in steps:
        counts.add(step.counts)
        yield step
    # A batch is a dead letter even if some of its events count.
    if not counts.admitted and 0 < counts.records - counts.skipped <= counts.dead_letters.total():
        raise NothingUsable(f"Every {what} was a dead letter, so no rows were written.")
