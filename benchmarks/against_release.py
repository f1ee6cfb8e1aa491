"""This checkout against the last release: `python -m benchmarks.against_release [WORKLOAD ...]`.

Both read one topic in short turns, so that they meet the same machine.
"""

import sys
from contextlib import ExitStack

from benchmarks import jobs
from benchmarks.check import check_rows, sampled
from benchmarks.cluster import Cluster, cluster
from benchmarks.jobs import Input
from benchmarks.systems.base import Job
from benchmarks.systems.twostack import Twostack
from benchmarks.throughput import SLACK
from benchmarks.watch import Sample, Watch
from benchmarks.workloads import DETAILS, MAIN, Workload
from tests.upgrade.release import COMMITS, released

WORKLOADS = {each.name: each for each in (*MAIN, *(detail for detail, _ in DETAILS))}
TURNS = 12
READ_AHEAD = 1_000_000  # events, which keep the input a backlog to the last turn
PAUSE_SECONDS = 3.0  # longer than any between two commits


class Release(Twostack):
    def command(self, job: Job) -> list[str]:
        command = super().command(job)
        return [*map(str, released(max(COMMITS))), *command[command.index("run") :]]


def bounds(workload: Workload) -> tuple[int, int]:
    """Of the measured events. Regrouping is timed whole, since its first half runs ahead."""
    start = 0 if workload.regroups else int(workload.fill_events) + 400_000
    return start, start + int(1.5 * workload.span)


def last_row(broker: Cluster, watch: Watch) -> Sample:
    last, rows = watch.now(), -1

    def has_paused() -> bool:
        nonlocal last, rows
        if (written := broker.committed_length(watch.job.sink)) != rows:
            last, rows = watch.now(), written
        return watch.process.wall_seconds() > last.wall + PAUSE_SECONDS

    jobs.wait_for(has_paused, "the last row", watch.process, 120, interval=0.05)
    return last


def compare(broker: Cluster, workload: Workload, source: Input) -> str:
    start, end = bounds(workload)
    first: dict[Watch, Sample] = {}
    with ExitStack() as stack:
        for system in (Release(), Twostack()):
            job = stack.enter_context(jobs.job(broker, workload, source.topic))
            watch = Watch(system, job, broker, stack.enter_context(jobs.started(system, job)))
            first[watch] = watch.until(start)
            watch.pause()
        last = dict(first)
        for turn in range(1, TURNS + 1):
            for watch in first:
                if last[watch].events < (goal := start + (end - start) * turn // TURNS):
                    watch.resume()
                    last[watch] = watch.until(goal)
                    watch.pause()
        for watch in first:
            if workload.regroups:
                watch.resume()
                last[watch] = last_row(broker, watch)
                watch.pause()
        old, new = (
            (last[x].events - x0.events) / (last[x].cpu - x0.cpu) for x, x0 in first.items()
        )
        memory = " / ".join(f"{watch.process.peak_bytes() / 1e6:,.0f}" for watch in reversed(first))
        due_by = source.events.time_reached(first[watch].offsets) - workload.grace - SLACK
        rows = broker.read(watch.job.sink, sampled(workload.stream))
        checked = check_rows(workload, source.events, rows, due_by)
        for watch in first:
            watch.resume()
    return (
        f"| {workload.name} | {round(new, -3):,.0f} | {new / old:.2f}x | {memory} | {checked:,} |"
    )


def main() -> None:
    chosen = [WORKLOADS[name] for name in sys.argv[1:] or WORKLOADS]
    print("| Workload | Events per CPU-second | Speed | Peak MB, now / then | Rows checked |")
    with cluster() as broker:
        for stream in dict.fromkeys(each.stream for each in chosen):
            own = [each for each in chosen if each.stream == stream]
            count = max(bounds(x)[1] + READ_AHEAD * (not x.regroups) for x in own)
            with jobs.loaded(broker, stream, count) as source:
                for workload in own:
                    print(compare(broker, workload, source), flush=True)


if __name__ == "__main__":
    main()
