# The benchmark adds the name, topics, key and time field.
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
  on_empty: row
export:
  columns: [p50_ms, p99_ms, error_rate, users]
