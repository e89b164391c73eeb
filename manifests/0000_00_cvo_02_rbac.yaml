apiVersion: v1
kind: ServiceAccount
metadata:
  name: cvo
  namespace: openshift-cluster-version
---
# A release may hold any object, and grant any role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cvo
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
- {kind: ServiceAccount, name: cvo, namespace: openshift-cluster-version}
---
# Bind this to whoever scrapes the operator.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cvo-metrics-reader
rules:
- {nonResourceURLs: [/metrics], verbs: [get]}
