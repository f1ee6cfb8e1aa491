"""The engine's entry points."""

from worker.engine.messages import Place
from worker.engine.plan.plan import Plan
from worker.engine.shuffle.receiver import Receiver
from worker.engine.shuffle.sender import Sender, Shipment, Shuffler
from worker.engine.tasks.source_task import Local
from worker.engine.tasks.task import Task
from worker.state.log.head import Head, is_head

__all__ = ["Head", "Local", "Receiver", "Sender", "Shipment", "Shuffler", "Task", "is_head"]


def new_task(plan: Plan, place: Place, now: int) -> Task:
    if not plan.pipeline.regroups:
        return Local(plan, *place, now)
    kind = Sender if place[0] in plan.pipeline.source.topics else Receiver
    return kind(plan, *place, now)
