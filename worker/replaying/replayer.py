"""Drives the engine over files' records, in the order in which they come."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from worker.engine.entry import Local, Receiver, Sender, Shuffler, Task
from worker.engine.messages import Counts, DeadLetter, Place
from worker.engine.partition_windows import PartitionWindows
from worker.engine.plan.plan import Plan
from worker.engine.plan.routing import split
from worker.engine.records import Record
from worker.engine.tasks.source_task import SourceTask
from worker.events.decoder import Decoder
from worker.expressions.facts import EVENT_TIME, WHOLE_VALUE
from worker.pipeline.model import Pipeline
from worker.replaying.feeding import Chunk, Chunks
from worker.replaying.formats.source import line_decoder
from worker.replaying.formats.stream import FileError
from worker.replaying.tables import Entries
from worker.state.batch import Batch
from worker.windows.window import WindowSet

_ROWS_AT_ONCE = 2000


class Step(NamedTuple):
    """What a little work gave. A dead letter's topic is its file, and its offset its line."""

    rows: bytes  # lines of JSON, unless the plan packs them
    letters: list[DeadLetter]
    counts: Counts
    doing: str  # which file, or what else
    share: float | None  # how much of that is done


class KeyShare:
    """The keys that one of `count` processes windows. Only the first reports on the input."""

    def __init__(self, index: int = 0, count: int = 1) -> None:
        self.index, self.count = index, count
        self.unreported = Counts()

    def of(self, batch: Batch) -> Batch | None:
        return batch if self.count == 1 else split((batch,), self.count, None).get(self.index)

    def after_input(self, task: SourceTask) -> None:
        """For when the task has taken events that every process takes."""
        if self.index:
            self.unreported.add(task.source.take_counts())
            task.take_dead_letters()
            task.plan.shape.scope.early.clear()
            task.plan.shape.scope.unusable.clear()


class ShareTask(Local):
    """It judges all the events that it is given, and windows those of its share."""

    def __init__(
        self,
        plan: Plan,
        place: Place,
        now: int,
        share: KeyShare,
        windowing: PartitionWindows | None = None,
    ) -> None:
        super().__init__(plan, *place, now, False, windowing)
        self._share = share

    def _absorb(self, windows: WindowSet, batch: Batch) -> None:
        is_shared = windows in self.windowing.sets_of[""]
        if (own := self._share.of(batch) if is_shared else batch) is not None:
            super()._absorb(windows, own)


def plan_for(
    pipeline: Pipeline, tables: Mapping[str, Entries], whole: bool = False, packs_rows: bool = False
) -> Plan:
    """Each file brings its own decoder. A file has no clock to be patient by."""
    pipeline = replace(pipeline, time=replace(pipeline.time, patience=0))
    options: dict[str, Any] = {"whole_events": whole, "packs_rows": packs_rows}
    return Plan(pipeline, lambda _, fields: line_decoder("objects", fields), tables, **options)


def take_rows(task: Task, most: int) -> bytes:
    return task.rows(most).in_one(b"" if task.plan.packs_rows else b"\n")


