apiVersion: v1
kind: ConfigMap
metadata:
  name: opening-banner
  namespace: shop
data: {text: Now open}
