"""Random streams: disordered, bursty, untidy, and thick on the boundaries of panes."""

import dataclasses
import math

from tests.support.oracle import Event, Tick

STARTS = (1_767_225_600_000, 1_767_225_600_007, 0, -40)
NUMBERS = {
    "small": lambda rng: rng.randint(-5, 5),
    "quarters": lambda rng: rng.choice((rng.randint(-40, 40) / 4, rng.randint(-9, 9))),
    "big": lambda rng: (
        rng.choice((1, -1)) * (2 ** rng.choice((0, 53, 62, 63, 90)) + rng.randint(-1, 1))
    ),
    "floats": lambda rng: rng.choice((1, -1)) * rng.lognormvariate(0, 4),
    "far from zero": lambda rng: 1e9 + rng.random(),
    "wild": lambda rng: rng.choice((1e20, -1e20, 1e-20, 0.1, 0.0, 1.0, 3, 2**70)),
}
# Sums of these are the same however they are grouped.
EXACT_NUMBERS = ("small", "quarters", "big")
ODD_NUMBERS = (math.nan, math.inf, -math.inf, None, "", "N/A", "3", "-2", True, "many", [1])
ANY_JSON = (None, 0, 7, 2.5, "", "text", 'q"\né', [1, [2]], {"a": {"b": None}}, math.nan, 2**80)
KEYS = ("a", 42, 'q"\né', "b", 42.0, "42", "", 1.5, True)
BAD_RECORDS = (None, b"", b"  ", b"{", b"[1]", b"\xff\xfe", {"k": "a"}, {"ts": "soon", "k": "a"})


def random_steps(rng, unit, count, *, exact=False, disorder=None, start=None):
    """Events and ticks. Either a backlog, or a live stream whose clocks sometimes run ahead.

    `disorder` is the furthest, in units, that an event falls behind.
    """
    live = rng.random() < 0.5
    stamped = rng.random() < 0.6
    number = NUMBERS[rng.choice(EXACT_NUMBERS if exact else list(NUMBERS))]
    untidy = rng.choice((0, 0.02, 0.15))
    keys = KEYS[: rng.choice((1, 1, 2, 3, 9))]
    advance = rng.choice((0.1, 0.4, 0.9))
    stragglers = rng.choice((0, 0.1, 0.5))
    disorder = rng.choice((2, 6, 60)) if disorder is None else disorder
    users = rng.choice((3, 12, 200))
    present = rng.choice(STARTS) if start is None else start
    steps = []
    for index in range(count):
        if rng.random() < 0.02:
            for _ in range(rng.randint(1, 4)):
                present += rng.choice((3, 5, 10, 30, 200)) * unit
                if live:
                    steps.append(Tick(present))
        elif rng.random() < advance:
            present += unit
        time = present + rng.choice((0, 0, -1, 1, rng.randrange(unit)))
        if rng.random() < stragglers:
            time -= rng.randint(0, disorder) * unit
        elif rng.random() < 0.03 and (live or stamped):
            time += rng.choice((2, 10, 60)) * unit
        value = {
            "ts": time,
            "k": rng.choice(keys),
            "i": index,
            "v": rng.choice(ODD_NUMBERS) if rng.random() < untidy else number(rng),
            "u": f"u{(user := rng.randrange(users))}" + "-of-a-long-name" * (user % 3 == 2),
            "j": rng.choice(ANY_JSON),
            "n": {"side": rng.choice("lr"), "id": rng.randrange(users)},
        }
        key = str(value["k"])
        if rng.random() < untidy:
            value, key = _spoil(rng, value, key)
        now = present + (rng.choice((0, 0, unit)) if live else min(10**6 * unit, 10**12))
        timestamp = present - rng.choice((0, 0, 0, rng.randrange(4 * unit)))  # producers differ
        steps.append(Event(value, key, timestamp if stamped and timestamp > 0 else None, now))
    return steps


def with_pauses(rng, steps, unit):
    """The producers now and then hold their events back, while the clock goes on."""
    paused, delay, now = [], 0, -math.inf
    for event in (step for step in steps if isinstance(step, Event)):
        now = max(now, event.now + delay)
        paused.append(dataclasses.replace(event, now=now))
        while rng.random() < 0.15:
            pause = rng.choice((3, 6, 10, 40)) * unit
            delay, now = delay + pause, now + pause
            paused.append(Tick(now))
    return paused


def _spoil(rng, value, key):
    match rng.randrange(5):
        case 0:
            return rng.choice(BAD_RECORDS), key
        case 1:
            return value | {"k": None}, None
        case 2:
            return value | {"u": rng.choice((None, "poison", 7, "7")), "n": None}, key
        case 3:
            return value | {"ts": str(value["ts"])}, key
    return {name: each for name, each in value.items() if name not in "vu"}, key


def scatter(rng, steps):
    """The events spread unevenly over some partitions of two topics. Each gets every tick."""
    names = [("in", 0), ("also", 0), ("in", 10), ("in", 2)][: rng.randint(1, 4)]
    weights = [rng.choice((1, 5)) for _ in names]
    partitions = {name: [] for name in names}
    for step in steps:
        for name in names if isinstance(step, Tick) else rng.choices(names, weights):
            partitions[name].append(step)
    return partitions
