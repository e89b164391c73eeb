apiVersion: v1
kind: ServiceAccount
metadata: {name: web-operator, namespace: shop}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: web-operator, namespace: shop}
rules:
- {apiGroups: [shop.example.com], resources: [components], resourceNames: [web], verbs: [get, watch]}
- {apiGroups: [apps], resources: [deployments], resourceNames: [web], verbs: [get, watch, create, patch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [web], verbs: [get, watch, create, update]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: web-operator, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: web-operator}
subjects: [{kind: ServiceAccount, name: web-operator, namespace: shop}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: shop-web-operator}
rules:
- apiGroups: [config.openshift.io]
  resources: [clusteroperators, clusteroperators/status]
  resourceNames: [web]
  verbs: [get, watch, create, patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: shop-web-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shop-web-operator}
subjects: [{kind: ServiceAccount, name: web-operator, namespace: shop}]
