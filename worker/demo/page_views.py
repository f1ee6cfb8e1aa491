"""Page views of an imaginary shop, whose checkout has a bad spell every minute."""

import itertools
import json
import random
from collections.abc import Iterator
from typing import Any

TOPIC = "page-views"
PER_SECOND = 400

# Each page's share of the views, and its usual latency in ms.
_PAGES = {
    "/": (34, 22),
    "/search": (22, 85),
    "/product": (20, 48),
    "/cart": (10, 35),
    "/login": (7, 120),
    "/checkout": (5, 160),
    "/help": (2, 15),
}
_USERS = 20_000


def page_views(second: int) -> Iterator[dict[str, Any]]:
    """The events of one second since the epoch. Always the same, so rows can be recomputed."""
    chance = random.Random(second)
    shares = [share for share, _ in _PAGES.values()]
    for number, page in enumerate(chance.choices(list(_PAGES), shares, k=PER_SECOND)):
        troubled = page == "/checkout" and second % 60 < 15
        yield {
            "ts": second * 1000 + number * 1000 // PER_SECOND,
            "page": page,
            "user": f"u{int(_USERS * chance.random() ** 3)}",
            "ms": round(_PAGES[page][1] * chance.lognormvariate(1.5 if troubled else 0, 0.5), 1),
            "status": 503 if chance.random() < (0.2 if troubled else 0.002) else 200,
        }


def records(start: int, key: str, *, flawed: bool = False) -> Iterator[tuple[int, str, bytes]]:
    """(when to send, the field `key`, the event) without end.

    `flawed` adds a bad record every ten seconds.
    """
    for second in itertools.count(start):
        for event in page_views(second):
            yield event["ts"], event[key], json.dumps(event).encode()
        if flawed and second % 20 == 0:
            yield event["ts"], event[key], b"502 Bad Gateway"
        elif flawed and second % 20 == 10:
            day_old = event | {"ts": event["ts"] - 86_400_000}
            yield event["ts"], event[key], json.dumps(day_old).encode()
