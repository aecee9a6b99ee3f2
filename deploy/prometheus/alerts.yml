# What to do for each alert is in docs/alerts.md. The limits for patients are in the site's file, not here.
groups:
  - name: msofa-patients
    rules:
      # Real patients and their beds. `max by` also drops the worker, since stays move between workers.
      - record: msofa:patient
        expr: max by (stay_id, ward, bed) (msofa_stay_info) unless on (stay_id) msofa_stay_test

      # The ward server applies the rules. A level keeps the ward in which it was reached, since another ward
      # would be another alert. It outlasts its gauge by a minute, or by 30 while no ward server is live: so a
      # restart is no new alert, and an alert that was corrected away hides no true one.
      - record: msofa:alert_level
        expr: |
          msofa:alert_level == on (stay_id) group_left max by (stay_id) (msofa_alert)
          or on (stay_id) topk by (stay_id) (1, max by (stay_id, ward) (msofa_alert))
          or on (stay_id) (
            msofa:alert_level and on (stay_id) (
              last_over_time(msofa_alert[1m]) or (last_over_time(msofa_alert[30m]) unless on () msofa_ward_live == 1)
            )
          )

      # Alertmanager sends again when a label changes. So the level is a label, and the words are not.
      - alert: MsofaPatientWorse
        expr: count_values by (stay_id, ward) ("level", msofa:alert_level)
        labels: { severity: warning, team: ward }
        annotations:
          summary: >-
            {{ with printf "msofa_alert{stay_id=%[1]q} or on () last_over_time(msofa_alert{stay_id=%[1]q}[30m])" $labels.stay_id | query -}}
            {{ . | first | label "ward" }} bed {{ . | first | label "bed" }}: {{ . | first | label "text" }}
            {{- end }}

      - alert: MsofaStayStale
        expr: msofa:patient and on (stay_id) msofa_stay_stale
        for: 30m # a new admission has no measurement yet
        keep_firing_for: 15m # through a worker's restart
        labels: { severity: warning, team: ward }
        annotations:
          summary: "{{ $labels.ward }} bed {{ $labels.bed }}: no measurement in the last 4 hours"

  - name: msofa-inputs
    rules:
      - record: msofa:patients
        expr: count(msofa:patient) or vector(0)
      - record: msofa:input:rate5m
        labels: { input: vital signs }
        expr: sum(rate(msofa_events_total{code="map"}[5m]))
      - record: msofa:input:rate5m
        labels: { input: labs }
        expr: sum(rate(msofa_events_total{code=~"creatinine|platelets|bilirubin"}[5m]))
      - record: msofa:input:rate5m
        labels: { input: GCS }
        expr: sum(rate(msofa_events_total{code=~"gcs.*"}[5m]))
      - record: msofa:input:rate5m
        labels: { input: urine }
        expr: sum(rate(msofa_events_total{code="urine"}[5m]))
      - record: msofa:input:rate5m
        labels: { input: blood gases }
        expr: sum(rate(msofa_events_total{code="pao2"}[5m]))
      - record: msofa:input:rate5m
        labels: { input: ventilation }
        expr: sum(rate(msofa_events_total{code=~"ventilation|fio2"}[5m]))
      - record: msofa:input:rate5m
        labels: { input: infusions }
        expr: sum(rate(msofa_events_total{code=~"norepinephrine|epinephrine|dopamine|dobutamine|vasopressin|phenylephrine|sedation"}[5m]))
      - record: msofa:input:rate5m
        labels: { input: antibiotics and cultures }
        expr: sum(rate(msofa_events_total{code=~"antibiotic|culture"}[5m]))

      # Every unit charts the first four. It may have no feed of the others, so those must have been heard before.
      - alert: MsofaInputSilent
        expr: |
          (
               max_over_time(msofa:input:rate5m{input="vital signs"}[2h]) == 0
                 and on () msofa:patients offset 2h >= 3
            or max_over_time(msofa:input:rate5m{input=~"labs|GCS|urine"}[12h]) == 0
                 and on () msofa:patients offset 12h >= 3
            or max_over_time(msofa:input:rate5m[24h]) == 0
                 and max_over_time(msofa:input:rate5m[14d]) > 0
          ) and on () msofa:patients >= 3
        for: 5m
        labels: { severity: critical, team: operations }
        annotations:
          summary: "No {{ $labels.input }} are arriving for any patient, so scores will drift toward normal"

      # A reason has no series until its first reject, and `increase` would miss all of that first burst.
      - record: msofa:rejected:increase30m
        expr: |
          sum by (reason) (
            (msofa_rejected_total unless msofa_rejected_total offset 30m) or increase(msofa_rejected_total[30m])
          )
      - alert: MsofaRejectsHigh
        expr: msofa:rejected:increase30m > 10 > 0.01 * scalar(sum(increase(msofa_events_total[30m])))
        for: 5m
        labels: { severity: warning, team: operations }
        annotations:
          summary: "Over 1% of events are rejected as {{ $labels.reason }}"

      # A few readings follow many a discharge. Those that keep coming are of a patient whom nobody scores.
      - alert: MsofaReadingsAfterDischarge
        expr: sum(increase(msofa_after_discharge_total[90m])) > 0
        for: 2h
        labels: { severity: warning, team: operations }
        annotations:
          summary: "Readings keep arriving for a stay that has ended, and are not scored"

      - alert: MsofaAdmissionsMissing
        expr: sum(msofa_stays_awaiting_admission) > sum(msofa_active_stays)
        for: 2h
        labels: { severity: warning, team: operations }
        annotations:
          summary: "{{ $value }} stays have events but no admission, more than are being scored"

      # A parked stay has no series of its own, so its MsofaStayStale ends as though all were well.
      - alert: MsofaStaysParked
        expr: sum(msofa_parked_stays) > 0
        for: 5m
        labels: { severity: warning, team: operations }
        annotations:
          summary: "{{ $value }} stays have had no event for 3 days and no discharge, and are not being scored"

  - name: msofa-pipeline
    rules:
      - alert: MsofaNoWorker
        expr: absent(msofa_ready == 1)
        for: 5m
        labels: { severity: critical, team: operations }
        annotations:
          summary: No worker is ready, so no patient alert can fire

      - alert: MsofaInstanceDown
        expr: up{job=~"msofa-.+"} == 0 or msofa_ready == 0 or msofa_gateway_broker_up == 0 or msofa_ward_live == 0
        for: 5m
        labels: { severity: critical, team: operations }
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} is down or not ready"

      - alert: MsofaPartitionHalted
        expr: msofa_halted_partitions > 0
        labels: { severity: critical, team: operations }
        annotations:
          summary: "{{ $labels.instance }} has lost input or state, and scores nothing on {{ $value }} of its partitions"

      - alert: MsofaOpenTransaction
        expr: max(msofa_blocked_seconds) > 180
        labels: { severity: critical, team: operations }
        annotations:
          summary: Events wait behind a producer's open transaction, and are not scored

      - alert: MsofaLagging
        expr: |
          max(msofa_consumer_lag) > 10000
          or histogram_quantile(0.99, sum by (le) (rate(msofa_event_to_risk_seconds_bucket[5m]))) > 60
        for: 10m
        labels: { severity: warning, team: operations }
        annotations:
          summary: Scores are running behind the events

      - alert: MsofaGatewayDropping
        expr: |
          sum(increase(msofa_gateway_skipped_total{reason=~"ambiguous|other_authority|test_message"}[1h])) > 0
          or sum(increase(msofa_gateway_messages_total{result="unreadable"}[1h])) > 10
        labels: { severity: warning, team: operations }
        annotations:
          summary: The gateway cannot read some messages, or cannot tell whose they are

      # A lab that changes one code or unit refuses one reading of each stay, which is far under 1% of the events.
      - alert: MsofaReadingsRefused
        expr: |
          sum(increase(msofa_gateway_events_total{code="refused"}[6h])) > 5
          > 0.5 * scalar(sum(msofa_gateway_open_stays))
        labels: { severity: warning, team: operations }
        annotations:
          summary: Many inputs of SOFA are unmapped or cannot be read, so scores may be too low

      - alert: MsofaGatewayStateConflict
        expr: msofa_gateway_state_conflict > 0
        labels: { severity: critical, team: operations }
        annotations:
          summary: "The gateway's state does not match the broker ({{ $labels.cause }}), so stays may lack readings"

      - alert: MsofaSendingBehind
        expr: max by (destination) (msofa_send_delay_seconds) > 300
        for: 5m
        labels: { severity: critical, team: operations }
        annotations:
          summary: "Results or alerts for {{ $labels.destination }} have waited {{ $value | humanizeDuration }}"

      - alert: MsofaResultsUndelivered
        expr: sum by (destination) (msofa_send_refused) > 0 or max(msofa_send_losses) > 0
        labels: { severity: warning, team: operations }
        annotations:
          summary: "Some results were refused or lost, and are missing from {{ or $labels.destination \"every destination\" }}"

      # Beyond both a quarter and three standard errors, so that neither chance nor a trifle raises it.
      - alert: MsofaCalibrationDrift
        expr: |
          max(msofa_observed_deaths) / max(msofa_expected_deaths)
          and max(msofa_expected_deaths) >= 10
          and abs(max(msofa_observed_deaths) - max(msofa_expected_deaths)) > 0.25 * max(msofa_expected_deaths)
          and abs(max(msofa_observed_deaths) - max(msofa_expected_deaths)) > 3 * sqrt(max(msofa_expected_deaths))
        for: 6h
        labels: { severity: warning, team: model }
        annotations:
          summary: 'Deaths are {{ $value | printf "%.2f" }} times what the model expects'

      - alert: MsofaModelPromoted
        expr: time() - max by (version) (msofa_promotion_timestamp_seconds > 0) < 24 * 3600
        labels: { severity: info, team: model }
        annotations:
          summary: "The live refit has put model {{ $labels.version }} in service"

      - alert: MsofaCandidateWaiting
        expr: max by (version) (msofa_candidate_timestamp_seconds) > 0
        labels: { severity: info, team: model }
        annotations:
          summary: "Model {{ $labels.version }} predicts another outcome, and serves only once pinned"
