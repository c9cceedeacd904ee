# promtool test rules systemd/alerts_test.yml
# Each test has a host "bad" that must alert and a host "good" that must not.
rule_files: [alerts.yml]
evaluation_interval: 15s

tests:
  - name: down, but not for a restart or another job
    interval: 15s
    input_series:
      - { series: 'up{job="snowflaked",instance="bad"}', values: 1 0x10 }
      - { series: 'up{job="snowflaked",instance="good"}', values: 1x6 0 0 1 }
      - { series: 'up{job="node",instance="good"}', values: 0x10 }
    alert_rule_test:
      - alertname: SnowflakedDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job: snowflaked, instance: bad }
            exp_annotations: { summary: "bad cannot be scraped. Run: systemctl status snowflaked" }

  - name: refusing, but not for one scrape
    interval: 15s
    input_series:
      - { series: 'snowflaked_state{instance="bad",state="refusing"}', values: 0 1x4 }
      - { series: 'snowflaked_state{instance="good",state="refusing"}', values: 0x3 1 }
      - { series: 'snowflaked_state{instance="good",state="serving"}', values: 1x3 0 }
    alert_rule_test:
      - alertname: SnowflakedRefusing
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad, state: refusing }
            exp_annotations: { summary: "bad issues no IDs. Run: snowflaked status" }

  - name: an etcd outage warns, then pages; a short reservation that is being extended does not page
    interval: 15s
    input_series:
      - { series: 'snowflaked_state{instance="bad",state="degraded"}', values: 1x30 }
      - { series: 'snowflaked_reservation_seconds{instance="bad"}', values: 600-15x30 }
      - { series: 'snowflaked_state{instance="good",state="degraded"}', values: 0x30 }
      - { series: 'snowflaked_reservation_seconds{instance="good"}', values: 600-15x30 }
      - { series: 'snowflaked_state{instance="short-of-slots",state="degraded"}', values: 0x10 1x19 }
      - { series: 'snowflaked_reservation_seconds{instance="short-of-slots"}', values: 110x30 }
    alert_rule_test:
      - alertname: SnowflakedDegraded
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad, state: degraded }
            exp_annotations: { summary: "bad still issues IDs, but is in trouble. Run: snowflaked status" }
      - { alertname: SnowflakedReservationRunningOut, eval_time: 4m, exp_alerts: [] }
      - alertname: SnowflakedReservationRunningOut
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad }
            exp_annotations: { summary: "bad stops issuing in 4m 0s unless it reaches etcd" }

  - name: refusals, but not a client's mistakes
    interval: 1m
    input_series:
      - { series: 'snowflaked_refusals_total{instance="bad",code="CLOCKBEHIND"}', values: 0 0 3x10 }
      - { series: 'snowflaked_refusals_total{instance="good",code="ERR"}', values: 0+5x12 }
    alert_rule_test:
      - alertname: SnowflakedRequestsRefused
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad, code: CLOCKBEHIND }
            exp_annotations: { summary: "bad refused requests with CLOCKBEHIND. See the runbook" }
      - { alertname: SnowflakedRequestsRefused, eval_time: 10m, exp_alerts: [] }

  - name: a step back, but not forward
    interval: 1m
    input_series:
      - { series: 'snowflaked_clock_steps_total{instance="bad",direction="backward"}', values: 0 0 1 1 }
      - { series: 'snowflaked_clock_steps_total{instance="good",direction="forward"}', values: 0 0 1 1 }
    alert_rule_test:
      - alertname: SnowflakedClockSteppedBack
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad, direction: backward }
            exp_annotations: { summary: "The clock of bad stepped back. Set its time service to slew" }

  - name: a crash loop, but not an upgrade or another program's
    interval: 1m
    input_series:
      - { series: 'process_start_time_seconds{job="snowflaked",instance="bad"}', values: 0+60x6 }
      - { series: 'snowflaked_build_info{job="snowflaked",instance="bad",version="1"}', values: 1x6 }
      - { series: 'process_start_time_seconds{job="snowflaked",instance="good"}', values: 0 0 120x4 }
      - { series: 'snowflaked_build_info{job="snowflaked",instance="good",version="1"}', values: 1x6 }
      - { series: 'process_start_time_seconds{job="node",instance="good"}', values: 0+60x6 }
    alert_rule_test:
      - alertname: SnowflakedRestarting
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: snowflaked, instance: bad }
            exp_annotations: { summary: "bad keeps restarting. Run: journalctl -u snowflaked" }

  - name: lasting saturation, but not a burst
    interval: 1m
    input_series:
      - { series: 'snowflaked_full_ticks_total{instance="bad"}', values: 0+30000x15 }
      - { series: 'snowflaked_full_ticks_total{instance="good"}', values: 0x12 60000x2 }
    alert_rule_test:
      - alertname: SnowflakedSaturated
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations: { summary: "Requests on bad wait for the next tick. Raise --slots" }

  - name: etcd filling, once for a fleet, and not while the quota is unknown
    interval: 1m
    input_series:
      - { series: 'snowflaked_etcd_used_bytes{job="bad",instance="a"}', values: 600x6 }
      - { series: 'snowflaked_etcd_quota_bytes{job="bad",instance="a"}', values: 1000x6 }
      - { series: 'snowflaked_etcd_used_bytes{job="bad",instance="b"}', values: 590x6 }
      - { series: 'snowflaked_etcd_quota_bytes{job="bad",instance="b"}', values: 1000x6 }
      - { series: 'snowflaked_etcd_used_bytes{job="good",instance="a"}', values: 400x6 }
      - { series: 'snowflaked_etcd_quota_bytes{job="good",instance="a"}', values: 1000x6 }
      - { series: 'snowflaked_etcd_used_bytes{job="good",instance="b"}', values: 400x6 }
      - { series: 'snowflaked_etcd_quota_bytes{job="good",instance="b"}', values: 0x6 }
    alert_rule_test:
      - alertname: SnowflakedEtcdFilling
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: bad }
            exp_annotations: { summary: "etcd is at 60% of its quota, and counter writes stop at 70%. Check that it auto-compacts" }

  - name: the layout's last year, and not while the layout is unknown
    interval: 1m
    input_series:
      - { series: 'snowflaked_layout_end_timestamp_seconds{job="bad",instance="a"}', values: 30000000x1 }
      - { series: 'snowflaked_layout_end_timestamp_seconds{job="good",instance="a"}', values: 33000000x1 }
      - { series: 'snowflaked_layout_end_timestamp_seconds{job="good",instance="b"}', values: 0x1 }
    alert_rule_test:
      - alertname: SnowflakedLayoutEnding
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, job: bad }
            exp_annotations: { summary: "The layout's time runs out within a year. Plan the move to a new layout" }
