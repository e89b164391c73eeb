apiVersion: shop.example.com/v1
kind: Component
metadata:
  name: web
  namespace: shop
  annotations:
    release.openshift.io/create-only: "true"  # After the install, it is the administrator's.
spec: {replicas: 1}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web-operator, namespace: shop}
spec:
  selector:
    matchLabels: {app: web-operator}
  template:
    metadata:
      labels: {app: web-operator}
    spec:
      serviceAccountName: web-operator
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      containers:
      - name: operator
        image: shop.invalid/operator:dev
        args: [--component=web]
        terminationMessagePolicy: FallbackToLogsOnError
        env:
        - {name: RELEASE_VERSION, value: "0.0.1-snapshot"}
        - {name: OPERATOR_IMAGE, value: "shop.invalid/operator:dev"}
        - {name: OPERAND_IMAGE, value: "shop.invalid/operand:dev"}
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
---
# A gate: nothing after it starts until the operator reports this version.
apiVersion: config.openshift.io/v1
kind: ClusterOperator
metadata: {name: web}
spec: {}
status:
  versions: [{name: operator, version: "0.0.1-snapshot"}]
  relatedObjects: [{group: "", resource: namespaces, name: shop}]
