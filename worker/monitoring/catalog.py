"""Every metric that the worker publishes. Dashboards and alerts depend on these names."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class MetricSpec:
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    summary: str
    labels: tuple[str, ...] = ()  # besides `pipeline`, which all have


_PARTITION = ("topic", "partition")

RECORDS = MetricSpec(
    "twostack_records_total", "counter", "Source records committed, whatever became of them."
)
SKIPPED = MetricSpec("twostack_skipped_records_total", "counter", "Tombstones and blank records.")
FILTERED = MetricSpec(
    "twostack_filtered_records_total",
    "counter",
    "Events that source.where dropped, and records that source.transform did.",
)
BEFORE_HISTORY = MetricSpec(
    "twostack_events_before_until_total",
    "counter",
    "Events that were skipped, since rebuild --history took their time from files.",
)
EMPTY = MetricSpec(
    "twostack_empty_arrays_total", "counter", "Arrays that source.explode found empty or missing."
)
DUPLICATES = MetricSpec(
    "twostack_duplicates_total", "counter", "Events that source.dedupe dropped."
)
ROWS = MetricSpec("twostack_rows_total", "counter", "Rows committed to the sink.", ("window",))
SUPPRESSED = MetricSpec("twostack_suppressed_rows_total", "counter", "Rows that sink.when dropped.")
DEAD_LETTERS = MetricSpec(
    "twostack_dead_letters_total", "counter", "Dead letters committed.", ("reason",)
)
LATE = MetricSpec(
    "twostack_late_events_total", "counter", "Events that came too late for a window.", ("window",)
)
STRAGGLERS = MetricSpec(
    "twostack_stragglers_total",
    "counter",
    "Events that missed a written row of a window, but count in others.",
    ("window",),
)
UNUSABLE = MetricSpec(
    "twostack_unusable_values_total",
    "counter",
    "Values that an aggregate or an expression could not use, and readings whose step was lost.",
    ("aggregate",),
)
EARLY_LOOKUPS = MetricSpec(
    "twostack_early_lookups_total",
    "counter",
    "Records and rows that were older than all of a key's versions in a table, and got the oldest.",
    ("table",),
)
KEYS = MetricSpec(
    "twostack_keys", "gauge", "Keys with an event in a window, or a reading within lookback."
)
KEYS_ON_DISK = MetricSpec("twostack_keys_on_disk", "gauge", "Keys that have moved to --state-dir.")
DISK_BYTES = MetricSpec(
    "twostack_disk_bytes",
    "gauge",
    "The size of the process's file in --state-dir. Its pipelines share it.",
)
DISK_READS = MetricSpec("twostack_disk_reads_total", "counter", "Keys that came back from disk.")
WAITING = MetricSpec(
    "twostack_waiting_items", "gauge", "Panes and events held for rows that are not yet due."
)
PARTITIONS = MetricSpec(
    "twostack_assigned_partitions", "gauge", "Source and shuffle partitions that this worker owns."
)
LAG = MetricSpec(
    "twostack_consumer_lag_records", "gauge", "Records of a partition not yet read.", _PARTITION
)
WATERMARK = MetricSpec(
    "twostack_watermark_timestamp_seconds",
    "gauge",
    "Up to when a partition's rows are due, by its watermark or the clock. Absent at first.",
    _PARTITION,
)
HELD = MetricSpec(
    "twostack_rows_held_seconds",
    "gauge",
    "For how long rows have waited for a source partition that stands still. Absent otherwise.",
    _PARTITION,
)
KEY_BEHIND = MetricSpec(
    "twostack_key_behind_seconds",
    "gauge",
    "With several keys: how far the rows that wait for one are behind, in event time.",
    ("key",),
)
INCOMPLETE = MetricSpec(
    "twostack_incomplete_until_timestamp_seconds",
    "gauge",
    "Until this event time, a window's rows are withheld or a column is null. Absent otherwise.",
    ("window",),
)
REREADS = MetricSpec(
    "twostack_rebuild_remaining_records", "gauge", "Source records that a rebuild has yet to read."
)
COMMIT_DURATION = MetricSpec(
    "twostack_commit_duration_seconds", "histogram", "Time that successful commits took."
)
COMMIT_FAILURES = MetricSpec("twostack_commit_failures_total", "counter", "Commits that failed.")
RESTORE_REMAINING = MetricSpec(
    "twostack_restore_remaining_records",
    "gauge",
    "State records still to read for the partitions being restored.",
)
REBALANCES = MetricSpec(
    "twostack_rebalances_total", "counter", "Rebalances that this worker took part in."
)
READY = MetricSpec(
    "twostack_ready",
    "gauge",
    "1 while in the group, restored, reading and committing, or set to take over.",
)
FILE_DIFFERS = MetricSpec(
    "twostack_file_differs",
    "gauge",
    "1 while the worker waits outside the group, because its members run another pipeline file.",
)
MEMORY_LIMIT = MetricSpec(
    "twostack_memory_limit_bytes",
    "gauge",
    "Resident memory that the process stays within. Its pipelines share it.",
)
INFO = MetricSpec(
    "twostack_pipeline_info", "gauge", "Always 1. Names the worker's release.", ("version",)
)
AGGREGATE = MetricSpec(
    "twostack_aggregate",
    "gauge",
    "A key's newest committed value of a column that export lists.",
    ("window", "column", "key"),
)
UNPUBLISHED = MetricSpec(
    "twostack_unpublished_values_total",
    "counter",
    "Values left out of twostack_aggregate because of export.max_series.",
)
QUERIES = MetricSpec("twostack_queries_total", "counter", "Requests for keys' rows.", ("outcome",))
QUERIED_KEYS = MetricSpec("twostack_queried_keys_total", "counter", "Keys that were answered for.")
FORWARDED = MetricSpec(
    "twostack_forwarded_queries_total", "counter", "Answered requests that needed another worker."
)
QUERY_DURATION = MetricSpec(
    "twostack_query_duration_seconds", "histogram", "Time that answered requests took."
)

CATALOG = tuple(value for value in list(globals().values()) if isinstance(value, MetricSpec))

DEAD_LETTER_REASONS = (
    "undecodable",
    "no_key",
    "bad_time",
    "future",
    "late",
    "too_large",
    "transform",
)
QUERY_OUTCOMES = ("ok", "unavailable", "unauthorized", "bad")
QUERY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1.0, 2.5)
COMMIT_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
