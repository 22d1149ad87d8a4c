groups:
- name: oncue
  rules:
  - alert: OncueDown
    expr: up{job="oncue"} == 0
    for: 2m
    labels:
      severity: page
    annotations:
      summary: An API process does not answer.
  - alert: OncueErrors
    expr: sum(rate(oncue_request_seconds_count{status=~"5.."}[5m])) / sum(rate(oncue_request_seconds_count[5m])) > 0.01
    for: 5m
    labels:
      severity: page
    annotations:
      summary: Over 1% of requests fail. Look for overload, or at the database.
  - alert: OncueUndecided
    expr: sum(rate(oncue_events_total{kind="undecided"}[5m])) / sum(rate(oncue_events_total{kind=~"decided|undecided"}[5m])) > 0.02
    for: 5m
    labels:
      severity: page
    annotations:
      summary: Messages are stored without a decision. Run `oncue doctor`.
  - alert: OncueSlowDecisions
    expr: histogram_quantile(0.95, sum by (le) (rate(oncue_decision_seconds_bucket[5m]))) > 1
    for: 10m
    labels:
      severity: ticket
    annotations:
      summary: One decision in twenty takes over a second.
  - alert: OncueUnknownOutcomes
    expr: max(oncue_unknown_outcomes) > 0
    for: 15m
    labels:
      severity: ticket
    annotations:
      summary: A write had no clear answer. Settle it in the inbox.
  - alert: OncueAdapterFault
    expr: max(oncue_adapter_fault) > 0
    for: 5m
    labels:
      severity: ticket
    annotations:
      summary: An adapter that should serve cannot be loaded.
  - alert: OncueReplicaDown
    expr: min by (replica) (oncue_replica_up) == 0
    for: 5m
    labels:
      severity: ticket
    annotations:
      summary: A vLLM replica does not answer.
  - alert: OncueLearningFailed
    expr: max(oncue_learning_failed) > 0
    for: 1m
    labels:
      severity: ticket
    annotations:
      summary: The latest learning run failed. The console gives the reason.
