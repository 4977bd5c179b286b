---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: managedresources.hub.muster.dev
spec:
  group: hub.muster.dev
  names:
    categories:
    - fleet
    kind: ManagedResource
    listKind: ManagedResourceList
    plural: managedresources
    shortNames:
    - mr
    singular: managedresource
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.numberDesired
      name: Desired
      type: integer
    - jsonPath: .status.numberApplied
      name: Applied
      type: integer
    - jsonPath: .status.numberDegraded
      name: Degraded
      type: integer
    - jsonPath: .status.numberReady
      name: Ready
      type: integer
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ManagedResource applies any manifests on the selected clusters,
          keeps them there, and reports their health.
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
            description: ManagedResourceSpec is a bundle of manifests, and where it
              goes.
            properties:
              allowEmpty:
                description: AllowEmpty accepts a bundle, or one of its Secrets, without
                  objects, and so removes those that it had.
                type: boolean
              class:
                description: Class hands the bundle to the extra agent of that class
                  on each cluster, in place of the main one.
                maxLength: 63
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                type: string
              clusterSelector:
                description: ClusterSelector picks ManagedClusters by label. An empty
                  one picks them all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              deletionPolicy:
                description: |-
                  DeletionPolicy says what happens on a cluster when the object is deleted or no longer selects it:
                  Delete, the default, removes what was delivered, and Orphan leaves it there.
                enum:
                - Delete
                - Orphan
                type: string
              dependsOn:
                description: DependsOn lists hub objects that must be Ready on a cluster
                  before this one is written for it.
                items:
                  description: Dependency names another hub object.
                  properties:
                    kind:
                      description: Kind defaults to that of the object that depends
                        on it.
                      enum:
                      - ManagedClusterModule
                      - ManagedResource
                      - NodePolicy
                      - NodeRegistration
                      - AclPolicy
                      - AclRole
                      - AclBinding
                      - AuthMethod
                      type: string
                    name:
                      maxLength: 63
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 32
                type: array
              equivalences:
                description: |-
                  Equivalences are sets of kinds that are names for the same objects, so that a manifest may change from one
                  to another without its object being deleted. Those of the old extensions group are always known.
                items:
                  items:
                    description: |-
                      GroupKind specifies a Group and a Kind, but does not force a version.  This is useful for identifying
                      concepts during lookup stages without having partially valid types
                    properties:
                      group:
                        type: string
                      kind:
                        type: string
                    required:
                    - group
                    - kind
                    type: object
                  maxItems: 16
                  minItems: 2
                  type: array
                maxItems: 32
                type: array
              injectLabels:
                additionalProperties:
                  type: string
                description: InjectLabels are set on every object, and on the pod
                  and claim templates of workloads.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: keys must be label keys
                  rule: self.all(key, key.matches("^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$"))
              manifests:
                description: Manifests are whole objects of any kind but Secret.
                items:
                  description: Manifest is a whole object.
                  properties:
                    apiVersion:
                      maxLength: 317
                      minLength: 1
                      type: string
                    kind:
                      maxLength: 63
                      minLength: 1
                      type: string
                    metadata:
                      description: ManifestMetadata is an object's metadata.
                      properties:
                        name:
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - apiVersion
                  - kind
                  - metadata
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - fieldPath: .kind
                    message: a Secret may come only from secretRefs
                    rule: self.apiVersion != "v1" || !(self.kind in ["Secret", "SecretList"])
                  - fieldPath: .kind
                    message: put the items of a List directly in manifests
                    rule: self.kind != "List"
                maxItems: 10000
                type: array
              overrides:
                description: Overrides patch the spec for some clusters. Those that
                  match apply in order.
                items:
                  description: Override changes the spec for the clusters that it
                    selects.
                  properties:
                    clusterSelector:
                      description: |-
                        A label selector is a label query over a set of resources. The result of matchLabels and
                        matchExpressions are ANDed. An empty label selector matches all objects. A null
                        label selector matches no objects.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    patch:
                      description: Patch is a JSON merge patch of the spec. It cannot
                        change targeting or delivery.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - clusterSelector
                  - patch
                  type: object
                maxItems: 64
                type: array
              placementRef:
                description: PlacementRef picks the clusters that an OCM Placement
                  has decided on.
                properties:
                  name:
                    maxLength: 63
                    minLength: 1
                    type: string
                  namespace:
                    default: muster-system
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              rollout:
                description: Rollout paces changes. Without it, every cluster gets
                  them at once.
                properties:
                  canary:
                    description: Canary clusters go first, and the rest wait until
                      they have passed.
                    properties:
                      clusterSelector:
                        description: |-
                          A label selector is a label query over a set of resources. The result of matchLabels and
                          matchExpressions are ANDed. An empty label selector matches all objects. A null
                          label selector matches no objects.
                        properties:
                          matchExpressions:
                            description: matchExpressions is a list of label selector
                              requirements. The requirements are ANDed.
                            items:
                              description: |-
                                A label selector requirement is a selector that contains values, a key, and an operator that
                                relates the key and values.
                              properties:
                                key:
                                  description: key is the label key that the selector
                                    applies to.
                                  type: string
                                operator:
                                  description: |-
                                    operator represents a key's relationship to a set of values.
                                    Valid operators are In, NotIn, Exists and DoesNotExist.
                                  type: string
                                values:
                                  description: |-
                                    values is an array of string values. If the operator is In or NotIn,
                                    the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                    the values array must be empty. This array is replaced during a strategic
                                    merge patch.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: |-
                              matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                              map is equivalent to an element of matchExpressions, whose key field is "key", the
                              operator is "In", and the values array contains only "value". The requirements are ANDed.
                            type: object
                        type: object
                        x-kubernetes-map-type: atomic
                      everyKernel:
                        description: EveryKernel adds clusters until each kernel among
                          the selected clusters has a canary.
                        type: boolean
                    type: object
                    x-kubernetes-validations:
                    - message: set clusterSelector or everyKernel
                      rule: has(self.clusterSelector) || (has(self.everyKernel) &&
                        self.everyKernel)
                  maxConcurrency:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      MaxConcurrency is how many clusters may be updating or soaking at once: a number, or a percentage of
                      the selected clusters, rounded up. It defaults to all of them.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be at least 1, or a percentage from 1% to 100%
                      rule: 'type(self) == int ? self >= 1 : self.matches("^(100|[1-9][0-9]?)%$")'
                  maxFailures:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      MaxFailures is how many clusters may fail without failing the rollout: a number, or a percentage
                      rounded down. It defaults to 0. A failed canary always fails the rollout.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be at least 0, or a percentage from 0% to 100%
                      rule: 'type(self) == int ? self >= 0 : self.matches("^(100|[1-9]?[0-9])%$")'
                  minSuccessTime:
                    description: MinSuccessTime is how long a cluster must stay Ready
                      on the new revision to pass.
                    maxLength: 32
                    pattern: ^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h))+$
                    type: string
                  onFailure:
                    description: |-
                      OnFailure is Halt, the default, which leaves every cluster where it is, or Rollback, which returns
                      each updated cluster to its last good revision.
                    enum:
                    - Halt
                    - Rollback
                    type: string
                  progressDeadline:
                    description: |-
                      ProgressDeadline is how long a cluster may take to become Ready before it counts as failed.
                      Without it there is no limit.
                    maxLength: 32
                    pattern: ^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h))+$
                    type: string
                  window:
                    description: Window limits when clusters may start to update.
                      A rollback does not wait for it.
                    properties:
                      duration:
                        description: Duration is how long it stays open.
                        maxLength: 32
                        pattern: ^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h))+$
                        type: string
                      schedule:
                        description: Schedule is a five-field cron expression for
                          when the window opens.
                        maxLength: 256
                        minLength: 1
                        type: string
                      timeZone:
                        description: TimeZone is an IANA name. It defaults to UTC.
                        maxLength: 64
                        type: string
                    required:
                    - duration
                    - schedule
                    type: object
                type: object
              secretRefs:
                description: |-
                  SecretRefs name Secrets in the hub's namespace, muster-system. Each of their keys holds YAML or JSON
                  documents, which may be compressed with gzip.
                items:
                  description: ManifestSource names a Secret that holds manifests.
                  properties:
                    name:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              substituteVariables:
                description: |-
                  SubstituteVariables replaces ${CLUSTER_NAME}, ${CLUSTER_LABEL:key} and ${CLUSTER_LABEL:key:-default} in the
                  strings of the manifests and of injectLabels.
                type: boolean
              suspend:
                description: |-
                  Suspend stops the hub from creating, changing or withdrawing this object's works. Spokes go on
                  enforcing what they have, and deleting the object still removes it.
                type: boolean
            type: object
            x-kubernetes-validations:
            - message: set clusterSelector or placementRef
              rule: has(self.clusterSelector) || has(self.placementRef)
            - message: set manifests or secretRefs, or allowEmpty to remove all that
                was delivered
              rule: self.?allowEmpty.orValue(false) || (has(self.manifests) && size(self.manifests)
                > 0) || (has(self.secretRefs) && size(self.secretRefs) > 0)
          status:
            default:
              observedGeneration: -1
            description: FleetStatus sums up one hub object across the fleet. Its
              size does not depend on the fleet's.
            properties:
              conditions:
                description: Conditions are kstatus's Ready, Reconciling and Stalled,
                  and RemovalHeld.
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
              message:
                description: Message is the most pressing fact, in a few words.
                type: string
              nodes:
                additionalProperties:
                  format: int32
                  type: integer
                description: Nodes counts the nodes of all clusters by state, for
                  the kinds that act on nodes.
                type: object
              numberApplied:
                description: NumberApplied counts those whose work is applied at the
                  current revision.
                format: int32
                type: integer
              numberDegraded:
                format: int32
                type: integer
              numberDesired:
                description: NumberDesired counts the selected clusters.
                format: int32
                type: integer
              numberOffline:
                format: int32
                type: integer
              numberProgressing:
                format: int32
                type: integer
              numberReady:
                format: int32
                type: integer
              numberRemoving:
                description: NumberRemoving counts the clusters that are no longer
                  selected and still have the object.
                format: int32
                type: integer
              numberUnverified:
                description: NumberUnverified counts the Ready clusters that have
                  no agent to confirm more than the apply.
                format: int32
                type: integer
              numberWaiting:
                format: int32
                type: integer
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  is about.
                format: int64
                type: integer
              problems:
                description: Problems groups by cause the clusters that are not simply
                  Ready, worst first.
                items:
                  description: Problem is a group of clusters in one state for one
                    reason.
                  properties:
                    clusters:
                      description: Clusters names the first few.
                      items:
                        type: string
                      type: array
                    count:
                      description: Count is the number of clusters in the group.
                      format: int32
                      type: integer
                    message:
                      description: Message is that of the first cluster named.
                      type: string
                    reason:
                      type: string
                    state:
                      description: State is where one selected cluster stands with
                        one hub object.
                      type: string
                  required:
                  - clusters
                  - count
                  - reason
                  - state
                  type: object
                type: array
              removal:
                description: Removal is the removal guard's memory.
                properties:
                  heldSince:
                    description: HeldSince is when the guard closed. It is unset while
                      the guard is open.
                    format: date-time
                    type: string
                  recent:
                    description: Recent counts the removals of the last ten minutes.
                    items:
                      description: RemovalBatch is a number of clusters that lost
                        the object at about the same time.
                      properties:
                        at:
                          format: date-time
                          type: string
                        clusters:
                          format: int32
                          type: integer
                      required:
                      - at
                      - clusters
                      type: object
                    type: array
                  token:
                    description: Token identifies exactly the removals that are held.
                      An approval repeats it.
                    type: string
                type: object
              revision:
                description: Revision identifies what the spec delivers.
                type: string
              rollout:
                description: Rollout is how the current revision's rollout stands.
                properties:
                  id:
                    description: |-
                      ID marks the works that this rollout writes. It lasts through retries and edits until one completes, so
                      that an edit which leaves a failed canary as it is does not get past it.
                    format: int64
                    type: integer
                  message:
                    description: Message says why the rollout failed.
                    type: string
                  phase:
                    description: RolloutPhase is how a rollout stands.
                    type: string
                  retry:
                    description: Retry is the value of the muster.dev/retry annotation
                      that this attempt answers.
                    type: string
                  revision:
                    type: string
                  startedAt:
                    description: StartedAt is when this attempt began.
                    format: date-time
                    type: string
                required:
                - id
                - phase
                - revision
                - startedAt
                type: object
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
