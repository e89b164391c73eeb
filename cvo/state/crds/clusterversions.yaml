apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterversions.config.openshift.io
  labels:
    cvo/built-in: "true"
spec:
  group: config.openshift.io
  scope: Cluster
  names:
    kind: ClusterVersion
    listKind: ClusterVersionList
    plural: clusterversions
    singular: clusterversion
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Version, type: string, jsonPath: '.status.history[?(@.state=="Completed")].version'}
        - {name: Available, type: string, jsonPath: '.status.conditions[?(@.type=="Available")].status'}
        - {name: Progressing, type: string, jsonPath: '.status.conditions[?(@.type=="Progressing")].status'}
        - {name: Since, type: date, jsonPath: '.status.conditions[?(@.type=="Progressing")].lastTransitionTime'}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Progressing")].message'}
      schema:
        openAPIV3Schema:
          description: The release that a cluster has, and how it came by it. The only one is named "version".
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [clusterID]
              # OpenShift's clients write fields that cvo does not read.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                clusterID:
                  description: A random UUID, made when the object is created.
                  type: string
                upstream:
                  description: The URL of the update service.
                  type: string
                channel:
                  description: The channel whose updates are listed. With none, the service is not asked.
                  type: string
                desiredUpdate:
                  description: The release to update to, by image or by the version of an available update.
                  type: object
                  properties:
                    version: {type: string}
                    image: {type: string}
                    architecture: {type: string, enum: [Multi, ""]}
                    force:
                      description: Go on with no signature, and despite preconditions.
                      type: boolean
                    acceptRisks:
                      description: Risks that are not to keep an update from being recommended.
                      type: array
                      items: {type: object, required: [name], properties: {name: {type: string}}}
                capabilities:
                  description: The optional parts of a release to apply. One that is enabled stays enabled.
                  type: object
                  properties:
                    baselineCapabilitySet: {type: string}
                    additionalEnabledCapabilities: {type: array, items: {type: string}}
                overrides:
                  description: Objects to leave alone. While any is unmanaged, minor and major updates are refused.
                  type: array
                  items:
                    type: object
                    required: [group, kind, namespace, name, unmanaged]
                    properties:
                      group: {type: string}
                      kind: {type: string}
                      namespace: {type: string}
                      name: {type: string}
                      unmanaged: {type: boolean}
            status:
              type: object
              required: [availableUpdates, desired, observedGeneration, versionHash]
              x-kubernetes-preserve-unknown-fields: true
              properties:
                availableUpdates:
                  type: array
                  nullable: true
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                capabilities:
                  type: object
                  properties:
                    enabledCapabilities: {type: array, items: {type: string}}
                    knownCapabilities: {type: array, items: {type: string}}
                conditions:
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
                desired:
                  description: The release that is applied, or is being applied.
                  type: object
                  required: [version, image]
                  properties:
                    version: {type: string}
                    image: {type: string}
                    url: {type: string}
                    architecture: {type: string}
                    channels: {type: array, items: {type: string}}
                history:
                  description: Up to 100 releases, newest first.
                  type: array
                  items:
                    type: object
                    required: [state, image, startedTime, completionTime, verified]
                    properties:
                      state:
                        description: Completed, or Partial for a release that was never applied in full.
                        type: string
                      version: {type: string}
                      image: {type: string}
                      startedTime: {type: string, format: date-time}
                      completionTime: {type: string, format: date-time, nullable: true}
                      verified: {type: boolean}
                      acceptedRisks:
                        description: The preconditions that warned, or that were forced.
                        type: string
                observedGeneration: {type: integer, format: int64}
                versionHash:
                  description: A digest of the manifests that were chosen from the release.
                  type: string
