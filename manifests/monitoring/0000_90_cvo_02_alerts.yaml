# Only the leader reports on the cluster. So that a change of leader neither resolves an alert nor restarts
# its wait, the rules drop the pod's labels, and last_over_time carries a value over up to 5 minutes of silence.
# The series of a named release have the label `release`, which each alert keeps.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: cvo
  namespace: openshift-cluster-version
  labels: {app.kubernetes.io/name: cvo}
spec:
  groups:
  - name: cvo
    rules:
    - alert: ClusterVersionOperatorDown
      expr: absent(up{job="cvo"} == 1)
      for: 10m
      labels: {severity: critical}
      annotations:
        summary: No replica of cvo can be scraped.
        description: >-
          Drift may go unrepaired, and the other alerts are blind. See `kubectl -n openshift-cluster-version
          get pods`. If they run, check the Secret cvo-serving-cert.
    - alert: ClusterVersionOperatorHasNoLeader
      expr: max by (release) (cvo_leader{job="cvo"}) == 0
      for: 10m
      labels: {severity: critical}
      annotations:
        summary: cvo runs, but no replica leads.
        description: >-
          No replica holds the release or updates it. `kubectl -n openshift-cluster-version get lease version`
          says who has the Lease.
    - alert: ClusterVersionOperatorDriftFight
      expr: last_over_time(max by (release, object, manager) (cvo_drift_fight{job="cvo"})[5m:30s]) == 1
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: "{{ $labels.manager }} keeps undoing the repair of {{ $labels.object }}."
        description: Stop that writer, take the field out of the manifest, or mark the object as unmanaged.
    - alert: ClusterVersionOperatorPaused
      expr: last_over_time(max by (release) (cvo_paused{job="cvo"})[5m:30s]) == 1
      for: 60m
      labels: {severity: info}
      annotations:
        summary: The release has been paused for an hour.
        description: Nothing is updated or repaired until `cvo resume`.
    - alert: ClusterReleaseNotAccepted
      expr: >-
        last_over_time(max by (release) (
          cluster_operator_conditions{job="cvo", name="version", condition="ReleaseAccepted"}
        )[5m:30s]) == 0
      for: 60m
      labels: {severity: warning}
      annotations:
        summary: The release that was asked for has been refused for an hour.
        description: "`cvo status` says why."

  - name: cvo-operators
    rules:
    - alert: ClusterOperatorDown
      expr: last_over_time(max by (release, name) (cluster_operator_up{job="cvo"})[5m:30s]) == 0
      for: 10m
      labels: {severity: critical}
      annotations:
        summary: "{{ $labels.name }} has not been Available for 10 minutes."
        description: "`cvo status` shows what it says."
    - alert: ClusterOperatorDegraded
      # `group` gives 1 to an operator whose condition is Unknown or missing.
      expr: >-
        last_over_time((
          max by (release, name) (cluster_operator_conditions{job="cvo", name!="version", condition="Degraded"})
          or max by (release, name) (cluster_operator_conditions{job="cvo", name="version", condition="Failing"})
          or group by (release, name) (cluster_operator_up{job="cvo"})
        )[5m:30s]) == 1
      for: 30m
      labels: {severity: warning}
      annotations:
        summary: "{{ $labels.name }} has been degraded, or has not said, for 30 minutes."
        description: "It may hold up an update. `cvo status` shows what it says."
    - alert: ClusterOperatorFlapping
      expr: changes(max by (release, name) (cluster_operator_up{job="cvo"})[2m:15s]) > 2
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: "{{ $labels.name }} keeps going in and out of Available."
        description: Look for restarts and failing probes among its pods.
    - alert: ClusterNotUpgradeable
      expr: >-
        last_over_time(max by (release) (
          cluster_operator_conditions{job="cvo", name="version", condition="Upgradeable"}
        )[5m:30s]) == 0
      for: 60m
      labels: {severity: info}
      annotations:
        summary: Something has stood in the way of the next minor version for an hour.
        description: "`cvo status` says what."

  - name: cvo-updates
    rules:
    - alert: CannotRetrieveUpdates
      expr: >-
        last_over_time((
          time() - max by (release) (cluster_version_operator_update_retrieval_timestamp_seconds{job="cvo"})
          unless on (release)
          cluster_operator_conditions{job="cvo", name="version", condition="RetrievedUpdates", reason="NoChannel"}
        )[5m:30s]) >= 3600
      labels: {severity: warning}
      annotations:
        summary: The list of updates is over an hour old.
        description: The ClusterVersion's RetrievedUpdates condition says why.
    - alert: UpdateAvailable
      expr: last_over_time(max by (release, channel) (cluster_version_available_updates{job="cvo"})[5m:30s]) > 0
      labels: {severity: info}
      annotations:
        summary: The channel {{ $labels.channel }} recommends an update.
        description: The ClusterVersion's status.availableUpdates lists the versions.
    - alert: CannotEvaluateConditionalUpdates
      expr: >-
        last_over_time((
          time() - max by (release, version) (
            cluster_version_conditional_update_condition_seconds{job="cvo", condition="Recommended", status="Unknown"}
          )
        )[5m:30s]) >= 3600
      labels: {severity: warning}
      annotations:
        summary: For an hour it has not been known whether {{ $labels.version }} is safe for this cluster.
        description: The ClusterVersion's status.conditionalUpdates says which risk cannot be judged.
    - alert: OpenShiftUpdateRiskMightApply
      # Unknown is -1.
      expr: >-
        last_over_time(max by (release, risk) (
          abs(cluster_version_risk_conditions{job="cvo", condition="Applies"})
        )[5m:30s]) == 1
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: The risk {{ $labels.risk }} applies to this cluster, or cannot be ruled out.
        description: Read about it in the ClusterVersion's status before updating.
