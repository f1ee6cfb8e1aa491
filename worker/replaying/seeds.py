"""History for a deployed pipeline: sorted events, shared out on disk among their keys' owners."""

from collections.abc import Iterator

import msgspec

from worker.base.message_pack import pack, unpack
from worker.base.time_bounds import NO_START
from worker.engine.entry import Receiver, Shuffler
from worker.engine.partition_windows import PartitionWindows
from worker.engine.shuffle.unfolded import Forwarding
from worker.replaying.collector import Collector
from worker.replaying.spool import Span, Spool
from worker.replaying.timeline import Timeline
from worker.state.log.parcel import Parcel

EVENTS_A_PARCEL = 100_000  # at most
_BLOCKS_A_PARCEL = 200  # which is fewer events, if they are large


class Seeds:
    """Only one owner's state need be in memory at a time."""

    def __init__(self, events: Collector) -> None:
        """It has read all the files."""
        self._events, self._spool, self._until = events, Spool(), 0
        self._parcels: list[list[Span]] = []
        self.earliest, self.latest = events.gathering.earliest, events.gathering.latest
        self.count = 0  # of the events that were shared out

    def share_out(self, until: int, targets: int, now: int) -> Iterator[float]:
        """The events before that time. Gives now and then how much is done."""
        plan, sorter = self._events.plan, self._events.sorter
        forwarding = Forwarding(plan, plan.pipeline.source.topics[0], 0)
        forwarding.serve_history(PartitionWindows(plan, False, False).remembered)
        timeline, shuffler = Timeline(forwarding, sorter.more, now), Shuffler(plan, targets)
        # Below those of the topic's events, since two with one stamp count as one.
        timeline.arrivals, timeline.until = -NO_START, until
        self._until, self._parcels = until, [[] for _ in range(targets)]
        most = min(EVENTS_A_PARCEL, _BLOCKS_A_PARCEL * sorter.block_items)
        while timeline.admit_before(until, most):
            shares = shuffler.share_out([forwarding.take_all()])
            for target in set().union(*shares):
                parcel = shuffler.parcel(shares, target, until - 1)
                self._parcels[target].append(self._spool.write(pack([parcel, timeline.watermark])))
            forwarding.forget_ids(timeline.watermark)
            yield sorter.progress()
        self.count = timeline.admitted
        self._events.close()

    def fill(self, receiver: Receiver) -> None:
        stored = (unpack(self._spool.read(span)) for span in self._parcels[receiver.partition])
        receiver.take_history((msgspec.convert(x, tuple[Parcel, int]) for x in stored), self._until)

    def close(self) -> None:
        self._spool.close()
