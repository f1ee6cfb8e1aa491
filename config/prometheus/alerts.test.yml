# promtool test rules config/prometheus/alerts.test.yml
# Each case has series that must fire beside similar ones that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a worker that stays down, but not one that restarts
    interval: 1m
    input_series:
      - {series: 'up{job="twostack", instance="a"}', values: 1 1 0 0 0 0}
      - {series: 'up{job="twostack", instance="b"}', values: 1 1 1 1 0 1}
      - {series: 'up{job="other", instance="c"}', values: 0x5}
    alert_rule_test:
      - alertname: TwostackWorkerDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: twostack, instance: a}
            exp_annotations:
              summary: a is down.
              runbook: docs/runbook.md#twostackworkerdown

  - name: no worker is discovered
    interval: 1m
    input_series:
      - {series: 'up{job="twostack", instance="a"}', values: 1 stale}
    alert_rule_test:
      - alertname: TwostackWorkerDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: twostack}
            exp_annotations:
              summary: Every worker is down.
              runbook: docs/runbook.md#twostackworkerdown

  - name: a pipeline that lost its last worker, but not one whose worker was replaced
    interval: 1m
    input_series:
      - {series: 'twostack_pipeline_info{pipeline="cards", instance="a"}', values: 1 1 stale}
      - {series: 'twostack_pipeline_info{pipeline="pages", instance="b"}', values: 1 1 stale}
      - {series: 'twostack_pipeline_info{pipeline="pages", instance="c"}', values: _ _ _ 1x5}
    alert_rule_test:
      - alertname: TwostackPipelineGone
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, pipeline: cards}
            exp_annotations:
              summary: No worker is running cards.
              runbook: docs/runbook.md#twostackpipelinegone

  - name: a worker that never gets ready, but not one that restores for five minutes
    interval: 1m
    input_series:
      - {series: 'twostack_ready{pipeline="pages", instance="a"}', values: 0x12}
      - {series: 'twostack_ready{pipeline="pages", instance="b"}', values: 1x5 0x6}
    alert_rule_test:
      - alertname: TwostackNotReady
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: pages, instance: a}
            exp_annotations:
              summary: a is not ready for pages.
              runbook: docs/runbook.md#twostacknotready

  - name: a worker that goes on waiting with another file, but not a rollout of five minutes
    interval: 1m
    input_series:
      - {series: 'twostack_file_differs{pipeline="pages", instance="a"}', values: 1x12}
      - {series: 'twostack_file_differs{pipeline="pages", instance="b"}', values: 0x5 1x6}
      - {series: 'twostack_file_differs{pipeline="pages", instance="c"}', values: 0x12}
    alert_rule_test:
      - alertname: TwostackFileDiffers
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: pages, instance: a}
            exp_annotations:
              summary: a waits outside pages, whose workers run another file.
              runbook: docs/runbook.md#twostackfilediffers

  - name: lag that grows, but not a backlog that shrinks or a small lag
    interval: 1m
    input_series:
      - {series: 'twostack_consumer_lag_records{pipeline="pages", partition="0"}', values: 0+4000x20}
      - {series: 'twostack_consumer_lag_records{pipeline="pages", partition="1"}', values: 0+1000x20}
      - {series: 'twostack_consumer_lag_records{pipeline="backfill", partition="0"}', values: 9000000-100000x20}
      - {series: 'twostack_consumer_lag_records{pipeline="small", partition="0"}', values: 0+10x20}
    alert_rule_test:
      - alertname: TwostackLagGrowing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: pages}
            exp_annotations:
              summary: pages is 100k records behind, and falling further.
              runbook: docs/runbook.md#twostacklaggrowing

  - name: a watermark that stands still through a rebalance, but not an old one that moves
    interval: 1m
    input_series:
      - series: 'twostack_watermark_timestamp_seconds{pipeline="pages", topic="views", partition="0", instance="a"}'
        values: 1000x7 stale
      - series: 'twostack_watermark_timestamp_seconds{pipeline="pages", topic="views", partition="0", instance="b"}'
        values: _x8 1000x8
      - series: 'twostack_watermark_timestamp_seconds{pipeline="pages", topic="views", partition="1", instance="a"}'
        values: 1+5x16
    alert_rule_test:
      - alertname: TwostackWatermarkStuck
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: pages, topic: views, partition: "0"}
            exp_annotations:
              summary: "pages: the watermark of views partition 0 has stopped."
              runbook: docs/runbook.md#twostackwatermarkstuck

  - name: rows that wait for one partition, seen by two workers, but not a wait that ends
    interval: 1m
    input_series:
      - {series: 'twostack_rows_held_seconds{pipeline="pages", topic="views", partition="2", instance="a"}', values: 60+60x6}
      - {series: 'twostack_rows_held_seconds{pipeline="pages", topic="views", partition="2", instance="b"}', values: _x3 60+60x3}
      - {series: 'twostack_rows_held_seconds{pipeline="pages", topic="views", partition="1", instance="a"}', values: 60+60x3 stale}
    alert_rule_test:
      - alertname: TwostackRowsHeld
        eval_time: 4m
        exp_alerts: []
      - alertname: TwostackRowsHeld
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: pages, topic: views, partition: "2"}
            exp_annotations:
              summary: "pages: rows wait for views partition 2, which stands still."
              runbook: docs/runbook.md#twostackrowsheld

  - name: many dead letters, but not a stray one or a silent topic
    interval: 1m
    input_series:
      - {series: 'twostack_records_total{pipeline="pages"}', values: 0+10000x15}
      - {series: 'twostack_dead_letters_total{pipeline="pages", reason="late"}', values: 0+500x15}
      - {series: 'twostack_dead_letters_total{pipeline="pages", reason="no_key"}', values: 0+1x15}
      - {series: 'twostack_records_total{pipeline="silent"}', values: 7x15}
      - {series: 'twostack_dead_letters_total{pipeline="silent", reason="late"}', values: 7x15}
    alert_rule_test:
      - alertname: TwostackDeadLetters
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: pages, reason: late}
            exp_annotations:
              summary: pages rejects 5% of its records as late.
              runbook: docs/runbook.md#twostackdeadletters

  - name: a single late event, but not old ones or a restart
    interval: 1m
    input_series:
      - {series: 'twostack_late_events_total{pipeline="pages", window="1m", instance="a"}', values: 0x4 1x30}
      - {series: 'twostack_late_events_total{pipeline="pages", window="1h", instance="a"}', values: 7x35}
      - {series: 'twostack_late_events_total{pipeline="pages", window="1h", instance="b"}', values: 7x4 0x30}
    alert_rule_test:
      - alertname: TwostackLateEvents
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: pages, window: 1m}
            exp_annotations:
              summary: "pages: events came too late for window 1m."
              runbook: docs/runbook.md#twostacklateevents
      - alertname: TwostackLateEvents
        eval_time: 25m
        exp_alerts: []

  - name: a single straggler, but not old ones or a restart
    interval: 1m
    input_series:
      - {series: 'twostack_stragglers_total{pipeline="pages", window="5m", instance="a"}', values: 0x4 1x30}
      - {series: 'twostack_stragglers_total{pipeline="pages", window="1h", instance="a"}', values: 7x35}
      - {series: 'twostack_stragglers_total{pipeline="pages", window="1h", instance="b"}', values: 7x4 0x30}
    alert_rule_test:
      - alertname: TwostackStragglers
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: pages, window: 5m}
            exp_annotations:
              summary: "pages: written rows of window 5m lack events that came after them."
              runbook: docs/runbook.md#twostackstragglers
      - alertname: TwostackStragglers
        eval_time: 25m
        exp_alerts: []

  - name: a single unusable value, but not old ones or a restart
    interval: 1m
    input_series:
      - {series: 'twostack_unusable_values_total{pipeline="pages", aggregate="used_wh", instance="a"}', values: 0x4 1x30}
      - {series: 'twostack_unusable_values_total{pipeline="pages", aggregate="views", instance="a"}', values: 7x35}
      - {series: 'twostack_unusable_values_total{pipeline="pages", aggregate="views", instance="b"}', values: 7x4 0x30}
    alert_rule_test:
      - alertname: TwostackUnusableValues
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: pages, aggregate: used_wh}
            exp_annotations:
              summary: "pages: used_wh met values that it could not use."
              runbook: docs/runbook.md#twostackunusablevalues
      - alertname: TwostackUnusableValues
        eval_time: 25m
        exp_alerts: []

  - name: a window that is incomplete, until the latest time that any worker gives
    interval: 1m
    input_series:
      - {series: 'twostack_incomplete_until_timestamp_seconds{pipeline="cards", window="30d", instance="a"}', values: 1767225000x5}
      - {series: 'twostack_incomplete_until_timestamp_seconds{pipeline="cards", window="30d", instance="b"}', values: 1767225600x5}
    alert_rule_test:
      - alertname: TwostackWindowIncomplete
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: cards, window: 30d}
            exp_annotations:
              summary: cards withholds rows or columns of window 30d until 2026-01-01 00:00:00 +0000 UTC.
              runbook: docs/runbook.md#twostackwindowincomplete
      - alertname: TwostackWindowIncomplete
        eval_time: 15m
        exp_alerts: []

  - name: commits that keep failing, but not one failure on a quiet pipeline
    interval: 1m
    input_series:
      - {series: 'twostack_commit_failures_total{pipeline="pages", instance="a"}', values: 0+2x15}
      - {series: 'twostack_commit_duration_seconds_count{pipeline="pages", instance="a"}', values: 900x15}
      - {series: 'twostack_commit_failures_total{pipeline="pages", instance="b"}', values: 0x5 1x10}
      - {series: 'twostack_commit_duration_seconds_count{pipeline="pages", instance="b"}', values: 900x15}
      - {series: 'twostack_commit_failures_total{pipeline="pages", instance="c"}', values: 0+1x15}
      - {series: 'twostack_commit_duration_seconds_count{pipeline="pages", instance="c"}', values: 0+600x15}
    alert_rule_test:
      - alertname: TwostackCommitsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, pipeline: pages, instance: a}
            exp_annotations:
              summary: a is failing to commit pages.
              runbook: docs/runbook.md#twostackcommitsfailing

  - name: a worker near its limit, once for all its pipelines
    interval: 1m
    input_series:
      - {series: 'process_resident_memory_bytes{instance="a"}', values: 930x8}
      - {series: 'twostack_memory_limit_bytes{instance="a", pipeline="pages"}', values: 1000x8}
      - {series: 'twostack_memory_limit_bytes{instance="a", pipeline="cards"}', values: 1000x8}
      - {series: 'process_resident_memory_bytes{instance="b"}', values: 1750x8}
      - {series: 'twostack_memory_limit_bytes{instance="b", pipeline="pages"}', values: 2000x8}
    alert_rule_test:
      - alertname: TwostackMemoryHigh
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a uses 93% of the memory at which it stops.
              runbook: docs/runbook.md#twostackmemoryhigh
