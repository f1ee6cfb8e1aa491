# yaml-language-server: $schema=../pipeline.schema.json
# Latency, error rate and unique users of each endpoint, each service and the whole site.
# Event: {"ts": 1767225600000, "service": "shop", "endpoint": "/pay", "status": 200, "ms": 41.5,
#         "user": "u-17"}
name: endpoint-health
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
source:
  topic: requests
key: [service, endpoint]
rollup: [[service], []]
time:
  field: ts
  grace: 5s
  idle: 30s
windows:
  1m: {size: 1m, every: 10s}
  5m: {size: 5m, every: 10s}
  1h: {size: 1h, every: 1m}
aggregates:
  requests: {op: count}
  errors: {op: count, where: status >= 500}
  p50_ms: {op: quantile, field: ms, q: 0.5}
  p99_ms: {op: quantile, field: ms, q: 0.99}
  users: {op: distinct, field: user}
derive:
  error_rate: errors / requests
sink:
  topic: endpoint-health
  on_empty: row  # when traffic stops, one row says so
export:
  columns: [p50_ms, p99_ms, error_rate, users]
