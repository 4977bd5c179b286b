---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: authmethods.spoke.muster.dev
spec:
  group: spoke.muster.dev
  names:
    kind: AuthMethod
    listKind: AuthMethodList
    plural: authmethods
    singular: authmethod
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: AuthMethod is a way to log in to Consul.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: AuthMethodSpec describes a Consul auth method. ${CLUSTER_NAME}
              stands for the cluster's name.
            properties:
              adopt:
                description: |-
                  Adopt takes over an RBAC or Consul object of the same name that Muster did not create, which is otherwise
                  a conflict. It is overwritten, and deleted with this object.
                type: boolean
              config:
                description: Config is passed to Consul as the method's Config. Secrets
                  belong in configFrom.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              configFrom:
                description: ConfigFrom adds entries to the config from Secrets on
                  the spoke.
                items:
                  description: ConfigFromSecret is one entry of an auth method's config
                    whose value stays on the spoke.
                  properties:
                    name:
                      description: Name is the entry's name, such as OIDCClientSecret.
                      maxLength: 128
                      minLength: 1
                      type: string
                    secretKeyRef:
                      description: SecretKeyRef names one key of a Secret in the spoke's
                        muster-system namespace.
                      properties:
                        key:
                          maxLength: 253
                          minLength: 1
                          type: string
                        name:
                          maxLength: 253
                          pattern: ^[a-z0-9][-.a-z0-9]*$
                          type: string
                          x-kubernetes-validations:
                          - message: Secrets named muster-* hold Muster's own credentials
                            rule: '!self.startsWith("muster-")'
                      required:
                      - key
                      - name
                      type: object
                  required:
                  - name
                  - secretKeyRef
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              description:
                description: Description is shown in Consul.
                maxLength: 512
                type: string
              displayName:
                description: DisplayName needs Consul 1.8.
                maxLength: 256
                type: string
              maxTokenTTL:
                description: MaxTokenTTL is how long a login lasts. It needs Consul
                  1.8.
                maxLength: 32
                pattern: ^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h))+$
                type: string
              tokenLocality:
                description: TokenLocality says whether a login holds in one datacenter
                  or in all. It needs Consul 1.8.
                enum:
                - local
                - global
                type: string
              type:
                description: Type is kubernetes, or another type that the Consul server
                  knows, such as jwt or oidc.
                maxLength: 63
                pattern: ^[a-z][-a-z0-9]*$
                type: string
                x-kubernetes-validations:
                - message: Consul cannot change the type of an auth method
                  rule: self == oldSelf
            required:
            - type
            type: object
            x-kubernetes-validations:
            - fieldPath: .type
              message: 'the agent supplies the config of a kubernetes auth method:
                leave out config and configFrom'
              rule: self.type != "kubernetes" || (!has(self.config) && !has(self.configFrom))
          status:
            description: AclStatus is how the ACL kinds report.
            properties:
              conditions:
                description: |-
                  Conditions holds Ready: True when the spec is in effect, Unknown while it is on its way, and False
                  when it has failed.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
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
              consulID:
                description: |-
                  ConsulID identifies the object's counterpart in Consul, while it has one. For an auth method, which has no
                  ID, it is the CreateIndex.
                type: string
              nodes:
                additionalProperties:
                  format: int32
                  type: integer
                description: Nodes counts nodes by state, for the kinds that act on
                  nodes.
                type: object
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  is about.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name may have at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
