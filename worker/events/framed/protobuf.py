"""Protobuf, read into message classes that are built from the registry's descriptors."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from worker.errors import Rejected
from worker.events.framed.proto_files import descriptors
from worker.events.framed.registry import RegisteredSchema
from worker.events.framed.values import Instant, decimal_number, misfit
from worker.events.paths import Wanted, wanted_for
from worker.values import as_text, pick

_Get = Callable[[Any], Any]

_MOST_INDEXES = 100
_WRAPPERS = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")


def _json_value(message: Any) -> Any:
    kind = message.WhichOneof("kind")
    return None if kind in (None, "null_value") else _field_value(message, kind)


_WELL_KNOWN: dict[str, _Get] = {
    "google.protobuf.Timestamp": lambda at: Instant(at.seconds * 1000 + at.nanos // 10**6),
    "google.protobuf.Duration": lambda span: (span.seconds * 10**9 + span.nanos) / 10**9,
    "google.protobuf.Struct": lambda struct: _field_value(struct, "fields"),
    "google.protobuf.ListValue": lambda items: _field_value(items, "values"),
    "google.protobuf.Value": _json_value,
    "google.type.Decimal": attrgetter("value"),
    "confluent.type.Decimal": lambda number: decimal_number(number.value, number.scale),
    **{f"google.protobuf.{kind}Value": attrgetter("value") for kind in _WRAPPERS},
}


class _Kind(NamedTuple):
    """What reads one type of message."""

    parse: _Get
    fields: _Get
    tree: _Get


class ProtobufReader:
    def __init__(self, registered: RegisteredSchema, fields: Sequence[str]) -> None:
        self._pool = descriptor_pool.DescriptorPool()
        files = descriptors(registered)
        for file in files:
            self._pool.AddSerializedFile(file.SerializeToString())
        self._root = files[-1]
        self._fields = fields
        self._messages: dict[tuple[int, ...], _Kind] = {}  # by the indexes after the schema id

    def whole(self, record: bytes, start: int) -> Any:
        return _message_value(self._parse(record, start)[0])

    def fields(self, record: bytes, start: int) -> tuple[Any, ...]:
        message, kind = self._parse(record, start)
        found: tuple[Any, ...] = kind.fields(message)
        return found

    def tree(self, record: bytes, start: int) -> Any:
        message, kind = self._parse(record, start)
        return kind.tree(message)

    def _parse(self, record: bytes, start: int) -> tuple[Any, _Kind]:
        indexes: tuple[int, ...] = (0,)
        if record[start : start + 1] == b"\0":  # short for the file's first message
            start += 1
        else:
            indexes, start = _message_indexes(record, start)
        kind = self._messages.get(indexes) or self._prepare(indexes)
        try:
            return kind.parse(record[start:]), kind
        except (DecodeError, UnicodeDecodeError):
            raise misfit("Protobuf", "it is damaged, or nested over 100 levels deep") from None

    def _prepare(self, indexes: tuple[int, ...]) -> _Kind:
        names, choices = [self._root.package], self._root.message_type
        for index in indexes:
            if not 0 <= index < len(choices):
                raise misfit("Protobuf", "its message index names no message")
            names.append(choices[index].name)
            choices = choices[index].nested_type
        kind = self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        self._messages[indexes] = _Kind(
            message_factory.GetMessageClass(kind).FromString,
            _getter_of_all(kind, self._fields),
            _tree_getter(kind, wanted_for(self._fields)),
        )
        return self._messages[indexes]


def _message_indexes(record: bytes, at: int) -> tuple[tuple[int, ...], int]:
    """A count and that many indexes, each a zigzag varint."""
    numbers: list[int] = []
    number = shift = 0
    for end, byte in enumerate(record[at : at + _MOST_INDEXES], at + 1):
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            numbers.append((number >> 1) ^ -(number & 1))
            number = shift = 0
            if len(numbers) == numbers[0] + 1 > 1:
                return tuple(numbers[1:]), end
    raise Rejected("undecodable", "no Protobuf message index follows the schema id")


def _getter_of_all(kind: Any, paths: Sequence[str]) -> _Get:
    getters = [_path_getter(kind, path) for path in paths]
    as_they_are = all(type(get) is attrgetter for get in getters)
    if as_they_are and len(paths) > 1 and all(path in kind.fields_by_name for path in paths):
        return attrgetter(*paths)
    return lambda message: tuple([get(message) for get in getters])


def _path_getter(kind: Any, path: str) -> _Get:
    name, _, rest = path.partition(".")
    field = _field_named(kind, name)
    if field is None:
        return lambda message: None
    inner, name = field.message_type, field.name
    if rest and inner is not None and field.has_presence and inner.full_name not in _WELL_KNOWN:
        get_rest = _path_getter(inner, rest)
        return lambda message: get_rest(getattr(message, name)) if message.HasField(name) else None
    get = _field_getter(field)
    return (lambda message: pick(get(message), rest)) if rest else get


def _tree_getter(kind: Any, wanted: Wanted) -> _Get:
    if wanted is None or kind.full_name in _WELL_KNOWN:
        return _message_value
    getters = []
    for name, inner in wanted.items():
        if field := _field_named(kind, name):
            convert = field.message_type and _tree_getter(field.message_type, inner)
            getters.append((name, _converting(field, convert or _converter(field))))
    return lambda message: {name: get(message) for name, get in getters}


def _field_named(kind: Any, name: str) -> Any:
    return kind.fields_by_name.get(name) or kind.fields_by_camelcase_name.get(name)


@lru_cache(maxsize=4096)
def _field_getter(field: Any) -> _Get:
    return _converting(field, _converter(field))


def _converting(field: Any, convert: _Get | None) -> _Get:
    """A field that can tell that it is unset is then missing. Any other has its default."""
    get, name = attrgetter(field.name), field.name
    if field.message_type is not None and field.message_type.GetOptions().map_entry:
        of_value = _converter(field.message_type.fields_by_name["value"]) or _same
        return lambda message: {as_text(k): of_value(v) for k, v in sorted(get(message).items())}
    # protobuf 5 has only the label, and protobuf 7 has none.
    if field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED:
        return lambda message: list(map(convert or _same, get(message)))
    if field.has_presence:
        return lambda message: (convert or _same)(get(message)) if message.HasField(name) else None
    return get if convert is None else lambda message: convert(get(message))


def _converter(field: Any) -> _Get | None:
    if field.enum_type is not None:
        names = {value.number: value.name for value in reversed(field.enum_type.values)}
        return lambda number: names.get(number, number)
    if field.message_type is not None:
        return _WELL_KNOWN.get(field.message_type.full_name, _message_value)
    return None


def _message_value(message: Any) -> Any:
    kind = message.DESCRIPTOR
    if kind.full_name in _WELL_KNOWN:
        return _WELL_KNOWN[kind.full_name](message)
    return {field.name: _field_getter(field)(message) for field in kind.fields}


def _field_value(message: Any, name: str) -> Any:
    return _field_getter(message.DESCRIPTOR.fields_by_name[name])(message)


def _same(value: Any) -> Any:
    return value
