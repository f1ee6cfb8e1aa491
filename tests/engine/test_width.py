"""Regrouping a wide topic costs in proportion to its partitions, and not to their square."""

import random

import pytest

from tests.engine.harness import plan_of
from tests.state.common import NOW, records
from tests.support.seeds import seeds
from worker.engine.sender import UNHURRIED_MS
from worker.engine.tasks import Receiver, Sender, Shuffler
from worker.state.frontier import Claim, Frontier, bits_of, packed
from worker.times import NEVER

TOPICS = ["a", "b"]
START = NOW - 3_600_000


def test_the_frontier_is_the_least_of_each_sources_best_claim():
    places = [(topic, number) for topic in TOPICS for number in (0, 1, 70)]
    for seed in seeds(200):
        rng, frontier, best = random.Random(seed), Frontier(), {}
        for _ in range(30):
            some = rng.sample(places, rng.randint(1, 4))
            watermark = rng.choice(["expect", None, *range(8)])
            if watermark == "expect":
                frontier.expect(bits_of(some, TOPICS))
            else:
                frontier.hear(Claim(packed(bits_of(some, TOPICS)), watermark))
            rank = {"expect": -2, None: -1}.get(watermark, watermark)
            best |= {place: max(best.get(place, -2), rank) for place in some}
            if rng.random() < 0.2:
                saved, frontier = frontier.save(), Frontier()
                frontier.load(saved)
            counted = [NEVER if rank == -2 else rank for rank in best.values() if rank != -1]
            assert frontier.least == min(counted, default=NEVER)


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
