"""The language of `fields`, `where`, `when` and `derive`."""

from worker.pipeline.expressions.expression import Expression

__all__ = ["Expression"]
