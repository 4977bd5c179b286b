---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: noderegistrations.spoke.muster.dev
spec:
  group: spoke.muster.dev
  names:
    kind: NodeRegistration
    listKind: NodeRegistrationList
    plural: noderegistrations
    singular: noderegistration
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.nodeName
      name: Node
      type: string
    - jsonPath: .status.conditions[?(@.type=="Registered")].status
      name: Registered
      type: string
    - jsonPath: .status.conditions[?(@.type=="Initialized")].status
      name: Initialized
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
        description: NodeRegistration is one machine that is expected to join the
          cluster.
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
            description: NodeRegistrationSpec says how to recognise the machine's
              node, and what to copy to it.
            properties:
              labels:
                additionalProperties:
                  description: LabelValue is the value of a label or taint.
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                  type: string
                description: 'Labels are copied once: what someone changes or removes
                  on the node afterwards is not put back.'
                maxProperties: 128
                type: object
                x-kubernetes-validations:
                - messageExpression: '"not a valid label key: %s".format([self.filter(k,
                    format.qualifiedName().validate(k).hasValue())[0]])'
                  rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
              nodeClass:
                description: NodeClass becomes the label karpenter-ibm.sh/ibmnodeclass.
                maxLength: 63
                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                type: string
              nodeName:
                description: NodeName matches the node's name, if no node has the
                  provider ID and that node has no other.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              nodePool:
                description: NodePool becomes the label karpenter.sh/nodepool.
                maxLength: 63
                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                type: string
              providerID:
                description: ProviderID matches the node's spec.providerID.
                maxLength: 1024
                minLength: 1
                type: string
              provisioner:
                description: Provisioner becomes the label provisioner.
                maxLength: 63
                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                type: string
              startupTaints:
                description: |-
                  StartupTaints are copied when the node registers, for others to remove. It is not initialized until
                  they have.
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
              taints:
                description: Taints are copied once, like labels.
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
              timeout:
                description: |-
                  Timeout is how long the node may take to register, and again to initialize, before that is reported
                  as a failure. A late node is still taken. It defaults to 15m.
                maxLength: 32
                pattern: ^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h))+$
                type: string
            type: object
            x-kubernetes-validations:
            - message: set providerID or nodeName
              rule: has(self.providerID) || has(self.nodeName)
            - fieldPath: .startupTaints
              message: a taint cannot also be a startup taint
              rule: '!has(self.taints) || !has(self.startupTaints) || self.startupTaints.all(s,
                !self.taints.exists(t, t.key == s.key && t.effect == s.effect))'
            - fieldPath: .labels
              message: karpenter.sh/registered and karpenter.sh/initialized are set
                as the node gets there
              rule: '!has(self.labels) || !("karpenter.sh/registered" in self.labels
                || "karpenter.sh/initialized" in self.labels)'
          status:
            description: NodeRegistrationStatus is how far the machine has got. Its
              conditions include Registered and Initialized.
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
              deadline:
                description: Deadline is when the step that the machine is at times
                  out.
                format: date-time
                type: string
              nodeName:
                description: NodeName is the node that registered.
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
    served: true
    storage: true
    subresources:
      status: {}
