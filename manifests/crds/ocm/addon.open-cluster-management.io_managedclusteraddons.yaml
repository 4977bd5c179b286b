---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: managedclusteraddons.addon.open-cluster-management.io
spec:
  group: addon.open-cluster-management.io
  names:
    kind: ManagedClusterAddOn
    listKind: ManagedClusterAddOnList
    plural: managedclusteraddons
    shortNames:
    - mca
    - mcas
    singular: managedclusteraddon
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].status
      name: Degraded
      type: string
    - jsonPath: .status.conditions[?(@.type=="Progressing")].status
      name: Progressing
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              configs:
                items:
                  properties:
                    group:
                      default: ""
                      type: string
                    name:
                      minLength: 1
                      type: string
                    namespace:
                      type: string
                    resource:
                      minLength: 1
                      type: string
                  required:
                  - name
                  - resource
                  type: object
                type: array
            type: object
          status:
            properties:
              addOnMeta:
                properties:
                  description:
                    type: string
                  displayName:
                    type: string
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              configReferences:
                items:
                  properties:
                    desiredConfig:
                      properties:
                        name:
                          minLength: 1
                          type: string
                        namespace:
                          type: string
                        specHash:
                          type: string
                      required:
                      - name
                      type: object
                    group:
                      default: ""
                      type: string
                    lastAppliedConfig:
                      properties:
                        name:
                          minLength: 1
                          type: string
                        namespace:
                          type: string
                        specHash:
                          type: string
                      required:
                      - name
                      type: object
                    lastObservedGeneration:
                      format: int64
                      type: integer
                    resource:
                      minLength: 1
                      type: string
                  required:
                  - resource
                  type: object
                type: array
              healthCheck:
                properties:
                  mode:
                    default: Lease
                    enum:
                    - Lease
                    - Customized
                    type: string
                type: object
              namespace:
                type: string
              registrations:
                items:
                  properties:
                    customSigner:
                      properties:
                        signerName:
                          maxLength: 571
                          minLength: 5
                          pattern: ^([a-z0-9][a-z0-9-]*[a-z0-9]\.)+[a-z]+\/[a-z0-9-\.]+$
                          type: string
                        subject:
                          properties:
                            groups:
                              items:
                                type: string
                              type: array
                            organizationUnits:
                              items:
                                type: string
                              type: array
                            user:
                              type: string
                          type: object
                      required:
                      - signerName
                      type: object
                    kubeClient:
                      properties:
                        driver:
                          enum:
                          - csr
                          - token
                          type: string
                        subject:
                          properties:
                            groups:
                              items:
                                type: string
                              type: array
                            user:
                              type: string
                          type: object
                      type: object
                    type:
                      enum:
                      - kubeClient
                      - customSigner
                      type: string
                  required:
                  - type
                  type: object
                type: array
              relatedObjects:
                items:
                  properties:
                    group:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    resource:
                      type: string
                  required:
                  - group
                  - name
                  - resource
                  type: object
                type: array
              supportedConfigs:
                items:
                  properties:
                    group:
                      default: ""
                      type: string
                    resource:
                      minLength: 1
                      type: string
                  required:
                  - resource
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - group
                - resource
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
