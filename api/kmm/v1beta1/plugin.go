package v1beta1

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
)

// Plugin is the pod that offers a module's devices to the kubelet.
type Plugin struct {
	Container PluginContainer `json:"container"`
	// +optional
	InitContainer *PluginContainer `json:"initContainer,omitempty"`
	// +optional
	ServiceAccountName string `json:"serviceAccountName,omitempty"`
	// Volumes may use host paths only under /dev, /sys, /var, /opt and /run.
	// +optional
	Volumes []corev1.Volume `json:"volumes,omitempty"`
	// +optional
	AutomountServiceAccountToken *bool `json:"automountServiceAccountToken,omitempty"`
}

// PluginContainer is the part of a container that a plugin may set.
type PluginContainer struct {
	// +kubebuilder:validation:MinLength=1
	Image string `json:"image"`
	// +kubebuilder:validation:Enum="";Always;IfNotPresent;Never
	// +optional
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`
	// +optional
	Command []string `json:"command,omitempty"`
	// +optional
	Args []string `json:"args,omitempty"`
	// +optional
	Env []corev1.EnvVar `json:"env,omitempty"`
	// +optional
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
	// +optional
	VolumeMounts []corev1.VolumeMount `json:"volumeMounts,omitempty"`
}

// DRA is a Dynamic Resource Allocation driver and its device classes.
type DRA struct {
	Plugin `json:",inline"`

	DriverName Subdomain `json:"driverName"`
	// +listType=map
	// +listMapKey=name
	// +optional
	DeviceClasses []DeviceClass `json:"deviceClasses,omitempty"`
}

// DeviceClass is a resource.k8s.io DeviceClass of the driver.
type DeviceClass struct {
	Name Subdomain `json:"name"`
	// +kubebuilder:validation:MaxItems=32
	// +optional
	Selectors []resourcev1.DeviceSelector `json:"selectors,omitempty"`
	// +kubebuilder:validation:MaxItems=32
	// +optional
	Config []resourcev1.DeviceClassConfiguration `json:"config,omitempty"`
}

// Subdomain is a DNS subdomain.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
type Subdomain string
