"""What the pipeline file, its schema and the engine need to know about an `op`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from dataclasses import field as default
from typing import Any, Literal


@dataclass(frozen=True)
class Option:
    # A duration is in milliseconds, and bounds are a list of rising numbers.
    kind: type[int] | type[float] | type[bool] | Literal["duration", "bounds"]
    summary: str
    default: int | float | bool | None = None  # None: required. A duration of 0: not set
    minimum: float | None = None  # both bounds are inclusive
    maximum: float | None = None


@dataclass(frozen=True)
class Op:
    build: Callable[..., Any]  # takes the options by name, and gives the monoid
    summary: str
    result: Literal["integer", "number", "any", "top_k", "counts", "numbers", "values"] = "number"
    needs_field: bool = True
    needs_by: bool = False
    options: Mapping[str, Option] = default(default_factory=dict)

    @property
    def gives_list(self) -> bool:
        return self.result not in ("integer", "number", "any")

    def result_with(self, options: Mapping[str, Any]) -> str:
        return "number" if options.get("half_life") else self.result

    @property
    def looks_back(self) -> bool:
        return "lookback" in self.options
