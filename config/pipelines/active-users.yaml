# yaml-language-server: $schema=../pipeline.schema.json
# Each app's users for the day, and for the month so far, by the clock in New York. Phones upload
# late, so a row is written again if its events come within two days of its end.
# Event: {"ts": "2026-03-08T09:30:00-04:00", "app": "ios", "user": "u-17"}
name: active-users
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
source:
  topic: app-events
key: app
rollup: [[]]  # and over all apps, counting each user once
time:
  field: ts
  grace: 5m
  revise: 2d
windows:
  day: {size: 1d, zone: America/New_York}
  month: {size: 1mo, every: 1d, cumulative: true, zone: America/New_York}
aggregates:
  users: {op: distinct, field: user, precision: 14}
sink:
  topic: active-users
  key: [app, window, window_end]  # so a compacted topic keeps each row's last version
