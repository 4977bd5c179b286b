package v1beta1

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// ModuleLoader says how the module gets into the kernel.
type ModuleLoader struct {
	Container LoaderContainer `json:"container"`
	// ServiceAccountName is that of the worker pods.
	// +optional
	ServiceAccountName string `json:"serviceAccountName,omitempty"`
}

// LoaderContainer says which image holds the module for each kernel, and how to call modprobe.
// +kubebuilder:validation:XValidation:rule=`self.?containerImage.orValue("") != "" || self.kernelMappings.all(m, m.containerImage != "")`,message="each mapping needs a containerImage, its own or the container's",fieldPath=".kernelMappings"
// +kubebuilder:validation:XValidation:rule=`!((has(self.inTreeModulesToRemove) || self.kernelMappings.exists(m, has(m.inTreeModulesToRemove))) && self.?inTreeModuleToRemove.orValue("") != "") && !(has(self.inTreeModulesToRemove) && self.kernelMappings.exists(m, m.?inTreeModuleToRemove.orValue("") != ""))`,message="cannot be mixed with the deprecated inTreeModuleToRemove",fieldPath=".inTreeModulesToRemove"
// +kubebuilder:validation:XValidation:rule=`(self.?version.orValue("") == "") == (oldSelf.?version.orValue("") == "")`,message="cannot change between empty and set",fieldPath=".version"
type LoaderContainer struct {
	// ContainerImage serves the mappings that name no image.
	// +optional
	ContainerImage ModuleImage `json:"containerImage,omitempty"`
	// +kubebuilder:validation:Enum="";Always;IfNotPresent;Never
	// +optional
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`
	// Version, when set, loads the module only on nodes whose version-module label has this value.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Version string `json:"version,omitempty"`
	// +optional
	RegistryTLS TLS `json:"registryTLS,omitzero"`
	// +optional
	Build *Build `json:"build,omitempty"`
	// +optional
	Sign *Sign `json:"sign,omitempty"`
	// InTreeModulesToRemove are unloaded before the module is loaded, and never restored.
	// +optional
	InTreeModulesToRemove []string `json:"inTreeModulesToRemove,omitempty"`
	// InTreeModuleToRemove is the older, singular form of inTreeModulesToRemove.
	// +optional
	InTreeModuleToRemove string `json:"inTreeModuleToRemove,omitempty"`
	// KernelMappings are tried in order, and the first that matches a node's kernel is used.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1024
	KernelMappings []KernelMapping `json:"kernelMappings"`
	Modprobe       Modprobe        `json:"modprobe"`
}

// ModuleImage is an image reference that may use the variables KERNEL_FULL_VERSION, KERNEL_VERSION, KERNEL_XYZ,
// KERNEL_X, KERNEL_Y, KERNEL_Z, MOD_NAME and MOD_NAMESPACE.
// +kubebuilder:validation:MaxLength=1024
// +kubebuilder:validation:XValidation:rule=`self == "" || self.contains(":") || self.contains("@")`,message="must have a tag or a digest"
type ModuleImage string

// KernelMapping gives the image, and other settings, for the kernels that it matches.
// +kubebuilder:validation:XValidation:rule=`(self.?literal.orValue("") == "") != (self.?regexp.orValue("") == "")`,message="set exactly one of literal and regexp"
// +kubebuilder:validation:XValidation:rule=`!has(self.inTreeModulesToRemove) || self.?inTreeModuleToRemove.orValue("") == ""`,message="cannot be mixed with the deprecated inTreeModuleToRemove",fieldPath=".inTreeModulesToRemove"
type KernelMapping struct {
	// Literal matches one kernel release exactly.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Literal string `json:"literal,omitempty"`
	// Regexp is an unanchored Go regular expression.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule=`"".matches(self) in [true, false]`,message="must be a regular expression"
	// +optional
	Regexp string `json:"regexp,omitempty"`
	// ContainerImage may be empty if the container names an image.
	// +kubebuilder:default=""
	// +optional
	ContainerImage ModuleImage `json:"containerImage"`
	// +optional
	Build *Build `json:"build,omitempty"`
	// +optional
	Sign *Sign `json:"sign,omitempty"`
	// +optional
	RegistryTLS *TLS `json:"registryTLS,omitempty"`
	// InTreeModulesToRemove, even when empty, replaces the container's.
	// +optional
	InTreeModulesToRemove []string `json:"inTreeModulesToRemove,omitzero"`
	// InTreeModuleToRemove is the older, singular form of inTreeModulesToRemove.
	// +optional
	InTreeModuleToRemove string `json:"inTreeModuleToRemove,omitempty"`
}

// Modprobe says how modprobe is called.
// +kubebuilder:validation:XValidation:rule=`self.?moduleName.orValue("") != "" ? !(self.?rawArgs.load.hasValue() || self.?rawArgs.unload.hasValue()) : self.?rawArgs.load.hasValue() && self.?rawArgs.unload.hasValue()`,message="set either moduleName, or both rawArgs.load and rawArgs.unload"
// +kubebuilder:validation:XValidation:rule=`!has(self.modulesLoadingOrder) || size(self.modulesLoadingOrder) == 0 || self.modulesLoadingOrder[0] == self.?moduleName.orValue("")`,message="must start with moduleName",fieldPath=".modulesLoadingOrder"
type Modprobe struct {
	// +kubebuilder:validation:MaxLength=256
	// +optional
	ModuleName string `json:"moduleName,omitempty"`
	// Parameters are the module's, each as key=value.
	// +optional
	Parameters []string `json:"parameters,omitempty"`
	// DirName is the directory of the image that holds lib/modules.
	// +kubebuilder:default=/opt
	// +optional
	DirName string `json:"dirName,omitempty"`
	// FirmwarePath is the directory of the image whose files are copied to the node before loading.
	// +optional
	FirmwarePath string `json:"firmwarePath,omitempty"`
	// ModulesLoadingOrder lists modules that each need the next one loaded first, starting with moduleName.
	// +kubebuilder:validation:MinItems=2
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=256
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a == b))",message="must not repeat a module"
	// +optional
	ModulesLoadingOrder []string `json:"modulesLoadingOrder,omitempty"`
	// Args come before the module's name.
	// +optional
	Args *ModprobeArgs `json:"args,omitempty"`
	// RawArgs replace all of modprobe's arguments.
	// +optional
	RawArgs *ModprobeArgs `json:"rawArgs,omitempty"`
}

// KernelName returns a module's or a parameter's name as the kernel spells it, which has no dashes.
func KernelName(name string) string { return strings.ReplaceAll(name, "-", "_") }

// ModprobeArgs are arguments for loading and for unloading.
type ModprobeArgs struct {
	// +kubebuilder:validation:MinItems=1
	// +optional
	Load []string `json:"load,omitempty"`
	// +kubebuilder:validation:MinItems=1
	// +optional
	Unload []string `json:"unload,omitempty"`
}

// TLS relaxes how a registry is reached.
type TLS struct {
	// Insecure allows plain HTTP.
	// +optional
	Insecure bool `json:"insecure,omitempty"`
	// InsecureSkipTLSVerify accepts any certificate.
	// +optional
	InsecureSkipTLSVerify bool `json:"insecureSkipTLSVerify,omitempty"`
}

// Build says how to build an image that the registry lacks.
type Build struct {
	// DockerfileConfigMap holds the Dockerfile under the key "dockerfile".
	DockerfileConfigMap corev1.LocalObjectReference `json:"dockerfileConfigMap"`
	// +optional
	BuildArgs []BuildArg `json:"buildArgs,omitempty"`
	// Secrets are mounted in the build, each at /run/secrets/<name>.
	// +optional
	Secrets []corev1.LocalObjectReference `json:"secrets,omitempty"`
	// +optional
	BaseImageRegistryTLS TLS `json:"baseImageRegistryTLS,omitzero"`
	// +optional
	KanikoParams *KanikoParams `json:"kanikoParams,omitempty"`
	// Selector picks the hub nodes that may run the build.
	// +optional
	Selector map[string]string `json:"selector,omitempty"`
}

// BuildArg is one of a Dockerfile's arguments.
type BuildArg struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// KanikoParams are settings of KMM's builder.
type KanikoParams struct {
	// +optional
	Tag string `json:"tag,omitempty"`
}

// Sign says how to sign the modules in an image for Secure Boot.
type Sign struct {
	// KeySecret holds the private key under the key "key".
	KeySecret corev1.LocalObjectReference `json:"keySecret"`
	// CertSecret holds the certificate under the key "cert".
	CertSecret corev1.LocalObjectReference `json:"certSecret"`
	// UnsignedImage is the image to sign, when it is not built here.
	// +optional
	UnsignedImage string `json:"unsignedImage,omitempty"`
	// +optional
	UnsignedImageRegistryTLS TLS `json:"unsignedImageRegistryTLS,omitzero"`
	// FilesToSign are paths beneath modprobe.dirName.
	// +kubebuilder:validation:MinItems=1
	FilesToSign []string `json:"filesToSign"`
}
