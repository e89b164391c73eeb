apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusteroperators.config.openshift.io
  labels:
    cvo/built-in: "true"
spec:
  group: config.openshift.io
  scope: Cluster
  names:
    kind: ClusterOperator
    listKind: ClusterOperatorList
    plural: clusteroperators
    singular: clusteroperator
    shortNames: [co]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Version, type: string, jsonPath: '.status.versions[?(@.name=="operator")].version'}
        - {name: Available, type: string, jsonPath: '.status.conditions[?(@.type=="Available")].status'}
        - {name: Progressing, type: string, jsonPath: '.status.conditions[?(@.type=="Progressing")].status'}
        - {name: Degraded, type: string, jsonPath: '.status.conditions[?(@.type=="Degraded")].status'}
        - {name: Since, type: date, jsonPath: '.status.conditions[?(@.type=="Available")].lastTransitionTime'}
      schema:
        openAPIV3Schema:
          description: An operator's own report of its health and version, on which an update waits.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Always empty.
              type: object
            status:
              type: object
              properties:
                conditions:
                  description: An update goes on only with Available=True and Degraded=False.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      reason: {type: string}
                      message: {type: string}
                versions:
                  description: What is running. A version is listed once nothing older runs or can come back.
                  type: array
                  items:
                    type: object
                    required: [name, version]
                    properties:
                      name: {type: string}
                      version: {type: string}
                relatedObjects:
                  description: Where to look when this operator is in trouble.
                  type: array
                  items:
                    type: object
                    required: [group, resource, name]
                    properties:
                      group: {type: string}
                      resource: {type: string}
                      namespace: {type: string}
                      name: {type: string}
                extension:
                  description: Anything else that the operator wants to publish.
                  type: object
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
