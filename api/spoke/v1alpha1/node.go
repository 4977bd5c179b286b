package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

func nodeTypes() []runtime.Object {
	return []runtime.Object{&NodePolicy{}, &NodePolicyList{}, &NodeRegistration{}, &NodeRegistrationList{}}
}

// Names that releases store in users' clusters, so none of them may change without a migration.
const (
	// GateTaint, with the effect NoSchedule, keeps pods off a node until its gates open.
	GateTaint = "muster.dev/not-ready"
	// NodeRecordAnnotation is the JSON record of what Muster has set on a node, and for whom.
	NodeRecordAnnotation = "muster.dev/owned"
	// NodeFinalizer holds a NodePolicy or NodeRegistration until what it set on nodes is taken back.
	NodeFinalizer = "muster.dev/nodes"
)

// QualifiedName is a key of a label or taint, or the type of a condition.
// +kubebuilder:validation:MaxLength=317
// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`
// +kubebuilder:validation:XValidation:rule=`self.indexOf("/") <= 253`,message="the prefix may have at most 253 characters"
type QualifiedName string

// LabelValue is the value of a label or taint.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$`
type LabelValue string

// AnnotationValue is the value of an annotation.
// +kubebuilder:validation:MaxLength=16384
type AnnotationValue string

// Labels are labels of a node.
// +kubebuilder:validation:MaxProperties=128
// +kubebuilder:validation:XValidation:rule=`self.all(k, !format.qualifiedName().validate(k).hasValue())`,messageExpression=`"not a valid label key: %s".format([self.filter(k, format.qualifiedName().validate(k).hasValue())[0]])`
type Labels map[string]LabelValue

// Annotations are annotations of a node.
// +kubebuilder:validation:MaxProperties=64
// +kubebuilder:validation:XValidation:rule=`self.all(k, !format.qualifiedName().validate(k).hasValue())`,messageExpression=`"not a valid annotation key: %s".format([self.filter(k, format.qualifiedName().validate(k).hasValue())[0]])`
// +kubebuilder:validation:XValidation:rule=`!("muster.dev/owned" in self)`,message="muster.dev/owned is Muster's own record"
type Annotations map[string]AnnotationValue

// Taint is a taint of a node. Its key and effect identify it.
// +kubebuilder:validation:XValidation:rule=`self.key != "muster.dev/not-ready"`,message="muster.dev/not-ready belongs to the gate",fieldPath=".key"
// +kubebuilder:validation:XValidation:rule=`self.key != "karpenter.sh/unregistered"`,message="karpenter.sh/unregistered is for a kubelet to set and a registration to remove",fieldPath=".key"
type Taint struct {
	Key QualifiedName `json:"key"`
	// +optional
	Value LabelValue `json:"value,omitempty"`
	// +kubebuilder:validation:Enum=NoSchedule;PreferNoSchedule;NoExecute
	Effect corev1.TaintEffect `json:"effect"`
}

// NodeSelector is a label selector, with the bounds that let the API server check it.
// +structType=atomic
type NodeSelector struct {
	// +optional
	MatchLabels Labels `json:"matchLabels,omitempty"`
	// +kubebuilder:validation:MaxItems=32
	// +optional
	MatchExpressions []Requirement `json:"matchExpressions,omitempty"`
}

// Requirement is one expression of a NodeSelector.
// +kubebuilder:validation:XValidation:rule=`(self.operator in ["In", "NotIn"]) == (has(self.values) && size(self.values) > 0)`,message="must be set for In and NotIn, and empty for Exists and DoesNotExist",fieldPath=".values"
type Requirement struct {
	Key QualifiedName `json:"key"`
	// +kubebuilder:validation:Enum=In;NotIn;Exists;DoesNotExist
	Operator metav1.LabelSelectorOperator `json:"operator"`
	// +kubebuilder:validation:MaxItems=1024
	// +optional
	Values []LabelValue `json:"values,omitempty"`
}

// Selector compiles the selector. An unset or empty one picks every node.
func (s *NodeSelector) Selector() (labels.Selector, error) {
	if s == nil {
		return labels.Everything(), nil
	}
	selector := &metav1.LabelSelector{}
	for key, value := range s.MatchLabels {
		metav1.AddLabelToSelector(selector, key, string(value))
	}
	for _, expression := range s.MatchExpressions {
		requirement := metav1.LabelSelectorRequirement{Key: string(expression.Key), Operator: expression.Operator}
		for _, value := range expression.Values {
			requirement.Values = append(requirement.Values, string(value))
		}
		selector.MatchExpressions = append(selector.MatchExpressions, requirement)
	}
	return metav1.LabelSelectorAsSelector(selector)
}
