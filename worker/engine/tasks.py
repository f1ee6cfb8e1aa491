"""The engine's entry points."""

from worker.engine.messages import Place
from worker.engine.plan import Plan
from worker.engine.receiver import Receiver
from worker.engine.sender import Sender, Shipment, Shuffler
from worker.engine.source_task import Local
from worker.engine.task import Task
from worker.state.head import Head, is_head

__all__ = ["Head", "Local", "Receiver", "Sender", "Shipment", "Shuffler", "Task", "is_head"]


def new_task(plan: Plan, place: Place, now: int) -> Task:
    if not plan.pipeline.regroups:
        return Local(plan, *place, now)
    kind = Sender if place[0] in plan.pipeline.source.topics else Receiver
    return kind(plan, *place, now)
