"""The careful JSON decoder. It defines what a record means; the fast one only gets there sooner."""

import codecs
import json
import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from worker.base.errors import Rejected
from worker.base.values import MAX_DIGITS, literal, pick, shown
from worker.events.decoder import not_an_object
from worker.events.limits import MAX_DEPTH, MAX_RECORD_BYTES, too_deep, too_long
from worker.events.paths import WHOLE, Wanted, cut_down, paths_in

_SPACE = " \t\r\n"
_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # +1 and -1, as signed bytes
_SLICE = 2**16


def _integer(digits: str) -> int | str:
    """An integer too long to compute with stays text, which numeric aggregates call unusable."""
    return int(digits) if len(digits.lstrip("-")) <= MAX_DIGITS else digits


_parse_short = json.JSONDecoder().raw_decode
_parse_long = json.JSONDecoder(parse_int=_integer).raw_decode


def decode_carefully(value: bytes, fields: Sequence[str]) -> tuple[Any, ...]:
    record, is_utf8 = _parse(value)
    if type(record) is not dict:
        raise not_an_object(record)
    return tuple([_sound(pick(record, path), path, value, is_utf8) for path in fields])


def tree_carefully(value: bytes, wanted: Wanted) -> Any:
    record, is_utf8 = _parse(value)
    return _sound(cut_down(record, wanted), WHOLE, value, is_utf8)


def json_paths(value: bytes) -> list[str]:
    try:
        return [_mended(path) for path in paths_in(_parse(value)[0])]
    except Rejected:
        return []


def is_too_deep(value: bytes) -> bool:
    """Counts brackets outside strings, without building or recursing into anything."""
    # replace() finds a rare byte several times faster than count() does.
    unopened = value.replace(b"{", b"", MAX_DEPTH + 1).replace(b"[", b"", MAX_DEPTH + 1)
    if len(value) - len(unopened) <= MAX_DEPTH:
        return False
    unescaped = value.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    depth = in_string = 0
    for start in range(0, len(structure), _SLICE):
        pieces = structure[start : start + _SLICE].split(b'"')
        steps = memoryview(b"".join(pieces[in_string::2])).cast("b")
        if max(accumulate(steps, initial=depth)) > MAX_DEPTH:
            return True
        depth += sum(steps)
        in_string = (in_string + len(pieces) - 1) % 2
    return False


def _sound(item: Any, path: str, value: bytes, is_utf8: bool) -> Any:
    """Damaged text matters only in the fields that are read."""
    if is_utf8:
        return _mended(item) if b"\\ud" in value or b"\\uD" in value else item
    if _SURROGATE.search(json.dumps(item, ensure_ascii=False)):
        name = literal(path) if path else "a field that is read"
        raise Rejected("undecodable", f"the text of {name} is not UTF-8")
    return item


def _parse(value: bytes) -> tuple[Any, bool]:
    """The record, and whether all of it is UTF-8."""
    if len(value) > MAX_RECORD_BYTES:
        raise too_long()
    if len(value) > MAX_DEPTH and is_too_deep(value):
        raise too_deep()
    try:
        text, is_utf8 = value.decode(), True
    except UnicodeDecodeError:
        text, is_utf8 = value.decode(errors="surrogateescape"), False
    text = text.removeprefix("\ufeff").strip(_SPACE)
    try:
        record, end = (_parse_short if len(text) <= MAX_DIGITS else _parse_long)(text)
    except json.JSONDecodeError as error:
        problem = f"not valid JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}"
    else:
        if end == len(text):
            return record, is_utf8
        problem = f"more follows the JSON object, from character {end + 1}"
    is_object = text.startswith(("{", "[{")) and not text.startswith("{\0")
    raise Rejected("undecodable", problem if is_object else _why_no_json(value))


def _why_no_json(value: bytes) -> str:
    if value.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"{\0", b"\0{")):
        return "the record looks like UTF-16, and JSON records must be UTF-8"
    if value.startswith(b"\0") and len(value) >= 5:
        return (
            f"the record looks framed for Schema Registry (schema id {int.from_bytes(value[1:5])})."
            " Set schema_registry.url, and source.format to avro or protobuf unless it holds JSON"
        )
    start = shown(value.lstrip()[:40].decode(errors="replace"))
    return f"not a JSON object: {start}. If the records are plain text, set source.format: text"


def _mended(item: Any) -> Any:
    """Writes a lone surrogate as U+FFFD and its hex code, so that different keys stay different."""
    if type(item) is str:
        if item.isascii():
            return item
        return _SURROGATE.sub(lambda lone: f"\ufffd{ord(lone[0]):x}", item)
    if type(item) is list:
        return [_mended(inner) for inner in item]
    if type(item) is dict:
        return {_mended(name): _mended(inner) for name, inner in item.items()}
    return item
