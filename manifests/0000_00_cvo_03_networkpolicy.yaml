# Policies add up, so a release's default-deny policy cannot cut the operator off from the API server.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cvo
  namespace: openshift-cluster-version
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: cvo}
  policyTypes: [Ingress, Egress]
  ingress:
  - ports: [{protocol: TCP, port: 9099}]
  # No selector names the API server on every cluster.
  egress:
  - {}
