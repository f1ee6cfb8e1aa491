# yaml-language-server: $schema=../pipeline.schema.json
# The deepest fall from a peak in each symbol's last hour, by the aggregate in drawdown.py.
# Event: {"ts": 1767225600000, "symbol": "ACME", "price": 101.25}
name: max-drawdown
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
source:
  topic: trades
key: symbol
time:
  field: ts
windows:
  1h: {size: 1h, every: 1m}
aggregates:
  drawdown: {op: "drawdown:MaxDrawdown", field: price}
  price: {op: last, field: price}
sink:
  topic: max-drawdown
