# For `promtool test rules`. Each expected series is an alert that fires; no other of that name may.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 5m

tests:
  - name: stale stays, but not for test stays
    interval: 1m
    input_series:
      - { series: 'msofa_stay_info{instance="a",stay_id="charted",ward="North",bed="7"}', values: 1x130 }
      - { series: 'msofa_stay_info{instance="a",stay_id="stale",ward="North",bed="7"}', values: 1x130 }
      - { series: 'msofa_stay_stale{stay_id="stale"}', values: 1x130 }
      - { series: 'msofa_stay_info{instance="a",stay_id="admitted",ward="North",bed="7"}', values: 1x130 }
      - { series: 'msofa_stay_stale{stay_id="admitted"}', values: _x40 1x19 stale }
      - { series: 'msofa_stay_info{instance="a",stay_id="test",ward="North",bed="7"}', values: 1x130 }
      - { series: 'msofa_stay_stale{stay_id="test"}', values: 1x130 }
      - { series: 'msofa_stay_test{stay_id="test"}', values: 1x130 }
    promql_expr_test:
      - expr: count by (stay_id) (ALERTS{alertname="MsofaStayStale", alertstate="firing"})
        eval_time: 55m
        exp_samples: [{ labels: '{stay_id="stale"}', value: 1 }]

  - name: an alert keeps its labels through a restart, a move of bed and a new text, until it is graver
    interval: 1m
    input_series:
      - series: 'msofa_alert{instance="a",stay_id="A\"",ward="North",bed="7",rule="high_risk",text="Risk 31%"}'
        values: _x10 1x9 stale
      - series: 'msofa_alert{instance="b",stay_id="A\"",ward="North",bed="8",rule="sofa_rise",text="Lungs 4"}'
        values: _x40 1x19 2x119 stale _x89 1x20
    promql_expr_test:
      - expr: count by (level) (count_over_time(ALERTS{alertname="MsofaPatientWorse"}[4h]))
        eval_time: 4h
        exp_samples: [{ labels: '{level="1"}', value: 1 }, { labels: '{level="2"}', value: 1 }]
      - expr: sum by (level) (count_over_time(ALERTS{alertname="MsofaPatientWorse", level="1"}[4h]))
        eval_time: 4h
        exp_samples: [{ labels: '{level="1"}', value: 10 }] # every evaluation from 10m to 55m, and no later one
      - expr: count by (level) (ALERTS{alertname="MsofaPatientWorse"})
        eval_time: 4h
        exp_samples: []
    alert_rule_test:
      - alertname: MsofaPatientWorse
        eval_time: 35m
        exp_alerts:
          - exp_labels: { stay_id: 'A"', ward: North, level: "1", severity: warning, team: ward }
            exp_annotations: { summary: "North bed 7: Risk 31%" }
      - alertname: MsofaPatientWorse
        eval_time: 275m
        exp_alerts:
          - exp_labels: { stay_id: 'A"', ward: North, level: "1", severity: warning, team: ward }
            exp_annotations: { summary: "North bed 8: Lungs 4" }

  - name: an alert that was corrected away, or down, hides no true one of its level
    interval: 1m
    input_series:
      - { series: 'msofa_ward_live', values: 1x60 }
      - { series: 'msofa_alert{stay_id="A",ward="North"}', values: 1x6 stale _x4 1x48 }
      - { series: 'msofa_alert{stay_id="B",ward="North"}', values: 2x6 1x4 2x48 }
    promql_expr_test:
      - expr: count by (stay_id, level) (ALERTS{alertname="MsofaPatientWorse"})
        eval_time: 10m
        exp_samples: [{ labels: '{stay_id="B",level="1"}', value: 1 }]
      - expr: count by (stay_id, level) (ALERTS{alertname="MsofaPatientWorse"})
        eval_time: 15m
        exp_samples: [{ labels: '{stay_id="A",level="1"}', value: 1 }, { labels: '{stay_id="B",level="2"}', value: 1 }]

  - name: a move to another ward is no new alert, but a graver one goes to that ward
    interval: 1m
    input_series:
      - { series: 'msofa_alert{stay_id="A",ward="North",bed="7",text="Lungs 4"}', values: 1x9 stale }
      - { series: 'msofa_alert{stay_id="A",ward="South",bed="2",text="Lungs 4"}', values: _x10 1x79 2x60 }
    promql_expr_test:
      - expr: count by (ward, level) (count_over_time(ALERTS{alertname="MsofaPatientWorse"}[3h]))
        eval_time: 150m
        exp_samples:
          - { labels: '{ward="North",level="1"}', value: 1 }
          - { labels: '{ward="South",level="2"}', value: 1 }
    alert_rule_test:
      - alertname: MsofaPatientWorse
        eval_time: 80m
        exp_alerts:
          - exp_labels: { stay_id: A, ward: North, level: "1", severity: warning, team: ward }
            exp_annotations: { summary: "South bed 2: Lungs 4" }

  - name: a class of input falls silent
    interval: 1m
    input_series:
      - { series: 'msofa_stay_info{instance="a",stay_id="A",ward="North",bed="7"}', values: 1x1600 }
      - { series: 'msofa_stay_info{instance="a",stay_id="B",ward="North",bed="7"}', values: 1x1600 }
      - { series: 'msofa_stay_info{instance="a",stay_id="C",ward="North",bed="7"}', values: 1x1600 }
      - { series: 'msofa_events_total{code="map"}', values: 0+9x1400 12600x200 }
      - { series: 'msofa_events_total{code="creatinine"}', values: 0+1x60 60x1540 }
      - { series: 'msofa_events_total{code="gcs"}', values: 0+1x1600 }
      - { series: 'msofa_events_total{code="urine"}', values: 0+1x1600 }
      - { series: 'msofa_events_total{code="norepinephrine"}', values: 0+1x60 60x1540 }
      - { series: 'msofa_events_total{code="antibiotic"}', values: 0x1600 }
    promql_expr_test:
      - expr: count by (input) (ALERTS{alertname="MsofaInputSilent", alertstate="firing"})
        eval_time: 12h
        exp_samples: []
      - expr: count by (input) (ALERTS{alertname="MsofaInputSilent", alertstate="firing"})
        eval_time: 14h
        exp_samples: [{ labels: '{input="labs"}', value: 1 }]
      - expr: count by (input) (ALERTS{alertname="MsofaInputSilent", alertstate="firing"})
        eval_time: 26h
        exp_samples: [{ labels: '{input="labs"}', value: 1 }, { labels: '{input="infusions"}', value: 1 }, { labels: '{input="vital signs"}', value: 1 }]

  - name: an empty unit is not a silent feed
    interval: 1m
    input_series:
      - { series: 'msofa_events_total{code="map"}', values: 0x200 }
    promql_expr_test:
      - expr: count by (input) (ALERTS{alertname="MsofaInputSilent", alertstate="firing"})
        eval_time: 3h
        exp_samples: []

  - name: rejects and missing admissions
    interval: 1m
    input_series:
      - { series: 'msofa_events_total{code="map"}', values: 0+1000x130 }
      - { series: 'msofa_rejected_total{reason="bad_unit"}', values: 0+20x130 }
      - { series: 'msofa_rejected_total{reason="implausible"}', values: 0+5x130 }
      - { series: 'msofa_stays_awaiting_admission', values: 9x130 3x20 }
      - { series: 'msofa_active_stays', values: 4x150 }
    promql_expr_test:
      - expr: count by (reason) (ALERTS{alertname="MsofaRejectsHigh", alertstate="firing"})
        eval_time: 1h
        exp_samples: [{ labels: '{reason="bad_unit"}', value: 1 }]
      - expr: count by () (ALERTS{alertname="MsofaAdmissionsMissing", alertstate="firing"})
        eval_time: 1h
        exp_samples: []
      - expr: count by () (ALERTS{alertname="MsofaAdmissionsMissing", alertstate="firing"})
        eval_time: 125m
        exp_samples: [{ labels: '{}', value: 1 }]
      - expr: count by () (ALERTS{alertname="MsofaAdmissionsMissing", alertstate="firing"})
        eval_time: 140m
        exp_samples: []

  - name: one burst of a new reason for rejects, and a stay that is parked and then discharged
    interval: 1m
    input_series:
      - { series: 'msofa_events_total{code="map"}', values: 0+100x130 }
      - { series: 'msofa_rejected_total{reason="too_late"}', values: _x50 500x80 }
      - { series: 'msofa_parked_stays', values: 0x50 1x30 0x50 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertname="MsofaRejectsHigh"} or ALERTS{alertname="MsofaStaysParked"})
        eval_time: 45m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertname=~"MsofaRejectsHigh|MsofaStaysParked", alertstate="firing"})
        eval_time: 70m
        exp_samples: [{ labels: '{alertname="MsofaRejectsHigh"}', value: 1 }, { labels: '{alertname="MsofaStaysParked"}', value: 1 }]
      - expr: count by (alertname) (ALERTS{alertname=~"MsofaRejectsHigh|MsofaStaysParked"})
        eval_time: 100m
        exp_samples: []

  - name: one reading after a discharge, and later a patient who is still charted
    interval: 10m
    input_series:
      - { series: 'msofa_after_discharge_total', values: 0 0 1x27 2+1x20 }
    promql_expr_test:
      - expr: count by () (ALERTS{alertname="MsofaReadingsAfterDischarge", alertstate="firing"})
        eval_time: 150m
        exp_samples: []
      - expr: count by () (ALERTS{alertname="MsofaReadingsAfterDischarge", alertstate="firing"})
        eval_time: 450m
        exp_samples: [{ labels: '{}', value: 1 }]

  - name: the pipeline fails after an hour
    interval: 1m
    input_series:
      - { series: 'up{job="msofa-worker",instance="a"}', values: 1x60 0x30 }
      - { series: 'msofa_ready{instance="a"}', values: 1x60 stale }
      - { series: 'msofa_ready{instance="b"}', values: 1x60 0x30 }
      - { series: 'msofa_halted_partitions{instance="b"}', values: 0x60 1x30 }
      - { series: 'msofa_blocked_seconds{instance="b"}', values: 55x60 60+60x30 }
      - { series: 'msofa_consumer_lag{instance="b"}', values: 50x60 20000x30 }
      - { series: 'msofa_gateway_broker_up{instance="g"}', values: 1x60 0x30 }
      - { series: 'msofa_gateway_skipped_total{reason="ambiguous"}', values: 0x60 1x30 }
      - { series: 'msofa_gateway_state_conflict{cause="other_state"}', values: 0x60 1x30 }
    promql_expr_test:
      - expr: count by () (ALERTS{alertname="MsofaGatewayStateConflict", alertstate="firing"})
        eval_time: 55m
        exp_samples: []
      - expr: count by () (ALERTS{alertname="MsofaGatewayStateConflict", alertstate="firing"})
        eval_time: 80m
        exp_samples: [{ labels: '{}', value: 1 }]
      - expr: count by () (ALERTS{alertname="MsofaNoWorker", alertstate="firing"})
        eval_time: 55m
        exp_samples: []
      - expr: count by () (ALERTS{alertname="MsofaNoWorker", alertstate="firing"})
        eval_time: 80m
        exp_samples: [{ labels: '{}', value: 1 }]
      - expr: count by (instance) (ALERTS{alertname="MsofaInstanceDown", alertstate="firing"})
        eval_time: 55m
        exp_samples: []
      - expr: count by (instance) (ALERTS{alertname="MsofaInstanceDown", alertstate="firing"})
        eval_time: 80m
        exp_samples: [{ labels: '{instance="a"}', value: 1 }, { labels: '{instance="b"}', value: 1 }, { labels: '{instance="g"}', value: 1 }]
      - expr: count by (instance) (ALERTS{alertname="MsofaPartitionHalted", alertstate="firing"})
        eval_time: 55m
        exp_samples: []
      - expr: count by (instance) (ALERTS{alertname="MsofaPartitionHalted", alertstate="firing"})
        eval_time: 80m
        exp_samples: [{ labels: '{instance="b"}', value: 1 }]
      - expr: count by () (ALERTS{alertname="MsofaOpenTransaction", alertstate="firing"})
        eval_time: 23m
        exp_samples: []
      - expr: count by () (ALERTS{alertname="MsofaOpenTransaction", alertstate="firing"})
        eval_time: 80m
        exp_samples: [{ labels: '{}', value: 1 }]
      - expr: count by () (ALERTS{alertname="MsofaLagging", alertstate="firing"})
        eval_time: 55m
        exp_samples: []
      - expr: count by () (ALERTS{alertname="MsofaLagging", alertstate="firing"})
        eval_time: 80m
        exp_samples: [{ labels: '{}', value: 1 }]
      - expr: count by () (ALERTS{alertname="MsofaGatewayDropping", alertstate="firing"})
        eval_time: 55m
        exp_samples: []
      - expr: count by () (ALERTS{alertname="MsofaGatewayDropping", alertstate="firing"})
        eval_time: 80m
        exp_samples: [{ labels: '{}', value: 1 }]

  - name: a few readings are refused, and then one of each stay
    interval: 1m
    input_series:
      - { series: 'msofa_gateway_events_total{code="refused"}', values: 0x9 8x29 28x20 }
      - { series: 'msofa_gateway_open_stays', values: 20x60 }
    promql_expr_test:
      - expr: count by () (ALERTS{alertname="MsofaReadingsRefused", alertstate="firing"})
        eval_time: 35m
        exp_samples: []
      - expr: count by () (ALERTS{alertname="MsofaReadingsRefused", alertstate="firing"})
        eval_time: 55m
        exp_samples: [{ labels: '{}', value: 1 }]

  - name: slow scores, and unreadable messages
    interval: 1m
    input_series:
      - { series: 'msofa_event_to_risk_seconds_bucket{le="60.0"}', values: 0x60 }
      - { series: 'msofa_event_to_risk_seconds_bucket{le="300.0"}', values: 0+9x60 }
      - { series: 'msofa_event_to_risk_seconds_bucket{le="+Inf"}', values: 0+9x60 }
      - { series: 'msofa_gateway_messages_total{result="unreadable"}', values: 0+1x60 }
    promql_expr_test:
      - expr: count by () (ALERTS{alertname="MsofaLagging", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{}', value: 1 }]
      - expr: count by () (ALERTS{alertname="MsofaGatewayDropping", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{}', value: 1 }]

  - name: deaths depart from the model by chance, then by a trifle, then in earnest
    interval: 1m
    input_series:
      - { series: 'msofa_expected_deaths', values: 20x400 1000x400 100x400 }
      - { series: 'msofa_observed_deaths', values: 30x400 1200x400 60x400 }
    promql_expr_test:
      - expr: count by () (ALERTS{alertname="MsofaCalibrationDrift", alertstate="firing"})
        eval_time: 390m
        exp_samples: []
      - expr: count by () (ALERTS{alertname="MsofaCalibrationDrift", alertstate="firing"})
        eval_time: 790m
        exp_samples: []
      - expr: count by () (ALERTS{alertname="MsofaCalibrationDrift", alertstate="firing"})
        eval_time: 1190m
        exp_samples: [{ labels: '{}', value: 1 }]

  - name: each promotion is told once for all workers, for a day, and a candidate until it is pinned
    interval: 1m
    input_series:
      - { series: 'msofa_promotion_timestamp_seconds{instance="a",version=""}', values: 0x9 stale }
      - { series: 'msofa_promotion_timestamp_seconds{instance="a",version="m1"}', values: _x10 600x49 stale }
      - { series: 'msofa_promotion_timestamp_seconds{instance="b",version="m1"}', values: _x10 600x49 stale }
      - { series: 'msofa_promotion_timestamp_seconds{instance="a",version="m2"}', values: _x60 3600x1600 }
      - { series: 'msofa_candidate_timestamp_seconds{version=""}', values: 0x9 stale _x49 0x60 }
      - { series: 'msofa_candidate_timestamp_seconds{version="m3"}', values: _x10 600x49 stale }
    promql_expr_test:
      - expr: count by (version) (ALERTS{alertname="MsofaModelPromoted", alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (version) (ALERTS{alertname="MsofaModelPromoted", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{version="m1"}', value: 1 }]
      - expr: count by (version) (ALERTS{alertname="MsofaModelPromoted", alertstate="firing"})
        eval_time: 24h
        exp_samples: [{ labels: '{version="m2"}', value: 1 }]
      - expr: count by (version) (ALERTS{alertname="MsofaModelPromoted", alertstate="firing"})
        eval_time: 26h
        exp_samples: []
      - expr: count by (version) (ALERTS{alertname="MsofaCandidateWaiting", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{version="m3"}', value: 1 }]
      - expr: count by (version) (ALERTS{alertname="MsofaCandidateWaiting", alertstate="firing"})
        eval_time: 90m
        exp_samples: []

  - name: a short outage of a destination is not told, but a long one is, and so is one refused result
    interval: 1m
    input_series:
      - { series: 'msofa_send_delay_seconds{destination="fhir"}', values: 0+60x7 0x22 }
      - { series: 'msofa_send_delay_seconds{destination="mllp"}', values: 0+60x30 }
      - { series: 'msofa_send_refused{destination="fhir"}', values: 0x9 1x20 }
      - { series: 'msofa_send_losses', values: 0x19 1x10 }
    promql_expr_test:
      - expr: count by (destination) (ALERTS{alertname="MsofaSendingBehind", alertstate="firing"})
        eval_time: 7m
        exp_samples: []
      - expr: count by (destination) (ALERTS{alertname="MsofaSendingBehind", alertstate="firing"})
        eval_time: 16m
        exp_samples: [{ labels: '{destination="mllp"}', value: 1 }]
      - expr: count by (destination) (ALERTS{alertname="MsofaResultsUndelivered", alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (destination) (ALERTS{alertname="MsofaResultsUndelivered", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{ labels: '{destination="fhir"}', value: 1 }, { labels: '{}', value: 1 }]
