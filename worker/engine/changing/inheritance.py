"""Which window of an earlier pipeline file each window of this one takes its items from."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from worker.base.time_bounds import NEVER
from worker.engine.plan.stores import WindowPlan
from worker.pipeline.durations import DAY
from worker.state.log.head import WindowHead
from worker.state.log.outline import Outline
from worker.windows.time.grid import Grid


class Bequest(NamedTuple):
    donor: str  # its id
    complete_from: int  # the donor lacked events before this time, which the heir needs


class Horizon(NamedTuple):
    """How far the donors had come."""

    judged: int  # no event had met a later watermark
    seen: int  # no event had a later time
    stored: bool  # or else the items are on their way to a store, and none has expired


def find_donor(
    id: str, heir: Outline, donors: Mapping[str, WindowHead], horizon: Horizon
) -> Bequest | None:
    """Itself, or else the one of its name, whose rows it must follow, or else the most complete."""
    if id in donors:
        return Bequest(id, donors[id].complete_from)
    offers = []
    for donor_id, donor in donors.items():
        if donor.outline and _fits(donor.outline, heir):
            since = max(donor.complete_from, _held_from(donor.outline, heir, _own(donor, horizon)))
            offers.append((donor.outline.name != heir.name, since, donor_id))
    if not offers:
        return None
    _, since, donor_id = min(offers)
    return Bequest(donor_id, since)


def find_span(
    slot: str, span: int, donors: Mapping[str, WindowHead], horizon: Horizon
) -> Bequest | None:
    """For a partial in one span of a window with `panes`. `donors` are an earlier one's spans."""
    offers = []
    for id, donor in donors.items():
        if slot in donor.slots:
            held = NEVER if span <= donor.span else horizon.seen + 1 - donor.span
            offers.append((donor.span != span, max(donor.slots[slot], held), donor.span, id))
    if not offers:
        return None
    _, since, _, id = min(offers)
    return Bequest(id, since)


def _fits(donor: Outline, heir: Outline) -> bool:
    """Whether each of the donor's items lies within one of the heir's."""
    if (donor.rollup, donor.key) != (heir.rollup, heir.key) or "session" in (donor.kind, heir.kind):
        return False
    if not (donor.every and heir.every):
        return donor.kind == heir.kind and donor.at_once == heir.at_once
    if donor.zone != heir.zone:
        return False
    if donor.months[1]:
        return heir.months[1] and heir.every % donor.every == 0 and heir.offset == donor.offset
    step = DAY if heir.months[1] else heir.every
    return step % donor.every == 0 and (heir.offset - donor.offset) % donor.every == 0


def _own(donor: WindowHead, horizon: Horizon) -> Horizon:
    """A per-event row drops its key's older events, even if the clock wrote it."""
    match donor.progress:
        case [_, [int(last_row), _, _], *_] if donor.outline and not donor.outline.at_once:
            return horizon._replace(judged=max(horizon.judged, last_row))
    return horizon


def _held_from(donor: Outline, heir: Outline, horizon: Horizon) -> int:
    """From when the donor has the events that the heir's coming rows need."""
    if horizon.seen == NEVER or (donor.kind == "event" and not horizon.stored):
        return NEVER
    now = horizon.seen if donor.at_once else horizon.judged
    if donor.kind == "event":
        has_fewer = (donor.max_events or 0) and not 0 < (heir.max_events or 0) <= donor.max_events
        if has_fewer or bool(donor.panes) != bool(heir.panes):
            return now + 1
    elif donor.kind == "cumulative":  # it has only its total so far, which can't be split
        start = _grid(donor).oldest(now)
        is_within = heir.kind == "cumulative" and _grid(heir).oldest(now) <= start
        return start if is_within else _grid(donor).step_of(now)
    is_shorter = heir.size <= donor.size and heir.months[0] == donor.months[0]
    return NEVER if is_shorter else _grid(donor).oldest(now)


@lru_cache(256)
def _grid(outline: Outline) -> Grid:
    return WindowPlan("", outline, outline.window).grid


def next_end_of(outline: Outline, done: int) -> int:
    return _grid(outline).end_after(done)
