"""A worker's time outside the group, while the members run another file."""

from collections.abc import Callable
from contextlib import closing

from worker.engine.plan.plan import Plan
from worker.kafka.admin.deployed import try_state
from worker.kafka.admin.group_members import Member, why_wait
from worker.kafka.client.cluster import Cluster
from worker.kafka.client.recent_records import RecentReader
from worker.kafka.client.topics import PipelineTopics
from worker.kafka.group.entry import Entry
from worker.memory.limit import release_freed
from worker.monitoring.metrics import PipelineMetrics

_GLANCE_SECONDS = 0.02


class Outside:
    """`pause` waits for so many seconds, and raises if the worker is not to go on."""

    def __init__(
        self, entry: Entry, metrics: PipelineMetrics, pause: Callable[[float], None]
    ) -> None:
        self._entry, self._metrics, self._pause = entry, metrics, pause
        self._why: str | None = None  # once it is ready to take over

    def blockers(self) -> list[Member]:
        while (blockers := self._entry.blockers()) is None:
            self._pulse(_GLANCE_SECONDS)
        return blockers

    def try_out(self, cluster: Cluster, topics: PipelineTopics, plan: Plan) -> None:
        """Refuses now what it would refuse later, while the members are still at work."""
        sources = {name: topics.by_name[name] for name in topics.names.sources}
        with closing(RecentReader(cluster, sources, 1)) as reader:
            while not reader.caught_up:
                reader.read(_GLANCE_SECONDS)  # it raises if the sources may not be read
                self._pulse()
        for finding in try_state(cluster, topics, plan, self._pulse):
            self._metrics.log.info("on taking over: %s", finding)
        release_freed()

    def wait(self) -> None:
        """The worker is ready meanwhile, so that a rollout goes on to stop the members."""
        metrics = self._metrics
        while blockers := self.blockers():
            why = why_wait(blockers)
            if not self._why:
                metrics.log.warning("%s.", why)
            self._why, metrics.file_differs = why, True
        self._why, metrics.file_differs = None, False
        self._pulse()
        metrics.log.info("the members with another file have gone, so this worker joins")

    def _pulse(self, seconds: float = 0) -> None:
        self._metrics.turned(self._why is not None, self._why)
        self._pause(seconds)
