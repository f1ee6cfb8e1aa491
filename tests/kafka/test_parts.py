"""The parts of the Kafka layer that need no broker."""

import itertools
import logging
import math
import random
from unittest.mock import Mock

import pytest
from confluent_kafka import KafkaError, Message

from worker.base.errors import ConfigError, StateError
from worker.cli.dead_letters import decode_letter
from worker.engine.messages import DeadLetter
from worker.engine.rows.run import Rows
from worker.kafka.client.errors import ClientErrors
from worker.kafka.client.portable import split_runs
from worker.kafka.client.stall_watch import StallWatch
from worker.kafka.restore.pointers import HeadNote, Pointer, decode_note, decode_pointer
from worker.kafka.run.committer import CommitSchedule
from worker.kafka.run.idleness import Sighting, Silence
from worker.kafka.run.outbox import address_letter
from worker.kafka.run.watermark_alignment import Lead, least_watermark
from worker.memory.limit import default_limit, parse_size


@pytest.mark.parametrize("topics", [["a"], ["a", "b"]])
def test_runs_are_the_longest_stretches_of_one_partitions_records(topics):
    pick = random.Random(1)
    end = KafkaError(KafkaError._PARTITION_EOF)
    for size in range(60):
        batch = [
            Message(
                pick.choice(topics), pick.randrange(2), n, error=pick.choice([None] * 4 + [end])
            )
            for n in range(size)
        ]

        def run_of(record):
            return record.offset() if record.error() else (record.topic(), record.partition())

        expected = [list(run) for _, run in itertools.groupby(batch, run_of)]
        runs = split_runs(batch)
        assert [[each.offset for each in run.records] or [run.offset] for run in runs] == [
            [each.offset() for each in run] for run in expected
        ]
        assert [(run.place, run.error) for run in runs] == [
            ((run[0].topic(), run[0].partition()), run[0].error()) for run in expected
        ]


def test_only_a_partition_that_stays_put_is_stalled_and_less_often_each_time():
    stalls, found = StallWatch(Mock(stable_ends=lambda places: dict.fromkeys(places, 100))), []
    for second in range(80):
        behind = {("in", 0): 7, ("in", 1): second} | ({("in", 2): 7} if second % 9 else {})
        if stalls.discard_if_stalled(Mock(), behind):
            found.append(second)
        stalls.waited += 1
    assert found == [10, 30, 70]


def test_rows_are_never_measured_short():
    rows = Rows([(None, b"12345"), ("\U0001f600", b"123")])
    assert (rows.size, rows.largest) == (12, 7)


def test_version_1_of_the_pointer_and_the_note():
    text = (
        '{"twostack":1,"checkpoint":12,"state_partition":3,"state_offset":456,'
        '"watermark":1700000000000,"left_out":true}'
    )
    assert decode_pointer(text) == Pointer(1, 12, 3, 456, 1_700_000_000_000, True)
    assert decode_pointer(text).encode() == text
    note = decode_note([1, "id", 4, {"views": 4}, [[-1, 0], [7, 90]]])
    assert note == HeadNote(1, "id", 4, {"views": 4}, [(-1, 0), (7, 90)])
    assert decode_note(note.encode()) == note


@pytest.mark.parametrize("metadata", [None, "", "AQAAAX", "[1]", '{"v":1}', '{"twostack":"1"}'])
def test_another_programs_metadata_is_no_pointer(metadata):
    assert decode_pointer(metadata) is None


@pytest.mark.parametrize(
    ("stored", "problem"), [([2, {}], "newer release"), ([1, 2], "damaged"), (None, "damaged")]
)
def test_a_note_that_cannot_be_read(stored, problem):
    with pytest.raises(StateError, match=problem):
        decode_note(stored)


@pytest.mark.parametrize("live", [1, 10, 2_000])
def test_marks_stay_few_and_lead_to_just_before_the_oldest_live_checkpoint(live):
    pick = random.Random(live)
    note, starts = HeadNote(1, None, 0, {}, []), [0]
    for number in range(10_000):
        note.mark(number - 1, starts[number])
        starts.append(starts[number] + pick.randint(1, 9))
        oldest = max(0, number - live + 1)
        start = note.advance(oldest)
        assert 0 <= starts[oldest] - start <= (starts[-1] - starts[oldest]) / 3
        assert len(note.marks) <= 16


@pytest.mark.parametrize(("key", "value"), [(0, 5000), (5000, 0), (5000, 5000), (10, 5000)])
def test_a_dead_letter_is_cut_to_fit(key, value):
    letter = DeadLetter("too_large", "\ud800" * 9000, b"k" * key, b"v" * value, "topic", 0, 1)
    cut_key, cut_value, headers = address_letter(letter, 5000)
    size = len(cut_key) + len(cut_value) + sum(len(name) + len(text) for name, text in headers)
    assert 4700 < size < 4800
    assert dict(headers)["truncated"] == str(key + value)
    assert len(cut_key) >= min(key, 10)


