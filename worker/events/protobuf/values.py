"""Takes values from a parsed Protobuf message."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

from worker.base.values import as_text, pick
from worker.events.as_json import Instant, decimal_number
from worker.events.paths import Wanted

Getter = Callable[[Any], Any]

_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
WRAPPERS = [f"google.protobuf.{kind}Value" for kind in _WRAPPED]
JSON_OBJECTS = ("google.protobuf.Struct", "google.protobuf.Value")


def _json_value(message: Any) -> Any:
    kind = message.WhichOneof("kind")
    return None if kind in (None, "null_value") else _field_value(message, kind)


WELL_KNOWN: dict[str, Getter] = {
    "google.protobuf.Timestamp": lambda at: Instant(at.seconds * 1000 + at.nanos // 10**6),
    "google.protobuf.Duration": lambda span: (span.seconds * 10**9 + span.nanos) / 10**9,
    "google.protobuf.Struct": lambda struct: _field_value(struct, "fields"),
    "google.protobuf.ListValue": lambda items: _field_value(items, "values"),
    "google.protobuf.Value": _json_value,
    "google.type.Decimal": attrgetter("value"),
    "confluent.type.Decimal": lambda number: decimal_number(number.value, number.scale),
    **dict.fromkeys(WRAPPERS, attrgetter("value")),
}


def getter_of_all(kind: Any, paths: Sequence[str]) -> Getter:
    getters = [path_getter(kind, path) for path in paths]
    as_they_are = all(type(get) is attrgetter for get in getters)
    if as_they_are and len(paths) > 1 and all(path in kind.fields_by_name for path in paths):
        return attrgetter(*paths)
    return lambda message: tuple([get(message) for get in getters])


def path_getter(kind: Any, path: str) -> Getter:
    """A field's name has no dots, so only a map or a Struct can hold a name that does."""
    if kind.full_name in JSON_OBJECTS:
        return lambda message: pick(message_value(message), path)
    name, _, rest = path.partition(".")
    field = field_named(kind, name)
    if field is None:
        return lambda message: None
    inner, name = field.message_type, field.name
    if rest and inner is not None and field.has_presence and inner.full_name not in WELL_KNOWN:
        get_rest = path_getter(inner, rest)
        return lambda message: get_rest(getattr(message, name)) if message.HasField(name) else None
    get = _field_getter(field)
    return (lambda message: pick(get(message), rest)) if rest else get


def tree_getter(kind: Any, wanted: Wanted) -> Getter:
    if wanted is None or kind.full_name in WELL_KNOWN:
        return message_value
    getters = []
    for name, inner in wanted.items():
        if field := field_named(kind, name):
            convert = field.message_type and tree_getter(field.message_type, inner)
            getters.append((name, _converting(field, convert or _converter(field))))
    return lambda message: {name: get(message) for name, get in getters}


def field_named(kind: Any, name: str) -> Any:
    return kind.fields_by_name.get(name) or kind.fields_by_camelcase_name.get(name)


def is_repeated(field: Any) -> Any:
    # protobuf 5 has only the label, and protobuf 7 has none.
    return (
        field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED
    )


def symbols(enum: Any) -> dict[int, str]:
    return {value.number: value.name for value in reversed(enum.values)}


@lru_cache(maxsize=4096)
def _field_getter(field: Any) -> Getter:
    return _converting(field, _converter(field))


def _converting(field: Any, convert: Getter | None) -> Getter:
    """A field that can tell that it is unset is then missing. Any other has its default."""
    get, name = attrgetter(field.name), field.name
    if field.message_type is not None and field.message_type.GetOptions().map_entry:
        of_value = _converter(field.message_type.fields_by_name["value"]) or _same
        return lambda message: {as_text(k): of_value(v) for k, v in sorted(get(message).items())}
    if is_repeated(field):
        return lambda message: list(map(convert or _same, get(message)))
    if field.has_presence:
        return lambda message: (convert or _same)(get(message)) if message.HasField(name) else None
    return get if convert is None else lambda message: convert(get(message))


def _converter(field: Any) -> Getter | None:
    if field.enum_type is not None:
        names = symbols(field.enum_type)
        return lambda number: names.get(number, number)
    if field.message_type is not None:
        return WELL_KNOWN.get(field.message_type.full_name, message_value)
    return None


def message_value(message: Any) -> Any:
    kind = message.DESCRIPTOR
    if kind.full_name in WELL_KNOWN:
        return WELL_KNOWN[kind.full_name](message)
    return {field.name: _field_getter(field)(message) for field in kind.fields}


def _field_value(message: Any, name: str) -> Any:
    return _field_getter(message.DESCRIPTOR.fields_by_name[name])(message)


def _same(value: Any) -> Any:
    return value
