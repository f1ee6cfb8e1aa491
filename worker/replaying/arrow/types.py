"""An Arrow type as plain data, named by the format strings of Arrow's C interface."""

from typing import Any, NamedTuple

import nanoarrow

_EXTENSION = b"ARROW:extension:"
_NAME = _EXTENSION + b"name"
_INTEGER_BYTES = {
    **dict.fromkeys(("c", "C"), 1),
    **dict.fromkeys(("s", "S"), 2),
    **dict.fromkeys(("i", "I", "tdD", "tts", "ttm"), 4),
    **dict.fromkeys(("l", "L", "tdm", "ttu", "ttn", "tDs", "tDm", "tDu", "tDn"), 8),
    "tin": 16,
}
_WITHOUT_VIEWS = {"vu": "U", "vz": "Z"}
_OTHERS = ("n", "b", "e", "f", "g", "u", "U", "vu", "z", "Z", "vz", "w", "+s")
LISTS = ("+l", "+L", "+w", "+m")

Fields = tuple[tuple[str, "ArrowType"], ...]


class ArrowType(NamedTuple):
    format: str
    fields: Fields = ()
    metadata: tuple[tuple[bytes, bytes], ...] = ()  # of an extension
    values: "ArrowType | None" = None  # of a dictionary, whose indexes have the `format`
    is_implied: bool = False  # a struct of one field, for which the array is only that field's

    @classmethod
    def of(cls, schema: Any) -> "ArrowType":
        fields = tuple((each.name or "", cls.of(each)) for each in schema.children)
        metadata = (each for each in (schema.metadata or {}).items() if _EXTENSION in each[0])
        values = None if schema.dictionary is None else cls.of(schema.dictionary)
        return cls(schema.format, fields, tuple(metadata), values)

    @property
    def family(self) -> str:
        """The format without its parameters."""
        return self.format.partition(":")[0]

    @property
    def parameters(self) -> list[str]:
        return self.format.partition(":")[2].split(",")

    @property
    def extension(self) -> str:
        return dict(self.metadata).get(_NAME, b"").decode()

    @property
    def item(self) -> "ArrowType":
        """Of a list, or the entry of a map."""
        return self.fields[0][1]

    @property
    def is_time(self) -> bool:
        return self.format.startswith(("ts", "td"))

    @property
    def integer_bytes(self) -> int:
        """0 unless its values are stored as integers."""
        if self.family == "d":
            return int([*self.parameters, "128"][2]) // 8
        return 8 if self.format.startswith("ts") else _INTEGER_BYTES.get(self.format, 0)

    @property
    def is_readable(self) -> bool:
        inner = [kind for _, kind in self.fields] + ([self.values] if self.values else [])
        is_known = self.integer_bytes or self.family in _OTHERS + LISTS
        return bool(is_known) and all(kind.is_readable for kind in inner)

    def as_json(self) -> "ArrowType":
        """For text that holds JSON."""
        return self._replace(metadata=((_NAME, b"arrow.json"), (_EXTENSION + b"metadata", b"")))

    def written(self) -> "ArrowType":
        """The type in which its values are given back: with no dictionaries and no views."""
        if self.values:
            return self.values.written()
        fields = tuple((name, kind.written()) for name, kind in self.fields)
        return ArrowType(_WITHOUT_VIEWS.get(self.format, self.format), fields, self.metadata)

    def schema(self, name: str = "", required: int = 0) -> Any:
        """`required` is for how many levels its first field holds no null, itself included."""
        inner = 2 if self.format == "+m" else max(0, required - 1)
        return nanoarrow.c_schema(nanoarrow.null()).modify(
            format=self.format,
            name=name,
            nullable=not required,
            metadata=dict(self.metadata),
            children=[
                kind.schema(own, 0 if at else inner) for at, (own, kind) in enumerate(self.fields)
            ],
        )
