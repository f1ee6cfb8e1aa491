# yaml-language-server: $schema=../pipeline.schema.json
# What the workers of docker-compose.yml run. After a change: docker compose restart worker
name: page-stats
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-127.0.0.1:9092}
source:
  topic: page-views
key: page  # the topic is keyed by user, so the workers regroup
time:
  field: ts
  grace: 2s
  idle: 30s
windows:
  1m: {size: 1m, every: 5s}
  15m: {size: 15m, every: 5s}
aggregates:
  views: {op: count}
  visitors: {op: distinct, field: user}
  p50_ms: {op: quantile, field: ms, q: 0.5}
  p99_ms: {op: quantile, field: ms, q: 0.99}
  errors: {op: count, where: status >= 500}
derive:
  error_rate: errors / views
sink:
  topic: page-stats
export:
  columns: [views, visitors, p50_ms, p99_ms, error_rate]
serve:
  token: ${QUERY_TOKEN:-only-for-trying}
