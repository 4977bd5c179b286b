---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: addontemplates.addon.open-cluster-management.io
spec:
  group: addon.open-cluster-management.io
  names:
    kind: AddOnTemplate
    listKind: AddOnTemplateList
    plural: addontemplates
    singular: addontemplate
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.addonName
      name: ADDON NAME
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
              addonName:
                type: string
              agentSpec:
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
              registration:
                items:
                  properties:
                    customSigner:
                      properties:
                        signerName:
                          maxLength: 571
                          minLength: 5
                          pattern: ^([a-z0-9][a-z0-9-]*[a-z0-9]\.)+[a-z]+\/[a-z0-9-\.]+$
                          type: string
                        signingCA:
                          properties:
                            name:
                              type: string
                            namespace:
                              type: string
                          required:
                          - name
                          type: object
                        subject:
                          properties:
                            groups:
                              items:
                                type: string
                              type: array
                            organizationUnit:
                              items:
                                type: string
                              type: array
                            user:
                              type: string
                          type: object
                      required:
                      - signerName
                      - signingCA
                      type: object
                    kubeClient:
                      properties:
                        hubPermissions:
                          items:
                            properties:
                              currentCluster:
                                properties:
                                  clusterRoleName:
                                    type: string
                                required:
                                - clusterRoleName
                                type: object
                              singleNamespace:
                                properties:
                                  namespace:
                                    type: string
                                  roleRef:
                                    properties:
                                      apiGroup:
                                        type: string
                                      kind:
                                        type: string
                                      name:
                                        type: string
                                    required:
                                    - kind
                                    - name
                                    type: object
                                    x-kubernetes-map-type: atomic
                                required:
                                - namespace
                                - roleRef
                                type: object
                              type:
                                enum:
                                - CurrentCluster
                                - SingleNamespace
                                type: string
                            required:
                            - type
                            type: object
                          type: array
                      type: object
                    type:
                      enum:
                      - KubeClient
                      - CustomSigner
                      type: string
                  required:
                  - type
                  type: object
                type: array
            required:
            - addonName
            - agentSpec
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
