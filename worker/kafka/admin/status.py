"""A deployed pipeline as the brokers see it. No worker has to be reachable."""

from contextlib import closing
from dataclasses import dataclass

from worker.engine.messages import Place
from worker.kafka.admin.group_members import Member, members_of
from worker.kafka.admin.topic_setup import find_sources
from worker.kafka.client.cluster import Cluster
from worker.kafka.client.topics import TopicNames, places_of
from worker.kafka.restore.pointers import VERSION, Pointer, read_committed
from worker.monitoring.progress import held_back, idle_note, key_behind
from worker.pipeline.model import Pipeline
from worker.state.log.sources import listed

_SILENT_MS = 60_000


@dataclass(frozen=True)
class PartitionReport:
    place: Place
    member: str | None
    offset: int | None
    lag: int
    pointer: Pointer


def report(cluster: Cluster) -> tuple[list[Member], list[PartitionReport]]:
    """The group's members, and the partitions that they read."""
    names = TopicNames(cluster.clients.pipeline)
    places = places_of(find_sources(cluster, names) | cluster.topics(names.inputs))
    members = members_of(cluster.clients)
    owners = {place: str(member) for member in members for place in member.places}
    with closing(cluster.clients.onlooker()) as consumer:
        committed = read_committed(consumer, places)
    starts, ends = cluster.starts(places), cluster.ends(places)
    reports = []
    for place in places:
        found = committed.get(place)
        offset = found.offset if found else None
        pointer = found.pointer if found and found.pointer else Pointer(VERSION)
        lag = max(0, ends[place] - (starts[place] if offset is None else offset))
        reports.append(PartitionReport(place, owners.get(place), offset, lag, pointer))
    return members, reports


def why_rows_wait(pipeline: Pipeline, partitions: list[PartitionReport], now: int) -> str | None:
    """Names a key or a source that is far behind, or the sources that keep their own last rows."""
    if text := key_behind(pipeline, (each.pointer.keys_behind for each in partitions)):
        return text
    if pipeline.is_at_once:
        return None
    sources = [each for each in partitions if each.place[0] in pipeline.source.topics]
    marks = {each.place: each.pointer.due for each in sources if not each.pointer.left_out}
    if pipeline.regroups and (text := held_back(pipeline, marks)):
        return text
    old = now - pipeline.time.grace - _SILENT_MS
    silent = [x.place for x in sources if not x.lag and (x.pointer.due or now) < old]
    if pipeline.time.idle is None and silent:
        return f"{listed(silent)}: read to the end, with no recent event. {idle_note(pipeline)}"
    return None
