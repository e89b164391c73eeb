apiVersion: v1
kind: ConfigMap
metadata:
  name: opening-banner
  namespace: shop
  annotations:
    release.openshift.io/delete: "true"  # Merely leaving a manifest out deletes nothing.
