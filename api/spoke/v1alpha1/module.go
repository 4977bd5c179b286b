package v1alpha1

import "k8s.io/apimachinery/pkg/runtime"

func moduleTypes() []runtime.Object { return nil }
