# yaml-language-server: $schema=../pipeline.schema.json
# One row for every transaction, at once, with its card's last ten minutes and last day.
# Event: {"ts": 1767225600000, "id": "t-901", "card": "c-42", "amount": 19.99, "merchant": "m-7"}
name: card-activity
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
source:
  topic: transactions
  partitioned_by_key: true  # producers must key by card; regrouped rows would have to wait
key: card
time:
  field: ts
  grace: 0s           # no row waits for a later transaction
  late: clamp         # a straggler is counted as of now, not rejected
  max_ahead: 365000d  # nor is a terminal whose clock runs ahead: clamp pulls its time back
windows:
  24h: {size: 24h, every: event}
aggregates:
  id: {op: last, field: id}
  count_10m: {op: count, over: 10m}
  amount_10m: {op: sum, field: amount, over: 10m}
  count_24h: {op: count}
  amount_24h: {op: sum, field: amount}
  merchants_24h: {op: distinct, field: merchant, exact: true}
sink:
  topic: card-activity
