"""Reduces a writer's Avro schema to what reading needs, in the form that fastavro reads with.

fastavro's own parser refuses schemas that registries hold, over defaults, precisions, symbols and
other things that decide nothing about the bytes. So none of those gets this far.
"""

import json
import re
from collections.abc import Container
from typing import Any

from worker.events.registry.client import RegisteredSchema

# In front of a logical type's name, so that fastavro uses our reader for it.
OWN = "twostack-"
_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")


class WriterSchema:
    """No bytes can hang a reader of `parsed`. Raises ValueError if the layout can't be told."""

    def __init__(
        self, registered: RegisteredSchema, logical_types: Container[tuple[str, str]]
    ) -> None:
        self._logical_types = logical_types
        self._labels: dict[str, str] = {}  # by full name; a name may be defined twice
        self._named: dict[str, Any] = {}  # by label, as are the next two
        self._open: set[str] = set()
        self._empty = {"null"}  # types whose values take no bytes
        self.is_recursive = False
        for text in (*registered.references.values(), registered.text):
            top = self._reduce(json.loads(text, strict=False), "")
        top = self._named.get(top, top) if isinstance(top, str) else top
        self.is_bytes = (top["type"] if isinstance(top, dict) else top) == "bytes"
        # Only a record carries the names that it refers to. One field adds no bytes.
        self.is_wrapped = not isinstance(top, dict) or top["type"] != "record"
        if self.is_wrapped:
            top = {"type": "record", "name": "_", "fields": [{"name": "value", "type": top}]}
        self.parsed = top | {"__fastavro_parsed": True, "__named_schemas": self._named}

    def _reduce(self, schema: Any, namespace: str) -> Any:
        if isinstance(schema, list):
            return [self._reduce(branch, namespace) for branch in schema]
        if isinstance(schema, str):
            return schema if schema in _PRIMITIVES else self._refer(schema, namespace)
        kind = _part(schema, "type", object)
        if kind in ("record", "error", "enum", "fixed"):
            return self._define(schema, namespace)
        if kind == "array":
            items = self._reduce(_part(schema, "items", object), namespace)
            # Ten bytes could ask for 2**62 empty items. The empty union refuses the first.
            return {"type": kind, "items": [] if self._is_empty(items) else items}
        if kind == "map":
            values = self._reduce(_part(schema, "values", object), namespace)
            return {"type": kind, "values": values}
        if kind in _PRIMITIVES and (logical := self._logical(schema)):
            return {"type": kind, **logical}
        return self._reduce(kind, namespace)

    def _refer(self, name: str, namespace: str) -> str:
        label = self._labels.get(_full_name(name, namespace)) or self._labels.get(name)
        if label is None:
            raise ValueError(f"it uses the type {name}, which it neither defines nor refers to")
        self.is_recursive |= label in self._open
        return label

    def _define(self, schema: dict[str, Any], namespace: str) -> dict[str, Any]:
        own = schema.get("namespace")
        name = _full_name(_part(schema, "name", str), own if isinstance(own, str) else namespace)
        label = self._labels[name] = f"{name}#{len(self._named)}"
        reduced = self._named[label] = {"type": schema["type"], "name": label}
        if schema["type"] == "enum":
            reduced["symbols"] = list(map(str, _part(schema, "symbols", list)))
        elif schema["type"] == "fixed":
            reduced |= {"size": _integer(schema.get("size")), **self._logical(schema)}
            if reduced["size"] is None or reduced["size"] < 0:
                raise ValueError(f"the fixed type {name} has no size")
            if reduced["size"] == 0:
                self._empty.add(label)
        else:
            inner = name.rpartition(".")[0]
            self._open.add(label)
            reduced["type"] = "record"
            reduced["fields"] = [
                {
                    "name": _part(field, "name", str),
                    "type": self._reduce(_part(field, "type", object), inner),
                }
                for field in schema.get("fields", ())
            ]
            self._open.discard(label)
            if all(self._is_empty(field["type"]) for field in reduced["fields"]):
                self._empty.add(label)
        return reduced

    def _logical(self, schema: dict[str, Any]) -> dict[str, Any]:
        """Nothing for a logical type that is unknown or malformed, as the specification asks."""
        name, scale = str(schema.get("logicalType")), _integer(schema.get("scale") or 0)
        if (schema["type"], name) not in self._logical_types or (
            name == "decimal" and scale is None
        ):
            return {}
        return {"logicalType": OWN + name, "scale": scale}

    def _is_empty(self, reduced: Any) -> bool:
        label = reduced.get("name") if isinstance(reduced, dict) else reduced
        return isinstance(label, str) and label in self._empty


def _part(schema: Any, name: str, kind: type) -> Any:
    if not isinstance(schema, dict) or name not in schema or not isinstance(schema[name], kind):
        raise ValueError(f'"{name}" is missing or malformed in {json.dumps(schema)[:80]}')
    return schema[name]


def _full_name(name: str, namespace: str) -> str:
    return name.removeprefix(".") if "." in name or not namespace else f"{namespace}.{name}"


def _integer(value: Any) -> int | None:
    """Some tools quote a number, or give it a point."""
    whole = re.fullmatch(r"(-?[0-9]+)(\.0)?", str(value))
    return int(whole[1]) if whole else None
