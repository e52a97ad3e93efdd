# Not a template, so that Prometheus's own braces need no escaping. templates/alerts.yaml fills in
# the words in capitals. Each alert has a section of its name in docs/monitoring.md.
groups:
  - name: claimkeeper
    rules:
      # Prometheus scrapes unready pods too, so `up` is not enough.
      - record: namespace:claimkeeper_ready_replicas:count
        expr: sum(claimkeeper_ready{$OURS}) or vector(0)
        labels: {namespace: "$NAMESPACE"}

      - alert: ClaimkeeperDown
        expr: namespace:claimkeeper_ready_replicas:count{namespace="$NAMESPACE"} == 0
        for: 2m
        labels: {severity: $URGENT}
        annotations:
          summary: No claimkeeper replica is ready, so enforced rules refuse every write that asks for a name.
          description: Read the events and logs of the pods in {{ $labels.namespace }}.

      - alert: ClaimkeeperReplicaMissing
        expr: 0 < namespace:claimkeeper_ready_replicas:count{namespace="$NAMESPACE"} < $REPLICAS
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Only {{ $value }} of $REPLICAS claimkeeper replicas can answer.
          description: Read the events and logs of the pods in {{ $labels.namespace }}.

      # Only the API server knows of a call that never arrived.
      - alert: ClaimkeeperUnreachable
        expr: >-
          sum(rate(apiserver_admission_webhook_rejection_count{name=~".+[.]claimkeeper[.]takoform[.]com",
          error_type="calling_webhook_error"}[5m])) > 0
        for: 10m
        labels: {severity: $URGENT, namespace: "$NAMESPACE"}
        annotations:
          summary: The API server's calls to claimkeeper are failing.
          description: A server-side dry run of a new hostname shows the error. Check the network path and caBundle.

      - alert: ClaimkeeperFailingOpen
        expr: >-
          sum(rate(apiserver_admission_webhook_fail_open_count{name=~".+[.]claimkeeper[.]takoform[.]com"}[5m])) > 0
        for: 10m
        labels: {severity: warning, namespace: "$NAMESPACE"}
        annotations:
          summary: The API server cannot reach claimkeeper, and admits writes unjudged.
          description: In warn mode such writes get no warning and are not counted. Check the network path and caBundle.

      - alert: ClaimkeeperBypassed
        expr: max by (namespace, fault) (claimkeeper_webhook_faults{$OURS}) > 0
        for: 15m
        labels: {severity: $URGENT}
        annotations:
          summary: Writes get past claimkeeper, because {{ $value }} of its webhooks are {{ $labels.fault }}.
          description: Look for "webhook bypassed" in the log, and restore the webhook configurations.

      - alert: ClaimkeeperSecondRelease
        expr: max by (namespace) (claimkeeper_other_releases{$OURS}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than one release of claimkeeper is installed in this cluster.
          description: Look for "another release is installed" in the log, and uninstall one of them.

      - alert: ClaimkeeperErrors
        expr: >-
          sum by (namespace) (rate(claimkeeper_decisions_total{$OURS, outcome="error"}[5m]))
          / sum by (namespace) (rate(claimkeeper_decisions_total{$OURS}[5m])) > 0.05
        for: 10m
        labels: {severity: $URGENT}
        annotations:
          summary: claimkeeper could not judge {{ $value | humanizePercentage }} of reviews.
          description: The log gives each cause. Most often its own calls to the API server are failing.

      - alert: ClaimkeeperUndecided
        expr: >-
          sum by (namespace) (rate(claimkeeper_decisions_total{$OURS, outcome="retry"}[5m]))
          / sum by (namespace) (rate(claimkeeper_decisions_total{$OURS}[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: claimkeeper told {{ $value | humanizePercentage }} of reviews to try again.
          description: Look for a client whose writes are admitted here and then fail, as on a quota.

      - alert: ClaimkeeperSlow
        expr: >-
          histogram_quantile(0.99, sum by (namespace, le)
          (rate(claimkeeper_decision_duration_seconds_bucket{$OURS}[5m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One claimkeeper decision in a hundred takes over a second.
          description: Check the API server's latency, the replicas' CPU and the rate of consistent queries.

      - alert: ClaimkeeperRejectingRequests
        expr: sum by (namespace, code) (rate(claimkeeper_rejected_requests_total{$OURS}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: claimkeeper keeps answering HTTP {{ $labels.code }} instead of a verdict.
          description: Check that chart and image match, and who else can reach the webhook's port.

      # An idle watch still gets a bookmark about once a minute.
      - alert: ClaimkeeperViewStale
        expr: >-
          claimkeeper_view_lag_seconds{$OURS} > 60
          or claimkeeper_view_silence_seconds{$OURS} > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.kind }} view of {{ $labels.instance }} has stopped following the cluster.
          description: Verdicts stay right but cost more, and status may lag. Look for "watch interrupted" in the log.

      - alert: ClaimkeeperViolations
        expr: max by (namespace, reason) (claimkeeper_violations{$OURS}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Stored objects break a rule ({{ $value }} with {{ $labels.reason }}).
          description: Find them with `kubectl get workercustomdomains,queueconsumers -A`, and read their Ready condition.

      - alert: ClaimkeeperRouteConflicts
        expr: max by (namespace) (claimkeeper_route_conflicts{$OURS}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Stored routes use {{ $value }} hostnames that the route rule would refuse them.
          description: Find them with `claimkeeper check --cluster --routes`.

      - alert: ClaimkeeperHostnameLimitNear
        expr: >-
          max by (namespace) (claimkeeper_route_hostnames_largest_namespace{$OURS}
          / claimkeeper_route_hostnames_limit{$OURS}) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One namespace has {{ $value | humanizePercentage }} of the hostnames that it may store.
          description: Remove routes there, or raise routes.maxHostnamesPerNamespace and the memory limit.

      - alert: ClaimkeeperNoStatusLeader
        expr: max by (namespace) (claimkeeper_status_leader{$OURS}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No claimkeeper replica is writing status.
          description: Look for "leader lease not held" in the log.

      - alert: ClaimkeeperCertificateExpiring
        expr: claimkeeper_certificate_expiry_timestamp_seconds{$OURS} - time() < $EXPIRY_SECONDS
        for: 5m
        labels: {severity: $URGENT}
        annotations:
          summary: The {{ $labels.certificate }} certificate of {{ $labels.instance }} is overdue for renewal.
          description: Once it expires, writes that ask for a name are refused. Look for "certificate not updated" in the log.

      - alert: ClaimkeeperCertificateNotUpdated
        expr: rate(claimkeeper_certificate_failures_total{$OURS}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot load or renew its certificate."
          description: The last good one stays in use. Look for "certificate not updated" in the log.
