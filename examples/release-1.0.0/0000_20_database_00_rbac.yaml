apiVersion: v1
kind: ServiceAccount
metadata: {name: database-operator, namespace: shop}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: database-operator, namespace: shop}
rules:
- {apiGroups: [shop.example.com], resources: [components], resourceNames: [database], verbs: [get, watch]}
- {apiGroups: [apps], resources: [deployments], resourceNames: [database], verbs: [get, watch, create, patch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [database], verbs: [get, watch, create, update]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: database-operator, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: database-operator}
subjects: [{kind: ServiceAccount, name: database-operator, namespace: shop}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: shop-database-operator}
rules:
- apiGroups: [config.openshift.io]
  resources: [clusteroperators, clusteroperators/status]
  resourceNames: [database]
  verbs: [get, watch, create, patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: shop-database-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shop-database-operator}
subjects: [{kind: ServiceAccount, name: database-operator, namespace: shop}]
