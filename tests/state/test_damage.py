"""Damaged state raises StateError. It must never crash the compiled code, or hang it."""

import contextlib
import random

import pytest

from tests.state import quiet_sample, sample
from tests.state.common import NOW, records, restored
from tests.support.seeds import seeds
from worker.base.errors import StateError, TwostackError
from worker.base.message_pack import pack, unpack
from worker.engine.entry import Local, Receiver
from worker.state.log.frames import FORMAT, frame, unframe

STORED = sample.read_fixture(FORMAT)
STATE = STORED["local"]["state"]
SEEDS = seeds(100)
REST = records(sample.EVENTS[sample.HALF :], sample.HALF)
formats = pytest.mark.parametrize(("version", "variant"), sample.FIXTURES)
ODD = [None, True, -1, 0, 1, 2**31, 2**62, -(2**63), 10**30, 0.5, float("nan")]
ODD += ["", "x", b"", b"\xff" * 3, [], [None], {}, {"a": 1}]


def open_local(state, variant="plain"):
    return restored(Local(sample.plan(False, variant), "in", 0, NOW), state)


@pytest.mark.parametrize("key", [min(STATE), max(STATE)])
def test_any_changed_or_missing_byte_is_noticed(key):
    rng, value = random.Random(key), STATE[key]
    for index in [0, 1, 9, *rng.sample(range(len(value)), 10)]:
        flipped = value[:index] + bytes([value[index] ^ 1 << rng.randrange(8)]) + value[index + 1 :]
        for record in (flipped, value[:index]):
            with pytest.raises(StateError):
                open_local(STATE | {key: record})


@pytest.mark.parametrize("key", [min(STATE), max(STATE)])
def test_a_missing_record_is_noticed(key):
    with pytest.raises(StateError, match="missing"):
        open_local({other: value for other, value in STATE.items() if other != key})


def test_a_newer_format_asks_for_an_upgrade():
    head = bytes([FORMAT + 1]) + STATE[b"head/in/0"][1:]
    with pytest.raises(StateError, match=r"newer release.*Upgrade"):
        open_local(STATE | {b"head/in/0": head})


def mutated(data, rng):
    """One change at a random depth, going inside nested MessagePack too."""
    if isinstance(data, bytes) and data and rng.random() < 0.97:
        try:
            return pack(mutated(unpack(data), rng))
        except (ValueError, KeyError, TypeError):
            index = rng.randrange(len(data))
            return data[:index] + rng.randbytes(1) + data[index + 1 :]
    if isinstance(data, list | dict) and data and rng.random() < 0.97:
        places = list(data) if isinstance(data, dict) else range(len(data))
        place = rng.choices(places, [len(pack(data[place])) + 5 for place in places])[0]
        if rng.random() < 0.03:
            del data[place]
        else:
            data[place] = mutated(data[place], rng)
        return data
    if type(data) is int and rng.random() < 0.5:
        return data + rng.choice([-1000, -1, 1, 1000])
    return rng.choice(ODD)


def damaged(payload, rng):
    return pack(mutated(unpack(payload), rng))


def carry_on(task):
    """What passed the checks may hold wrong numbers, but must be safe to work with."""
    if task.reads_source:
        task.feed(REST, NOW)
        task.rows(100)
        task.checkpoint()
    task.finish()
    for _ in range(3):
        task.rows(500)
        task.checkpoint()


def with_a_huge_number(data):
    """Every copy of the data in which one integer is past 64 bits."""
    if type(data) is int:
        yield 10**30
    elif isinstance(data, dict):
        yield from (data | {key: new} for key in data for new in with_a_huge_number(data[key]))
    elif isinstance(data, list):
        for index, item in enumerate(data):
            yield from (
                [*data[:index], new, *data[index + 1 :]] for new in with_a_huge_number(item)
            )


def test_a_number_past_64_bits_is_refused_anywhere_in_a_head():
    heads = list(with_a_huge_number(unpack(unframe(STATE[b"head/in/0"])) | {"note": None}))
    assert len(heads) > 20
    for head in heads:
        with pytest.raises(StateError, match="damaged"):
            open_local(STATE | {b"head/in/0": frame(pack(head))})


def test_a_watermark_past_the_end_of_time_is_refused():
    head = unpack(unframe(STATE[b"head/in/0"]))
    head["clock"][0] = 2**62
    with pytest.raises(StateError, match="damaged"):
        open_local(STATE | {b"head/in/0": frame(pack(head))})
    head["clock"][0] = 2**61 + 2**50
    task = open_local(STATE | {b"head/in/0": frame(pack(head))})
    with pytest.raises(StateError, match="out of range"):
        for _ in range(100):
            task.rows(1000)


def test_a_number_past_64_bits_is_refused_in_a_shuffle_record():
    pieces = list(with_a_huge_number(unpack(unframe(STORED["regrouped"]["shuffle"][0][0]))))
    assert len(pieces) == 3
    for piece in pieces:
        with pytest.raises(StateError, match="damaged"):
            task = Receiver(sample.plan(True), "shuffle", 0, NOW)
            task.feed(records([frame(pack(piece))], 0), NOW)


def framed(version, payload):
    return bytes([version]) + frame(payload)[1:]


@formats
def test_nonsense_under_a_valid_checksum(version, variant):
    refused, state = 0, sample.read_fixture(version, variant)["local"]["state"]
    for seed in SEEDS:
        rng = random.Random(seed)
        key = b"head/in/0" if seed % 4 == 0 else rng.choice(sorted(state))
        payload = unframe(state[key])
        flag = 0 if key.startswith(b"head") else 1
        try:
            record = framed(version, payload[:flag] + damaged(payload[flag:], rng))
            task = open_local(state | {key: record}, variant)
        except TwostackError:
            refused += 1
            continue
        with contextlib.suppress(TwostackError):  # a user's aggregate may object to its partial
            carry_on(task)
    assert refused >= len(SEEDS) // 4


@formats
def test_nonsense_in_the_shuffle(version, variant):
    refused, plan, sent = (
        0,
        sample.plan(True, variant),
        sample.read_fixture(version, variant)["regrouped"]["shuffle"][0][:20],
    )
    for seed in SEEDS:
        rng = random.Random(seed)
        index = rng.randrange(len(sent))
        record = framed(version, damaged(unframe(sent[index]), rng))
        task = Receiver(plan, "sample.shuffle", 0, NOW)
        try:
            task.feed(records([*sent[:index], record, *sent[index + 1 :]], 0), NOW)
        except TwostackError:
            refused += 1
            continue
        with contextlib.suppress(TwostackError):
            carry_on(task)
    assert refused >= len(SEEDS) // 4


@pytest.mark.parametrize(("version", "variant"), sample.QUIET_FIXTURES)
def test_nonsense_in_what_the_clock_left(version, variant):
    refused = 0
    for seed in SEEDS:
        rng, stored = random.Random(seed), sample.read_fixture(version, variant)
        key = rng.choice(sorted(stored["state"]))
        payload, flag = unframe(stored["state"][key]), 0 if key.startswith(b"head") else 1
        stored["state"][key] = framed(version, payload[:flag] + damaged(payload[flag:], rng))
        try:
            for task in quiet_sample.restored_tasks(variant, stored):
                task.tick(stored["now"] + 60_000)
                carry_on(task)
        except TwostackError:
            refused += 1
    assert refused >= len(SEEDS) // 4
