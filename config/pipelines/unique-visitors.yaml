# yaml-language-server: $schema=../pipeline.schema.json
# Views and unique visitors of each page, over the last five minutes and so far today (UTC).
# Event: {"ts": 1767225600000, "page": "/cart", "user": "u-17"}
name: unique-visitors
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
source:
  topic: page-views
key: page
time:
  field: ts
windows:
  5m: {size: 5m, every: 10s}
  today: {size: 1d, every: 1m, cumulative: true}
aggregates:
  views: {op: count}
  visitors: {op: distinct, field: user}
sink:
  topic: unique-visitors
  emit: changes  # a page that nobody visits writes nothing new