class Replayer:
    """Each partition has its own windows."""

    def __init__(
        self, plan: Plan, clock: Callable[[], float], share: KeyShare | None = None
    ) -> None:
        self.plan, self._clock, self.share = plan, clock, share or KeyShare()
        self._tasks: dict[Place, SourceTask] = {}
        self._decoders: dict[Place, Decoder] = {}
        self._chunk: Chunk | None = None

    def steps(self, chunks: Chunks) -> Iterator[Step]:
        """Each step is small, however many rows one event makes due."""
        with closing(chunks(self.plan.shape)) as found:
            for self._chunk in found:
                try:
                    task = self._feed(self._chunk)
                except FileError as error:
                    found.throw(error)  # which adds the file and the line
                yield from self._fed(task, self._chunk)
        yield from self._finish()

    def _new_task(self, place: Place) -> SourceTask:
        return ShareTask(self.plan, place, self._now(), self.share)

    def _begin_chunk(self, task: SourceTask) -> None:
        """Before the task is fed."""

    def _fed(self, task: SourceTask, chunk: Chunk) -> Iterator[Step]:
        return self._drain(task)

    def _finish(self) -> Iterator[Step]:
        for task in self._tasks.values() or [
            self._new_task((self.plan.pipeline.source.topics[0], 0))
        ]:
            task.finish()
            yield from self._drain(task)

    def _feed(self, chunk: Chunk) -> SourceTask:
        place = chunk.place
        task = self._tasks.get(place) or self._tasks.setdefault(place, self._new_task(place))
        if self._decoders.get(place) is not chunk.decoder:
            self._decoders[place] = chunk.decoder
            task.source.use(chunk.decoder)
        self._begin_chunk(task)
        task.feed(chunk.records, self._now())
        self.share.after_input(task)
        return task

    def _drain(self, task: Task) -> Iterator[Step]:
        while True:
            yield self._step(take_rows(task, _ROWS_AT_ONCE), task)
            if not task.rows_due:
                return

    def _step(self, rows: bytes, task: Task) -> Step:
        chunk, letters = self._chunk, task.take_dead_letters()
        if chunk is None:
            return Step(rows, letters, task.take_counts(), "", None)
        if letters:
            lines = dict(zip((each.offset for each in chunk.records), chunk.lines, strict=True))
            letters = [_in_file(each, chunk, lines.get(each.offset, 0)) for each in letters]
        return Step(rows, letters, task.take_counts(), chunk.file, chunk.share)

    def _now(self) -> int:
        return int(self._clock() * 1000)


def _in_file(letter: DeadLetter, chunk: Chunk, line: int) -> DeadLetter:
    value = chunk.source.text_of(letter.value) if line and letter.value else letter.value
    return replace(letter, topic=chunk.file, offset=line, value=value)


class RegroupingReplayer(Replayer):
    """For several partitions. Another may always appear, so rows wait for the end of the input."""

    def __init__(self, plan: Plan, clock: Callable[[], float]) -> None:
        super().__init__(plan, clock)
        self._receiver = Receiver(plan, "", 0, self._now(), durable=False)
        self._receiver.hold_back()
        self._shuffler, self._sent = Shuffler(plan, 1), 0

    def _new_task(self, place: Place) -> SourceTask:
        return Sender(self.plan, *place, self._now())

    def _fed(self, task: SourceTask, chunk: Chunk) -> Iterator[Step]:
        folded = {chunk.place: task.checkpoint().folded}
        shipment = self._shuffler.pack([task], folded, self._now())
        for _, record in shipment.records if shipment else ():
            self._receiver.feed([Record(record, offset=self._sent)], self._now())
            self._sent += 1
        yield from self._drain(task)
        yield from self._drain(self._receiver)

    def _finish(self) -> Iterator[Step]:
        yield from super()._finish()
        self._receiver.finish()
        yield from self._drain(self._receiver)


class EventReplayer(Replayer):
    """Gives each event as the windows see it, in place of rows. Its plan keeps whole events."""

    def __init__(self, plan: Plan, clock: Callable[[], float]) -> None:
        super().__init__(plan, clock)
        self._events: list[dict[str, Any]] = []

    def _new_task(self, place: Place) -> SourceTask:
        task = super()._new_task(place)
        task.source.trace = self._show
        return task

    def _step(self, rows: bytes, task: Task) -> Step:
        events, self._events = self._events, []
        if events and (chunk := self._chunk):
            file = {"$file": chunk.file} if chunk.file else {}
            events = [file | each | {"$line": chunk.lines[each["$line"]]} for each in events]
        return super()._step(msgspec.json.Encoder().encode_lines(events), task)

    def _show(self, key: str, record: Record, time: int, values: list[Any], event: Any) -> None:
        shape = self.plan.shape
        shown = {"$line": 0, EVENT_TIME: time}
        shown |= {name: values[position] for name, position in shape.facts.items()}
        shown |= event if type(event) is dict else {WHOLE_VALUE: event}
        shown |= {name: values[each.cell.position] for name, each in shape.computed.items()}
        self._events.append(shown | {"$line": record.index})
