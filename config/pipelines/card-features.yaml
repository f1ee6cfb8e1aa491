# yaml-language-server: $schema=../pipeline.schema.json
# One row for every payment, at once, with what its card and its merchant did before it, and a score.
# The same file makes training tables from past payments, and answers for a payment in hand.
# Event: {"ts": 1767225600000, "id": "t-901", "card": "c-42", "amount": 19.99, "merchant": "m-7"}
name: card-features
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
source:
  topic: transactions
key: card
time:
  field: ts
windows:
  30d: {size: 30d, every: event, at_once: true, current: exclude}
aggregates:
  count_10m: {op: count, over: 10m}
  amount_24h: {op: sum, field: amount, over: 24h}
  merchants_24h: {op: distinct, field: merchant, exact: true, over: 24h}
  count_30d: {op: count}
  mean_30d: {op: mean, field: amount}
  merchant_1h: {op: count, over: 1h, key: merchant}
derive:
  times_usual: amount / mean_30d
enrich: {function: "card_model:score", columns: [risk]}
sink:
  topic: card-features
  include: [id, amount]
serve: true  # off this machine, write {token: ...}
