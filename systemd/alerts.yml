# Prometheus rules for snowflaked, for any scrape interval up to a minute. docs/monitoring.md describes them.
# SnowflakedDown expects the scrape job to have a name that starts with snowflaked. Give each cluster a job of its own.
groups:
  - name: snowflaked
    interval: 15s # a pinned host has 90 s from a missed extension to its first refusal
    rules:
      - alert: SnowflakedDown
        expr: up{job=~"snowflaked.*"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. Run: systemctl status snowflaked"
          runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakeddown

      # The daemon times its own state, so one scrape is enough, and a start that a scrape happens to see does not page.
      - alert: SnowflakedRefusing
        expr: snowflaked_state{state="refusing"} == 1 and ignoring (state) snowflaked_state_duration_seconds >= 15
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} issues no IDs. Run: snowflaked status"
          runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedrefusing

      # A healthy daemon's reservation can be short too, but it is extended on time.
      - alert: SnowflakedReservationRunningOut
        expr: snowflaked_reservation_seconds < 300 and snowflaked_reservation_overdue_seconds >= 5
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} stops issuing in {{ $value | humanizeDuration }} unless it can reserve more time. Run: snowflaked status"
          runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedreservationrunningout

      # One alert for the fleet, as every daemon obeys the same freeze. After a loss of etcd's data, most freezes end by themselves in seconds.
      - alert: SnowflakedFrozen
        expr: max by (job) (snowflaked_frozen) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Counters and new blocks of sequences stay frozen. Run: snowflaked status"
          runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedfrozen

      # The window holds two scrapes a minute apart. One burst leaves it before the two minutes are over.
      - alert: SnowflakedCountersRefused
        expr: sum by (job) (increase(snowflaked_refusals_total{code=~"UNAVAILABLE|UNCERTAIN"}[130s])) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Counter or sequence commands keep being refused, as etcd is out of reach or full. Run: snowflaked doctor"
          runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedcountersrefused

      # One host that sees a quorum is enough: the others are only cut off from it.
      - alert: SnowflakedMembersNoQuorum
        expr: max by (job) (2 * snowflaked_members_healthy - snowflaked_members) <= 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The built-in cluster has no quorum, so counters are refused and IDs will be. Run: snowflaked members"
          runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedmembersnoquorum

      # A host that sees no healthy member knows nothing about them. The wait covers a reboot.
      - alert: SnowflakedMemberDown
        expr: min by (job) (snowflaked_members - (snowflaked_members_healthy > 0)) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Unhealthy members of the built-in cluster: {{ $value }}. Run: snowflaked members"
          runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedmemberdown

      # A standalone host has no such metric.
      - alert: SnowflakedNoBackup
        expr: max by (job) (snowflaked_backups) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "No host keeps a backup, so the fleet could not refill a lost etcd. Run: snowflaked doctor"
          runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakednobackup

      # An idle backup confirms once a minute. One that has never been complete has no age.
      - alert: SnowflakedBackupBehind
        expr: max by (job) (snowflaked_backups) > 0 unless min by (job) (snowflaked_backup_age_seconds) <= 180
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "No backup has caught up with etcd for minutes. Run: snowflaked doctor"
          runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedbackupbehind

      - alert: SnowflakedDegraded
        expr: snowflaked_state{state="degraded"} == 1 and ignoring (state) snowflaked_state_duration_seconds >= 60
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} still issues IDs, but is in trouble. Run: snowflaked status"
          runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakeddegraded

      # Catches spells too short for a scrape to see the state. The codes left out are the client's mistakes.
      - alert: SnowflakedRequestsRefused
        expr: increase(snowflaked_refusals_total{code!~"ERR|NOAUTH|WRONGPASS|NOPERM"}[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused requests with {{ $labels.code }}"
          runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedrequestsrefused

      - alert: SnowflakedClockOff
        expr: abs(snowflaked_clock_offset_seconds) >= 2
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The clock of {{ $labels.instance }} is {{ $value | humanizeDuration }} off the fleet's. Run: snowflaked slots"
          runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedclockoff

      - alert: SnowflakedClockSteppedBack
        expr: increase(snowflaked_clock_steps_total{direction="backward"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The clock of {{ $labels.instance }} stepped back. Set its time service to slew"
          runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedclocksteppedback

      # Hosts take turns to count, so the latest count of each pool decides. A host pinned to its slots has none to spare by design.
      - alert: SnowflakedFewFreeSlots
        expr: |
          min by (job, pool) (
            snowflaked_free_slots < snowflaked_pool_slots / 10
            and snowflaked_pool_slots > 1
            and snowflaked_pool_slots > ignoring (pool) group_left () snowflaked_slots
            and topk by (job, pool) (1, timestamp(snowflaked_free_slots_age_seconds) - snowflaked_free_slots_age_seconds)
          )
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "Only {{ $value }} slots of {{ $labels.pool }} are free. Run: snowflaked slots"
          runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedfewfreeslots

      - alert: SnowflakedRestarting
        expr: changes(process_start_time_seconds[15m]) > 3 and on (job, instance) snowflaked_build_info
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps restarting. Run: journalctl -u snowflaked"
          runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedrestarting

      - alert: SnowflakedSaturated
        expr: rate(snowflaked_full_ticks_total[5m]) > 50
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Requests on {{ $labels.instance }} wait for the next tick. Raise --slots"
          runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedsaturated

      # One alert for the fleet, as every daemon reports the same etcd.
      - alert: SnowflakedEtcdFilling
        expr: max by (job) (snowflaked_etcd_used_bytes / (snowflaked_etcd_quota_bytes > 0)) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "etcd is at {{ $value | humanizePercentage }} of its quota, and counter writes stop at 70%. Run: snowflaked doctor"
          runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedetcdfilling

      - alert: SnowflakedLayoutEnding
        expr: min by (job) (snowflaked_layout_end_timestamp_seconds > 0) - time() < 365 * 86400
        labels: { severity: warning }
        annotations:
          summary: "The layout's time runs out within a year. Plan the move to a new layout"
          runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedlayoutending
