# yaml-language-server: $schema=../pipeline.schema.json
# One row for every transaction, at once, with what its card did in the 30 days before it.
# Event: {"ts": 1767225600000, "id": "t-901", "card": "c-42", "amount": 19.99, "merchant": "m-7"}
name: card-activity
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
source:
  topic: transactions
  partitioned_by_key: true  # remove this unless producers key by card
key: card
time:
  field: ts
windows:
  30d: {size: 30d, every: event, at_once: true, current: exclude, panes: 720}
aggregates:
  count_10m: {op: count, over: 10m}
  amount_10m: {op: sum, field: amount, over: 10m}
  count_24h: {op: count, over: 24h}
  amount_24h: {op: sum, field: amount, over: 24h}
  merchants_24h: {op: distinct, field: merchant, exact: true, over: 24h}
  count_30d: {op: count}
  mean_30d: {op: mean, field: amount}
derive:
  times_usual: amount / mean_30d
sink:
  topic: card-activity
  include: [id, amount]
