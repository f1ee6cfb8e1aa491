"""The engine's entry points."""

from worker.engine.head import Head, is_head
from worker.engine.regroup import Receiver, Sender
from worker.engine.task import Local, Task

__all__ = ["Head", "Local", "Receiver", "Sender", "Task", "is_head"]
