"""Regrouping a wide topic costs in proportion to its partitions, and not to their square."""

import random

import pytest

from tests.engine.harness import plan_of
from tests.state.common import NOW, records
from tests.support.seeds import seeds
from worker.base.time_bounds import NEVER
from worker.engine.entry import Receiver, Sender, Shuffler
from worker.engine.shuffle.claiming import UNHURRIED_MS
from worker.engine.shuffle.frontier import WAIT_MS, Frontier
from worker.state.log.head import Head, decode_head, encode_head
from worker.state.log.sources import Claim, bits_of, packed

TOPICS = ["a", "b"]
START = NOW - 3_600_000


def test_the_frontier_equals_one_that_is_kept_source_by_source():
    places = [(topic, number) for topic in TOPICS for number in (0, 1, 70)]
    for seed in seeds(200):
        rng, frontier, now, busy = random.Random(seed), Frontier(patience=0), 0, 0
        best, dues, quiet, watermark = dict.fromkeys(places, NEVER), {}, {}, NEVER
        frontier.expect(bits_of(places, TOPICS))
        frontier.disturb(now)
        for step in range(40):
            some, waited = rng.sample(places, rng.randint(1, 5)), rng.choice((0, 5, WAIT_MS // 3))
            now, busy = now + waited, busy + waited * (len(quiet) < len(places))
            mark, is_quiet = step + rng.randrange(8), rng.random() < 0.6
            clock_bound = mark + rng.randint(1, 9) if is_quiet else None
            if is_quiet and (empty := [place for place in some if place not in dues]):
                some, mark, clock_bound = empty, None, None
            frontier.hear([Claim(packed(bits_of(some, TOPICS)), mark, clock_bound, is_quiet)], now)
            for place in some:
                quiet[place] = quiet.get(place, busy)
                if mark is not None:
                    best[place], dues[place] = max(best[place], mark), clock_bound or mark
                if not is_quiet:
                    del quiet[place]
            if rng.random() < 0.2:
                frontier.save(head := Head({}, 0, 0, 0, None, None))
                frontier = Frontier(patience=0)
                frontier.load(decode_head(encode_head(head)), watermark, now)
                frontier.disturb(now)
                dues = dues if head.dues else {x: best[x] for x in dues}
            counted = [place for place in places if place in dues or place not in quiet]
            waited_for = [place for place in places if busy - quiet.get(place, busy) < WAIT_MS]
            marks = [best[x] if x in waited_for else dues[x] for x in {*counted, *waited_for}]
            watermark = max(watermark, min(marks)) if counted else watermark
            due = min((dues.get(place, NEVER) for place in counted), default=NEVER)
            assert frontier.bounds[:2] == (watermark, max(watermark, due))


def run(width, window, seconds=10):
    """One worker at 200 events a second. Gives the shuffle's records, and the receivers."""
    plan = plan_of(
        {
            "name": "wide",
            "source": {"topic": "in"},
            "key": "k",
            "time": {"field": "ts", "grace": "0s"},
            "windows": {"w": window},
            "aggregates": {"n": {"op": "count"}},
            "sink": {"topic": "out"},
        }
    )
    senders = [Sender(plan, "in", number, NOW) for number in range(width)]
    receivers = [Receiver(plan, "shuffle", number, NOW) for number in range(width)]
    shuffler, sent = Shuffler(plan, width), []
    for commit in range(10 * seconds):
        numbers = range(20 * commit, 20 * commit + 20)
        for n in numbers:
            senders[n % width].feed(records([{"ts": START + 5 * n, "k": n % 1000}], n), NOW)
        folded = {
            ("in", each.partition): each.checkpoint().folded for each in senders if each.dirty
        }
        shipment = shuffler.pack(senders, folded, NOW + 100 * commit)
        assert len({target for target, _ in shipment.records}) == len(shipment.records)
        for target, record in shipment.records:
            receivers[target].feed(records([record], len(sent)), NOW)
            sent.append(record)
        shuffler.settle(shipment)
    return sent, receivers


@pytest.mark.parametrize(
    ("window", "news_a_second"),
    [({"size": "1m", "every": "1s"}, 1.3), ({"size": "1m", "every": "event"}, 2)],
)
def test_records_bytes_and_heads_stay_small_at_200_partitions(window, news_a_second):
    sent, receivers = run(200, window)
    assert len(sent) <= 10 * (200 + 200 * news_a_second)
    assert max(map(len, sent)) < 400
    assert max(len(each.checkpoint().records[-1][1]) for each in receivers) < 600
    assert min(each.watermark for each in receivers) >= START + 8_000


def test_a_watermark_that_makes_no_row_due_is_still_passed_on_now_and_then():
    _, receivers = run(200, {"size": "1d"}, seconds=12)
    assert min(each.watermark for each in receivers) >= START + 11_000 - UNHURRIED_MS - 1_000
