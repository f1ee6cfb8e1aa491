# The benchmark adds the name, topics, key and time field.
time: {late: clamp, max_ahead: 365000d}
windows:
  24h: {size: 24h, every: event}
aggregates:
  id: {op: last, field: id}
  count_10m: {op: count, over: 10m}
  amount_10m: {op: sum, field: amount, over: 10m}
  count_24h: {op: count}
  amount_24h: {op: sum, field: amount}
  merchants_24h: {op: distinct, field: merchant, exact: true}
