"""What a worker says of its source partitions in a parcel, and when every owner must hear it."""

from collections.abc import Iterable
from typing import NamedTuple

from worker.base.time_bounds import NEVER
from worker.engine.plan.plan import Plan
from worker.engine.shuffle.backlogs import HEARTBEAT_MS
from worker.state.log.sources import Claim, packed

# A watermark that makes no row due is passed on this seldom, for the metrics' sake.
UNHURRIED_MS = 5_000
# News for every shuffle partition costs a record for each, so a wide topic gets it less often.
NEWS_PER_SECOND = 400


def makes_rows_due(plan: Plan, old: int, new: int) -> bool:
    """Whether a row can be due at one bound and not at the other."""
    waiting = (window for window in plan.windows if not window.definition.at_once)
    return any(w.grid.crosses(old, new) if w.definition.every else old != new for w in waiting)


class Standing(NamedTuple):
    """Of some sources: one that has just been checkpointed, or the least of several."""

    sources: int
    watermark: int = NEVER
    due: int = NEVER
    is_quiet: bool = False
    read_to: int = NEVER
    has_backlog: bool = False

    def claim(self, with_backlog: bool) -> Claim:
        watermark = None if self.is_quiet and self.watermark == NEVER else self.watermark
        clock_bound = self.due if self.due > self.watermark else None
        backlog = (self.read_to, self.has_backlog) if with_backlog else ()
        return Claim(packed(self.sources), watermark, clock_bound, self.is_quiet, *backlog)


def gather(standings: Iterable[Standing]) -> list[Standing]:
    """Into a few groups. The slowest backlog stands alone, since it may be stuck."""
    groups: dict[tuple[bool, ...], list[Standing]] = {}
    has_slowest = False
    for each in sorted(standings, key=lambda each: each.read_to):
        is_slowest = each.has_backlog and not has_slowest
        has_slowest |= is_slowest
        kind = each.is_quiet, each.watermark == NEVER, each.has_backlog, is_slowest
        groups.setdefault(kind, []).append(each)
    return [
        own[0]._replace(
            sources=sum(each.sources for each in own),
            watermark=min(each.watermark for each in own),
            due=min(each.due for each in own),
        )
        for _, own in sorted(groups.items())
    ]


def is_worth_telling(
    plan: Plan, told: list[Standing], news: list[Standing], waited: int, targets: int
) -> bool:
    """`told` is what every owner last heard, `waited` ms ago."""
    pairs = [(old, new) for old in told for new in news if old.sources & new.sources]
    # A source that is back, or behind, must hold the rows at once.
    if any(_holds_back(old, new) for old, new in pairs):
        return True
    if not any(each.due > NEVER or each.is_quiet or plan.has_at_once for each in news):
        return False
    is_urgent = [_kind(each) for each in told] != [_kind(each) for each in news] or any(
        makes_rows_due(plan, old.due, new.due) or (new.has_backlog and old.read_to != new.read_to)
        for old, new in pairs
    )
    if is_urgent:
        return waited * NEWS_PER_SECOND >= targets * 1000
    if plan.has_at_once:
        return waited >= HEARTBEAT_MS
    return news != told and waited >= UNHURRIED_MS


def _holds_back(old: Standing, new: Standing) -> bool:
    has_gone_back = old.watermark < old.due > new.due
    return has_gone_back or old.is_quiet > new.is_quiet or old.has_backlog < new.has_backlog


def _kind(standing: Standing) -> tuple[int, bool, bool]:
    return standing.sources, standing.is_quiet, standing.has_backlog
