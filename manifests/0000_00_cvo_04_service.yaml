apiVersion: v1
kind: Service
metadata:
  name: cvo
  namespace: openshift-cluster-version
  labels: {app.kubernetes.io/name: cvo}
spec:
  selector: {app.kubernetes.io/name: cvo}
  ports:
  - {name: metrics, port: 9099, targetPort: metrics}
