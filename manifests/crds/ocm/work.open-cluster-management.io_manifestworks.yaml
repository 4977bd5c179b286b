---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: manifestworks.work.open-cluster-management.io
spec:
  group: work.open-cluster-management.io
  names:
    kind: ManifestWork
    listKind: ManifestWorkList
    plural: manifestworks
    singular: manifestwork
  scope: Namespaced
  versions:
  - name: v1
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
              deleteOption:
                properties:
                  propagationPolicy:
                    default: Foreground
                    enum:
                    - Foreground
                    - Orphan
                    - SelectivelyOrphan
                    type: string
                  selectivelyOrphans:
                    properties:
                      orphaningRules:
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
                          - name
                          - resource
                          type: object
                        type: array
                    type: object
                  ttlSecondsAfterFinished:
                    format: int64
                    type: integer
                type: object
              executor:
                properties:
                  subject:
                    properties:
                      serviceAccount:
                        properties:
                          name:
                            maxLength: 253
                            minLength: 1
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$
                            type: string
                          namespace:
                            maxLength: 253
                            minLength: 1
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$
                            type: string
                        required:
                        - name
                        - namespace
                        type: object
                      type:
                        enum:
                        - ServiceAccount
                        type: string
                    required:
                    - type
                    type: object
                type: object
              manifestConfigs:
                items:
                  properties:
                    conditionRules:
                      items:
                        properties:
                          celExpressions:
                            items:
                              type: string
                            type: array
                          condition:
                            type: string
                          message:
                            type: string
                          messageExpression:
                            type: string
                          type:
                            enum:
                            - WellKnownConditions
                            - CEL
                            type: string
                        required:
                        - condition
                        - type
                        type: object
                        x-kubernetes-validations:
                        - message: Condition is required for CEL rules
                          rule: self.type != 'CEL' || self.condition != ""
                      type: array
                      x-kubernetes-list-map-keys:
                      - condition
                      x-kubernetes-list-type: map
                    feedbackRules:
                      items:
                        properties:
                          jsonPaths:
                            items:
                              properties:
                                name:
                                  type: string
                                path:
                                  type: string
                                version:
                                  type: string
                              required:
                              - name
                              - path
                              type: object
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          type:
                            enum:
                            - WellKnownStatus
                            - JSONPaths
                            type: string
                        required:
                        - type
                        type: object
                      type: array
                    feedbackScrapeType:
                      default: Poll
                      enum:
                      - Poll
                      - Watch
                      type: string
                    resourceIdentifier:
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
                      - name
                      - resource
                      type: object
                    updateStrategy:
                      properties:
                        serverSideApply:
                          properties:
                            fieldManager:
                              default: work-agent
                              pattern: ^work-agent
                              type: string
                            force:
                              type: boolean
                            ignoreFields:
                              items:
                                properties:
                                  condition:
                                    default: OnSpokePresent
                                    enum:
                                    - OnSpokePresent
                                    - OnSpokeChange
                                    type: string
                                  jqPathExpressions:
                                    items:
                                      type: string
                                    type: array
                                  jsonPaths:
                                    items:
                                      type: string
                                    type: array
                                  jsonPointers:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - condition
                                type: object
                              type: array
                              x-kubernetes-list-map-keys:
                              - condition
                              x-kubernetes-list-type: map
                          type: object
                        type:
                          default: Update
                          enum:
                          - Update
                          - CreateOnly
                          - ServerSideApply
                          - ReadOnly
                          type: string
                      required:
                      - type
                      type: object
                  required:
                  - resourceIdentifier
                  type: object
                type: array
              workload:
                properties:
                  manifests:
                    items:
                      type: object
                      x-kubernetes-embedded-resource: true
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
            type: object
          status:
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
              resourceStatus:
                properties:
                  manifests:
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
                        resourceMeta:
                          properties:
                            group:
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                            namespace:
                              type: string
                            ordinal:
                              format: int32
                              type: integer
                            resource:
                              type: string
                            version:
                              type: string
                          required:
                          - ordinal
                          type: object
                        statusFeedback:
                          properties:
                            values:
                              items:
                                properties:
                                  fieldValue:
                                    properties:
                                      boolean:
                                        type: boolean
                                      integer:
                                        format: int64
                                        type: integer
                                      jsonRaw:
                                        maxLength: 1024
                                        type: string
                                      string:
                                        type: string
                                      type:
                                        enum:
                                        - Integer
                                        - String
                                        - Boolean
                                        - JsonRaw
                                        type: string
                                    required:
                                    - type
                                    type: object
                                  name:
                                    type: string
                                required:
                                - fieldValue
                                - name
                                type: object
                              type: array
                              x-kubernetes-list-map-keys:
                              - name
                              x-kubernetes-list-type: map
                          type: object
                      required:
                      - conditions
                      - resourceMeta
                      type: object
                    type: array
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