def test_a_records_own_headers_are_kept_whole_and_in_order_while_they_fit():
    pick = random.Random(2)
    for _ in range(300):
        own = [
            (pick.choice(["reason", "é" * 40, ""]), pick.choice([None, b"x", b"y" * 900]))
            for _ in range(pick.choice([0, 3, 30, 600]))
        ]
        key, value = b"k" * pick.choice([0, 3000]), b"v" * pick.choice([9, 3000, 9000])
        letter = DeadLetter("late", "why", key, value, "topic", 0, 1, (), 5, own)
        cut_key, cut_value, headers = address_letter(letter, 5000)
        full = len(key + value) + sum(len(name.encode() + (data or b"")) for name, data in own)
        as_sent = [(x, y.encode() if type(y) is str else y) for x, y in headers]
        # A length below 8,192 takes two bytes on the wire, and a batch of one record about 80.
        framed = sum(4 + len(name.encode() + (data or b"")) for name, data in as_sent)
        assert 80 + len(cut_key + cut_value) + framed <= 5000
        record = Message("t", 0, 0, cut_key, cut_value, as_sent)
        shown = decode_letter(record)
        assert (shown["reason"], shown["timestamp"]) == ("late", 5)
        kept, rest = as_sent[: len(shown.get("headers", []))], iter(own)
        assert all(header in rest for header in kept)
        is_whole = (cut_key, cut_value, kept) == (key, value, own)
        assert shown.get("truncated") == (None if is_whole else full)
        assert is_whole or full + 8 * len(own) > 4600


def test_only_what_lies_beyond_the_slowest_source_holds_a_source_back():
    lead = Lead()
    for watermark in (10, 20, 30):
        lead.sent(watermark, 5 << 20)
    assert lead.too_far(least_watermark([30, None]), sources=2)
    assert lead.too_far(least_watermark([30, 10]), sources=2)
    assert not lead.too_far(least_watermark([30, 20]), sources=2)
    assert least_watermark([]) == math.inf


@pytest.mark.parametrize(
    ("took", "backlog", "left"),
    [(10, False, 90), (10, True, 90), (150, False, 0), (150, True, 600), (60_000, True, 2_000)],
)
def test_commits_keep_their_pace_unless_that_would_starve_a_backlog(took, backlog, left):
    schedule = CommitSchedule(100)
    schedule.committed(1_000, 1_000 + took)
    assert schedule.left(1_000 + took, backlog) == left
    assert schedule.left(999, backlog) == 0


class Timer:
    def __init__(self):
        self.calls = []

    def tick(self, now):
        self.calls.append(("tick", now))

    def disturb(self, now):
        self.calls.append(("disturb", now))


@pytest.mark.parametrize(
    ("second", "read_to", "expected"),
    [
        (Sighting(5, 1000, 0), 5, [("tick", 1000)]),
        (Sighting(6, 1000, 0), 5, []),  # a backlog, or an open transaction
        (Sighting(5, 1000, 0), None, [("disturb", 1010)]),  # held back
        (Sighting(6, 1000, 1), 5, [("disturb", 1010)]),  # a question went unanswered
        (Sighting(6, 9000, 0), 5, [("disturb", 9010)]),  # none was answered for a while
    ],
)
def test_only_confirmed_unbroken_silence_is_idleness(second, read_to, expected):
    timer = Timer()
    silence = Silence(timer)
    silence.observe(Sighting(5, 0, 0), 5, True, 10)
    for _ in range(2):
        silence.observe(second, read_to, False, second.asked_at + 10)
    assert timer.calls == [("disturb", 10), ("tick", 0), *expected]
    silence.observe(second, 6, False, second.asked_at + 20)
    assert timer.calls[-1] == ("tick", second.asked_at), "once it has been read that far"


@pytest.mark.parametrize(
    ("text", "size"),
    [("512M", 512 << 20), ("2GiB", 2 << 30), ("1.5 gb", 3 << 29), ("2097152", 2 << 20)],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "512", "-1G", "lots", "2X"])
def test_what_is_no_size(text):
    with pytest.raises(ConfigError, match="like 512M"):
        parse_size(text)


@pytest.mark.parametrize(
    "files",
    [
        {"": "0::/pod/box", "pod/memory.max": "100000000", "pod/box/memory.max": "max"},
        {"": "5:cpu:/a\n4:memory:/docker/box", "memory/memory.limit_in_bytes": "100000000\n"},
    ],
    ids=["cgroup2", "cgroup1"],
)
def test_the_default_limit_follows_the_container(tmp_path, files):
    machine = default_limit(tmp_path)
    for name, text in files.items():
        path = tmp_path / (f"sys/fs/cgroup/{name}" if name else "proc/self/cgroup")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert default_limit(tmp_path) == 90_000_000 < machine


def test_secrets_are_kept_out_of_messages_and_logs(caplog):
    properties = {"sasl.password": "s3cr.t!", "bootstrap.servers": "kafka:9092", "debug": "all"}
    errors = ClientErrors("pages", properties, logging.getLogger("tests"))
    errors.logged = True
    error = KafkaError(KafkaError._AUTHENTICATION, "no user with password s3cr.t! here")
    with caplog.at_level(logging.INFO):
        errors.on_error(error)
        errors.log(logging.DEBUG, "sent %s", "s3cr.t!")
    said = [*caplog.messages, errors.explain(), str(errors.failure("commit", error))]
    assert ["***" in text and "s3cr" not in text for text in said] == [True] * 4
