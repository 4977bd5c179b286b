---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: aclbindings.spoke.muster.dev
spec:
  group: spoke.muster.dev
  names:
    kind: AclBinding
    listKind: AclBindingList
    plural: aclbindings
    singular: aclbinding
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
        description: AclBinding gives a role to users, groups and service accounts.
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
            description: AclBindingSpec says who gets a role, and where. ${CLUSTER_NAME}
              stands for the cluster's name.
            properties:
              adopt:
                description: |-
                  Adopt takes over an RBAC or Consul object of the same name that Muster did not create, which is otherwise
                  a conflict. It is overwritten, and deleted with this object.
                type: boolean
              authMethod:
                description: AuthMethod names the AuthMethod through which the subjects
                  get the role in Consul.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              clusterWide:
                description: |-
                  ClusterWide grants the role in every namespace and on cluster-scoped resources. Without it or namespaces,
                  nothing is granted in Kubernetes.
                type: boolean
              description:
                description: Description is shown in Consul.
                maxLength: 512
                type: string
              namespaces:
                description: Namespaces get a RoleBinding each, as soon as they exist.
                items:
                  description: NamespaceName is the name of a namespace, which may
                    contain ${CLUSTER_NAME}.
                  maxLength: 63
                  pattern: ^([-a-z0-9]|\$\{CLUSTER_NAME\})+$
                  type: string
                maxItems: 1024
                type: array
                x-kubernetes-list-type: set
              privileged:
                description: Privileged allows a binding to everyone.
                type: boolean
              role:
                description: Role names an AclRole. While it is missing on a cluster,
                  nothing is granted there.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              selector:
                description: |-
                  Selector is the Consul binding rule's selector. It defaults to one that matches the service accounts among
                  the subjects, and is required for an auth method that is not of type kubernetes.
                maxLength: 8192
                minLength: 1
                type: string
              subjects:
                items:
                  description: Subject is who gets a role.
                  properties:
                    apiGroup:
                      description: APIGroup is accepted so that subjects can be copied
                        from a RoleBinding. It follows from Kind.
                      enum:
                      - ""
                      - rbac.authorization.k8s.io
                      type: string
                    kind:
                      enum:
                      - User
                      - Group
                      - ServiceAccount
                      type: string
                    name:
                      maxLength: 512
                      minLength: 1
                      type: string
                    namespace:
                      description: NamespaceName is the name of a namespace, which
                        may contain ${CLUSTER_NAME}.
                      maxLength: 63
                      pattern: ^([-a-z0-9]|\$\{CLUSTER_NAME\})+$
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: a ServiceAccount needs a namespace, and a User or Group
                      has none
                    rule: (self.kind == "ServiceAccount") == has(self.__namespace__)
                maxItems: 256
                type: array
            required:
            - role
            type: object
            x-kubernetes-validations:
            - message: set subjects or selector
              rule: (has(self.subjects) && size(self.subjects) > 0) || has(self.selector)
            - fieldPath: .selector
              message: selector needs authMethod
              rule: '!has(self.selector) || has(self.authMethod)'
            - fieldPath: .clusterWide
              message: set namespaces or clusterWide, not both
              rule: '!(has(self.clusterWide) && self.clusterWide && has(self.namespaces)
                && size(self.namespaces) > 0)'
            - fieldPath: .subjects
              message: 'a binding to everyone needs privileged: true'
              rule: (has(self.privileged) && self.privileged) || !has(self.subjects)
                || self.subjects.all(s, !s.name.matches("(?i)^ *system:(authenticated|unauthenticated|serviceaccounts|anonymous)
                *$"))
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
