"""Events per CPU-second of one system on one workload."""

import math
import signal
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from benchmarks import jobs
from benchmarks.check import MissingRows, WrongRows, check_rows, sampled
from benchmarks.cluster import Cluster
from benchmarks.jobs import Input
from benchmarks.process import running
from benchmarks.results import Throughput, spread
from benchmarks.systems.base import Job, System
from benchmarks.systems.loops import Loop
from benchmarks.systems.twostack import Twostack
from benchmarks.turns import Turns, turns
from benchmarks.watch import Sample, Watch
from benchmarks.workloads import SECOND, SPANS, SPARE_EVENTS, Workload

MOST_SPANS = 5
SETTLED = 0.2  # the spread of the last spans at which no more are taken
FILL_CPU_SECONDS = 200
PAUSE_SECONDS = 12.5  # the last rows of a backlog wait for `time.patience`
SLACK = 10 * SECOND  # of event time, before a row that is due counts as missing
CHECKS = 8  # a commit apart, before a peer's rows count as missing


class TooSlow(Exception):
    """A figure from windows that are not yet full would be no steady state."""


@dataclass(frozen=True)
class Measurement:
    cluster: Cluster
    system: System
    workload: Workload
    source: Input
    scale: float = 1
    loops: Sequence[System] = ()  # to run in turns with it
    profile: Path | None = None

    def take(self) -> dict[str, Throughput]:
        """By the system's name."""
        runs = [self._run() for _ in range(SPANS if self._is_timed_whole else 1)]
        return {name: _joined([run[name] for run in runs]) for name in runs[0]}

    @property
    def _is_timed_whole(self) -> bool:
        """Regrouping has two halves, and one runs ahead: only at the input's end are they level."""
        return isinstance(self.system, Twostack) and self.workload.regroups

    @property
    def _last_event(self) -> int:
        return self.workload.events_needed(self.scale) - SPARE_EVENTS

    def _run(self) -> dict[str, Throughput]:
        """One process."""
        cluster, system, source = self.cluster, self.system, self.source
        with ExitStack() as stack:

            def new_job(workload: Workload) -> Job:
                return stack.enter_context(
                    jobs.job(cluster, workload, source.topic, source.registry)
                )

            job = new_job(self.workload)
            loops = [(loop, new_job(job.workload.yardstick or job.workload)) for loop in self.loops]
            with jobs.started(system, job) as process:
                watch = Watch(system, job, cluster, process)
                warm = watch.next_commit() if self._is_timed_whole else self._warm_up(watch)
                state = -cluster.bytes_written(f"{job.name}.state")
                with turns(cluster, watch, loops) as taking, self._profiled(watch):
                    measure = self._whole if self._is_timed_whole else self._spans
                    samples = measure(watch, warm, taking)
                    peaks = {each: each.process.peak_bytes() for each in (watch, *taking.loops)}
                state += cluster.bytes_written(f"{job.name}.state")
                passed = samples[-1 if self._is_timed_whole else -3]
                rows = 0 if isinstance(system, Twostack) else self._check_peer(watch, passed)
            found = {
                each.system.name: _figures(taken, peaks[each], rows or self._check(each, passed))
                for each, taken in ({watch: samples} | taking.samples).items()
            }
        if isinstance(system, Twostack):
            events = samples[-1].events - samples[0].events
            found[system.name].state_bytes_per_event = round(state / events, 2)
        return found

    def _warm_up(self, watch: Watch) -> Sample:
        """Until the windows are full, and a JVM has had its time or a span's share of the input."""
        first = sample = watch.next_commit()
        while self.source.events.time_reached(sample.offsets) < self.workload.fill_time:
            if sample.cpu - first.cpu > FILL_CPU_SECONDS:
                share = sample.events / self.workload.fill_events
                raise TooSlow(f"its windows were {share:.0%} full after {FILL_CPU_SECONDS} CPU-s")
            sample = watch.until(self.workload.fill_events, sample.wall + 1)
        warm = first.wall + self.system.warm_up_seconds * min(self.scale, 1)
        most = sample.events + (self._last_event - sample.events) / (SPANS + 1)
        return watch.end_of_span(most, warm)

    def _spans(self, watch: Watch, warm: Sample, taking: Turns) -> list[Sample]:
        """The samples around each span. One that does not agree with the next may be replaced."""
        span = (self._last_event - warm.events) / SPANS
        if isinstance(self.system, Twostack):
            span = min(span, self.workload.span * self.scale)
        samples, seconds = [warm], self.system.seconds_of_span(self.workload)
        while len(samples) <= SPANS or self._is_worth_another(samples, taking):
            goal = min(samples[-1].events + span, self._last_event)
            samples.append(self._span(watch, samples[-1], goal, seconds, taking))
        return samples

    def _is_worth_another(self, samples: list[Sample], taking: Turns) -> bool:
        has_input = 2 * samples[-1].events - samples[-2].events <= self._last_event
        everyone = samples, *taking.samples.values()
        unsettled = any(spread(_rates(each[-SPANS - 1 :])) > SETTLED for each in everyone)
        return unsettled and has_input and len(samples) <= MOST_SPANS

    def _span(
        self, watch: Watch, start: Sample, goal: float, seconds: float, taking: Turns
    ) -> Sample:
        if start.events == self.source.events.count:
            raise RuntimeError("the input ran out before the last span: raise --scale")
        last = start
        for turn in range(1, taking.each_span + 1):
            share = turn / taking.each_span
            events = int(start.events + (goal - start.events) * share)
            deadline = start.wall + seconds * share
            if last is start or (last.events < events and last.wall < deadline):
                last = watch.end_of_span(events, deadline)
            taking.take()
        taking.mark()
        return last

    def _whole(self, watch: Watch, first: Sample, taking: Turns) -> list[Sample]:
        """To when the sink last grew, before a pause. The check would notice any missing row."""
        last, rows = self._span(watch, first, self.source.events.count, math.inf, taking), -1

        def has_paused() -> bool:
            nonlocal last, rows
            if (written := self.cluster.committed_length(watch.job.sink)) != rows:
                last, rows = watch.now(), written
            return watch.process.wall_seconds() > last.wall + PAUSE_SECONDS

        jobs.wait_for(has_paused, "the last row", watch.process, 120, interval=0.05)
        return [first, last]

    def _profiled(self, watch: Watch) -> AbstractContextManager[object]:
        if self.profile is None:
            return nullcontext()
        perf = ["perf", "record", "-F", "1999", "-o", str(self.profile)]
        command = [*perf, "-p", str(watch.process.pid)]
        return running(command, watch.job.folder / "perf.log", signal.SIGINT)

    def _check_peer(self, watch: Watch, passed: Sample) -> int:
        """While it lives, since its commits may be far behind what it has read."""
        for _ in range(CHECKS - 1):
            watch.pause()
            with suppress(MissingRows):
                return self._check(watch, passed)
            watch.resume()
            time.sleep(self.system.commit_seconds)
        return self._check(watch, passed)

    def _check(self, watch: Watch, passed: Sample) -> int:
        job, workload, events = watch.job, watch.job.workload, self.source.events
        if isinstance(watch.system, Loop):
            return self._check_count(watch, job.sink, workload.rows_per_event)
        if workload.stream.format == "broken":
            return self._check_count(watch, f"{job.name}.dead-letters", 1)
        # Some peers close a key's windows only at its next event, which takes a rare key a while.
        due_by = events.time_reached(passed.offsets) - workload.grace - SLACK
        rows = self.cluster.read(job.sink, sampled(workload.stream))
        if not (checked := check_rows(workload, events, rows, due_by)):
            raise MissingRows("no row is committed")
        return checked

    def _check_count(self, watch: Watch, topic: str, per_event: float) -> int:
        written = self.cluster.count(topic)
        expected = sum(watch.system.offsets(watch.job, self.cluster)) * per_event
        if abs(written - expected) > 1:
            raise WrongRows(f"{written} records in {topic}, not {expected:.0f}")
        return written


def _joined(runs: list[Throughput]) -> Throughput:
    middle = sorted(runs, key=lambda run: run.rate)[len(runs) // 2]
    return replace(middle, spans=[span for run in runs for span in run.spans])


def _rates(samples: list[Sample]) -> list[float]:
    return [round((b.events - a.events) / (b.cpu - a.cpu), 1) for a, b in pairwise(samples)]


def _figures(samples: list[Sample], peak: int, rows: int) -> Throughput:
    kept = samples[-SPANS - 1 :]
    broker = (kept[-1].broker_cpu - kept[0].broker_cpu) / (kept[-1].events - kept[0].events)
    return Throughput(_rates(kept), peak, rows, broker_microseconds=round(broker * 1e6, 3))
