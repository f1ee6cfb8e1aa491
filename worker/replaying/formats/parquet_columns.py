"""A Parquet file's columns, as SQL for the JSON values that their writer meant.

DuckDB's types leave out some of what the file says: which timestamps are instants, and the names
that differ only in case. So they are walked together with the file's own schema.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from worker.replaying.formats.duck import sql_name, sql_text

# Spark's INT96 is an instant, and so is a timestamp from before Parquet had local ones.
# In an old-style list, a group with one of these names is the item itself, and no wrapper.
_SCHEMA = """
    SELECT name, coalesce(num_children, 0),
           type = 'INT96' OR starts_with(converted_type, 'TIMESTAMP') AND logical_type IS NULL,
           repetition_type IS NOT DISTINCT FROM 'REPEATED',
           (name = 'array' OR ends_with(name, '_tuple')) AND converted_type IS NULL
    FROM parquet_schema({})
"""


class FileColumn(NamedTuple):
    name: str
    value: str  # in SQL
    is_time: bool


class _SchemaNode(NamedTuple):
    """A group of one, such as a list's wrapper, stands for what it holds."""

    name: str
    children: Sequence["_SchemaNode"]
    is_instant: bool
    # For each list on the way down: its items' only field, if DuckDB takes them for wrappers.
    item_fields: tuple[str | None, ...]


def columns_in(connection: Any, file: str, table: str) -> list[FileColumn]:
    """`file` and `table` are SQL."""
    elements = iter(connection.execute(_SCHEMA.format(file)).fetchall())
    nodes = [_node(elements) for _ in range(next(elements)[1])]
    found = connection.sql(f"FROM {table}")
    return [
        FileColumn(
            node.name, _value(sql_name(name), kind, node), kind.id.startswith(("timestamp", "date"))
        )
        for node, name, kind in zip(nodes, found.columns, found.types, strict=True)
    ]


def json_object(members: Iterable[tuple[str, str]]) -> str:
    return "json_object({})".format(", ".join(f"{sql_text(name)}, {x}" for name, x in members))


def _node(elements: Iterator[tuple[str, int, bool, bool, bool]]) -> _SchemaNode:
    name, count, is_instant, is_repeated, is_item = next(elements)
    children = [_node(elements) for _ in range(count)]
    if count != 1:
        return _SchemaNode(name, children, is_instant, (None,) * is_repeated)
    (child,) = children
    own = (child.name if is_item else None,) * is_repeated
    return child._replace(name=name, item_fields=own + child.item_fields)


def _value(sql: str, kind: Any, node: _SchemaNode) -> str:
    match kind.id:
        case "float":  # as it is printed: 0.1, and not 0.10000000149
            return f"{sql}::VARCHAR::DOUBLE"
        case "decimal":
            whole = f"trunc({sql})::VARCHAR::JSON"
            return f"CASE WHEN {sql} = trunc({sql}) THEN {whole} ELSE to_json({sql}) END"
        case "blob":  # as Avro's bytes are
            return f"coalesce(try(decode({sql})), '0x' || lower(hex({sql})))"
        case "timestamp" if node.is_instant:
            return f"{sql}::VARCHAR || '+00'"
        case "list":
            field, *deeper = node.item_fields
            item = _value("item", kind.child, node._replace(item_fields=tuple(deeper)))
            return f"[{json_object([(field, item)]) if field else item} FOR item IN {sql}]"
        case "map":
            entry = ", ".join(
                f"{name} := {_value(f'item.{name}', inner, child)}"
                for (name, inner), child in zip(kind.children, node.children, strict=True)
            )
            return f"map_from_entries([struct_pack({entry}) FOR item IN map_entries({sql})])"
        case "struct":
            fields = kind.children
            children = node.children if len(fields) > 1 else [node._replace(name=fields[0][0])]
            members = (
                (child.name, _value(f"{sql}[{sql_text(name)}]", inner, child))
                for (name, inner), child in zip(fields, children, strict=True)
            )
            return f"CASE WHEN {sql} IS NOT NULL THEN {json_object(members)} END"
    return sql
