"""`replay --processes`: every process reads all the input, and windows its own share of the keys.

So all have the same watermark and judge each event alike, as one process would. The command's own
process is the first. It alone reports on the input, and the others send it their rows.
"""

import signal
from collections import Counter
from collections.abc import Callable, Generator, Mapping
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from worker.base.errors import TwostackError
from worker.base.processes import Child, children
from worker.engine.messages import Counts
from worker.replaying.formats.stream import FileError
from worker.replaying.replayer import KeyShare, Step
from worker.replaying.sorted_replay import NO_MATCH

# Each with whether it is one of reading labels.
Steps = Generator[tuple[bool, Step], None, None]


def in_processes(
    count: int, steps: Callable[[KeyShare], Steps], topics: Mapping[str, str]
) -> Steps:
    """`topics` says what each of a process's warnings is about, so that it is given once."""

    def send_steps(number: int, pipe: Connection) -> None:
        for each in (signal.SIGINT, signal.SIGTERM):  # the command ends it
            signal.signal(each, signal.SIG_IGN)
        share, nothing = KeyShare(number - 1, count), Counts()
        try:
            for is_label, step in steps(share):
                if not is_label and (step.rows or step.counts != nothing):
                    about = [topics.get(warning, warning) for warning in step.counts.warnings]
                    pipe.send((step.rows, step.counts, about))
        except FileError as error:  # which the command will come to as well
            pipe.send(_End(share.unreported, error))
        else:
            pipe.send(_End(share.unreported))

    with children(range(2, count + 1), send_steps) as others:
        team = _Team(others, topics)
        try:
            for is_label, step in steps(KeyShare(0, count)):
                yield is_label, team.own(step, is_label)
                if step.rows:  # by turns, so that the same input gives the same order
                    yield from team.take_turn(step.doing, step.share)
        except FileError:
            yield from team.take_rest()  # the rows that came before the damage stand
            raise
        yield from team.take_rest()
        yield False, team.settle()


class _End(NamedTuple):
    read: Counts
    error: FileError | None = None


class _Team:
    def __init__(self, others: list[Child], topics: Mapping[str, str]) -> None:
        self._working, self._size, self._topics = list(others), len(others) + 1, topics
        self._given: Counter[str] = Counter()  # by topic
        self._records = self._duplicates = 0
        self._ends: list[_End] = []

    def own(self, step: Step, is_label: bool) -> Step:
        self._records += step.counts.records
        self._duplicates += step.counts.duplicates
        if not is_label:
            self._sift(step.counts, [self._topics.get(x, x) for x in step.counts.warnings])
        return step

    def take_turn(self, doing: str, done: float | None) -> Steps:
        for child in list(self._working):
            message: Any = child.receive()
            if isinstance(message, _End):
                self._working.remove(child)
                self._ends.append(message)
            else:
                rows, counts, about = message
                self._sift(counts, about)
                yield False, Step(rows, [], counts, doing, done)

    def take_rest(self) -> Steps:
        while self._working:
            yield from self.take_turn("the rows", None)

    def settle(self) -> Step:
        """Once all have ended."""
        if any(each.error or each.read.records != self._records for each in self._ends):
            raise TwostackError(
                "A file changed while the processes read it, so the rows may not agree."
                " Replay a copy, or leave out --processes."
            )
        # With --at, each process stops at its own last label.
        further = max(each.read.duplicates for each in self._ends) - self._duplicates
        return Step(b"", [], Counts(duplicates=max(0, further)), "the rows", 1)

    def _sift(self, counts: Counts, about: list[str]) -> None:
        warnings, counts.warnings = counts.warnings, []
        for warning, topic in zip(warnings, about, strict=True):
            self._given[topic] += 1
            if self._given[topic] == (self._size if warning == NO_MATCH else 1):
                counts.warnings.append(warning)
