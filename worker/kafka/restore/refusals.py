"""Reasons not to carry on from the stored state, each with what to do about it."""

from collections.abc import Iterator
from contextlib import contextmanager

from worker.base.errors import NewerFormat, StateError, TwostackError
from worker.base.hints import WHAT_A_REBUILD_LOSES
from worker.engine.messages import Place


class Refusal(TwostackError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"{reason} Stop every worker, and run `twostack rebuild` on the pipeline file to build "
            "the state again from the source, or `twostack reset` to start over without it. "
            f"{WHAT_A_REBUILD_LOSES}"
        )


class Suspicion(Refusal):
    """It rests on brokers' answers that may be out of date: see `Doubt`."""


def named(place: Place) -> str:
    return f"{place[0]} partition {place[1]}"


@contextmanager
def using(what: str, place: Place) -> Iterator[None]:
    """A StateError says only what is wrong with some data. This adds whose it is."""
    try:
        yield
    except NewerFormat as error:
        back = "Going back instead takes `twostack reset`, which discards the state."
        raise TwostackError(f"Can't use {what} {named(place)}: {error}. {back}") from error
    except StateError as error:
        raise Refusal(f"Can't use {what} {named(place)}: {error}.") from error


def lost_input(place: Place, offset: int, start: int, end: int) -> Refusal:
    if offset < start:
        return Refusal(
            f"Input was lost: offsets {offset} to {start - 1} of {named(place)} were deleted, "
            "probably by retention, before they were read. Raise the topic's retention."
        )
    if offset <= end:
        return Refusal(
            f"Input was lost: {named(place)} was read up to offset {offset}, but has since been "
            "truncated and has grown again, so those offsets now hold other records. An unclean "
            "leader election does that, or a broker that loses its disk."
        )
    return Refusal(
        f"Input was lost: {named(place)} was read up to offset {offset}, but now ends at {end}. "
        "The topic was truncated or created anew."
    )
