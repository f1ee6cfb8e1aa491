"""Writes the JSON Schema, and the tables of docs/pipeline.md, from the code.

Run `python -m tests.pipeline.reference` after changing a key, an op or a function.
"""

import json
import re
from pathlib import Path

from worker.aggregates.registry import OPS
from worker.expressions.functions import FUNCTIONS
from worker.pipeline.checks import aggregates, clients, oauth, schema

ROOT = Path(__file__).parents[2]
SCHEMA_FILE = ROOT / "config" / "pipeline.schema.json"
REFERENCE = ROOT / "docs" / "pipeline.md"

_GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def code(words):
    return ", ".join(f"`{word}`" for word in words)


def setting_row(name, setting):
    default = "" if setting.default is None else code([json.dumps(setting.default).strip('"')])
    choices = getattr(setting.kind, "shape", {}).get("enum")
    takes = code(choices) if choices else setting.kind.label.partition(" such as")[0].rstrip(",")
    return [code([name]), takes, "required" if setting.required else default, setting.summary]


def settings_table(settings):
    rows = [setting_row(*item) for item in settings.items()]
    return table(["Key", "Takes", "Default", "Meaning"], rows)


def tables():
    own = {name: aggregates.own_settings(op) for name, op in OPS.items()}
    own["module:name"] = aggregates.CUSTOM
    summaries = {name: op.summary for name, op in OPS.items()} | {"module:name": "Your own."}
    options = [
        [code([op]), *setting_row(name, setting)]
        for op, settings in own.items()
        for name, setting in settings.items()
        if name != "field"
    ]
    reserved = [
        [code([name]), code(each.harmless), each.reason] for name, each in clients.RESERVED.items()
    ]
    sections = ("pipeline", "source", "dedupe", "table", "time", "window", "sink", "top")
    sections += ("enrich", "export")
    return {
        **{name: settings_table(getattr(schema, name.upper()).settings) for name in sections},
        "oauth": settings_table(oauth.OAUTH.settings),
        "aggregate": settings_table(aggregates.COMMON),
        "ops": table(
            ["`op`", "`field`", "Result"],
            [
                [code([op]), "required" if "field" in own[op] else "optional", summaries[op]]
                for op in own
            ],
        ),
        "options": table(["`op`", "Key", "Takes", "Default", "Meaning"], options),
        "functions": table(
            ["Function", "Gives"], [[code([f.usage]), f.summary] for f in FUNCTIONS.values()]
        ),
        "reserved": table(["Property", "Accepted values", "Why"], reserved),
        "registry": code(clients.REGISTRY_PROPERTIES) + "\n",
    }


def reference_text():
    unplaced = tables()
    text = _GENERATED.sub(lambda m: m[1] + unplaced.pop(m[2]) + m[3], REFERENCE.read_text("utf-8"))
    assert not unplaced, f"docs/pipeline.md has no place for {list(unplaced)}"
    return text


def schema_text():
    return json.dumps(schema.json_schema(), indent=2) + "\n"


if __name__ == "__main__":
    SCHEMA_FILE.write_text(schema_text(), "utf-8")
    REFERENCE.write_text(reference_text(), "utf-8")
