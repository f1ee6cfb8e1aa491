"""Real servers and desks on loopback, with tasks that the test feeds in place of a group's."""

import http.client
import json
from contextlib import ExitStack, closing
from types import SimpleNamespace

from tests.engine.harness import local
from tests.engine.test_resizing import file
from tests.support.oracle import Event
from worker.kafka.admin.group_members import Member
from worker.kafka.client.topics import PipelineTopics, TopicNames
from worker.kafka.group.roster import Roster
from worker.kafka.run.answering import Desk
from worker.monitoring.metrics import Metrics
from worker.serving.server import serve

ROWS = "/v1/pipelines/resized/rows"
PIPELINE = file({"size": "1d", "every": "event"}, n={"op": "count"}, v={"op": "last", "field": "v"})


class _Serving(ExitStack):
    """Each server has one of the tasks, which are those of one topic's partitions."""

    def __init__(self, tasks, host="127.0.0.1"):
        super().__init__()
        self.desks, self.ports = [Desk(each.plan, int) for each in tasks], []
        self.name, names = tasks[0].plan.pipeline.name, TopicNames(tasks[0].plan.pipeline)
        topic = "in" if tasks[0].reads_source else names.shuffle
        for number, (task, desk) in enumerate(zip(tasks, self.desks, strict=True)):
            topics = {topic: SimpleNamespace(partitions=len(tasks))}
            desk.topics = PipelineTopics(names, topics, {})
            desk.working = {(topic, number): SimpleNamespace(task=task, has_caught_up=True)}
            desk.member, metrics = str(number), Metrics()
            metrics.pipeline(desk.pipeline)
            self.ports.append(self.enter_context(serve(metrics, f"{host}:0", {self.name: desk})))
        members = [
            Member(str(number), "", frozenset([(topic, number)]), f"127.0.0.1:{port}")
            for number, port in enumerate(self.ports)
        ]
        for desk in self.desks:
            desk.roster = Roster(0, 1, members)


class ShuffleServers(_Serving):
    def __init__(self, group):
        super().__init__([receiver.task for receiver in group.receivers])


class Servers(_Serving):
    """Each owns the source partition of its number."""

    def __init__(self, count, host="127.0.0.1"):
        self.runners = [local(PIPELINE | {"serve": True}) for _ in range(count)]
        super().__init__([runner.task for runner in self.runners], host)

    def feed(self, number, keys, value=1):
        with self.desks[number].lock:
            self.runners[number].feed([Event({"ts": 1, "k": x, "v": value}) for x in keys], 10**6)


def post(port, keys=None, *, events=None, name="resized"):
    """Gives the connection, with the answer unread."""
    client = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    body = {"keys": keys} if events is None else {"events": events}
    client.request("POST", f"/v1/pipelines/{name}/rows", json.dumps(body))
    return client


def answer_to(client):
    with closing(client):
        answer = client.getresponse()
        return answer.status, json.loads(answer.read())
