"""Makes the plan by which a scanner reads the wanted fields of one Protobuf message."""

from collections.abc import Sequence
from typing import Any

from google.protobuf import message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto

from worker.events.as_json import AS_THEY_ARE, plain
from worker.events.decoder import key_text
from worker.events.protobuf.steps import MessageStep, PackedStep, TimestampStep
from worker.events.protobuf.values import (
    JSON_OBJECTS,
    WELL_KNOWN,
    WRAPPERS,
    field_named,
    is_repeated,
    path_getter,
    symbols,
)
from worker.events.scanning.steps import (
    BytesStep,
    ConvertedStep,
    IntegerStep,
    PlanStep,
    RealStep,
    SymbolStep,
    TextStep,
)
from worker.pipeline.model import Time

_SIZED = 2
# The last three bits of a tag, for the types that are no varints.
_WIRES = {"double": 1, "fixed64": 1, "sfixed64": 1, "float": 5, "fixed32": 5, "sfixed32": 5}
_WIRES |= {"string": _SIZED, "bytes": _SIZED, "message": _SIZED, "group": 3}
_TIMESTAMP = [("seconds", 1, "int64"), ("nanos", 2, "int32")]
_MOST_BITS = 63

# For each field that is wanted, what is left of its path. "" is the value itself.
_Rests = dict[int, str]


class ProtobufPlanner:
    """The plan gives up at groups and extensions, and at whatever is read that is no scalar, no
    Timestamp and no wrapper."""

    def __init__(self, paths: Sequence[str], time: Time) -> None:
        self._paths, self._time = paths, time
        self._unread: dict[str, PlanStep] = {}  # messages by name, since one may hold itself

    def plan(self, kind: Any) -> PlanStep:
        if kind.full_name in JSON_OBJECTS:
            return PlanStep()
        return self._message(kind, dict(enumerate(self._paths)))

    def _message(self, kind: Any, paths: _Rests) -> PlanStep:
        if not paths and kind.full_name in self._unread:
            return self._unread[kind.full_name]
        defaults = _defaults(kind, paths)
        is_plain = AS_THEY_ARE.issuperset(type(default) for _, default in defaults)
        if kind.extension_ranges or len(paths) > _MOST_BITS or not is_plain:
            return PlanStep()
        message = MessageStep(defaults)
        if not paths:
            self._unread[kind.full_name] = message
        wanted: dict[Any, _Rests] = {}
        for field, path in paths.items():
            name, _, rest = path.partition(".")
            if member := field_named(kind, name):
                wanted.setdefault(member, {})[field] = rest
        bits = {each.containing_oneof or each: 1 << bit for bit, each in enumerate(wanted)}
        for member in kind.fields:
            tag, wire = member.number << 3, _WIRES.get(_type_of(member), 0)
            once = bits.get(member.containing_oneof or member, 0)
            step = self._wanted(member, wanted[member]) if member in wanted else self._skip(member)
            if once or _type_of(member) in ("string", "message"):
                message.add(tag | wire, step, once)
            if is_repeated(member) and wire != _SIZED:
                message.add(tag | _SIZED, PackedStep(step), once)
        return message

    def _skip(self, member: Any) -> PlanStep:
        if member.message_type is not None:
            return self._message(member.message_type, {})
        kind = _type_of(member)
        return IntegerStep(-1, "int64") if kind in ("enum", "bool") else _scalar(member, -1)

    def _wanted(self, member: Any, rests: _Rests) -> PlanStep:
        inner = member.message_type
        if is_repeated(member):
            return PlanStep()
        if inner is not None and inner.full_name not in WELL_KNOWN:
            return self._message(inner, rests) if all(rests.values()) else PlanStep()
        if list(rests.values()) != [""]:
            return PlanStep()
        (field,) = rests
        if inner is None:
            return _scalar(member, field)
        if inner.full_name in WRAPPERS:
            return self._message(inner, {field: "value"})
        layout = [(each.name, each.number, _type_of(each)) for each in inner.fields]
        if inner.full_name == "google.protobuf.Timestamp" and layout == _TIMESTAMP:
            is_time = self._paths[field] == self._time.field
            return TimestampStep(field, 10**6, self._time if is_time else None)
        return PlanStep()


def _defaults(kind: Any, paths: _Rests) -> list[tuple[int, Any]]:
    """What an empty message gives, where that is not None."""
    empty = message_factory.GetMessageClass(kind)() if paths else None
    values = ((field, plain(path_getter(kind, path)(empty))) for field, path in paths.items())
    return [(field, value) for field, value in values if value is not None]


def _type_of(member: Any) -> str:
    return FieldDescriptorProto.Type.Name(member.type).removeprefix("TYPE_").lower()


def _scalar(member: Any, field: int) -> PlanStep:
    match kind := _type_of(member):
        case "string":
            return TextStep(field)
        case "bytes":
            return BytesStep(field, key_text)
        case "float" | "double":
            return RealStep(field, kind == "double")
        case "bool":
            return ConvertedStep(field, "int64", bool)
        case "enum":
            return SymbolStep(field, "int32", symbols(member.enum_type))
    return IntegerStep(field, kind)
