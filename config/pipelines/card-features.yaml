# yaml-language-server: $schema=../pipeline.schema.json
# A card's features, for training on past payments and for scoring new ones.
# Event: {"ts": 1767225600000, "card": "c-42", "amount": 19.99, "merchant": "m-7"}
name: card-features
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
source:
  topic: transactions
key: card
time:
  field: ts
windows:
  30d: {size: 30d, every: event}
aggregates:
  count_1h: {op: count, over: 1h}
  merchants_24h: {op: distinct, field: merchant, exact: true, over: 24h}
  count_30d: {op: count}
  largest_30d: {op: max, field: amount}
sink:
  topic: card-features
serve: true  # off this machine, write {token: ...}
