# Prometheus rules for snowflaked. SnowflakedDown expects the scrape job to be named snowflaked.
groups:
  - name: snowflaked
    rules:
      - alert: SnowflakedDown
        expr: up{job="snowflaked"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. Run: systemctl status snowflaked"

      - alert: SnowflakedRefusing
        expr: snowflaked_state{state="refusing"} == 1
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} issues no IDs. Run: snowflaked status"

      # A healthy daemon's reservation can be short too: just after a start, or with a small --reserve.
      - alert: SnowflakedReservationRunningOut
        expr: snowflaked_reservation_seconds < 300 and ignoring (state) snowflaked_state{state="degraded"} == 1 and delta(snowflaked_reservation_seconds[1m]) < -45
        for: 15s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} stops issuing in {{ $value | humanizeDuration }} unless it reaches etcd"

      - alert: SnowflakedDegraded
        expr: snowflaked_state{state="degraded"} == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} still issues IDs, but is in trouble. Run: snowflaked status"

      # Catches spells too short for a scrape to see the state. ERR is the client's mistake.
      - alert: SnowflakedRequestsRefused
        expr: increase(snowflaked_refusals_total{code!="ERR"}[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused requests with {{ $labels.code }}. See the runbook"

      - alert: SnowflakedClockSteppedBack
        expr: increase(snowflaked_clock_steps_total{direction="backward"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The clock of {{ $labels.instance }} stepped back. Set its time service to slew"

      - alert: SnowflakedRestarting
        expr: changes(process_start_time_seconds[15m]) > 3 and on (job, instance) snowflaked_build_info
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps restarting. Run: journalctl -u snowflaked"

      - alert: SnowflakedSaturated
        expr: rate(snowflaked_full_ticks_total[5m]) > 50
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Requests on {{ $labels.instance }} wait for the next tick. Raise --slots"

      # One alert for the fleet, as every daemon reports the same etcd.
      - alert: SnowflakedEtcdFilling
        expr: max by (job) (snowflaked_etcd_used_bytes / (snowflaked_etcd_quota_bytes > 0)) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "etcd is at {{ $value | humanizePercentage }} of its quota, and counter writes stop at 70%. Check that it auto-compacts"

      - alert: SnowflakedLayoutEnding
        expr: min by (job) (snowflaked_layout_end_timestamp_seconds > 0) - time() < 365 * 86400
        labels: { severity: warning }
        annotations:
          summary: "The layout's time runs out within a year. Plan the move to a new layout"
