"""Rows as Avro, with a schema derived from the pipeline."""

import json
import sys
from collections.abc import Callable
from io import BytesIO
from typing import Any

import fastavro
import msgspec

from worker.aggregates.registry import OPS
from worker.events.registry.client import Registry
from worker.pipeline.model import REVISED, Pipeline, avro_name, key_column

_TOP_VALUE = {
    "type": "record",
    "name": "TopValue",
    "fields": [{"name": "value", "type": "string"}, {"name": "count", "type": "long"}],
}
_ANY = ["boolean", "long", "double", "string"]
_TYPES: dict[str, list[Any]] = {
    "integer": ["long"],
    "number": ["double"],
    "any": _ANY,
    "top_k": [{"type": "array", "items": "TopValue"}],
    "counts": [{"type": "array", "items": "long"}],
    "numbers": [{"type": "array", "items": ["null", "double"]}],
    "values": [{"type": "array", "items": ["null", *_ANY]}],
    "state": ["string"],
    "rank": ["long"],
}


def row_schema(pipeline: Pipeline) -> dict[str, Any]:
    """Every value has a default, so that adding or removing a column is a compatible change."""
    types: dict[str, Any] = dict.fromkeys(
        pipeline.key_columns, ["null", "string"] if pipeline.rollup else "string"
    )
    types |= {"window": "string", "window_start": "long", "window_end": "long"}
    fields = {column: {"type": kind} for column, kind in types.items()}
    first_top = [{"type": "array", "items": _TOP_VALUE}]  # a named type is spelled out just once
    for column, result in _results(pipeline).items():
        branches = [first_top.pop()] if result == "top_k" and first_top else _TYPES[result]
        fields[column] = {"type": ["null", *branches], "default": None}
    if pipeline.may_revise:  # earlier schemas let it be null
        fields[REVISED] = {"type": ["boolean", "null"], "default": False}
    columns = dict.fromkeys([*pipeline.columns, *fields])
    named = [{"name": avro_name(column), **fields[column]} for column in columns]
    namespace = f"twostack.{avro_name(pipeline.name)}"
    return {"type": "record", "name": "Row", "namespace": namespace, "fields": named}


def make_encoder(pipeline: Pipeline) -> Callable[[bytes], bytes]:
    schema = row_schema(pipeline)
    registry = Registry(pipeline.schema_registry, "AVRO")
    schema_id = registry.register_avro(f"{pipeline.sink.topic}-value", json.dumps(schema))
    frame = b"\0" + schema_id.to_bytes(4)
    parsed = fastavro.parse_schema(schema)
    renamed = [(name, avro_name(name)) for name in pipeline.columns if name != avro_name(name)]
    fitted = [(name, _FITS[kind]) for name, kind in _results(pipeline).items() if kind in _FITS]

    def encode(row: bytes) -> bytes:
        values = msgspec.json.decode(row)
        for name, fit in fitted:
            if values[name] is not None:
                values[name] = fit(values[name])
        for name, in_avro in renamed:
            values[in_avro] = values[name]
        stream = BytesIO()
        fastavro.schemaless_writer(stream, parsed, values)
        return frame + stream.getvalue()

    return encode


def _results(pipeline: Pipeline) -> dict[str, str]:
    results: dict[str, str] = {
        name: OPS[each.op].result_with(each.options) if each.op in OPS else "any"
        for name, each in pipeline.aggregates.items()
    }
    results |= dict.fromkeys((*map(key_column, pipeline.sink.include), *pipeline.computed), "any")
    return results | {mark: mark for mark in [pipeline.mark_column] if mark in _TYPES}


# A (type, value) pair names the union's branch, which saves fastavro from trying each.
def _as_double(number: float) -> tuple[str, float] | None:
    return ("double", float(number)) if abs(number) <= sys.float_info.max else None


def _as_any(value: Any) -> tuple[str, Any]:
    if type(value) is int and -(2**63) <= value < 2**63:
        return "long", value
    if kind := {float: "double", str: "string", bool: "boolean"}.get(type(value)):
        return kind, value
    return "string", msgspec.json.encode(value).decode()


_FITS: dict[str, Callable[[Any], Any]] = {
    "integer": lambda number: ("long", number),
    "number": _as_double,
    "any": _as_any,
    "numbers": lambda numbers: [None if each is None else _as_double(each) for each in numbers],
    "values": lambda values: [None if each is None else _as_any(each) for each in values],
}
