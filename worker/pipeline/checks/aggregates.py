"""The schema of one aggregate, which follows from its `op` in the registry."""

import math
import re
from dataclasses import replace
from typing import Any

from worker.aggregates.op import Op, Option
from worker.aggregates.registry import OPS
from worker.base import usercode
from worker.base.hints import aliases, nearest, quoted, suggest
from worker.pipeline.checks import scalars
from worker.pipeline.checks.kinds import (
    JsonSchema,
    Kind,
    Listed,
    OneOrMany,
    Scalar,
    Setting,
    SettingGroup,
    misshapen,
)
from worker.pipeline.durations import format_duration
from worker.pipeline.yaml.nodes import Location, Node, Problems

_OP_SYNONYMS = aliases(
    count="n len size",
    sum="total",
    mean="avg average",
    min="minimum",
    max="maximum",
    variance="var",
    stddev="sd std stdev",
    first="earliest",
    last="latest",
    arg_min="min_by",
    arg_max="max_by",
    distinct="uniq unique nunique cardinality hll count_distinct approx_count_distinct",
    quantile="pct percentile",
    top_k="top mode",
    increase="rate delta counter",
    time_weighted_mean="twap twa time_weighted_avg",
    ewma="ema",
)
_KEY_SYNONYMS = aliases(
    op="type function fn func agg operation",
    field="column value of on path",
    where="filter if when",
    over="window",
    ago="lag offset shift before",
    key="per group_by partition_by",
    q="p percentile quantile",
    k="n limit",
    buckets="bounds bins le",
    args="params options",
)
_LITERALS = {"true": True, "false": False, ".inf": math.inf, "-.inf": -math.inf, ".nan": math.nan}
_FLOAT = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


def _op(text: str) -> str:
    if text in OPS or re.fullmatch(usercode.REFERENCE, text):
        return text
    if (q := scalars.percentile(text)) is not None:
        fix = f"Write op: quantile, q: {q}."
    elif re.search("[:./]", text):
        fix = "Write your own as module:name, for name in module.py beside this file."
    elif "(" in text:
        fix = "Write the two apart, as in {op: sum, field: amount}."
    else:
        fix = suggest(text, OPS, _OP_SYNONYMS)
    raise ValueError(f"unknown {quoted(text)}. {fix}")


