apiVersion: v1
kind: ServiceAccount
metadata: {name: api-operator, namespace: shop}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: api-operator, namespace: shop}
rules:
- {apiGroups: [shop.example.com], resources: [components], resourceNames: [api], verbs: [get, watch]}
- {apiGroups: [apps], resources: [deployments], resourceNames: [api], verbs: [get, watch, create, patch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [api], verbs: [get, watch, create, update]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: api-operator, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: api-operator}
subjects: [{kind: ServiceAccount, name: api-operator, namespace: shop}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: shop-api-operator}
rules:
- apiGroups: [config.openshift.io]
  resources: [clusteroperators, clusteroperators/status]
  resourceNames: [api]
  verbs: [get, watch, create, patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: shop-api-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shop-api-operator}
subjects: [{kind: ServiceAccount, name: api-operator, namespace: shop}]
