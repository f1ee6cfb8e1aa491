# Each alert has an entry in docs/runbook.md and cases in alerts.test.yml.
# TwostackWorkerDown expects the scrape job to be named twostack.
groups:
  - name: twostack
    rules:
      - alert: TwostackWorkerDown
        expr: up{job="twostack"} == 0 or absent(up{job="twostack"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ or $labels.instance "Every worker" }} is down.'
          runbook: docs/runbook.md#twostackworkerdown

      # Service discovery forgets a dead worker, so `up` alone can't tell that a pipeline has none.
      - alert: TwostackPipelineGone
        expr: |
          group by (pipeline) (last_over_time(twostack_pipeline_info[6h]))
          unless on (pipeline) twostack_pipeline_info
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is running {{ $labels.pipeline }}.
          runbook: docs/runbook.md#twostackpipelinegone

      - alert: TwostackNotReady
        expr: max by (pipeline, instance) (twostack_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready for {{ $labels.pipeline }}."
          runbook: docs/runbook.md#twostacknotready

      - alert: TwostackFileDiffers
        expr: max by (pipeline, instance) (twostack_file_differs) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} waits outside {{ $labels.pipeline }}, whose workers run another file."
          runbook: docs/runbook.md#twostackfilediffers

      - alert: TwostackLagGrowing
        expr: |
          sum by (pipeline) (twostack_consumer_lag_records) > 10000
          and deriv((sum by (pipeline) (twostack_consumer_lag_records))[10m:30s]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} is {{ $value | humanize }} records behind, and falling further."
          runbook: docs/runbook.md#twostacklaggrowing

      # Taken over all instances, so that a partition that changes hands is still compared.
      - alert: TwostackWatermarkStuck
        expr: |
          max by (pipeline, topic, partition) (twostack_watermark_timestamp_seconds)
          <= max by (pipeline, topic, partition) (twostack_watermark_timestamp_seconds offset 10m)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }}: the watermark of {{ $labels.topic }} partition {{ $labels.partition }} has stopped."
          runbook: docs/runbook.md#twostackwatermarkstuck

      # It names the cause, and needs no watermark, which an empty partition never gets.
      - alert: TwostackRowsHeld
        expr: max by (pipeline, topic, partition) (twostack_rows_held_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }}: rows wait for {{ $labels.topic }} partition {{ $labels.partition }}, which stands still."
          runbook: docs/runbook.md#twostackrowsheld

      - alert: TwostackDeadLetters
        expr: |
          sum by (pipeline, reason) (rate(twostack_dead_letters_total[5m]))
          / on (pipeline) group_left sum by (pipeline) (rate(twostack_records_total[5m]))
          > 0.001
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} rejects {{ $value | humanizePercentage }} of its records as {{ $labels.reason }}."
          runbook: docs/runbook.md#twostackdeadletters

      # One such event leaves a row short, so these three have no threshold.
      - alert: TwostackLateEvents
        expr: sum by (pipeline, window) (increase(twostack_late_events_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }}: events came too late for window {{ $labels.window }}."
          runbook: docs/runbook.md#twostacklateevents

      - alert: TwostackStragglers
        expr: sum by (pipeline, window) (increase(twostack_stragglers_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }}: written rows of window {{ $labels.window }} lack events that came after them."
          runbook: docs/runbook.md#twostackstragglers

      - alert: TwostackUnusableValues
        expr: sum by (pipeline, aggregate) (increase(twostack_unusable_values_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }}: {{ $labels.aggregate }} met values that it could not use."
          runbook: docs/runbook.md#twostackunusablevalues

      - alert: TwostackWindowIncomplete
        expr: max by (pipeline, window) (twostack_incomplete_until_timestamp_seconds)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} withholds rows or columns of window {{ $labels.window }} until {{ $value | humanizeTimestamp }}."
          runbook: docs/runbook.md#twostackwindowincomplete

      # A rebalance may cost a commit or two, which are retried.
      - alert: TwostackCommitsFailing
        expr: |
          sum by (pipeline, instance) (rate(twostack_commit_failures_total[5m]))
          > 0.1 * sum by (pipeline, instance) (rate(twostack_commit_duration_seconds_count[5m]))
        for: 6m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is failing to commit {{ $labels.pipeline }}."
          runbook: docs/runbook.md#twostackcommitsfailing

      - alert: TwostackMemoryHigh
        expr: |
          max by (instance) (process_resident_memory_bytes)
          / max by (instance) (twostack_memory_limit_bytes)
          > 0.92
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of the memory at which it stops."
          runbook: docs/runbook.md#twostackmemoryhigh
