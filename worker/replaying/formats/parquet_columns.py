"""A Parquet file's types, as their writer meant them.

DuckDB's leave out some of what the file says: which timestamps are instants, and the names that
differ only in case. So they are walked together with the file's own schema.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from worker.replaying.arrow.types import LISTS, ArrowType

# Spark's INT96 is an instant, and so is a timestamp from before Parquet had local ones.
# In an old-style list, a group with one of these names is the item itself, and no wrapper.
_SCHEMA = """
    SELECT name, coalesce(num_children, 0),
           type = 'INT96' OR starts_with(converted_type, 'TIMESTAMP') AND logical_type IS NULL,
           converted_type IS NOT DISTINCT FROM 'JSON',
           repetition_type IS NOT DISTINCT FROM 'REPEATED',
           (name = 'array' OR ends_with(name, '_tuple')) AND converted_type IS NULL
    FROM parquet_schema({})
"""


class _SchemaNode(NamedTuple):
    """A group of one, such as a list's wrapper, stands for what it holds."""

    name: str
    children: Sequence["_SchemaNode"]
    is_instant: bool
    is_json: bool
    # For each list on the way down: its items' only field, if DuckDB takes them for wrappers.
    item_fields: tuple[str | None, ...]


def as_written(table: ArrowType, connection: Any, file: str) -> ArrowType:
    """`table` is DuckDB's, and `file` is SQL."""
    elements = iter(connection.execute(_SCHEMA.format(file)).fetchall())
    return _with_fields(table, [_node(elements) for _ in range(next(elements)[1])])


def holds_variant(kind: ArrowType) -> bool:
    """Such a column is selected as JSON text, since Arrow only has the encoded bytes."""
    is_one = kind.extension == "arrow.parquet.variant"
    return is_one or any(holds_variant(inner) for _, inner in kind.fields)


def _node(elements: Iterator[tuple[str, int, bool, bool, bool, bool]]) -> _SchemaNode:
    name, count, is_instant, is_json, is_repeated, is_item = next(elements)
    children = [_node(elements) for _ in range(count)]
    if count != 1:
        return _SchemaNode(name, children, is_instant, is_json, (None,) * is_repeated)
    (child,) = children
    own = (child.name if is_item else None,) * is_repeated
    return child._replace(name=name, item_fields=own + child.item_fields)


def _with_fields(kind: ArrowType, nodes: Sequence[_SchemaNode]) -> ArrowType:
    pairs = zip(kind.fields, nodes, strict=True)
    return kind._replace(fields=tuple((node.name, _meant(own[1], node)) for own, node in pairs))


def _meant(kind: ArrowType, node: _SchemaNode) -> ArrowType:
    if holds_variant(kind):
        return ArrowType("u").as_json()
    if kind.format == "+m":
        return kind._replace(fields=(("entries", _with_fields(kind.item, node.children)),))
    if kind.family in LISTS:
        field, *deeper = node.item_fields
        item = _meant(kind.item, node._replace(item_fields=tuple(deeper)))
        item = ArrowType("+s", ((field, item),), is_implied=True) if field else item
        return kind._replace(fields=(("item", item),))
    if kind.format == "+s":
        only = [node._replace(name=kind.fields[0][0])]
        return _with_fields(kind, node.children if len(kind.fields) > 1 else only)
    if node.is_instant and kind.format.startswith("ts"):
        return ArrowType(f"{kind.family}:UTC")
    return kind.as_json() if node.is_json else kind
