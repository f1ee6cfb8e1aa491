"""Makes the plan by which a scanner reads the wanted fields of one Avro schema."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from worker.base.values import splits
from worker.events.as_json import as_json
from worker.events.avro.schema import OWN
from worker.events.avro.steps import (
    BlocksStep,
    BooleanStep,
    RecordStep,
    SizedStep,
    UnionStep,
)
from worker.events.decoder import key_text
from worker.events.scanning.steps import (
    BytesStep,
    ConvertedStep,
    InstantStep,
    IntegerStep,
    PlanStep,
    RealStep,
    SymbolStep,
    TextStep,
)
from worker.pipeline.model import Time

PER_MILLISECOND = {"millis": 1, "micros": 10**3, "nanos": 10**6}
_TICKS = {f"timestamp-{unit}": ticks for unit, ticks in PER_MILLISECOND.items()}


class AvroPlanner:
    """The plan gives up at a record, array or map that is read whole, at a path into a map, and
    at a record in which a path could start with either of two names."""

    def __init__(
        self,
        parsed: dict[str, Any],
        logical_readers: Mapping[tuple[str, str], Callable[..., Any]],
        paths: Sequence[str],
        time: Time,
    ) -> None:
        self._top, self._named, self._readers = parsed, parsed["__named_schemas"], logical_readers
        self._paths, self._time = paths, time
        # By label and paths, since a record may hold itself, or be reached in many ways.
        self._records: dict[tuple[Any, ...], PlanStep] = {}

    def plan(self) -> PlanStep:
        return self._step(self._top, -1, {path: field for field, path in enumerate(self._paths)})

    def _step(self, schema: Any, field: int, inner: dict[str, int]) -> PlanStep:
        """The value fills `field`, unless that is -1. `inner` has the paths that lead into it."""
        if isinstance(schema, list):
            return UnionStep([self._step(branch, field, inner) for branch in schema])
        if isinstance(schema, str):
            schema = self._named.get(schema) or {"type": schema}
        match schema["type"]:
            case "record" if field < 0:
                return self._record(schema, inner)
            case "array" if field < 0:
                return BlocksStep(self._step(schema["items"], -1, {}))
            case "map" if field < 0 and not inner:
                value = self._step(schema["values"], -1, {})
                return BlocksStep(RecordStep([SizedStep(TextStep()), value]))
            case "null":
                return RecordStep([])
            case "boolean":
                return BooleanStep(field)
            case "int" | "long":
                return self._integer(schema, field)
            case "float" | "double":
                return RealStep(field, schema["type"] == "double")
            case "string":
                return SizedStep(TextStep(field))
            case "fixed" if inner and "logicalType" in schema:  # a duration is an object
                return PlanStep()
            case "bytes" | "fixed":
                convert = self._converter(schema, field) if "logicalType" in schema else key_text
                return SizedStep(BytesStep(field, convert), schema.get("size", -1))
            case "enum":
                return SymbolStep(field, "sint64", dict(enumerate(schema["symbols"])))
        return PlanStep()

    def _record(self, schema: dict[str, Any], paths: dict[str, int]) -> PlanStep:
        known = schema["name"], *paths.items()
        if known in self._records:
            return self._records[known]
        inner: dict[str, dict[str, int]] = {each["name"]: {} for each in schema["fields"]}
        if paths and len(inner) < len(schema["fields"]):
            return PlanStep()
        for path, field in paths.items():
            ways = [(name, rest) for name, rest in splits(path) if name in inner]
            if len(ways) + (path in inner) > 1:
                return PlanStep()
            for name, rest in ways:
                inner[name][rest] = field
        steps: list[PlanStep] = []
        self._records[known] = RecordStep(steps)
        for each in schema["fields"]:
            steps.append(self._step(each["type"], paths.get(each["name"], -1), inner[each["name"]]))
        return self._records[known]

    def _integer(self, schema: dict[str, Any], field: int) -> PlanStep:
        if field < 0 or "logicalType" not in schema:
            return IntegerStep(field, "sint64")
        if ticks := _TICKS.get(schema["logicalType"].removeprefix(OWN)):
            is_time = self._paths[field] == self._time.field
            return InstantStep(field, ticks, self._time if is_time else None)
        return ConvertedStep(field, "sint64", self._converter(schema, field))

    def _converter(self, schema: dict[str, Any], field: int) -> Callable[[Any], Any]:
        read = self._readers[schema["type"], schema["logicalType"].removeprefix(OWN)]
        return lambda value: as_json(self._time, self._paths[field], read(value, schema))
