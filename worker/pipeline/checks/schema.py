"""Every key of the pipeline file. Validation, the JSON Schema and the reference all read this."""

from dataclasses import replace

from worker.base.hints import aliases
from worker.pipeline import model
from worker.pipeline.checks import scalars
from worker.pipeline.checks.aggregates import AggregateKind
from worker.pipeline.checks.clients import KafkaProperties, RegistryProperties
from worker.pipeline.checks.kinds import (
    JsonSchema,
    Listed,
    Named,
    OneOrMany,
    Setting,
    SettingGroup,
    ValueOrGroup,
)
from worker.pipeline.checks.oauth import OAUTH, OAuthKind
from worker.pipeline.checks.scalars import choice
from worker.pipeline.checks.serving import ServeKind
from worker.pipeline.checks.windows import MAX_PANES
from worker.pipeline.durations import format_duration

_TIME = model.Time()
_COLUMNS = OneOrMany("a column or a list of columns", scalars.COLUMN)
_KEY_PART = OneOrMany("a field or a list of fields", scalars.FIELD, True)
_FORMAT = choice(
    *("json", "avro", "protobuf", "text"),
    synonyms=aliases(protobuf="proto", text="string raw plain line"),
)

DEDUPE = SettingGroup(
    "{by: event_id, within: 1h}",
    {
        "by": Setting(
            OneOrMany("a field or a list of fields", scalars.FIELD),
            "Tells an event from the others of its key.",
            required=True,
        ),
        "within": Setting(
            scalars.SPAN, "How long an event is remembered, in event time.", required=True
        ),
    },
    aliases(by="field id key on", within="for window ttl size"),
)

TABLE = SettingGroup(
    "{file: plans.csv, key: id}",
    {
        "topic": Setting(scalars.TOPIC, "Each record key's latest value is an entry."),
        "format": Setting(_FORMAT, "How the topic's records are encoded. Without it, `json`."),
        "file": Setting(scalars.TEXT, "CSV, JSON Lines or a JSON array, beside the pipeline file."),
        "key": Setting(
            scalars.FIELD, "What `lookup` searches: a file's column, or a record key's one field."
        ),
        "value": Setting(scalars.FIELD, "The field of a record's value that holds the entry."),
    },
    aliases(file="path csv", key="by id column"),
)

ENTRIES = SettingGroup(
    "{entries: spend}",
    {"entries": Setting(scalars.ARRAY_PATH, "An object whose names are data.", required=True)},
    aliases(entries="items members object map keys"),
)

SOURCE = SettingGroup(
    "{topic: page-views}",
    {
        "topic": Setting(
            OneOrMany("a topic or a list of topics", scalars.TOPIC), "What to read.", required=True
        ),
        "format": Setting(
            _FORMAT,
            "How records are encoded. `avro` and `protobuf` need `schema_registry`.",
            model.Source.format,
        ),
        "start": Setting(
            choice(
                "earliest",
                "latest",
                synonyms=aliases(earliest="beginning oldest", latest="end now"),
            ),
            "Where the first run starts. Later runs resume.",
            model.Source.start,
        ),
        "transform": Setting(
            scalars.FUNCTION, "Your own Python, which makes each decoded value into events."
        ),
        "explode": Setting(
            ValueOrGroup(scalars.ARRAY_PATH, ENTRIES),
            "Gives an event for each element of this array, or each member of that object.",
        ),
        "where": Setting(scalars.CONDITION, "Keeps only the events for which this is true."),
        "dedupe": Setting(DEDUPE, "Drops the events that repeat an earlier one."),
        "follows": Setting(
            scalars.NAME, "Names the pipeline whose sink this is. None of its rows is then late."
        ),
        "partitioned_by_key": Setting(
            scalars.BOOLEAN,
            "Promises that a key never spans partitions, which saves regrouping.",
            model.Source.partitioned_by_key,
        ),
    },
    aliases(
        topic="name",
        where="filter when",
        start="from offset",
        explode="flatten unnest split",
        dedupe="dedup deduplicate distinct unique",
        transform="map",
        follows="follow upstream after",
    ),
    dict.fromkeys(("fields", "tables"), "It belongs at the top level, beside source."),
)

