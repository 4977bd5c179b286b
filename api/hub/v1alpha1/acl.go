package v1alpha1

import "k8s.io/apimachinery/pkg/runtime"

func aclTypes() []runtime.Object { return nil }
