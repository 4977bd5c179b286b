package health

import (
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

func TestOf(t *testing.T) {
	const (
		deployment = "apiVersion: apps/v1, kind: Deployment, metadata: {generation: 2}, "
		failure    = `conditions: [{type: ReplicaFailure, status: "True", reason: FailedCreate}]`
		pod        = "apiVersion: v1, kind: Pod, "
	)
	for text, want := range map[string]Verdict{
		deployment + "status: {observedGeneration: 2, " + failure + "}":                                                     {State: Failed, Reason: "FailedCreate"},
		deployment + "status: {observedGeneration: 1, " + failure + "}":                                                     {State: Progressing, Reason: "LatestGenerationNotObserved"},
		`apiVersion: batch/v1, kind: Job, status: {conditions: [{type: Failed, status: "True"}]}`:                           {State: Failed, Reason: "JobFailed"},
		"apiVersion: v1, kind: Service, spec: {type: LoadBalancer, clusterIP: 10.0.0.1}":                                    {State: Progressing, Reason: "NoIngress"},
		pod + "status: {phase: Failed}":                                                                                     {State: Failed, Reason: "PodFailed"},
		pod + "status: {phase: Succeeded}":                                                                                  {},
		pod + "status: {initContainerStatuses: [{state: {waiting: {reason: ErrImagePull}}}]}":                               {State: Failed, Reason: "ImagePullBackOff"},
		pod + "status: {containerStatuses: [{restartCount: 2, state: {terminated: {exitCode: 1, message: the password}}}]}": {State: Failed, Reason: "CrashLoopBackOff"},
		"apiVersion: example.com/v1, kind: Odd, status: {conditions: fine}":                                                 {},
	} {
		g, object := NewWithT(t), &unstructured.Unstructured{}
		g.Expect(utilyaml.Unmarshal([]byte("{"+text+"}"), &object.Object)).To(Succeed())
		g.Expect(Of(object)).To(And(HaveField("State", want.State), HaveField("Reason", want.Reason), HaveField("Message", Not(ContainSubstring("password")))), text)
	}
}
