"""Creates those of a pipeline's topics that are missing, and checks the rest."""

import shlex
import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations

from confluent_kafka import KafkaError, KafkaException

from worker.base.errors import TwostackError
from worker.base.hints import nearest
from worker.kafka.client.cluster import REQUEST_SECONDS, Cluster, Topic
from worker.kafka.client.errors import error_of, is_denied
from worker.kafka.client.topics import PipelineTopics, TopicNames
from worker.pipeline.model import Pipeline

DEFAULT_RECORD_BYTES = 1_000_000
_INTERNAL_RECORD_BYTES = 600 * 1024  # the engine's largest record, with room to spare

# Only closed segments are compacted or removed from the disk, so they are kept small.
# No data is lost without these, so a service may refuse them. `check_settings` sees to the size.
_OPTIONAL = {
    "segment.bytes": str(64 << 20),
    "segment.ms": "3600000",
    "max.message.bytes": "1048588",
}
_STATE = {"cleanup.policy": "compact", **_OPTIONAL}
# Workers delete what they have consumed. Retention would also delete what they have not.
_SHUFFLE = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1", **_OPTIONAL}
_SETTINGS_REFUSED = {KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG}
# Not INVALID_REPLICATION_FACTOR: the factor is the source's, so that only means brokers are down.
_REFUSED = {*_SETTINGS_REFUSED, KafkaError.INVALID_PARTITIONS, KafkaError.TOPIC_EXCEPTION}


def find_sources(cluster: Cluster, names: TopicNames) -> dict[str, Topic]:
    return _find(cluster, names.sources, "source", "source.topic")


def find_tables(cluster: Cluster, names: TopicNames) -> dict[str, Topic]:
    return _find(cluster, names.tables, "table", "it under tables") if names.tables else {}


def _find(cluster: Cluster, names: tuple[str, ...], role: str, setting: str) -> dict[str, Topic]:
    found = cluster.topics(names)
    for name in names:
        if name not in found:
            similar = nearest(name, cluster.known)
            hint = f'Did you mean "{similar}"?' if similar else f"Create it, or fix {setting}."
            raise TwostackError(f'The {role} topic "{name}" does not exist. {hint}')
    return found


def prepare_topics(cluster: Cluster) -> PipelineTopics:
    """Create the missing output topics, and refuse settings that would lose data."""
    pipeline = cluster.clients.pipeline
    names = TopicNames(pipeline)
    sources = find_sources(cluster, names).values()
    find_tables(cluster, names)
    width = max(topic.partitions for topic in sources)
    replicas = new_replicas(sources)
    wanted = {
        names.sink: (width, {}),
        names.dead_letters: (1, {}),
        names.state: (width, _STATE),
        names.shuffle: (width, _SHUFFLE),
    }
    found = cluster.topics(names.outputs)
    _create(cluster, {name: wanted[name] for name in names.outputs if name not in found}, replicas)

    deadline = time.monotonic() + REQUEST_SECONDS
    while len(found := cluster.topics(names.all)) < len(names.all):
        if time.monotonic() > deadline:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "new topics have not appeared"))
        time.sleep(0.05)

    limits = {}
    ceiling = int(pipeline.kafka.get("message.max.bytes", 1_000_000_000))
    for name in names.outputs:
        settings = cluster.settings(name)
        check_output(pipeline, name, settings)
        limits[name] = min(ceiling, int(settings.get("max.message.bytes", DEFAULT_RECORD_BYTES)))
    if warning := lone_replica(names.state, found[names.state].replicas, cluster.brokers):
        cluster.clients.log.warning("%s", warning)
    return PipelineTopics(names, found, limits)


def new_replicas(sources: Iterable[Topic]) -> int:
    """How many replicas the topics that the worker creates get."""
    return max(topic.replicas for topic in sources)


def lone_replica(state: str, replicas: int, brokers: int) -> str | None:
    """A warning, if the cluster could keep the state safer than it does."""
    if replicas > 1 or brokers < 2:
        return None
    return (
        f"With one replica of {state} on a cluster of {brokers} brokers, rows stop while that "
        "replica's broker is down, and the state is lost with its disk. Give the topic "
        f"{min(brokers, 3)} replicas: create it so before the first run, or add them with "
        "kafka-reassign-partitions.sh."
    )


def _create(
    cluster: Cluster, wanted: Mapping[str, tuple[int, dict[str, str]]], replicas: int
) -> None:
    commands, reason = [], ""
    for name, (partitions, settings) in wanted.items():
        if refusal := _create_one(cluster, name, partitions, replicas, settings):
            reason, settings = refusal
            words = ["kafka-topics.sh", "--bootstrap-server", "BROKER", "--create", "--topic", name]
            words += ["--partitions", str(partitions), "--replication-factor", str(replicas)]
            words += [word for item in settings.items() for word in ("--config", "=".join(item))]
            commands.append(f"  {shlex.join(words)}")
    if commands:
        intro = f"Can't create the pipeline's topics ({reason}). Have them created like this:"
        raise TwostackError("\n".join([intro, *commands]))


def _create_one(
    cluster: Cluster, name: str, partitions: int, replicas: int, settings: dict[str, str]
) -> tuple[str, dict[str, str]] | None:
    """If the topic is refused, gives the last reason and the settings that it was given for."""
    log, reason = cluster.clients.log, ""
    for kept in _ever_fewer(settings):
        try:
            created = cluster.create(name, partitions, replicas, kept)
        except KafkaException as exception:
            error = error_of(exception)
            if not is_denied(error) and error.code() not in _REFUSED:
                raise
            reason = error.str().rstrip(".")
            if error.code() in _SETTINGS_REFUSED:
                continue
            break
        if created:
            log.info("created topic %s (partitions: %d)", name, partitions)
            if dropped := ", ".join(key for key in settings if key not in kept):
                log.info(
                    "%s was created without %s, which the cluster refused (%s)",
                    name,
                    dropped,
                    reason,
                )
        return None
    return reason, kept


def _ever_fewer(settings: dict[str, str]) -> Iterator[dict[str, str]]:
    """A service words its refusal as it likes, so only trying tells which settings it meant."""
    optional = [key for key in settings if key in _OPTIONAL]
    for count in range(len(optional) + 1):
        for dropped in combinations(optional, count):
            yield {key: value for key, value in settings.items() if key not in dropped}


def check_output(pipeline: Pipeline, name: str, settings: Mapping[str, str]) -> None:
    """`settings` are empty if they may not be read."""
    names, columns = TopicNames(pipeline), pipeline.sink.key
    if settings and name in (names.state, names.shuffle):
        check_settings(name, settings, compacted=name == names.state)
    has_keys = pipeline.key if columns is None else columns
    if name == names.sink and not has_keys and "compact" in settings.get("cleanup.policy", ""):
        raise TwostackError(
            f"Can't commit rows to {name}: it is compacted, and this pipeline's have no key. "
            "Give them one, as in sink.key: [window], or use another topic."
        )


def check_settings(name: str, settings: Mapping[str, str], *, compacted: bool) -> None:
    """Refuse a state or shuffle topic that would lose data."""
    policies = {word.strip() for word in settings.get("cleanup.policy", "").split(",")}
    limited = [
        key for key in ("retention.ms", "retention.bytes") if settings.get(key, "-1") != "-1"
    ]
    fixes = []
    if compacted and ("compact" not in policies or ("delete" in policies and limited)):
        fixes.append("cleanup.policy=compact")
    if not compacted and "compact" in policies:
        fixes.append("cleanup.policy=delete")
    if not compacted:
        fixes += [f"{key}=-1" for key in limited]
    if int(settings.get("max.message.bytes", DEFAULT_RECORD_BYTES)) < _INTERNAL_RECORD_BYTES:
        fixes.append(f"max.message.bytes={_OPTIONAL['max.message.bytes']}")
    if fixes:
        raise TwostackError(
            f"The settings of topic {name} are not safe for the worker's data. Change them:\n"
            "  kafka-configs.sh --bootstrap-server BROKER --alter --entity-type topics "
            f"--entity-name {name} --add-config {','.join(fixes)}"
        )
