"""The language of `fields`, `where`, `when` and `derive`."""

from worker.expressions.expression import Expression

__all__ = ["Expression"]