TIME = SettingGroup(
    "{field: ts}",
    {
        "field": Setting(
            scalars.FIELD, "Holds the event's time. Without it, the record's timestamp is used."
        ),
        "unit": Setting(
            choice(
                *("auto", "s", "ms", "us", "ns"),
                synonyms=aliases(
                    s="sec second seconds",
                    ms="millis milliseconds",
                    us="µs μs micros microseconds",
                    ns="nanos nanoseconds",
                ),
            ),
            "The unit of a numeric time. `auto` tells it from the number's size.",
            _TIME.unit,
        ),
        "zone": Setting(scalars.ZONE, "Applies to text that names no zone.", _TIME.zone),
        "format": Setting(scalars.STRPTIME, "For text that is not ISO 8601."),
        "grace": Setting(
            scalars.DURATION,
            "How long rows wait for events that are out of order.",
            format_duration(_TIME.grace),
        ),
        "patience": Setting(
            scalars.DURATION,
            "How long to wait before believing that event time has leapt, or outrun the clock.",
            format_duration(_TIME.patience),
        ),
        "idle": Setting(
            scalars.IDLE,
            "After this much silence, the clock writes a partition's rows.",
            format_duration(model.DEFAULT_IDLE),
        ),
        "late": Setting(
            choice("keep", "reject", "clamp", synonyms={"drop": "reject", "accept": "keep"}),
            "A late event counts at its own time where it can, is refused, or is moved forward.",
            _TIME.late,
        ),
        "revise": Setting(
            scalars.DURATION, "For this long after its end, a straggler makes a stepped row again."
        ),
        "max_ahead": Setting(
            scalars.DURATION,
            "An event further ahead of the clock than this becomes a dead letter.",
            format_duration(_TIME.max_ahead),
        ),
    },
    aliases(grace="lateness allowed_lateness delay watermark", zone="timezone tz", field="column"),
)

WINDOW = SettingGroup(
    "{size: 1m, every: 10s}",
    {
        "size": Setting(scalars.WINDOW_SPAN, "How much time a row covers. A multiple of `every`."),
        "every": Setting(
            scalars.EVERY, "How often a row is written. Without it, once for each `size`."
        ),
        "cumulative": Setting(
            scalars.BOOLEAN, "Rows cover the time since the last multiple of `size`.", False
        ),
        "offset": Setting(scalars.OFFSET, "Shifts the boundaries."),
        "zone": Setting(
            scalars.ZONE, "Puts the boundaries on this zone's clock, and allows months."
        ),
        "max_events": Setting(scalars.COUNT, "With `every: event`, keeps only the newest events."),
        "at_once": Setting(
            scalars.BOOLEAN, "With `every: event`, a row waits for no watermark.", False
        ),
        "current": Setting(
            choice("include", "exclude"),
            "With `every: event`, whether a row holds its own event.",
            model.Window.current,
        ),
        "panes": Setting(
            scalars.number(True, 1, MAX_PANES),
            "With `every: event`, keeps about this many partials in place of the events.",
        ),
        "algorithm": Setting(
            choice("two_stack", "daba"),
            "With `every: event`, `daba` bounds the work of the slowest event.",
            model.Window.algorithm,
        ),
        "gap": Setting(scalars.SPAN, "Makes a session window, which this much silence ends."),
    },
    aliases(
        size="length duration width range",
        every="slide step hop advance period interval",
        max_events="count last",
        gap="timeout session",
        zone="timezone tz",
    ),
    {
        **dict.fromkeys(("type", "kind"), "Remove it: the kind follows from size, every and gap."),
        "grace": "It belongs under time.",
    },
)

TOP = SettingGroup(
    "{n: 10, by: p99_ms}",
    {
        "n": Setting(scalars.number(True, 1, 100_000), "How many rows to keep.", required=True),
        "by": Setting(scalars.COLUMN, "The number that ranks them.", required=True),
        "per": Setting(_KEY_PART, "Keeps `n` for each value of these fields of the key."),
        "order": Setting(choice("desc", "asc"), "`desc` keeps the greatest.", model.Top.order),
    },
    aliases(n="k limit count", by="order_by sort column", per="group_by partition_by"),
)

SINK = SettingGroup(
    "{topic: page-stats}",
    {
        "topic": Setting(scalars.TOPIC, "Where rows are written.", required=True),
        "format": Setting(
            choice("json", "avro"),
            "How rows are encoded. `avro` needs `schema_registry`.",
            model.Sink.format,
        ),
        "key": Setting(
            replace(_COLUMNS, may_be_empty=True),
            "Makes the record's key. Without it, the pipeline's key does.",
        ),
        "include": Setting(
            _KEY_PART, "In per-event windows, copies these fields of each row's own event."
        ),
        "when": Setting(scalars.CONDITION, "Writes only the rows for which this is true."),
        "emit": Setting(
            choice("all", "changes", "transitions"),
            "In stepped windows, `changes` drops a row that repeats the last one's values, and"
            " `transitions` writes only those at which `when` starts and stops holding.",
            model.Sink.emit,
        ),
        "for": Setting(scalars.DURATION, "With `transitions`, how long `when` must hold first."),
        "on_empty": Setting(
            choice("nothing", "row", "fill"),
            "When a key's stepped window empties, `row` writes one closing row, and `fill` goes on"
            " writing empty ones.",
            model.Sink.on_empty,
        ),
        "fill_for": Setting(scalars.SPAN, "With `fill`, for how long."),
        "top": Setting(TOP, "In stepped windows, keeps the first few rows of each end."),
        "incomplete": Setting(
            choice("withhold", "write"),
            "After a change of the file, what becomes of rows that lack some of their events.",
            model.Sink.incomplete,
        ),
    },
    aliases(topic="name", when="where filter having if"),
)

