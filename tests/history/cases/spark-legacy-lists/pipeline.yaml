# Spark 4.3 wrote the file, with spark.sql.parquet.writeLegacyFormat. Its lists of structs with one
# field look like lists of plain values. Its session was in Paris, where the time was 11:15.
name: spark-legacy-lists
source: {topic: in}
key: k
time: {field: ts, zone: Asia/Tokyo}
windows:
  w: {size: 1h, every: event}
aggregates:
  n: {op: count}
sink: {topic: out, include: [z1, z2, z3, z4, z6, l1, l2, ll, la, m, s, d]}
