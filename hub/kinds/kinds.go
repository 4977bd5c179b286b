// Package kinds lists the hub kinds.
package kinds

import (
	"muster.dev/muster/hub/acl"
	"muster.dev/muster/hub/images"
	"muster.dev/muster/hub/kind"
	"muster.dev/muster/hub/module"
	"muster.dev/muster/hub/node"
	"muster.dev/muster/hub/resource"
)

// The hub patches only finalizers and statuses.
// +kubebuilder:rbac:groups=hub.kmm.sigs.x-k8s.io,resources=managedclustermodules,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=hub.kmm.sigs.x-k8s.io,resources=managedclustermodules/status,verbs=patch
// +kubebuilder:rbac:groups=hub.muster.dev,resources=managedresources;nodepolicies;noderegistrations;aclpolicies;aclroles;aclbindings;authmethods,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=hub.muster.dev,resources=managedresources/status;nodepolicies/status;noderegistrations/status;aclpolicies/status;aclroles/status;aclbindings/status;authmethods/status,verbs=patch

// All returns every hub kind. The hub gives it an images.Service, and a program that only reads gives images.Records.
func All(moduleImages images.Source) []*kind.Kind {
	return []*kind.Kind{
		module.Kind(moduleImages), resource.Kind(),
		new(node.Policy()), new(node.Registration()),
		new(acl.Policy()), new(acl.Role()), new(acl.Binding()), new(acl.AuthMethod()),
	}
}
