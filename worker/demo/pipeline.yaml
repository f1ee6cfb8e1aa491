name: demo
source:
  topic: page-views
  partitioned_by_key: true
key: page
time:
  field: ts
  grace: 200ms
  patience: 1s  # the traffic starts with a backlog, whose rows would otherwise wait 10 s
windows:
  10s: {size: 10s, every: 1s}
  1m: {size: 1m, every: 1s}
aggregates:
  views: {op: count}
  visitors: {op: distinct, field: user}
  p50_ms: {op: quantile, field: ms, q: 0.5}
  p99_ms: {op: quantile, field: ms, q: 0.99}
  errors: {op: count, where: status >= 500}
sink:
  topic: page-stats
export:
  columns: [views, visitors, p50_ms, p99_ms, errors]
