"""Several pipelines that go through an upgrade together: their events, and the verdict."""

import random
from collections import Counter

from tests.support.deployment import START
from tests.support.oracle import assert_rows, recompute, recompute_regrouped
from tests.support.topics import read_topic
from tests.upgrade.pipelines import PUNCTUAL, WITH_STRAGGLERS
from tests.upgrade.release import released

PARTITIONS = 4
# The rare pages have sessions that end, windows that empty and rows that don't change.
PAGE_WEIGHTS = [24, 8, 3, 1]


class Upgrade:
    """Every worker runs all the pipelines. The events are the same however long a step takes."""

    def __init__(self, deploy, regroups, old_format):
        def deployed(changes):
            return [deploy(regroups=regroups, partitions=PARTITIONS, **each) for each in changes]

        self.regroups, self.old_format = regroups, old_format
        self._straggling = [] if regroups else deployed(WITH_STRAGGLERS)
        self.jobs = deployed(PUNCTUAL) + self._straggling
        self._random = random.Random(1)
        self._sent, self.time = 0, START

    def start_old(self, fault=None):
        for job in self.jobs:
            job.change(time={"patience": None})
        return self.jobs[0].start(*self.jobs[1:], program=released(self.old_format, fault))

    def start_new(self):
        """Only with no patience does the fate of a straggler follow from the records' order."""
        for job in self._straggling:
            job.change(time={"patience": "0s"})
        return self.jobs[0].start(*self.jobs[1:])

    def send(self, count, step=60):
        """Events `step` ms apart, and out of order within the grace."""
        pick = self._random
        for _ in range(count):
            self._sent, self.time = self._sent + 1, self.time + step
            partition = self._sent % PARTITIONS
            [page] = pick.choices(range(len(PAGE_WEIGHTS)), PAGE_WEIGHTS)
            home = pick.randrange(PARTITIONS) if self.regroups else partition
            event = {
                "id": self._sent,
                "ts": self.time - pick.randrange(900),
                "page": f"/{home}/{page}",
                "user": f"u{pick.randrange(12)}",
                "ms": pick.randrange(1000),
                "price": pick.randrange(-500, 9000) / 100 if pick.random() < 0.9 else None,
                "huge": pick.choice([1, -3, 2**62, 10**20]),
            }
            delay = pick.choice([2_000, 5_000, 14_000, 60_000]) if pick.random() < 0.15 else 0
            for job in self.jobs:
                job.put(partition, event | {"ts": event["ts"] - delay * (job in self._straggling)})
        for job in self.jobs:
            job.flush()

    def send_in_commits(self, *counts):
        """Each batch is committed before the next, so that the state has several segments."""
        for count in counts:
            self.send(count)
            self.catch_up()

    def send_until(self, condition, what):
        """1.6 s of event time, a little with each look at the condition."""
        left = [2] * 40

        def met():
            if left:
                self.send(left.pop(), step=20)
            return condition()

        self.jobs[0].wait_for(met, what)
        self.send(sum(left), step=20)

    def catch_up(self):
        for job in self.jobs:
            job.catch_up()

    def only_old_so_far(self):
        """Note which events the old workers have committed, and see that they wrote rows."""
        self.catch_up()
        self._read_by_old = self._sent
        for job in self.jobs:
            windows = job.pipeline["windows"].keys()
            job.wait_for(
                lambda job=job, windows=windows: _windows(job.reader.poll()) == windows,
                "old rows of every window",
            )
            assert state_formats(job) == {self.old_format}

    def only_new_from_now(self):
        """Note where the rows of old workers end."""
        self._rows_before = {job: len(job.reader.read_to_end()) for job in self.jobs}

    def check(self, worker):
        """Close every window, stop this last worker, and judge all the rows."""
        for job in self.jobs:
            job.time = self.time
            job.close_windows()
        expected = {job: _expected(job) for job in self.jobs}
        for job in self.jobs:
            job.rows(at_least=len(expected[job].rows))
        worker.stop()  # so that no repeated row can still be on its way
        for job in self.jobs:
            rows = job.reader.read_to_end()
            assert_rows(rows, expected[job])
            reasons = Counter(headers["reason"] for headers, _ in job.dead_letters())
            assert reasons == Counter(reason for _, reason in expected[job].dead_letters)
            assert max(state_formats(job)) > self.old_format
            new = [row for row in rows[self._rows_before[job] :] if row[1]["oldest"]]
            spanning = [row for row in new if row[1]["oldest"] <= self._read_by_old]
            assert _windows(spanning) == job.pipeline["windows"].keys()
        for job in self._straggling:
            met = expected[job].count("clamped") + expected[job].count("late")
            assert met.keys() == job.pipeline["windows"].keys()


def state_formats(job):
    values = read_topic(job.broker, f"{job.name}.state", keep=lambda record: record.value())
    return {value[0] for value in values if value}


def _windows(rows):
    return {row["window"] for _, row in rows}


def _expected(job):
    if job.regroups:
        expected = recompute_regrouped(job.pipeline, job.sent, finish=False)
    else:
        # One by one, since the regrouped oracle would allow a straggler several outcomes.
        expected, *others = (recompute(job.pipeline, s, finish=False) for s in job.sent.values())
        for number, other in enumerate(others):
            expected.series |= other.series
            expected.partitions[number] = other.partitions["", 0]
    assert None not in expected.series.values()
    return expected
