# promtool test rules systemd/alerts_test.yml
# Each story is scraped every 15 s and then every 60 s, and must give the same alerts.
# It has a "bad" host or job that must alert, and most have a "good" one that must not.
rule_files: [alerts.yml]
evaluation_interval: 15s

tests:
  - name: "down, but not for one scrape or another job"
    interval: 15s
    input_series:
      - { series: 'up{job="snowflaked",instance="bad"}', values: 1x3 0x8 }
      - { series: 'up{job="snowflaked",instance="good"}', values: 1x7 0x3 1 }
      - { series: 'up{job="node",instance="good"}', values: 0x12 }
    alert_rule_test: &Down
      - alertname: SnowflakedDown
        eval_time: 2m45s
        exp_alerts:
          - exp_labels: { severity: critical, job: snowflaked, instance: bad }
            exp_annotations:
              summary: "bad cannot be scraped. Run: systemctl status snowflaked"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakeddown
  - name: the same, scraped each minute
    interval: 60s
    input_series:
      - { series: 'up{job="snowflaked",instance="bad"}', values: 1 0x2 }
      - { series: 'up{job="snowflaked",instance="good"}', values: 1 1 0 1 }
      - { series: 'up{job="node",instance="good"}', values: 0x3 }
    alert_rule_test: *Down

  - name: "refusing from 0:30 on, but not a start that one scrape sees"
    interval: 15s
    input_series:
      - { series: 'snowflaked_state{instance="bad",state="refusing"}', values: 0 0 1x6 }
      - { series: 'snowflaked_state_duration_seconds{instance="bad"}', values: 900 915 0+15x6 }
      - { series: 'snowflaked_state{instance="good",state="refusing"}', values: 0x3 1 0x3 }
      - { series: 'snowflaked_state_duration_seconds{instance="good"}', values: 900+15x3 1+15x4 }
    alert_rule_test: &Refusing
      - { alertname: SnowflakedRefusing, eval_time: 30s, exp_alerts: [] }
      - alertname: SnowflakedRefusing
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad, state: refusing }
            exp_annotations:
              summary: "bad issues no IDs. Run: snowflaked status"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedrefusing
  - name: the same, scraped each minute
    interval: 60s
    input_series:
      - { series: 'snowflaked_state{instance="bad",state="refusing"}', values: 0 1 1 }
      - { series: 'snowflaked_state_duration_seconds{instance="bad"}', values: 900 30 90 }
      - { series: 'snowflaked_state{instance="good",state="refusing"}', values: 0 1 0 }
      - { series: 'snowflaked_state_duration_seconds{instance="good"}', values: 900 1 61 }
    alert_rule_test: *Refusing

  - name: "a default host pages with minutes to spare, and one that extends a short reservation does not"
    interval: 15s
    input_series:
      - { series: 'snowflaked_reservation_seconds{instance="bad"}', values: 600-15x24 }
      - { series: 'snowflaked_reservation_overdue_seconds{instance="bad"}', values: 0x10 15+15x13 }
      - { series: 'snowflaked_reservation_seconds{instance="good"}', values: 110x24 }
      - { series: 'snowflaked_reservation_overdue_seconds{instance="good"}', values: 0x24 }
    alert_rule_test: &ReservationRunningOut
      - { alertname: SnowflakedReservationRunningOut, eval_time: 4m, exp_alerts: [] }
      - alertname: SnowflakedReservationRunningOut
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad }
            exp_annotations:
              summary: "bad stops issuing in 4m 0s unless it can reserve more time. Run: snowflaked status"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedreservationrunningout
  - name: the same, scraped each minute
    interval: 60s
    input_series:
      - { series: 'snowflaked_reservation_seconds{instance="bad"}', values: 600-60x6 }
      - { series: 'snowflaked_reservation_overdue_seconds{instance="bad"}', values: 0x2 30+60x3 }
      - { series: 'snowflaked_reservation_seconds{instance="good"}', values: 110x6 }
      - { series: 'snowflaked_reservation_overdue_seconds{instance="good"}', values: 0x6 }
    alert_rule_test: *ReservationRunningOut

  - name: "a pinned host pages before it refuses at 1:26, though a scrape has just missed the outage"
    interval: 15s
    input_series:
      - { series: 'snowflaked_reservation_seconds{instance="bad"}', values: 86-15x4 }
      - { series: 'snowflaked_reservation_overdue_seconds{instance="bad"}', values: 4+15x4 }
    alert_rule_test: &ReservationRunningOutPinned
      - { alertname: SnowflakedReservationRunningOut, eval_time: 0m, exp_alerts: [] }
      - alertname: SnowflakedReservationRunningOut
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad }
            exp_annotations:
              summary: "bad stops issuing in 26s unless it can reserve more time. Run: snowflaked status"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedreservationrunningout
  - name: the same, scraped each minute
    interval: 60s
    input_series:
      - { series: 'snowflaked_reservation_seconds{instance="bad"}', values: 86 26 }
      - { series: 'snowflaked_reservation_overdue_seconds{instance="bad"}', values: 4 64 }
    alert_rule_test: *ReservationRunningOutPinned

  - name: "frozen, once for a fleet, but not a freeze that ends by itself"
    interval: 15s
    input_series:
      - { series: 'snowflaked_frozen{job="bad",instance="a"}', values: 0x3 1x4 }
      - { series: 'snowflaked_frozen{job="bad",instance="b"}', values: 0x3 1x4 }
      - { series: 'snowflaked_frozen{job="good",instance="a"}', values: 0x3 1 0x3 }
    alert_rule_test: &Frozen
      - { alertname: SnowflakedFrozen, eval_time: 1m, exp_alerts: [] }
      - alertname: SnowflakedFrozen
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job: bad }
            exp_annotations:
              summary: "Counters and new blocks of sequences stay frozen. Run: snowflaked status"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedfrozen
  - name: the same, scraped each minute
    interval: 60s
    input_series:
      - { series: 'snowflaked_frozen{job="bad",instance="a"}', values: 0 1 1 }
      - { series: 'snowflaked_frozen{job="bad",instance="b"}', values: 0 1 1 }
      - { series: 'snowflaked_frozen{job="good",instance="a"}', values: 0 1 0 }
    alert_rule_test: *Frozen

  - name: "no quorum, but not an election, one member down or one host cut off"
    interval: 15s
    input_series:
      - { series: 'snowflaked_members{job="bad",instance="a"}', values: 3x28 }
      - { series: 'snowflaked_members_healthy{job="bad",instance="a"}', values: 3x3 0x4 }
      - { series: 'snowflaked_members{job="good",instance="a"}', values: 3x28 }
      - { series: 'snowflaked_members_healthy{job="good",instance="a"}', values: 3x3 0 2x3 }
      - { series: 'snowflaked_members{job="good",instance="b"}', values: 3x28 }
      - { series: 'snowflaked_members_healthy{job="good",instance="b"}', values: 0x28 }
    alert_rule_test: &MembersNoQuorum
      - { alertname: SnowflakedMembersNoQuorum, eval_time: 1m, exp_alerts: [] }
      - alertname: SnowflakedMembersNoQuorum
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job: bad }
            exp_annotations:
              summary: "The built-in cluster has no quorum, so counters are refused and IDs will be. Run: snowflaked members"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedmembersnoquorum
  - name: the same, scraped each minute
    interval: 60s
    input_series:
      - { series: 'snowflaked_members{job="bad",instance="a"}', values: 3x7 }
      - { series: 'snowflaked_members_healthy{job="bad",instance="a"}', values: 3 0 0 }
      - { series: 'snowflaked_members{job="good",instance="a"}', values: 3x7 }
      - { series: 'snowflaked_members_healthy{job="good",instance="a"}', values: 3 0 2 }
      - { series: 'snowflaked_members{job="good",instance="b"}', values: 3x7 }
      - { series: 'snowflaked_members_healthy{job="good",instance="b"}', values: 0x7 }
    alert_rule_test: *MembersNoQuorum

  - name: "a member that stays down, though a new host knows of none, but not a reboot or a host cut off"
    interval: 15s
    input_series:
      - { series: 'snowflaked_members{job="bad",instance="a"}', values: 3x28 }
      - { series: 'snowflaked_members_healthy{job="bad",instance="a"}', values: 2x28 }
      - { series: 'snowflaked_members{job="bad",instance="b"}', values: 0x28 }
      - { series: 'snowflaked_members_healthy{job="bad",instance="b"}', values: 0x28 }
      - { series: 'snowflaked_members{job="good",instance="a"}', values: 3x28 }
      - { series: 'snowflaked_members_healthy{job="good",instance="a"}', values: 2x15 3x12 }
      - { series: 'snowflaked_members{job="good",instance="b"}', values: 3x28 }
      - { series: 'snowflaked_members_healthy{job="good",instance="b"}', values: 0x28 }
    alert_rule_test: &MemberDown
      - { alertname: SnowflakedMemberDown, eval_time: 3m, exp_alerts: [] }
      - alertname: SnowflakedMemberDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: bad }
            exp_annotations:
              summary: "Unhealthy members of the built-in cluster: 1. Run: snowflaked members"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedmemberdown
  - name: the same, scraped each minute
    interval: 60s
    input_series:
      - { series: 'snowflaked_members{job="bad",instance="a"}', values: 3x7 }
      - { series: 'snowflaked_members_healthy{job="bad",instance="a"}', values: 2x7 }
      - { series: 'snowflaked_members{job="bad",instance="b"}', values: 0x7 }
      - { series: 'snowflaked_members_healthy{job="bad",instance="b"}', values: 0x7 }
      - { series: 'snowflaked_members{job="good",instance="a"}', values: 3x7 }
      - { series: 'snowflaked_members_healthy{job="good",instance="a"}', values: 2x3 3x3 }
      - { series: 'snowflaked_members{job="good",instance="b"}', values: 3x7 }
      - { series: 'snowflaked_members_healthy{job="good",instance="b"}', values: 0x7 }
    alert_rule_test: *MemberDown

  - name: "no backup, but not a host that has yet to hear of one"
    interval: 15s
    input_series:
      - { series: 'snowflaked_backups{job="bad",instance="a"}', values: 0x28 }
      - { series: 'snowflaked_backups{job="good",instance="a"}', values: 2x28 }
      - { series: 'snowflaked_backups{job="good",instance="b"}', values: 0x28 }
    alert_rule_test: &NoBackup
      - { alertname: SnowflakedNoBackup, eval_time: 3m, exp_alerts: [] }
      - alertname: SnowflakedNoBackup
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: bad }
            exp_annotations:
              summary: "No host keeps a backup, so the fleet could not refill a lost etcd. Run: snowflaked doctor"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakednobackup
  - name: the same, scraped each minute
    interval: 60s
    input_series:
      - { series: 'snowflaked_backups{job="bad",instance="a"}', values: 0x7 }
      - { series: 'snowflaked_backups{job="good",instance="a"}', values: 2x7 }
      - { series: 'snowflaked_backups{job="good",instance="b"}', values: 0x7 }
    alert_rule_test: *NoBackup

  - name: "a backup that falls behind or is never complete, but not an idle one, old news or none at all"
    interval: 15s
    input_series:
      - { series: 'snowflaked_backups{job="bad",instance="a"}', values: 1x28 }
      - { series: 'snowflaked_backup_age_seconds{job="bad",instance="a"}', values: 200+15x28 }
      - { series: 'snowflaked_backups{job="incomplete",instance="a"}', values: 1x28 }
      - { series: 'snowflaked_backups{job="good",instance="a"}', values: 1x28 }
      - { series: 'snowflaked_backup_age_seconds{job="good",instance="a"}', values: 60x28 }
      - { series: 'snowflaked_backup_age_seconds{job="good",instance="b"}', values: 900x28 }
      - { series: 'snowflaked_backups{job="none",instance="a"}', values: 0x28 }
    alert_rule_test: &BackupBehind
      - { alertname: SnowflakedBackupBehind, eval_time: 3m, exp_alerts: [] }
      - alertname: SnowflakedBackupBehind
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: bad }
            exp_annotations:
              summary: "No backup has caught up with etcd for minutes. Run: snowflaked doctor"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedbackupbehind
          - exp_labels: { severity: warning, job: incomplete }
            exp_annotations:
              summary: "No backup has caught up with etcd for minutes. Run: snowflaked doctor"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedbackupbehind
  - name: the same, scraped each minute
    interval: 60s
    input_series:
      - { series: 'snowflaked_backups{job="bad",instance="a"}', values: 1x7 }
      - { series: 'snowflaked_backup_age_seconds{job="bad",instance="a"}', values: 200+60x7 }
      - { series: 'snowflaked_backups{job="incomplete",instance="a"}', values: 1x7 }
      - { series: 'snowflaked_backups{job="good",instance="a"}', values: 1x7 }
      - { series: 'snowflaked_backup_age_seconds{job="good",instance="a"}', values: 60x7 }
      - { series: 'snowflaked_backup_age_seconds{job="good",instance="b"}', values: 900x7 }
      - { series: 'snowflaked_backups{job="none",instance="a"}', values: 0x7 }
    alert_rule_test: *BackupBehind

  - name: "counters that keep being refused, but not one burst"
    interval: 15s
    input_series:
      - { series: 'snowflaked_refusals_total{job="bad",code="UNAVAILABLE"}', values: 0+15x20 }
      - { series: 'snowflaked_refusals_total{job="good",code="UNCERTAIN"}', values: 0x3 50x16 }
      - { series: 'snowflaked_refusals_total{job="good",code="ERR"}', values: 0+15x20 }
    alert_rule_test: &CountersRefused
      - alertname: SnowflakedCountersRefused
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: bad }
            exp_annotations:
              summary: "Counter or sequence commands keep being refused, as etcd is out of reach or full. Run: snowflaked doctor"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedcountersrefused
  - name: the same, scraped each minute
    interval: 60s
    input_series:
      - { series: 'snowflaked_refusals_total{job="bad",code="UNAVAILABLE"}', values: 0+60x5 }
      - { series: 'snowflaked_refusals_total{job="good",code="UNCERTAIN"}', values: 0 50x4 }
      - { series: 'snowflaked_refusals_total{job="good",code="ERR"}', values: 0+60x5 }
    alert_rule_test: *CountersRefused

  - name: "degraded for a minute, but not for an election"
    interval: 15s
    input_series:
      - { series: 'snowflaked_state{instance="bad",state="degraded"}', values: 1x8 }
      - { series: 'snowflaked_state_duration_seconds{instance="bad"}', values: 0+15x8 }
      - { series: 'snowflaked_state{instance="good",state="degraded"}', values: 0x3 1 0x3 }
      - { series: 'snowflaked_state_duration_seconds{instance="good"}', values: 900+15x3 1+15x4 }
    alert_rule_test: &Degraded
      - { alertname: SnowflakedDegraded, eval_time: 45s, exp_alerts: [] }
      - alertname: SnowflakedDegraded
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad, state: degraded }
            exp_annotations:
              summary: "bad still issues IDs, but is in trouble. Run: snowflaked status"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakeddegraded
  - name: the same, scraped each minute
    interval: 60s
    input_series:
      - { series: 'snowflaked_state{instance="bad",state="degraded"}', values: 1x2 }
      - { series: 'snowflaked_state_duration_seconds{instance="bad"}', values: 0+60x2 }
      - { series: 'snowflaked_state{instance="good",state="degraded"}', values: 0 1 0 }
      - { series: 'snowflaked_state_duration_seconds{instance="good"}', values: 900 1 61 }
    alert_rule_test: *Degraded

  - name: "refusals, but not a client's mistakes"
    interval: 15s
    input_series:
      - { series: 'snowflaked_refusals_total{instance="bad",code="CLOCKBEHIND"}', values: 0x7 3x32 }
      - { series: 'snowflaked_refusals_total{instance="good",code="ERR"}', values: 0+15x40 }
      - { series: 'snowflaked_refusals_total{instance="good",code="NOPERM"}', values: 0+15x40 }
    alert_rule_test: &RequestsRefused
      - alertname: SnowflakedRequestsRefused
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad, code: CLOCKBEHIND }
            exp_annotations:
              summary: "bad refused requests with CLOCKBEHIND"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedrequestsrefused
      - { alertname: SnowflakedRequestsRefused, eval_time: 10m, exp_alerts: [] }
  - name: the same, scraped each minute
    interval: 60s
    input_series:
      - { series: 'snowflaked_refusals_total{instance="bad",code="CLOCKBEHIND"}', values: 0 0 3x8 }
      - { series: 'snowflaked_refusals_total{instance="good",code="ERR"}', values: 0+60x10 }
      - { series: 'snowflaked_refusals_total{instance="good",code="NOPERM"}', values: 0+60x10 }
    alert_rule_test: *RequestsRefused

  - name: "a clock that stays behind, but not one that is a second off or soon corrected"
    interval: 15s
    input_series:
      - { series: 'snowflaked_clock_offset_seconds{instance="bad"}', values: -20x12 }
      - { series: 'snowflaked_clock_offset_seconds{instance="good"}', values: 1x3 30x3 1x4 }
    alert_rule_test: &ClockOff
      - alertname: SnowflakedClockOff
        eval_time: 1m45s
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: "The clock of bad is 20s off the fleet's. Run: snowflaked slots"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedclockoff
  - name: the same, scraped each minute
    interval: 60s
    input_series:
      - { series: 'snowflaked_clock_offset_seconds{instance="bad"}', values: -20x3 }
      - { series: 'snowflaked_clock_offset_seconds{instance="good"}', values: 1 30 1 1 }
    alert_rule_test: *ClockOff

  - name: "a step back, but not forward"
    interval: 15s
    input_series:
      - { series: 'snowflaked_clock_steps_total{instance="bad",direction="backward"}', values: 0x7 1x4 }
      - { series: 'snowflaked_clock_steps_total{instance="good",direction="forward"}', values: 0x7 1x4 }
    alert_rule_test: &ClockSteppedBack
      - alertname: SnowflakedClockSteppedBack
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad, direction: backward }
            exp_annotations:
              summary: "The clock of bad stepped back. Set its time service to slew"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedclocksteppedback
  - name: the same, scraped each minute
    interval: 60s
    input_series:
      - { series: 'snowflaked_clock_steps_total{instance="bad",direction="backward"}', values: 0 0 1 1 }
      - { series: 'snowflaked_clock_steps_total{instance="good",direction="forward"}', values: 0 0 1 1 }
    alert_rule_test: *ClockSteppedBack

  - name: "few free slots by the latest count, but not by an old one or for a pinned host"
    interval: 15s
    input_series:
      - { series: 'snowflaked_free_slots{job="bad",instance="a",pool="p"}', values: 3x12 }
      - { series: 'snowflaked_pool_slots{job="bad",instance="a",pool="p"}', values: 32x12 }
      - { series: 'snowflaked_free_slots_age_seconds{job="bad",instance="a",pool="p"}', values: 5+15x12 }
      - { series: 'snowflaked_slots{job="bad",instance="a"}', values: 1x12 }
      - { series: 'snowflaked_free_slots{job="bad",instance="b",pool="p"}', values: 20x12 }
      - { series: 'snowflaked_pool_slots{job="bad",instance="b",pool="p"}', values: 32x12 }
      - { series: 'snowflaked_free_slots_age_seconds{job="bad",instance="b",pool="p"}', values: 900+15x12 }
      - { series: 'snowflaked_slots{job="bad",instance="b"}', values: 1x12 }
      - { series: 'snowflaked_free_slots{job="good",instance="a",pool="p"}', values: 3x12 }
      - { series: 'snowflaked_pool_slots{job="good",instance="a",pool="p"}', values: 32x12 }
      - { series: 'snowflaked_free_slots_age_seconds{job="good",instance="a",pool="p"}', values: 900+15x12 }
      - { series: 'snowflaked_slots{job="good",instance="a"}', values: 1x12 }
      - { series: 'snowflaked_free_slots{job="good",instance="b",pool="p"}', values: 20x12 }
      - { series: 'snowflaked_pool_slots{job="good",instance="b",pool="p"}', values: 32x12 }
      - { series: 'snowflaked_free_slots_age_seconds{job="good",instance="b",pool="p"}', values: 5+15x12 }
      - { series: 'snowflaked_slots{job="good",instance="b"}', values: 1x12 }
      - { series: 'snowflaked_free_slots{job="pinned",instance="a",pool="p"}', values: 0x12 }
      - { series: 'snowflaked_pool_slots{job="pinned",instance="a",pool="p"}', values: 4x12 }
      - { series: 'snowflaked_free_slots_age_seconds{job="pinned",instance="a",pool="p"}', values: 5+15x12 }
      - { series: 'snowflaked_slots{job="pinned",instance="a"}', values: 4x12 }
    alert_rule_test: &FewFreeSlots
      - alertname: SnowflakedFewFreeSlots
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, job: bad, pool: p }
            exp_annotations:
              summary: "Only 3 slots of p are free. Run: snowflaked slots"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedfewfreeslots
  - name: the same, scraped each minute
    interval: 60s
    input_series:
      - { series: 'snowflaked_free_slots{job="bad",instance="a",pool="p"}', values: 3x3 }
      - { series: 'snowflaked_pool_slots{job="bad",instance="a",pool="p"}', values: 32x3 }
      - { series: 'snowflaked_free_slots_age_seconds{job="bad",instance="a",pool="p"}', values: 5+60x3 }
      - { series: 'snowflaked_slots{job="bad",instance="a"}', values: 1x3 }
      - { series: 'snowflaked_free_slots{job="bad",instance="b",pool="p"}', values: 20x3 }
      - { series: 'snowflaked_pool_slots{job="bad",instance="b",pool="p"}', values: 32x3 }
      - { series: 'snowflaked_free_slots_age_seconds{job="bad",instance="b",pool="p"}', values: 900+60x3 }
      - { series: 'snowflaked_slots{job="bad",instance="b"}', values: 1x3 }
      - { series: 'snowflaked_free_slots{job="good",instance="a",pool="p"}', values: 3x3 }
      - { series: 'snowflaked_pool_slots{job="good",instance="a",pool="p"}', values: 32x3 }
      - { series: 'snowflaked_free_slots_age_seconds{job="good",instance="a",pool="p"}', values: 900+60x3 }
      - { series: 'snowflaked_slots{job="good",instance="a"}', values: 1x3 }
      - { series: 'snowflaked_free_slots{job="good",instance="b",pool="p"}', values: 20x3 }
      - { series: 'snowflaked_pool_slots{job="good",instance="b",pool="p"}', values: 32x3 }
      - { series: 'snowflaked_free_slots_age_seconds{job="good",instance="b",pool="p"}', values: 5+60x3 }
      - { series: 'snowflaked_slots{job="good",instance="b"}', values: 1x3 }
      - { series: 'snowflaked_free_slots{job="pinned",instance="a",pool="p"}', values: 0x3 }
      - { series: 'snowflaked_pool_slots{job="pinned",instance="a",pool="p"}', values: 4x3 }
      - { series: 'snowflaked_free_slots_age_seconds{job="pinned",instance="a",pool="p"}', values: 5+60x3 }
      - { series: 'snowflaked_slots{job="pinned",instance="a"}', values: 4x3 }
    alert_rule_test: *FewFreeSlots

  - name: "a crash loop, but not an upgrade or another program's"
    interval: 15s
    input_series:
      - { series: 'process_start_time_seconds{job="snowflaked",instance="bad"}', values: 0+15x24 }
      - { series: 'snowflaked_build_info{job="snowflaked",instance="bad",version="1"}', values: 1x24 }
      - { series: 'process_start_time_seconds{job="snowflaked",instance="good"}', values: 0x7 120x16 }
      - { series: 'snowflaked_build_info{job="snowflaked",instance="good",version="1"}', values: 1x24 }
      - { series: 'process_start_time_seconds{job="node",instance="good"}', values: 0+15x24 }
    alert_rule_test: &Restarting
      - alertname: SnowflakedRestarting
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: snowflaked, instance: bad }
            exp_annotations:
              summary: "bad keeps restarting. Run: journalctl -u snowflaked"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedrestarting
  - name: the same, scraped each minute
    interval: 60s
    input_series:
      - { series: 'process_start_time_seconds{job="snowflaked",instance="bad"}', values: 0+60x6 }
      - { series: 'snowflaked_build_info{job="snowflaked",instance="bad",version="1"}', values: 1x6 }
      - { series: 'process_start_time_seconds{job="snowflaked",instance="good"}', values: 0 0 120x4 }
      - { series: 'snowflaked_build_info{job="snowflaked",instance="good",version="1"}', values: 1x6 }
      - { series: 'process_start_time_seconds{job="node",instance="good"}', values: 0+60x6 }
    alert_rule_test: *Restarting

  - name: "lasting saturation, but not a burst"
    interval: 15s
    input_series:
      - { series: 'snowflaked_full_ticks_total{instance="bad"}', values: 0+7500x60 }
      - { series: 'snowflaked_full_ticks_total{instance="good"}', values: 0x51 60000x8 }
    alert_rule_test: &Saturated
      - alertname: SnowflakedSaturated
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: "Requests on bad wait for the next tick. Raise --slots"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedsaturated
  - name: the same, scraped each minute
    interval: 60s
    input_series:
      - { series: 'snowflaked_full_ticks_total{instance="bad"}', values: 0+30000x15 }
      - { series: 'snowflaked_full_ticks_total{instance="good"}', values: 0x12 60000x2 }
    alert_rule_test: *Saturated

  - name: "etcd filling, once for a fleet, and not while the quota is unknown"
    interval: 15s
    input_series:
      - { series: 'snowflaked_etcd_used_bytes{job="bad",instance="a"}', values: 600x24 }
      - { series: 'snowflaked_etcd_quota_bytes{job="bad",instance="a"}', values: 1000x24 }
      - { series: 'snowflaked_etcd_used_bytes{job="bad",instance="b"}', values: 590x24 }
      - { series: 'snowflaked_etcd_quota_bytes{job="bad",instance="b"}', values: 1000x24 }
      - { series: 'snowflaked_etcd_used_bytes{job="good",instance="a"}', values: 400x24 }
      - { series: 'snowflaked_etcd_quota_bytes{job="good",instance="a"}', values: 1000x24 }
      - { series: 'snowflaked_etcd_used_bytes{job="good",instance="b"}', values: 400x24 }
      - { series: 'snowflaked_etcd_quota_bytes{job="good",instance="b"}', values: 0x24 }
    alert_rule_test: &EtcdFilling
      - alertname: SnowflakedEtcdFilling
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: bad }
            exp_annotations:
              summary: "etcd is at 60% of its quota, and counter writes stop at 70%. Run: snowflaked doctor"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedetcdfilling
  - name: the same, scraped each minute
    interval: 60s
    input_series:
      - { series: 'snowflaked_etcd_used_bytes{job="bad",instance="a"}', values: 600x6 }
      - { series: 'snowflaked_etcd_quota_bytes{job="bad",instance="a"}', values: 1000x6 }
      - { series: 'snowflaked_etcd_used_bytes{job="bad",instance="b"}', values: 590x6 }
      - { series: 'snowflaked_etcd_quota_bytes{job="bad",instance="b"}', values: 1000x6 }
      - { series: 'snowflaked_etcd_used_bytes{job="good",instance="a"}', values: 400x6 }
      - { series: 'snowflaked_etcd_quota_bytes{job="good",instance="a"}', values: 1000x6 }
      - { series: 'snowflaked_etcd_used_bytes{job="good",instance="b"}', values: 400x6 }
      - { series: 'snowflaked_etcd_quota_bytes{job="good",instance="b"}', values: 0x6 }
    alert_rule_test: *EtcdFilling

  - name: "the layout's last year, and not while the layout is unknown"
    interval: 15s
    input_series:
      - { series: 'snowflaked_layout_end_timestamp_seconds{job="bad",instance="a"}', values: 30000000x8 }
      - { series: 'snowflaked_layout_end_timestamp_seconds{job="good",instance="a"}', values: 33000000x8 }
      - { series: 'snowflaked_layout_end_timestamp_seconds{job="good",instance="b"}', values: 0x8 }
    alert_rule_test: &LayoutEnding
      - alertname: SnowflakedLayoutEnding
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, job: bad }
            exp_annotations:
              summary: "The layout's time runs out within a year. Plan the move to a new layout"
              runbook_url: file:///usr/share/doc/snowflaked/docs/runbook.md#snowflakedlayoutending
  - name: the same, scraped each minute
    interval: 60s
    input_series:
      - { series: 'snowflaked_layout_end_timestamp_seconds{job="bad",instance="a"}', values: 30000000x2 }
      - { series: 'snowflaked_layout_end_timestamp_seconds{job="good",instance="a"}', values: 33000000x2 }
      - { series: 'snowflaked_layout_end_timestamp_seconds{job="good",instance="b"}', values: 0x2 }
    alert_rule_test: *LayoutEnding
