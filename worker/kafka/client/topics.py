"""A pipeline's topics: their names, and what the brokers say of them."""

from collections.abc import Mapping
from dataclasses import dataclass

from worker.engine.messages import Place
from worker.kafka.client.cluster import Topic
from worker.pipeline.model import Pipeline


class TopicNames:
    def __init__(self, pipeline: Pipeline) -> None:
        self.sources = pipeline.source.topics
        self.tables = tuple(each.topic for each in pipeline.tables.values() if each.topic)
        self.sink = pipeline.sink.topic
        self.state = f"{pipeline.name}.state"
        self.shuffle = f"{pipeline.name}.shuffle"
        self.dead_letters = f"{pipeline.name}.dead-letters"
        shuffled = (self.shuffle,) if pipeline.regroups else ()
        self.inputs = (*self.sources, *shuffled)
        self.outputs = (self.sink, self.dead_letters, self.state, *shuffled)
        self.all = tuple(dict.fromkeys(self.inputs + self.outputs + self.tables))


def places_of(topics: Mapping[str, Topic]) -> list[Place]:
    return [(name, number) for name, topic in topics.items() for number in range(topic.partitions)]


@dataclass(frozen=True)
class PipelineTopics:
    """The pipeline's topics, as the brokers last described them."""

    names: TopicNames
    by_name: Mapping[str, Topic]
    record_bytes: Mapping[str, int]  # the largest batch that each output topic takes
    missing: frozenset[str] = frozenset()  # described as `run` would create them

    def places(self, names: tuple[str, ...]) -> list[Place]:
        return places_of({name: self.by_name[name] for name in names})

    def state_partition(self, place: Place) -> int:
        """Tasks may share one, so the state topic need not grow with the sources."""
        return place[1] % self.by_name[self.names.state].partitions

    @property
    def sink_partitions(self) -> int:
        return self.by_name[self.names.sink].partitions

    @property
    def shuffle_partitions(self) -> int:
        shuffle = self.by_name.get(self.names.shuffle)
        return shuffle.partitions if shuffle else 0