def _literal(text: str) -> object:
    """An unquoted value, typed as YAML 1.2 does it: `no` and 12:30 stay text."""
    if re.fullmatch(r"[+-]?[0-9]{1,100}", text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else _LITERALS.get(text.lower(), text)


class _Arguments:
    """The keyword arguments of a user's aggregate: the one at where YAML decides the types."""

    label = "a mapping"

    def read(self, node: Node, at: Location, problems: Problems) -> Any:
        if not isinstance(node.value, dict):
            return misshapen(node, at, problems, "a mapping such as {limit: 5}")
        return self._value(node, at, problems)

    def _value(self, node: Node, at: Location, problems: Problems) -> Any:
        if isinstance(node.value, dict):
            return {k: self._value(v, (*at, k), problems) for k, v in node.value.items()}
        if isinstance(node.value, list):
            return [self._value(v, (*at, i), problems) for i, v in enumerate(node.value)]
        if node.value is None:
            return None
        return Scalar("text", _literal if node.plain else str).read(node, at, problems)

    def json_schema(self) -> JsonSchema:
        return {"type": "object"}


_OP = Scalar(
    "an op, or module:name",
    _op,
    {"anyOf": [{"enum": list(OPS)}, {"type": "string", "pattern": "^[^:]+:[^:]+$"}]},
)
_ONE_FIELD = {"properties": {"field": scalars.FIELD.json_schema()}}
COMMON = {
    "op": Setting(_OP, "What to compute.", required=True),
    "field": Setting(scalars.FIELD, "The field to read."),
    "where": Setting(scalars.CONDITION, "Counts only the events for which this is true."),
    "over": Setting(
        scalars.WINDOW_SPAN, "Narrows it to the newest part of a hopping or per-event window."
    ),
    "ago": Setting(scalars.WINDOW_SPAN, "With `over`, ends that span this long before the row."),
    "key": Setting(
        OneOrMany("a field or a list of fields", scalars.FIELD, True),
        "In a per-event window, looks at the events that share this key with the row's.",
    ),
    "nan": Setting(
        scalars.choice("propagate", "skip", synonyms={"ignore": "skip", "drop": "skip"}),
        "`skip` ignores NaN and infinite values.",
        "propagate",
    ),
}
_NEEDED_FIELD = {"field": replace(COMMON["field"], required=True)}
_BY = Setting(scalars.FIELD, "The field whose extreme picks the event.", required=True)
_BOUNDS = Listed(
    "a list of rising numbers",
    Scalar("a number", scalars.any_number, {"type": "number"}),
    200,
    True,
)


class _Fields(OneOrMany):
    """One field by itself is a name, and a list of them is a tuple, even of one."""

    def read(self, node: Node, at: Location, problems: Problems) -> Any:
        kind = self.item.read if isinstance(node.value, str) else super().read
        return kind(node, at, problems)


CUSTOM = {
    "field": Setting(
        _Fields("a field or a list of fields", scalars.FIELD),
        "What `unit` gets: a value, or a list of them.",
        required=True,
    ),
    "args": Setting(_Arguments(), "Keyword arguments for `name`."),
}


def _option(option: Option) -> Setting:
    kinds: dict[object, Kind] = {bool: scalars.BOOLEAN, "duration": scalars.SPAN, "bounds": _BOUNDS}
    numeric = scalars.number(option.kind is int, option.minimum, option.maximum)
    default: str | float | None = option.default
    if option.kind == "duration":
        default = format_duration(int(option.default)) if option.default else None
    return Setting(kinds.get(option.kind, numeric), option.summary, default, option.default is None)


def own_settings(op: Op) -> dict[str, Setting]:
    """What an op adds to, or changes in, the common settings."""
    return {
        **(_NEEDED_FIELD if op.needs_field else {}),
        **({"by": _BY} if op.needs_by else {}),
        **{name: _option(option) for name, option in op.options.items()},
    }


def _section(own: dict[str, Setting]) -> SettingGroup:
    owners: dict[str, list[str]] = {"args": ["your own aggregates"]}
    for name, op in OPS.items():
        for key in own_settings(op):
            owners.setdefault(key, []).append(name)
    elsewhere = {
        key: f"It is for {' and '.join(filter(None, [', '.join(others), last]))}."
        for key, (*others, last) in owners.items()
    }
    return SettingGroup("{op: sum, field: amount}", {**COMMON, **own}, _KEY_SYNONYMS, elsewhere)


class AggregateKind:
    label = "an aggregate"

    def __init__(self) -> None:
        self._built_in = {name: _section(own_settings(op)) for name, op in OPS.items()}
        self._custom = _section(CUSTOM)
        # While the op is unknown, so is what it needs: any op's settings will do.
        sections = [*self._built_in.values(), self._custom]
        self._any = _section(
            {
                name: replace(setting, required=name == "op", default=None)
                for section in sections
                for name, setting in section.settings.items()
            }
        )

    def read(self, node: Node, at: Location, problems: Problems) -> dict[str, Any] | None:
        if isinstance(node.value, str) and (meant := nearest(node.value, OPS, _OP_SYNONYMS)):
            rest = ", field: ..." if OPS[meant].needs_field else ""
            problems.add(at, f"{quoted(node.value)} is not enough. Write {{op: {meant}{rest}}}.")
            return None
        op = None
        if isinstance(node.value, dict) and "op" in node.value:
            op = _OP.read(node.value["op"], (*at, "op"), problems)
        section = self._any if op is None else self._built_in.get(op, self._custom)
        return section.read(node, at, problems)

    def json_schema(self) -> JsonSchema:
        cases: list[tuple[JsonSchema, SettingGroup]] = [
            *(({"const": name}, section) for name, section in self._built_in.items()),
            ({"type": "string", "pattern": "^[^:$]+:[^:]+$"}, self._custom),
        ]
        return {
            **self._any.json_schema(),
            "allOf": [
                {
                    "if": {"properties": {"op": op}, "required": ["op"]},
                    "then": {
                        **({} if section is self._custom else _ONE_FIELD),
                        "propertyNames": {"enum": list(section.settings)},
                        "required": section.json_schema()["required"],
                    },
                }
                for op, section in cases
            ],
        }
