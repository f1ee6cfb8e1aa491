# yaml-language-server: $schema=../pipeline.schema.json
# One row when an endpoint's error rate is high over both the last hour and the last five minutes,
# and one when that ends. The hour ignores a blip, and the five minutes soon notice a recovery.
# Event: {"ts": 1767225600000, "endpoint": "/pay", "status": 503}
name: endpoint-alerts
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
source:
  topic: requests
key: endpoint
time:
  field: ts
  grace: 5s
  idle: 30s
windows:
  1h: {size: 1h, every: 10s}
aggregates:
  requests_1h: {op: count}
  errors_1h: {op: count, where: status >= 500}
  requests_5m: {op: count, over: 5m}
  errors_5m: {op: count, where: status >= 500, over: 5m}
derive:
  error_rate_1h: errors_1h / requests_1h
  error_rate_5m: errors_5m / requests_5m
sink:
  topic: endpoint-alerts
  when: error_rate_1h > 0.02 and error_rate_5m > 0.02 and requests_5m >= 20
  emit: transitions
  for: 30s
