apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: cvo
  namespace: openshift-cluster-version
  labels: {app.kubernetes.io/name: cvo}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: cvo}
  endpoints:
  - port: metrics
    scheme: https
    interval: 30s
    # The rules select this job. By default, a named release's copy would take the name of its Service.
    relabelings: [{targetLabel: job, replacement: cvo}]
    authorization:
      credentials: {name: cvo-scraper, key: token}
    tlsConfig:
      serverName: cvo.openshift-cluster-version.svc
      ca:
        secret: {name: cvo-serving-cert, key: ca.crt}
