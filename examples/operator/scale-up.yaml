apiVersion: shop.example.com/v1
kind: Component
metadata: {name: web, namespace: shop}
spec: {replicas: 2, legacyProtocol: true}
