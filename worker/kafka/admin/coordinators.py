"""Tells a cluster whose transactions can never work from one that is only in trouble."""

import time
from collections.abc import Mapping
from contextlib import suppress

from worker.base.errors import TwostackError
from worker.kafka.client.cluster import Cluster
from worker.kafka.client.repeated_answers import Doubt

# The brokers create these topics on first use, or fail to without a word to the client.
_LOGS = {
    "__transaction_state": "transaction.state.log.replication.factor",
    "__consumer_offsets": "offsets.topic.replication.factor",
}
_USUAL_SECONDS = 2.0
_UNEXPLAINED_SECONDS = 30.0  # a sound join may wait for a dead member's session to end


def why_no_coordinator(cluster: Cluster) -> str | None:
    """A setting of the brokers that keeps a log from being created, if they show one."""
    brokers, settings = cluster.broker_settings()
    short = {
        topic: name for topic, name in _LOGS.items() if int(settings.get(name, 0)) > max(brokers, 1)
    }
    with suppress(TwostackError):  # which means that the worker may not look
        found = cluster.topics(short) if short else {}
        if missing := {topic: name for topic, name in short.items() if topic not in found}:
            return _explain(missing, brokers, settings)
    return None


def _explain(missing: Mapping[str, str], brokers: int, settings: Mapping[str, str]) -> str:
    causes = " and ".join(f"{name} is {settings[name]}" for name in missing.values())
    fixes = [f"{name}={brokers}" for name in missing.values()]
    if int(settings.get("transaction.state.log.min.isr", 0)) > brokers:
        fixes.append(f"transaction.state.log.min.isr={brokers}")
    return (
        f"Transactions can't work on this cluster: it can't create {' or '.join(missing)}, because "
        f"{causes}, with {brokers} of its brokers up. Start more brokers, or restart these with "
        f"{', '.join(fixes)}."
    )


class CoordinatorWatch:
    """For a worker that has yet to get its first answers from both coordinators."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._doubt = Doubt()
        self._began = self._said_at = time.monotonic()

    def check(self) -> None:
        """Raises TwostackError once it is sure that they will not come."""
        now, cluster = time.monotonic(), self._cluster
        if now - self._said_at >= _UNEXPLAINED_SECONDS:
            self._said_at = now
            cluster.clients.log.warning(
                "no rows: the brokers do not coordinate transactions or the group. If all are up, "
                "check that the cluster supports transactions, and has as many brokers as its "
                "transaction.state.log.replication.factor and transaction.state.log.min.isr."
            )
        if now - self._began < _USUAL_SECONDS or _LOGS.keys() <= set(cluster.known):
            return
        if (reason := why_no_coordinator(cluster)) is None:
            self._doubt.clear()
        elif self._doubt.confirms():
            raise TwostackError(reason)
