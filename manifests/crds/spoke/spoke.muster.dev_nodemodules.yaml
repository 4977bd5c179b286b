---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodemodules.spoke.muster.dev
spec:
  group: spoke.muster.dev
  names:
    kind: NodeModule
    listKind: NodeModuleList
    plural: nodemodules
    singular: nodemodule
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.module
      name: Module
      type: string
    - jsonPath: .spec.node
      name: Node
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .status.kernel
      name: Kernel
      priority: 1
      type: string
    - jsonPath: .status.working.image
      name: Image
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeModule is the agent's record of one Module on one node. Only the agent writes it. Status is not a
          subresource, so that a record and its first step are created in one write.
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
            description: NodeModuleSpec says what a record is about.
            properties:
              module:
                description: Module is in the record's own namespace.
                type: string
              node:
                type: string
            required:
            - module
            - node
            type: object
          status:
            description: NodeModuleStatus is what the agent knows of a module on a
              node, and what it is doing there.
            properties:
              bootID:
                description: BootID and Kernel are those of the boot that Presence
                  and Worker are about.
                type: string
              checked:
                description: Checked identifies the attempt at an upgrade whose image
                  was pulled and whose module was found.
                type: string
              failure:
                description: Failure is why any other load or unload failed.
                properties:
                  action:
                    description: ModuleAction is what a worker does.
                    type: string
                  attempt:
                    type: string
                  count:
                    description: Count is how many times in a row.
                    format: int32
                    type: integer
                  message:
                    description: Message is in modprobe's, the kubelet's or the API
                      server's own words.
                    type: string
                  retryAt:
                    description: RetryAt is unset when this attempt is not made again.
                    format: date-time
                    type: string
                required:
                - action
                - attempt
                - count
                - message
                type: object
              kernel:
                type: string
              message:
                type: string
              presence:
                description: Presence says whether Working is in the kernel. It is
                  empty when it is not.
                type: string
              selector:
                additionalProperties:
                  type: string
                description: Selector is the Module's, as it was when it last matched
                  the node.
                type: object
              stage:
                description: Stage is how far an upgrade or a removal has come. It
                  is empty outside them.
                type: string
              state:
                description: State and Message sum up the other fields.
                type: string
              upgradeFailure:
                description: UpgradeFailure is why the configuration that should replace
                  Working has not.
                properties:
                  action:
                    description: ModuleAction is what a worker does.
                    type: string
                  attempt:
                    type: string
                  count:
                    description: Count is how many times in a row.
                    format: int32
                    type: integer
                  message:
                    description: Message is in modprobe's, the kubelet's or the API
                      server's own words.
                    type: string
                  retryAt:
                    description: RetryAt is unset when this attempt is not made again.
                    format: date-time
                    type: string
                required:
                - action
                - attempt
                - count
                - message
                type: object
              worker:
                description: Worker is the step under way. It is recorded before its
                  pod is created.
                properties:
                  action:
                    description: ModuleAction is what a worker does.
                    type: string
                  attempt:
                    description: Attempt identifies Config together with the Module's
                      retry annotation.
                    type: string
                  config:
                    description: ModuleConfig is all that it takes to load a module
                      on one kernel, and to unload it again.
                    properties:
                      access:
                        description: Access is the one part whose change needs no
                          reload.
                        properties:
                          pullPolicy:
                            description: PullPolicy describes a policy for if/when
                              to pull a container image
                            type: string
                          pullSecret:
                            type: string
                          serviceAccount:
                            type: string
                        type: object
                      image:
                        type: string
                      inTreeModulesToRemove:
                        items:
                          type: string
                        type: array
                      modprobe:
                        description: Modprobe says how modprobe is called.
                        properties:
                          args:
                            description: Args come before the module's name.
                            properties:
                              load:
                                items:
                                  type: string
                                minItems: 1
                                type: array
                              unload:
                                items:
                                  type: string
                                minItems: 1
                                type: array
                            type: object
                          dirName:
                            default: /opt
                            description: DirName is the directory of the image that
                              holds lib/modules.
                            type: string
                          firmwarePath:
                            description: FirmwarePath is the directory of the image
                              whose files are copied to the node before loading.
                            type: string
                          moduleName:
                            maxLength: 256
                            type: string
                          modulesLoadingOrder:
                            description: ModulesLoadingOrder lists modules that each
                              need the next one loaded first, starting with moduleName.
                            items:
                              maxLength: 256
                              type: string
                            maxItems: 64
                            minItems: 2
                            type: array
                            x-kubernetes-validations:
                            - message: must not repeat a module
                              rule: self.all(a, self.exists_one(b, a == b))
                          parameters:
                            description: Parameters are the module's, each as key=value.
                            items:
                              type: string
                            type: array
                          rawArgs:
                            description: RawArgs replace all of modprobe's arguments.
                            properties:
                              load:
                                items:
                                  type: string
                                minItems: 1
                                type: array
                              unload:
                                items:
                                  type: string
                                minItems: 1
                                type: array
                            type: object
                        type: object
                        x-kubernetes-validations:
                        - message: set either moduleName, or both rawArgs.load and
                            rawArgs.unload
                          rule: 'self.?moduleName.orValue("") != "" ? !(self.?rawArgs.load.hasValue()
                            || self.?rawArgs.unload.hasValue()) : self.?rawArgs.load.hasValue()
                            && self.?rawArgs.unload.hasValue()'
                        - fieldPath: .modulesLoadingOrder
                          message: must start with moduleName
                          rule: '!has(self.modulesLoadingOrder) || size(self.modulesLoadingOrder)
                            == 0 || self.modulesLoadingOrder[0] == self.?moduleName.orValue("")'
                      version:
                        type: string
                    required:
                    - image
                    - modprobe
                    type: object
                  since:
                    format: date-time
                    type: string
                required:
                - action
                - attempt
                - config
                - since
                type: object
              workers:
                description: Workers counts the steps begun, so that each has a pod
                  name of its own.
                format: int64
                type: integer
              working:
                description: Working is the configuration that last loaded on this
                  kernel.
                properties:
                  access:
                    description: Access is the one part whose change needs no reload.
                    properties:
                      pullPolicy:
                        description: PullPolicy describes a policy for if/when to
                          pull a container image
                        type: string
                      pullSecret:
                        type: string
                      serviceAccount:
                        type: string
                    type: object
                  image:
                    type: string
                  inTreeModulesToRemove:
                    items:
                      type: string
                    type: array
                  modprobe:
                    description: Modprobe says how modprobe is called.
                    properties:
                      args:
                        description: Args come before the module's name.
                        properties:
                          load:
                            items:
                              type: string
                            minItems: 1
                            type: array
                          unload:
                            items:
                              type: string
                            minItems: 1
                            type: array
                        type: object
                      dirName:
                        default: /opt
                        description: DirName is the directory of the image that holds
                          lib/modules.
                        type: string
                      firmwarePath:
                        description: FirmwarePath is the directory of the image whose
                          files are copied to the node before loading.
                        type: string
                      moduleName:
                        maxLength: 256
                        type: string
                      modulesLoadingOrder:
                        description: ModulesLoadingOrder lists modules that each need
                          the next one loaded first, starting with moduleName.
                        items:
                          maxLength: 256
                          type: string
                        maxItems: 64
                        minItems: 2
                        type: array
                        x-kubernetes-validations:
                        - message: must not repeat a module
                          rule: self.all(a, self.exists_one(b, a == b))
                      parameters:
                        description: Parameters are the module's, each as key=value.
                        items:
                          type: string
                        type: array
                      rawArgs:
                        description: RawArgs replace all of modprobe's arguments.
                        properties:
                          load:
                            items:
                              type: string
                            minItems: 1
                            type: array
                          unload:
                            items:
                              type: string
                            minItems: 1
                            type: array
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: set either moduleName, or both rawArgs.load and rawArgs.unload
                      rule: 'self.?moduleName.orValue("") != "" ? !(self.?rawArgs.load.hasValue()
                        || self.?rawArgs.unload.hasValue()) : self.?rawArgs.load.hasValue()
                        && self.?rawArgs.unload.hasValue()'
                    - fieldPath: .modulesLoadingOrder
                      message: must start with moduleName
                      rule: '!has(self.modulesLoadingOrder) || size(self.modulesLoadingOrder)
                        == 0 || self.modulesLoadingOrder[0] == self.?moduleName.orValue("")'
                  version:
                    type: string
                required:
                - image
                - modprobe
                type: object
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .spec.module
    - jsonPath: .spec.node
    served: true
    storage: true
    subresources: {}
