"""One replay: from its options, the steps of its work."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial

from worker.base.errors import TwostackError
from worker.engine.intake.asked_events import label_pipeline
from worker.engine.messages import Counts
from worker.expressions import Expression
from worker.expressions.facts import TIMESTAMP
from worker.memory.gauge import overflowing
from worker.pipeline.model import Pipeline
from worker.replaying.collector import Collector
from worker.replaying.feeding import File, from_dumps, from_files
from worker.replaying.formats.inputs import Input, open_input
from worker.replaying.formats.stream import DamagedFile
from worker.replaying.formats.text import Notify
from worker.replaying.gathering import ArrivalGathering, Gathering
from worker.replaying.labels import Labels, expected_fields
from worker.replaying.one_key import NO_KEY, OneKey
from worker.replaying.options import ReplayOptions
from worker.replaying.replayer import (
    EventReplayer,
    KeyShare,
    RegroupingReplayer,
    Replayer,
    Step,
    plan_for,
)
from worker.replaying.shares import Steps, in_processes
from worker.replaying.sheet import Sheet
from worker.replaying.sorted_replay import answer_steps, row_steps
from worker.replaying.stand_ins import StandIns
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


class History:
    """`steps` does all, and the other methods do parts of a sorted one. Check `options` first."""

    def __init__(
        self,
        pipeline: Pipeline,
        options: ReplayOptions,
        tables: Mapping[str, Entries],
        note: Notify,
        clock: Callable[[], float] = time.time,
        gives_rows: bool = True,
    ) -> None:
        self._options, self._tables, self._tell, self._clock = options, tables, note, clock
        self._share = KeyShare()
        self._sheet: Sheet | None = None
        self._could_stream = gives_rows and options.sort and not options.labels  # with --no-sort
        self._if_held_open = partial(self._note, _OPEN_PIPE) if self._could_stream else None
        if options.labels:  # an answer is for a whole key
            timing = replace(pipeline.time, arrival=options.arrival_field)
            pipeline = replace(pipeline, rollup=(), time=timing)
        if options.arrival_field == TIMESTAMP:  # elsewhere that would name an event's own field
            fact = {TIMESTAMP: Expression(TIMESTAMP)}
            pipeline = replace(pipeline, fields={**pipeline.fields, **fact})
        self._pipeline = pipeline
        if options.kcat:
            if (options.key_field or options.time_field) and not options.labels:
                note("--key-field and --time-field have no effect: a dump has keys and timestamps.")
            named = [(self._name(each), each.name) for each in options.events]
            self._chunks = from_dumps(named, self._note, self._if_held_open)
        else:
            stand_ins = StandIns(pipeline, options.key_field, options.time_field, self._note)
            pipeline = stand_ins.pipeline
            self._chunks = from_files(stand_ins, self._files(options.events), tables)
        packs_rows = options.packs_rows or bool(options.labels)
        self.plan = plan_for(pipeline, tables, options.shows_events, packs_rows)
        self.labels: Labels | None = None

    def sheet(self) -> Sheet:
        """Once the labels have been read."""
        if self._sheet is None:
            columns = self.labels.columns if self.labels else None
            self._sheet = Sheet(self.plan, columns, self._options.key_field)
        return self._sheet

    def steps(self) -> Steps:
        if self._options.processes == 1:
            return self._steps(KeyShare())
        began = self._clock()  # so that all agree on what is in the future
        self._clock = lambda: began
        return in_processes(self._options.processes, self._steps, self.plan.advice.topics)

    @contextmanager
    def collecting(self) -> Iterator[Collector]:
        """Gives the events' collector. That of any labels is `labels`."""
        options, plan = self._options, self.plan
        if plan.pipeline.time.arrival:
            gathering: Gathering = ArrivalGathering(plan)
        else:
            gathering = Gathering(plan, bool(options.labels))
        with ExitStack() as stack:
            if options.labels:
                own = label_pipeline(self._pipeline, options.label_time)
                stamp = options.time_field and (options.label_time or options.time_field)
                stand_ins = StandIns(own, options.key_field, stamp, lambda _: None)
                files = self._files(options.labels)
                self._label_chunks = from_files(stand_ins, files, self._tables, with_columns=True)
                note = partial(self._note_on, files[0].name if len(files) == 1 else "the labels")
                label_plan = plan_for(stand_ins.pipeline, self._tables)
                label_plan.advice.keep_to(expected_fields(self._pipeline))
                self.labels = Labels(label_plan, self._clock, self._share, note)
                stack.enter_context(closing(self.labels))
            yield stack.enter_context(closing(Collector(gathering, self._clock, self._share)))

    def read_labels(self) -> Iterator[Step]:
        return self.labels.steps(self._label_chunks) if self.labels else iter(())

    def read_events(self, events: Collector) -> Iterator[Step]:
        try:
            yield from events.steps(self._chunks)
        except DamagedFile as error:
            if self._could_stream and events.has_events:
                raise DamagedFile(f"{error}\n{_NO_ROWS}") from None
            raise

    def window(self, events: Collector, one_key: OneKey | None = None) -> Iterator[Step]:
        now = int(self._clock() * 1000)
        if self.labels and not (one_key and one_key.key == NO_KEY):
            return answer_steps(events, self.labels, self._options.inclusive, now, one_key)
        return row_steps(events, now, one_key)

    def _steps(self, share: KeyShare) -> Steps:
        options, self._share = self._options, share
        limit = options.max_memory and options.max_memory // options.processes
        with overflowing(limit, options.state_dir) as overflow:
            self.plan.overflow = overflow
            with closing(self._own_steps(share)) as steps:
                for step in steps:
                    if overflow and (notice := overflow.take_notice()):
                        self._note(notice)
                    yield step

    def _own_steps(self, share: KeyShare) -> Steps:
        options = self._options
        if options.sort:
            with self.collecting() as events:
                # First, since a mistake there should not wait for all the events.
                yield from ((True, step) for step in some_usable(self.read_labels(), "label"))
                yield from ((False, x) for x in some_usable(self.read_events(events), "record"))
                yield from ((False, step) for step in self.window(events))
            return
        if options.shows_events:
            replayer: Replayer = EventReplayer(self.plan, self._clock)
        elif options.regroups_unsorted(self._pipeline):
            replayer = RegroupingReplayer(self.plan, self._clock)
        else:
            replayer = Replayer(self.plan, self._clock, share)
        yield from ((False, step) for step in some_usable(replayer.steps(self._chunks), "record"))

    def _files(self, inputs: Sequence[Input]) -> list[File]:
        def opener(given: Input) -> File:
            name, topic = self._name(given), given.topic or self._pipeline.source.topics[0]
            note, held = partial(self._note_on, name), self._if_held_open
            return File(name, topic, partial(open_input, given, note, if_held_open=held))

        return list(map(opener, inputs))

    def _note(self, text: str) -> None:
        if not self._share.index:
            self._tell(text)

    def _note_on(self, name: str, text: str) -> None:
        self._note(f"{name}: {text}" if name else text)

    def _name(self, given: Input) -> str:
        return given.name if len(self._options.events) > 1 or self._options.labels else ""


def some_usable(steps: Iterator[Step], what: str) -> Iterator[Step]:
    """Fails once all are read, so that no answer is made from no events."""
    counts = Counts()
    for step in steps:
        counts.add(step.counts)
        yield step
    check_usable(counts, what)


def check_usable(counts: Counts, what: str) -> None:
    # A batch is a dead letter even if some of its events count.
    if not counts.admitted and 0 < counts.records - counts.skipped <= counts.dead_letters.total():
        raise NothingUsable(f"Every {what} was a dead letter, so no rows were written.")
