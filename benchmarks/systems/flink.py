"""Flink SQL on a mini cluster in one JVM."""

from benchmarks.systems.base import PEER_COMMIT_MS, Job, Patience, System
from benchmarks.systems.install import java_peer
from benchmarks.workloads import MINUTE, Window, Workload

TYPES = {"ts": "BIGINT", "ms": "BIGINT", "status": "INT", "amount": "DOUBLE"}
# A column's type and its expression.
COLUMNS = {
    "requests": ("BIGINT", "COUNT(*)"),
    "total": ("BIGINT", "SUM(ms)"),
    "low": ("BIGINT", "MIN(ms)"),
    "high": ("BIGINT", "MAX(ms)"),
    "users": ("BIGINT", "COUNT(DISTINCT `user`)"),
    "p50_ms": ("DOUBLE", "PERCENTILE(ms, 0.5)"),
    "p99_ms": ("DOUBLE", "PERCENTILE(ms, 0.99)"),
    "error_rate": ("DOUBLE", "CAST(COUNT(*) FILTER (WHERE status >= 500) AS DOUBLE) / COUNT(*)"),
    "id": ("STRING", "id"),
    "count_10m": ("BIGINT", "count_10m"),
    "amount_10m": ("DOUBLE", "amount_10m"),
    "count_24h": ("BIGINT", "COUNT(*) OVER w"),
    "amount_24h": ("DOUBLE", "SUM(amount) OVER w"),
    "merchants_24h": ("BIGINT", "COUNT(DISTINCT merchant) OVER w"),
}
SETTINGS = {
    "parallelism.default": 1,
    "pipeline.object-reuse": "true",
    "state.backend.type": "hashmap",
    "execution.checkpointing.mode": "EXACTLY_ONCE",
    "execution.checkpointing.interval": f"{PEER_COMMIT_MS} ms",
    "restart-strategy.type": "none",
    "table.local-time-zone": "UTC",
    "rest.bind-port": 0,
    **dict.fromkeys(
        [
            "rest.address",
            "rest.bind-address",
            "jobmanager.rpc.address",
            "jobmanager.bind-host",
            "taskmanager.host",
            "taskmanager.bind-host",
        ],
        "127.0.0.1",
    ),
}


class Flink(System):
    name = "flink"

    def install(self) -> str:
        self._java, version = java_peer("flink")
        return version

    def command(self, job: Job) -> list[str]:
        settings = SETTINGS | {"execution.checkpointing.dir": (job.folder / "state").as_uri()}
        properties = "".join(f"{name}={value}\n" for name, value in settings.items())
        files = [job.write("flink.properties", properties), job.write("job.sql", script(job))]
        return [*self._java, f"-Djava.io.tmpdir={job.folder}", "RunSql", *files]

    def patience(self, workload: Workload) -> Patience:
        return Patience(least_warm_up=8, most_warm_up=24, span=1.5)

    def events_needed(self, workload: Workload, scale: float) -> int:
        """Where it is fast, its warm-up and its longer commits take more input than twostack's."""
        fast = all(w.every and w.size <= 3 * w.every for w in workload.windows)
        return max(workload.events_needed(scale), int(15_000_000 * scale) * fast)


def script(job: Job) -> str:
    workload, key = job.workload, job.workload.stream.key_field
    fields = ", ".join(f"`{field}` {TYPES.get(field, 'STRING')}" for field in workload.fields)
    columns = ", ".join(f"{name} {COLUMNS[name][0]}" for name in workload.columns)
    selects = " UNION ALL ".join(f"({_select(workload, window)})" for window in workload.windows)
    kafka = f"""'connector' = 'kafka', 'value.format' = 'json',
        'properties.bootstrap.servers' = '{job.bootstrap}',
        'properties.enable.metrics.push' = 'false'"""
    # Flink's watermark W promises that no more events come at W, hence the extra millisecond.
    return f"""
    CREATE TABLE events (
        {fields}, t AS TO_TIMESTAMP_LTZ(ts, 3),
        WATERMARK FOR t AS t - {_interval(workload.grace + 1)}
    ) WITH (
        {kafka}, 'topic' = '{job.source}', 'scan.startup.mode' = 'earliest-offset',
        'properties.group.id' = '{job.name}', 'properties.isolation.level' = 'read_committed'
    );
    CREATE TABLE results (
        {key} STRING, `window` STRING, window_start BIGINT, window_end BIGINT, {columns}
    ) WITH (
        {kafka}, 'topic' = '{job.sink}', 'key.format' = 'raw', 'key.fields' = '{key}',
        'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = '{job.name}',
        'properties.transaction.timeout.ms' = '600000'
    );
    INSERT INTO results {selects}"""


def _select(workload: Workload, window: Window) -> str:
    key = workload.stream.key_field
    values = ", ".join(COLUMNS[name][1] for name in workload.columns)
    head = f"SELECT {key}, '{window.name}'"
    if window.every is None:
        table, values = "events", values.replace("MAX(ms)", "MAX(ms) OVER w")
        if "count_10m" in workload.columns:  # a streaming SELECT may have only one OVER window
            table = f"""(SELECT *, COUNT(*) OVER w AS count_10m, SUM(amount) OVER w AS amount_10m
                FROM events {_over(key, 10 * MINUTE)})"""
        return f"{head}, ts - {window.size}, ts, {values} FROM {table} {_over(key, window.size)}"
    call = "TUMBLE(TABLE events, DESCRIPTOR(t)"
    if window.every < window.size:
        call = f"HOP(TABLE events, DESCRIPTOR(t), {_interval(window.every)}"
    end = (
        "CAST(TIMESTAMPDIFF(SECOND, TIMESTAMP '1970-01-01 00:00:00', window_end) AS BIGINT) * 1000"
    )
    return f"""{head}, {end} - {window.size}, {end}, {values}
        FROM TABLE({call}, {_interval(window.size)})) GROUP BY {key}, window_start, window_end"""


def _over(key: str, size: int) -> str:
    # RANGE includes both of its ends.
    preceding = f"RANGE BETWEEN {_interval(size - 1)} PRECEDING AND CURRENT ROW"
    return f"WINDOW w AS (PARTITION BY {key} ORDER BY t {preceding})"


def _interval(ms: int) -> str:
    minutes, seconds = divmod(ms // 1000, 60)
    return f"INTERVAL '{minutes // 60}:{minutes % 60}:{seconds}.{ms % 1000:03}' HOUR TO SECOND"
