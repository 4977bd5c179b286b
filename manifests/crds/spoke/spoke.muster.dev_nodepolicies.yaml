---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodepolicies.spoke.muster.dev
spec:
  group: spoke.muster.dev
  names:
    kind: NodePolicy
    listKind: NodePolicyList
    plural: nodepolicies
    singular: nodepolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.nodes.targeted
      name: Nodes
      type: integer
    - jsonPath: .status.nodes.gated
      name: Gated
      type: integer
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
        description: NodePolicy keeps labels, annotations, taints and a readiness
          gate on the nodes that it selects.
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
            description: NodePolicySpec says what to keep on which nodes.
            properties:
              allowMassEviction:
                description: AllowMassEviction lets a NoExecute taint land on more
                  than half of a cluster's running nodes at once.
                type: boolean
              annotations:
                additionalProperties:
                  description: AnnotationValue is the value of an annotation.
                  maxLength: 16384
                  type: string
                description: Annotations are annotations of a node.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - messageExpression: '"not a valid annotation key: %s".format([self.filter(k,
                    format.qualifiedName().validate(k).hasValue())[0]])'
                  rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
                - message: muster.dev/owned is Muster's own record
                  rule: '!("muster.dev/owned" in self)'
              controlPlane:
                description: ControlPlane gives the nodes the control-plane role label
                  and its NoSchedule taint.
                properties:
                  allowScheduling:
                    description: AllowScheduling lifts the taint.
                    type: boolean
                type: object
              gate:
                description: |-
                  Gate holds the taint muster.dev/not-ready:NoSchedule on a node that joins or reboots, until it is fit
                  for pods.
                properties:
                  conditions:
                    description: Conditions are node conditions that must hold.
                    items:
                      description: GateCondition is a node condition and the status
                        that it must have.
                      properties:
                        status:
                          default: "True"
                          enum:
                          - "True"
                          - "False"
                          - Unknown
                          type: string
                        type:
                          description: QualifiedName is a key of a label or taint,
                            or the type of a condition.
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                          x-kubernetes-validations:
                          - message: the prefix may have at most 253 characters
                            rule: self.indexOf("/") <= 253
                      required:
                      - type
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-map-keys:
                    - type
                    x-kubernetes-list-type: map
                  modules:
                    description: |-
                      Modules are names of Modules, in any namespace. Each that targets the node must be loaded on its
                      current boot. A name that no Module has keeps the gate closed.
                    items:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: set
                  timeout:
                    description: |-
                      Timeout is how long a node may wait before it is reported as stuck. Its gate stays closed.
                      It defaults to 15m.
                    maxLength: 32
                    pattern: ^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h))+$
                    type: string
                type: object
              labels:
                additionalProperties:
                  description: LabelValue is the value of a label or taint.
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                  type: string
                description: Labels are labels of a node.
                maxProperties: 128
                type: object
                x-kubernetes-validations:
                - messageExpression: '"not a valid label key: %s".format([self.filter(k,
                    format.qualifiedName().validate(k).hasValue())[0]])'
                  rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
              nodeSelector:
                description: |-
                  NodeSelector picks nodes by label, and every node if it is unset or empty. It never sees a label that
                  this policy sets.
                properties:
                  matchExpressions:
                    items:
                      description: Requirement is one expression of a NodeSelector.
                      properties:
                        key:
                          description: QualifiedName is a key of a label or taint,
                            or the type of a condition.
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                          x-kubernetes-validations:
                          - message: the prefix may have at most 253 characters
                            rule: self.indexOf("/") <= 253
                        operator:
                          description: A label selector operator is the set of operators
                            that can be used in a selector requirement.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            description: LabelValue is the value of a label or taint.
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 1024
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .values
                        message: must be set for In and NotIn, and empty for Exists
                          and DoesNotExist
                        rule: (self.operator in ["In", "NotIn"]) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 32
                    type: array
                  matchLabels:
                    additionalProperties:
                      description: LabelValue is the value of a label or taint.
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: Labels are labels of a node.
                    maxProperties: 128
                    type: object
                    x-kubernetes-validations:
                    - messageExpression: '"not a valid label key: %s".format([self.filter(k,
                        format.qualifiedName().validate(k).hasValue())[0]])'
                      rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
                type: object
                x-kubernetes-map-type: atomic
              taints:
                items:
                  description: Taint is a taint of a node. Its key and effect identify
                    it.
                  properties:
                    effect:
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: QualifiedName is a key of a label or taint, or
                        the type of a condition.
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: the prefix may have at most 253 characters
                        rule: self.indexOf("/") <= 253
                    value:
                      description: LabelValue is the value of a label or taint.
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .key
                    message: muster.dev/not-ready belongs to the gate
                    rule: self.key != "muster.dev/not-ready"
                  - fieldPath: .key
                    message: karpenter.sh/unregistered is for a kubelet to set and
                      a registration to remove
                    rule: self.key != "karpenter.sh/unregistered"
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - key
                - effect
                x-kubernetes-list-type: map
            type: object
            x-kubernetes-validations:
            - fieldPath: .nodeSelector
              message: is required with controlPlane
              rule: '!has(self.controlPlane) || has(self.nodeSelector)'
          status:
            description: NodePolicyStatus is how a policy stands on one cluster.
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
              gate:
                description: Gate tells the nodes that join from those that were already
                  running.
                properties:
                  selector:
                    description: Selector is the node selector that Since is about.
                    type: string
                  since:
                    description: 'Since is a creation time: nodes that are newer joined
                      with the gate in place.'
                    format: date-time
                    type: string
                required:
                - selector
                - since
                type: object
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
    served: true
    storage: true
    subresources:
      status: {}
