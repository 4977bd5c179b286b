---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clustermanagementaddons.addon.open-cluster-management.io
spec:
  group: addon.open-cluster-management.io
  names:
    kind: ClusterManagementAddOn
    listKind: ClusterManagementAddOnList
    plural: clustermanagementaddons
    shortNames:
    - cma
    - cmas
    singular: clustermanagementaddon
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.addOnMeta.displayName
      name: DISPLAY NAME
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
              addOnMeta:
                properties:
                  description:
                    type: string
                  displayName:
                    type: string
                type: object
              defaultConfigs:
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
                x-kubernetes-list-map-keys:
                - group
                - resource
                x-kubernetes-list-type: map
              hostedModeAutoDiscovery:
                properties:
                  mode:
                    default: Disable
                    enum:
                    - Enable
                    - Disable
                    type: string
                type: object
              installStrategy:
                default:
                  type: Manual
                properties:
                  placements:
                    items:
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
                        name:
                          minLength: 1
                          type: string
                        namespace:
                          minLength: 1
                          type: string
                        rolloutStrategy:
                          default:
                            type: All
                          properties:
                            all:
                              properties:
                                maxFailures:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  default: 0
                                  pattern: ^((100|[0-9]{1,2})%|[0-9]+)$
                                  x-kubernetes-int-or-string: true
                                minSuccessTime:
                                  default: "0"
                                  type: string
                                progressDeadline:
                                  default: None
                                  pattern: ^(([0-9])+[h|m|s])|None$
                                  type: string
                              type: object
                            progressive:
                              properties:
                                mandatoryDecisionGroups:
                                  items:
                                    properties:
                                      groupIndex:
                                        format: int32
                                        type: integer
                                      groupName:
                                        type: string
                                    type: object
                                  type: array
                                maxConcurrency:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: ^((100|[0-9]{1,2})%|[0-9]+)$
                                  x-kubernetes-int-or-string: true
                                maxFailures:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  default: 0
                                  pattern: ^((100|[0-9]{1,2})%|[0-9]+)$
                                  x-kubernetes-int-or-string: true
                                minSuccessTime:
                                  default: "0"
                                  type: string
                                progressDeadline:
                                  default: None
                                  pattern: ^(([0-9])+[h|m|s])|None$
                                  type: string
                              type: object
                            progressivePerGroup:
                              properties:
                                mandatoryDecisionGroups:
                                  items:
                                    properties:
                                      groupIndex:
                                        format: int32
                                        type: integer
                                      groupName:
                                        type: string
                                    type: object
                                  type: array
                                maxFailures:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  default: 0
                                  pattern: ^((100|[0-9]{1,2})%|[0-9]+)$
                                  x-kubernetes-int-or-string: true
                                minSuccessTime:
                                  default: "0"
                                  type: string
                                progressDeadline:
                                  default: None
                                  pattern: ^(([0-9])+[h|m|s])|None$
                                  type: string
                              type: object
                            type:
                              default: All
                              enum:
                              - All
                              - Progressive
                              - ProgressivePerGroup
                              type: string
                          type: object
                      required:
                      - name
                      - namespace
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - namespace
                    - name
                    x-kubernetes-list-type: map
                  type:
                    default: Manual
                    enum:
                    - Manual
                    - Placements
                    type: string
                type: object
            type: object
          status:
            properties:
              defaultConfigReferences:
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
                    resource:
                      minLength: 1
                      type: string
                  required:
                  - resource
                  type: object
                type: array
              installProgressions:
                items:
                  properties:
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
                          lastKnownGoodConfig:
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
                          resource:
                            minLength: 1
                            type: string
                        required:
                        - resource
                        type: object
                      type: array
                    name:
                      minLength: 1
                      type: string
                    namespace:
                      minLength: 1
                      type: string
                  required:
                  - name
                  - namespace
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
