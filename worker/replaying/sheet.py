"""The columns of a replay's output, and its packed rows as values or as Arrow's batches."""

from collections.abc import Iterable, Iterator
from typing import Any

from worker.engine.intake.asked_events import reads_itself
from worker.engine.plan.plan import Plan
from worker.pipeline.model import AS_OF, Pipeline, computed_prefix, key_column
from worker.replaying.arrow.inference import ColumnType, as_stored
from worker.replaying.arrow.types import ArrowType
from worker.replaying.arrow.writing import batch_of
from worker.replaying.column_types import examples_in
from worker.replaying.label_columns import LabelColumns
from worker.replaying.packed_rows import first_values, json_lines, row_count, unpack_columns
from worker.words.array import Words

LABEL_PREFIX = "label_"
BATCH_BYTES = 2 << 20  # of packed rows

# For each column whose type follows from its values.
Types = dict[str, ColumnType]


class Sheet:
    """A column takes its values from one or more *places*: the row's columns, then the labels'."""

    def __init__(
        self, plan: Plan, labels: LabelColumns | None = None, key_field: str | None = None
    ) -> None:
        own = [*plan.pipeline.columns, *([AS_OF] if labels else [])]
        self._labels, self._width, self._examples = labels, len(own), examples_in(plan)
        self._places: dict[str, list[int]] = {}
        self._typed: dict[str, ArrowType] = {}
        shared = _shared_columns(plan.pipeline, key_field)
        numbers = labels.numbers if labels else {}
        names = _label_names([name for name, _ in numbers], set(own) - shared.keys())
        for (name, form), number in numbers.items():
            self._places.setdefault(names[name], []).append(self._width + number)
            if isinstance(form, ArrowType):
                self._typed[names[name]] = form.written()
        for place, name in enumerate(own):
            if name not in self._places or shared[name]:
                self._places.setdefault(name, []).append(place)
        self._typed = {name: x for name, x in self._typed.items() if len(self._places[name]) == 1}
        self.names = list(self._places)

    def values(self, rows: bytes, keeps_cells: bool = False) -> list[Words]:
        columns = self._unpack(rows)
        return [self._values(columns, name, keeps_cells) for name in self.names]

    def json_lines(self, rows: bytes) -> bytes:
        return json_lines(self.names, self.values(rows))

    def types_in(self, pieces: Iterable[bytes]) -> Types:
        types: Types = {}
        for name in (name for name in self.names if name not in self._typed):
            always, otherwise = self._examples.get(name, (None, ""))
            types[name] = ColumnType(otherwise)
            types[name].add_value(always)
        for columns in map(self._unpack, pieces):
            for name, kind in types.items():
                kind.add(self._values(columns, name, False))
        return types

    def table_type(self, types: Types) -> ArrowType:
        kinds = (self._typed.get(name) or types[name].arrow() for name in self.names)
        return ArrowType("+s", tuple(zip(self.names, kinds, strict=True)))

    def batches(self, pieces: Iterable[bytes], table: ArrowType, named: ArrowType) -> Iterator[Any]:
        """At least one. `named` is like `table`, but perhaps for its names."""
        for columns in map(self._unpack, in_batches(pieces)):
            count, stored = row_count(columns), []
            for name, kind in table.fields:
                if name in self._typed:
                    stored.append(columns[self._places[name][0]])
                else:
                    stored.append(as_stored(kind, self._values(columns, name, False)))
            yield batch_of(named, stored, count)

    def _unpack(self, rows: bytes) -> list[Words]:
        return unpack_columns(rows, self._width, self._labels and len(self._labels.numbers))

    def _values(self, columns: list[Words], name: str, keeps_cells: bool) -> Words:
        found = [
            self._labels.values(place - self._width, columns[place], keeps_cells)
            if self._labels and place >= self._width
            else columns[place]
            for place in self._places[name]
        ]
        return first_values(found)


def in_batches(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Joined into few. There is at least one."""
    held: list[bytes] = []
    size = 0
    for piece in pieces:
        if size >= BATCH_BYTES:
            yield b"".join(held)
            held, size = [], 0
        held.append(piece)
        size += len(piece)
    yield b"".join(held)


def _shared_columns(pipeline: Pipeline, key_field: str | None) -> dict[str, bool]:
    """The row's columns that hold what a label's of that name does, and whether each is computed
    for a label that lacks it."""
    shared = {}
    for name in (*pipeline.key, *pipeline.sink.include):
        if name != key_column(name) and key_field != key_column(name):
            continue
        computed = computed_prefix(name, pipeline.fields)
        if not (computed and reads_itself(pipeline, computed)):
            shared[key_column(name)] = bool(computed)
    return shared


def _label_names(names: list[str], taken: set[str]) -> dict[str, str]:
    used, found = taken | set(names), {}
    for name in dict.fromkeys(names):
        found[name] = name
        while name in taken and found[name] in used:
            found[name] = LABEL_PREFIX + found[name]
        used.add(found[name])
    return found
