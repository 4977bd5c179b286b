package node

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/hub/kind"
)

func TestProjectRepeatsOnlyWhatIsCurrentAndStorable(t *testing.T) {
	g, registration := NewWithT(t), &hubv1.NodeRegistration{}
	unknown := And(HaveField("Status", metav1.ConditionUnknown), HaveField("Reason", "AwaitingReport"))

	project(registration, kind.Observation{Details: map[string]string{
		"nodeName": "gpu1\x1b", "deadline": "2030-01-01T00:00:00Z",
		"Registered.status": "True", "Registered.reason": "Registered",
		"Initialized.status": "True", "Initialized.reason": "not a reason",
	}})
	g.Expect(registration.Status.NodeName).To(Equal("gpu1"))
	g.Expect(registration.Status.Deadline.Year()).To(Equal(2030))
	g.Expect(registration.Status.Conditions).To(HaveExactElements(HaveField("Status", metav1.ConditionTrue), unknown))

	project(registration, kind.Observation{})
	g.Expect(registration.Status.RegistrationProgress).To(BeZero())
	g.Expect(registration.Status.Conditions).To(HaveExactElements(unknown, unknown))
}
