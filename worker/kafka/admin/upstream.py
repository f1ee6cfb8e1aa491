"""`source.follows`: how far the rows of the pipeline that writes the source have come."""

from typing import NamedTuple

from confluent_kafka import KafkaException

from worker.base.errors import TwostackError
from worker.base.time_bounds import NEVER
from worker.engine.messages import Place
from worker.engine.shuffle.frontier import Frontier
from worker.kafka.admin.group_members import GroupReader
from worker.kafka.client.clients import Clients
from worker.kafka.client.errors import error_of, is_denied
from worker.kafka.restore.pointers import Pointer, Promise, decode_pointer
from worker.kafka.restore.refusals import named
from worker.state.log.sources import Claim, packed
from worker.windows.time.bounds import Bounds


class NoSuchPipeline(TwostackError):
    """Or it is only just starting."""


class Headway(NamedTuple):
    bounds: Bounds | None  # but for revisions, every row still to come is at or past the watermark
    obstacle: str | None = None  # why that is not known
    is_waiting: bool = False  # for a quiet partition, while others go on


class Upstream:
    def __init__(self, clients: Clients) -> None:
        pipeline = clients.pipeline
        self.name, self._topic = pipeline.source.follows or "", pipeline.source.topics[0]
        self._by_start = pipeline.time.field == "window_start"
        self._reader = GroupReader(clients)
        self._frontier = Frontier(pipeline.time.patience)
        self._bits: dict[Place, bytes] = {}

    def read(self, now: int = 0, stops_waiting: bool = False) -> Headway:
        """Raises TwostackError if it can't be followed. The rows before this are in the topic."""
        pointers = self._pointers()
        promises = {place: each.promise for place, each in pointers.items() if each.promise}
        if not promises:
            return self._unknown("it is starting, or its workers are of an older release")
        ours = {place: each for place, each in promises.items() if each.sink == self._topic}
        if not ours:
            sink = next(iter(promises.values())).sink
            raise TwostackError(
                f'source.follows: {self.name} writes to "{sink}", and source.topic is'
                f' "{self._topic}". Read that topic, or name the pipeline that writes this one.'
            )
        if all(reasons := [self._refusal(each.feature) for each in ours.values()]):
            raise TwostackError(f"source.follows: {reasons[0]}")
        if any(reasons) or len(ours) < max(each.writers for each in ours.values()):
            return self._unknown("some of its partitions are starting")
        claims = {place: self._claim(place, pointers[place], each) for place, each in ours.items()}
        frontier = self._frontier
        frontier.hear(list(claims.values()), now)
        frontier.tick(now)
        if stops_waiting:
            frontier.stop_waiting()
        for place, claim in claims.items():
            if claim.watermark == NEVER and claim.clock_bound is None:
                return Headway(
                    frontier.bounds, self._waiting(f"{named(place)} has no watermark yet")
                )
        if frontier.bounds.due == NEVER:
            return self._unknown("it has had no events")
        return Headway(frontier.bounds, None, frontier.is_waiting)

    def close(self) -> None:
        self._reader.close()

    def _pointers(self) -> dict[tuple[str, int], Pointer]:
        self._reader.hear()
        try:
            offsets = self._reader.offsets(self.name)
        except KafkaException as exception:
            if is_denied(error_of(exception)):
                raise TwostackError(
                    f"source.follows: this login needs Describe on group {self.name}, and on the"
                    " topics that it reads."
                ) from None
            raise
        found = {place: own for place, text in offsets.items() if (own := decode_pointer(text))}
        if not found:
            raise NoSuchPipeline(
                f'source.follows: no pipeline named "{self.name}" has run on this cluster, or its'
                " offsets have expired. Check the name, or start that pipeline first. This login"
                " needs Describe on the topics that it reads."
            )
        return found

    def _claim(self, place: Place, pointer: Pointer, promise: Promise) -> Claim:
        """Each partition that writes rows is a source of ours."""
        bit = self._bits.setdefault(place, packed(1 << len(self._bits)))
        which = 0 if self._by_start else 1
        time, clock = (promise.start, promise.end)[which], promise.clock and promise.clock[which]
        if time is None and not pointer.left_out:
            time = NEVER
        return Claim(bit, time, clock or None, is_quiet=bool(clock))

    def _refusal(self, feature: str | None) -> str | None:
        if feature in ("revise", "at_once"):
            return (
                f"{self.name} has {feature}, so it may write a row of any age, and can't be"
                " followed. Remove follows, and set a time.grace that covers its delays."
            )
        if feature == "sessions" and self._by_start:
            return f"{self.name} has sessions, which may start at any time. Use window_end."
        return None

    def _unknown(self, why: str) -> Headway:
        return Headway(None, self._waiting(why))

    def _waiting(self, why: str) -> str:
        return f"waiting to hear how far {self.name} has come: {why}"
