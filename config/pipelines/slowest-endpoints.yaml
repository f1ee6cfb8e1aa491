# yaml-language-server: $schema=../pipeline.schema.json
# Each service's ten slowest endpoints over the last five minutes, once a minute.
# Event: {"ts": 1767225600000, "service": "shop", "endpoint": "/pay", "ms": 41.5}
name: slowest-endpoints
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
source:
  topic: requests
key: [service, endpoint]
time:
  field: ts
  grace: 5s
  idle: 30s
windows:
  5m: {size: 5m, every: 1m}
aggregates:
  requests: {op: count}
  p99_ms: {op: quantile, field: ms, q: 0.99}
sink:
  topic: slowest-endpoints
  when: requests >= 20  # the p99 of a few requests says little
  top: {n: 10, by: p99_ms, per: service}
