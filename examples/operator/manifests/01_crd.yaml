apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: components.shop.example.com}
spec:
  group: shop.example.com
  scope: Namespaced
  names: {kind: Component, plural: components}
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns: [{name: Replicas, type: integer, jsonPath: .spec.replicas}]
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              replicas: {type: integer, minimum: 1}
              legacyProtocol: {type: boolean}
