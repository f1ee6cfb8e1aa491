"""Traffic, faults, and then every row and dead letter against recomputation."""

import json
import random
import time
from collections import Counter
from contextlib import closing
from functools import partial

import yaml
from confluent_kafka import KafkaException, TopicPartition

from tests.soak.faults import Fleet
from tests.soak.pipelines import BULK, PARTITIONS, PROTOCOLS, SAMPLE, pipelines
from tests.soak.traffic import Traffic
from tests.support.oracle import assert_rows, recompute_regrouped
from tests.support.topics import Reader, headers_of, new_consumer, read_topic
from tests.support.waiting import wait_until
from worker.memory.state_file import check_folder

PATIENCE = 180  # seconds, for the workers to catch up after a fault
OVERLAPPING = 0.5  # the share of faults that strike without waiting for the last recovery


class Soak:
    def __init__(self, broker, folder, seed, events, say, protocols=tuple(PROTOCOLS)):
        self.broker, self.say = broker, say
        self.rng = random.Random(f"faults {seed}")
        self.pipelines = [each for name in protocols for each in pipelines(broker.bootstrap, name)]
        self.files = [folder / f"{pipeline['name']}.yaml" for pipeline in self.pipelines]
        for file, pipeline in zip(self.files, self.pipelines, strict=True):
            file.write_text(yaml.safe_dump(pipeline, sort_keys=False))
        for topic in (BULK, SAMPLE):
            broker.create_topic(topic, PARTITIONS)
        self.traffic = Traffic(broker.config, seed, events)
        self.faults = Counter()
        self.rows = Counter()
        self.recoveries = []  # seconds from a fault's end until all pipelines had caught up

    def run(self, faults):
        self.traffic.start()
        try:
            with Fleet(self.broker, self.files, self.rng) as fleet:
                self._torment(fleet, faults)
                self._check(fleet)
        finally:
            self.traffic.stopping.set()
            self.traffic.join()

    def _torment(self, fleet, faults):
        traffic = self.traffic
        share = traffic.events / (faults + 1)
        for number in range(faults):
            # Each fault releases its share of the events, and strikes while they are flowing.
            traffic.allowed = round((number + 1) * share)
            moment = int((number + self.rng.uniform(0.05, 0.4)) * share)
            self._wait(fleet, lambda moment=moment: traffic.sent >= moment, "events to be sent")
            fault = fleet.inflict()
            self.faults[fault] += 1
            self.say(f"fault {number + 1} of {faults}, after {moment:,} events: {fault}")
            if self.rng.random() >= OVERLAPPING:
                self._catch_up(fleet)
        self.broker.start()
        traffic.allowed = traffic.events
        self._wait(fleet, lambda: not traffic.is_alive(), "the last events to be sent")
        assert not traffic.failures, f"the soak's own producer failed: {traffic.failures[:3]}"
        self._catch_up(fleet)

    def _wait(self, fleet, condition, what):
        wait_until(lambda: fleet.check() or condition(), what, PATIENCE, interval=0.2)

    def _catch_up(self, fleet):
        """Until every pipeline has committed all that has been sent so far."""
        ends, started = dict(self.traffic.ends), time.monotonic()
        for pipeline in self.pipelines:
            name, topic = pipeline["name"], pipeline["source"]["topic"]
            own = {number: end for (of, number), end in ends.items() if of == topic}
            # Not the admin client: it crashes the process if the coordinator is still loading.
            settings = {"isolation.level": "read_uncommitted"}  # or it waits out transactions
            with closing(new_consumer(self.broker, name, **settings)) as group:
                self._wait(fleet, partial(_has_committed, group, topic, own), f"{name} to catch up")
        self.recoveries.append(time.monotonic() - started)
        self.say(f"caught up in {self.recoveries[-1]:.0f} s")

    def _check(self, fleet):
        self.say("recomputing")
        expected = {pipeline["name"]: self._expected(pipeline) for pipeline in self.pipelines}
        for name, outcome in expected.items():
            count = len(outcome.rows)
            identity = _row_identity if name.startswith("revisions") else _record_identity
            with Reader(self.broker, name, keep=identity) as sink:
                self._wait(fleet, partial(_has_rows, sink, count), f"rows of {name}")
        # With the workers stopped, a row written twice can't still be on its way.
        for worker in fleet.workers:
            worker.stop()
        folder = self.files[0].parent
        assert any("longest ago move to" in log.read_text() for log in folder.glob("*.log"))
        check_folder(folder / "state")  # as the next worker would, after the last kill
        assert not any((folder / "state").iterdir())
        for pipeline in self.pipelines:
            name = pipeline["name"]
            rows = read_topic(self.broker, name, keep=lambda record: (record.key(), record.value()))
            assert_rows(rows, expected[name])
            letters = read_topic(self.broker, f"{name}.dead-letters")
            found = Counter((headers_of(letter)["reason"], letter.value()) for letter in letters)
            bulk = pipeline["source"]["topic"] == BULK
            assert found == (self.traffic.dead_letters if bulk else Counter()), (
                f"{name}.dead-letters"
            )
            self.rows[name] = len(rows)
            self.say(f"{name}: {len(rows):,} rows and {len(letters):,} dead letters, all right")

    def _expected(self, pipeline):
        if pipeline["source"]["topic"] == BULK:
            return self.traffic.tallies[pipeline["key"]].expected()
        expected = recompute_regrouped(pipeline, self.traffic.sample)
        assert None not in expected.series.values()
        return expected


def _record_identity(record):
    return record.offset() * 1000 + record.partition()


def _row_identity(record):
    return record.key(), json.loads(record.value())["window_end"]


def _has_rows(sink, count):
    return len(found := sink.poll()) >= count and len(set(found)) >= count


def _has_committed(group, topic, ends):
    try:
        found = group.committed([TopicPartition(topic, number) for number in range(PARTITIONS)], 10)
    except KafkaException:
        return False
    return all(max(each.offset, 0) >= ends.get(each.partition, 0) for each in found)
