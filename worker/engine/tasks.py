"""The engine's entry points."""

from worker.engine.receiver import Receiver
from worker.engine.sender import Sender, Shipment, Shuffler
from worker.engine.task import Local, Task
from worker.state.head import Head, is_head

__all__ = ["Head", "Local", "Receiver", "Sender", "Shipment", "Shuffler", "Task", "is_head"]
