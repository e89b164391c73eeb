# The identity that Prometheus scrapes with. It may read metrics, and nothing else.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cvo-scraper
  namespace: openshift-cluster-version
---
apiVersion: v1
kind: Secret
metadata:
  name: cvo-scraper
  namespace: openshift-cluster-version
  annotations: {kubernetes.io/service-account.name: cvo-scraper}
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cvo-scraper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cvo-metrics-reader}
subjects:
- {kind: ServiceAccount, name: cvo-scraper, namespace: openshift-cluster-version}
