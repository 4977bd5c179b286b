---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: aclroles.spoke.muster.dev
spec:
  group: spoke.muster.dev
  names:
    kind: AclRole
    listKind: AclRoleList
    plural: aclroles
    singular: aclrole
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
        description: AclRole gathers policies into a ClusterRole and a Consul role.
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
            description: AclRoleSpec lists what a role grants. ${CLUSTER_NAME} stands
              for the cluster's name.
            properties:
              adopt:
                description: |-
                  Adopt takes over an RBAC or Consul object of the same name that Muster did not create, which is otherwise
                  a conflict. It is overwritten, and deleted with this object.
                type: boolean
              consul:
                description: ConsulRole is what a role grants in Consul besides its
                  policies.
                properties:
                  nodeIdentities:
                    description: NodeIdentities need Consul 1.8.1.
                    items:
                      description: NodeIdentity grants what one Consul agent needs.
                      properties:
                        datacenter:
                          maxLength: 64
                          minLength: 1
                          type: string
                        nodeName:
                          maxLength: 256
                          minLength: 1
                          type: string
                      required:
                      - datacenter
                      - nodeName
                      type: object
                    maxItems: 128
                    type: array
                    x-kubernetes-list-map-keys:
                    - nodeName
                    - datacenter
                    x-kubernetes-list-type: map
                  serviceIdentities:
                    items:
                      description: ServiceIdentity grants what one service needs to
                        register and to discover others.
                      properties:
                        datacenters:
                          description: Datacenters limits a grant to some Consul datacenters.
                            Without any, it holds in all of them.
                          items:
                            maxLength: 64
                            minLength: 1
                            type: string
                          maxItems: 64
                          type: array
                        serviceName:
                          maxLength: 256
                          pattern: ^([-_a-z0-9]|\$\{CLUSTER_NAME\})+$
                          type: string
                      required:
                      - serviceName
                      type: object
                    maxItems: 128
                    type: array
                    x-kubernetes-list-map-keys:
                    - serviceName
                    x-kubernetes-list-type: map
                type: object
              description:
                description: Description is shown in Consul.
                maxLength: 512
                type: string
              policies:
                description: Policies names AclPolicies. One that is missing on a
                  cluster grants nothing there, and is reported.
                items:
                  description: AclReference names another ACL object on the same cluster.
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  type: string
                maxItems: 128
                type: array
            type: object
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
