# yaml-language-server: $schema=../pipeline.schema.json
# A candle and the volume-weighted average price for each market and minute.
# Event: {"s": "BTCUSDT", "t": 501, "p": "64100.50", "q": "0.25", "T": 1772618400120, "m": true}
name: vwap
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
source:
  topic: trades
  dedupe: {by: t, within: 10m}  # a feed that reconnects sends its last trades again
fields:
  market: upper(s)
  price: number(p)
  notional: price * q
key: market
time:
  field: T
windows:
  1m: {size: 1m}
aggregates:
  open: {op: first, field: price}
  high: {op: max, field: price}
  low: {op: min, field: price}
  close: {op: last, field: price}
  volume: {op: sum, field: q}
  turnover: {op: sum, field: notional}
derive:
  vwap: turnover / volume
sink:
  topic: vwap
