"""A pipeline on a real broker: its file, its workers, what was sent, and what must come out."""

import contextlib
import json
import random
import threading
import uuid

import yaml
from confluent_kafka import KafkaException, TopicPartition

from tests.support.oracle import assert_rows, recompute_regrouped
from tests.support.topics import Reader, as_row, headers_of, new_consumer, new_producer, read_topic
from tests.support.waiting import wait_until
from tests.support.workers import Worker

START = 1_700_000_000_000
QUICK_TAKEOVER = {"session.timeout.ms": 3000, "transaction.timeout.ms": 5000}
NEW_PROTOCOL = {"group.protocol": "consumer", "session.timeout.ms": None}


def merged(base, changes):
    """`changes` laid over `base`, a section at a time. None removes an entry."""
    result = dict(base)
    for name, value in changes.items():
        if name in ("kafka", "source", "time", "sink"):
            value = {k: v for k, v in (base[name] | value).items() if v is not None}
        result[name] = value
    return result


class Deployment(contextlib.ExitStack):
    """Events are {ts, page, user, ms}. Unless it `regroups`, a page stays in one partition."""

    def __init__(self, broker, folder, *, regroups=False, partitions=3, topic=None, **changes):
        super().__init__()
        self.broker, self.folder, self.regroups = broker, folder, regroups
        self.name = f"job-{uuid.uuid4().hex[:8]}"
        self.source = broker.create_topic(f"{self.name}-in", partitions, topic)
        self.sink = f"{self.name}-out"
        defaults = {
            "name": self.name,
            "kafka": broker.config | QUICK_TAKEOVER,
            "source": {
                "topic": self.source,
                "partitioned_by_key": not regroups,
                "where": "closing is None",
            },
            "key": "page",
            "time": {"field": "ts", "grace": "1s", "idle": "never", "patience": "0s"},
            "windows": {
                "hop": {"size": "10s", "every": "2s"},
                "each": {"size": "3s", "every": "event"},
            },
            "aggregates": {
                "n": {"op": "count"},
                "total": {"op": "sum", "field": "ms"},
                "worst": {"op": "max", "field": "ms"},
                "users": {"op": "distinct", "field": "user", "exact": True},
            },
            "sink": {"topic": self.sink},
        }
        self.pipeline = defaults
        self.file = self.change(**changes)
        self.sent = {(self.source, number): [] for number in range(partitions)}
        self.time = START
        self.workers = []
        self.forked = False  # whether its workers are
        self.producer = new_producer(broker)
        self._random = random.Random(1)
        self._offsets = self.enter_context(contextlib.closing(new_consumer(broker, self.name)))
        self._rows = None

    def change(self, **changes):
        """Write a new pipeline file, for the workers that start from now on."""
        self.pipeline = merged(self.pipeline, changes)
        self.file = self.folder / f"{self.name}-{uuid.uuid4().hex[:4]}.yaml"
        self.file.write_text(yaml.safe_dump(self.pipeline, sort_keys=False))
        return self.file

    def start(self, *others, **options):
        """Start a worker, which also runs the `others` deployments."""
        options.setdefault("forked", self.forked)
        worker = self.enter_context(Worker(self.file, *(each.file for each in others), **options))
        for each in (self, *others):
            each.workers.append(worker)
        return worker

    def put(self, partition, event, *, topic=None, producer=None, **record):
        """Produce an event, a record's bytes or a tombstone. Call `flush` afterwards."""
        value = json.dumps(event) if isinstance(event, dict) else event
        topic = topic or self.source
        producer = self.producer if producer is None else producer
        if len(producer) > 50_000:
            producer.flush(60)
        producer.produce(topic, value, partition=partition, **record)
        self.sent.setdefault((topic, partition), []).append(event)

    def new_producer(self):
        """The old one can't go on once the broker has lost what it wrote."""
        self.producer = new_producer(self.broker)

    def flush(self):
        assert self.producer.flush(120) == 0

    def send(self, count, *, places=None, step=20, pages=4, producer=None):
        """Random events, `step` ms apart on average and out of order within the grace."""
        places, pick = places or list(self.sent), self._random
        for _ in range(count):
            self.time += step
            topic, partition = pick.choice(places)
            home = "" if self.regroups else f"{topic[-2:]}{partition}-"
            event = {
                "ts": self.time - pick.randrange(900),
                "page": f"/{home}{pick.randrange(pages)}",
                "user": pick.randrange(50),
                "ms": pick.randrange(1000),
            }
            self.put(partition, event, topic=topic, producer=producer)
        self.flush()

    @contextlib.contextmanager
    def traffic(self):
        """A few hundred events a second, for as long as the block runs."""
        done = threading.Event()

        def feed():
            while not done.wait(0.04):
                self.send(12)

        thread = threading.Thread(target=feed)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def close_windows(self, jump=3_600_000):
        """Move every partition's watermark past all that was sent, with events that give no row."""
        self.time += jump
        for topic, partition in list(self.sent):
            self.put(partition, {"ts": self.time, "closing": True}, topic=topic)
        self.flush()

    def committed(self, places=None):
        """The group's offsets, by topic and partition."""
        return {place: at.offset for place, at in self._committed(places).items()}

    def pointers(self):
        return {place: json.loads(at.metadata or "{}") for place, at in self._committed().items()}

    def _committed(self, places=None):
        asked = [TopicPartition(*place) for place in places or self.sent]

        def answered():
            with contextlib.suppress(KafkaException):
                found = self._offsets.committed(asked, 10)
                return not any(at.error for at in found) and found

        return {(at.topic, at.partition): at for at in wait_until(answered, "the offsets")}

    def wait_for(self, condition, what, timeout=120):
        """Like `wait_until`, but fails at once if no worker is left."""

        def met():
            alive, value = any(worker.alive() for worker in self.workers), condition()
            assert value or alive, f"every worker exited before {what}"
            return value

        return wait_until(met, what, timeout, interval=0.1)

    def catch_up(self):
        """Wait until what has been sent so far is committed."""
        counts = {place: len(events) for place, events in self.sent.items() if events}
        self.wait_for(
            lambda: all(at >= counts[place] for place, at in self.committed(counts).items()),
            "the input is committed",
        )

    @property
    def reader(self):
        self._rows = self._rows or self.enter_context(Reader(self.broker, self.sink, as_row))
        return self._rows

    def rows(self, at_least=0):
        """Every committed row, once there are that many and the input is committed."""
        self.catch_up()
        self.wait_for(lambda: len(self.reader.poll()) >= at_least, f"{at_least} rows")
        return self.reader.read_to_end()

    def dead_letters(self):
        """(headers, record) pairs."""
        records = read_topic(self.broker, f"{self.name}.dead-letters")
        return [(headers_of(record), record) for record in records]

    def expected(self, finish=False):
        return recompute_regrouped(self.pipeline, self.sent, finish=finish)

    def check(self, finish=False):
        """The rows and the dead letters are those of a recomputation. See `close_windows`."""
        expected = self.expected(finish)
        assert expected.rows
        assert_rows(self.rows(len(expected.rows)), expected)
        reasons = sorted(headers["reason"] for headers, _ in self.dead_letters())
        assert reasons == sorted(reason for _, reason in expected.dead_letters)