ENRICH = SettingGroup(
    '{function: "model:score", columns: [risk]}',
    {
        "function": Setting(
            scalars.FUNCTION, "Your own Python, which gets many rows' columns.", required=True
        ),
        "columns": Setting(_COLUMNS, "Those that it gives.", required=True),
    },
    aliases(function="model call fn func", columns="outputs column"),
)

EXPORT = SettingGroup(
    "{columns: [p99_ms]}",
    {
        "columns": Setting(_COLUMNS, "The aggregates or derived values to show.", required=True),
        "max_series": Setting(
            scalars.COUNT, "Series past this are counted, not shown.", model.Export.max_series
        ),
    },
)

PIPELINE = SettingGroup(
    "{name: page-stats, ...}",
    {
        "name": Setting(
            scalars.NAME, "Also the group id, and the prefix of internal topics.", required=True
        ),
        "kafka": Setting(KafkaProperties(), "librdkafka properties for every client."),
        "oauth": Setting(OAuthKind(), "Supplies the tokens that every client signs in with."),
        "schema_registry": Setting(RegistryProperties(), "How to reach the Schema Registry."),
        "source": Setting(SOURCE, "The input.", required=True),
        "tables": Setting(
            Named("{plans: {file: plans.csv, key: id}}", TABLE, may_be_empty=True),
            "What `lookup` reads. Every worker holds each one whole.",
        ),
        "fields": Setting(
            Named("{notional: price * qty}", scalars.EXPRESSION, may_be_empty=True),
            "More fields of each event, each computed from its own and those above.",
        ),
        "key": Setting(
            OneOrMany("a field, a list of fields, $key or []", scalars.FIELD, True),
            "Each key has its own windows. `$key` is the record's key, and `[]` one global key.",
            required=True,
        ),
        "rollup": Setting(
            Listed("a list of lists, such as [[service], []]", _KEY_PART, 32),
            "Adds stepped rows for each of these subsets of the key.",
        ),
        "time": Setting(TIME, "How time is read, and how long rows wait."),
        "windows": Setting(
            Named("{1m: {size: 1m}}", WINDOW), "Each writes its own rows.", required=True
        ),
        "aggregates": Setting(
            Named("{views: {op: count}}", AggregateKind()),
            "Each is a column of every row.",
            required=True,
        ),
        "derive": Setting(
            Named("{error_rate: errors / views}", scalars.EXPRESSION, may_be_empty=True),
            "More columns, each computed from those before it.",
        ),
        "enrich": Setting(ENRICH, "More columns, from your own function, such as a model's score."),
        "sink": Setting(SINK, "The output.", required=True),
        "commit_every": Setting(
            scalars.SPAN,
            "How often rows, state and offsets commit together.",
            format_duration(model.Pipeline.commit_every),
        ),
        "export": Setting(EXPORT, "Also shows each key's newest values as Prometheus metrics."),
        "serve": Setting(
            ServeKind(), "Answers for any key over HTTP. `true` is only for a loopback address."
        ),
    },
    aliases(
        source="input",
        sink="output",
        key="group_by",
        aggregates="aggs metrics",
        fields="computed let",
        tables="lookups",
        enrich="model score predict",
        serve="query queries http api",
    ),
    {
        **{
            key: f"Indent it under {name}."
            for name, section in {"export": EXPORT, "sink": SINK, "time": TIME}.items()
            for key in section.settings
        },
        **dict.fromkeys(SOURCE.settings, "Indent it under source."),
        **dict.fromkeys(OAUTH.settings, "Write oauth: {provider: aws-msk-iam, region: ...}."),
        **dict.fromkeys(("topic", "format"), "Indent it under source or sink."),
        **dict.fromkeys(("bootstrap.servers", "brokers"), "Write kafka: {bootstrap.servers: ...}."),
    },
)


def json_schema() -> JsonSchema:
    """What an editor can check. Rules that join several keys are left to `twostack validate`."""
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "twostack pipeline",
        **PIPELINE.json_schema(),
        "definitions": scalars.DEFINITIONS,
    }
