package modules_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/internal/sandbox/kubelet"
	"muster.dev/muster/spoke/modules/worker"
	"muster.dev/muster/test/harness"
)

const roleLabel = "muster.dev/module-role"

// Besides modprobe's own words, a step may be scripted to end in one of these ways.
const (
	hang        = "<hang>"
	failsToPull = "<pull>"
)

// scriptedKernels runs worker pods as the specs say, and leaves all other pods to the sandbox's kubelet. Steps
// are named as "NAMESPACE/NODE ACTION IMAGE", and succeed unless scripted.
type scriptedKernels struct {
	cluster *harness.Cluster

	mu     sync.Mutex
	script map[string]string
	steps  map[string][]string
}

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

func runKernels(cluster *harness.Cluster) *scriptedKernels {
	k := &scriptedKernels{cluster: cluster, script: map[string]string{}, steps: map[string][]string{}}
	blindToWorkers := rest.CopyConfig(cluster.Config)
	blindToWorkers.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if request.URL.Path == "/api/v1/pods" {
				request = request.Clone(request.Context())
				query := request.URL.Query()
				query.Set("labelSelector", roleLabel+"!=worker")
				request.URL.RawQuery = query.Encode()
			}
			return next.RoundTrip(request)
		})
	})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	var err error
	running.Go(func() { err = kubelet.Run(ctx, blindToWorkers) })
	running.Go(func() { wait.UntilWithContext(ctx, k.serve, 25*time.Millisecond) })
	DeferCleanup(func() {
		cancel()
		running.Wait()
		Expect(err).NotTo(HaveOccurred())
	})
	return k
}

// on scripts a step of a site, such as "a Unload nic:1". An empty ending is success.
func (k *scriptedKernels) on(s *site, step, ending string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.script[s.name+"/"+step] = ending
}

func (k *scriptedKernels) history(namespace string) []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.steps[namespace])
}

func (k *scriptedKernels) forget(namespace string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.steps, namespace)
}

// serve leaves whatever fails to its next round.
func (k *scriptedKernels) serve(ctx context.Context) {
	var pods corev1.PodList
	_ = k.cluster.List(ctx, &pods, client.MatchingLabels{roleLabel: "worker"})
	k.mu.Lock()
	defer k.mu.Unlock()
	for i := range pods.Items {
		pod := &pods.Items[i]
		if pod.DeletionTimestamp != nil {
			_ = k.cluster.Delete(ctx, pod, client.GracePeriodSeconds(0))
			continue
		}
		job := jobOf(pod)
		step := fmt.Sprintf("%s %s %s", strings.TrimPrefix(pod.Spec.NodeName, pod.Namespace+"-"), job.Action, job.Config.Image)
		ending := k.script[pod.Namespace+"/"+step]
		if ending == hang || pod.Status.StartTime != nil {
			continue
		}
		if end(pod, ending); k.cluster.Status().Update(ctx, pod) == nil {
			k.steps[pod.Namespace] = append(k.steps[pod.Namespace], strings.Join(append([]string{step}, job.Config.Modprobe.Parameters...), " "))
		}
	}
}

func jobOf(pod *corev1.Pod) (job worker.Job) {
	defer GinkgoRecover()
	Expect(json.Unmarshal([]byte(pod.Annotations["muster.dev/job"]), &job)).To(Succeed())
	return job
}

func end(pod *corev1.Pod, ending string) {
	pod.Status.StartTime = &pod.CreationTimestamp
	switch ending {
	case "":
		pod.Status.Phase = corev1.PodSucceeded
	case failsToPull:
		pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: worker.StepFetch, State: corev1.ContainerState{
			Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "manifest unknown"},
		}}}
	default:
		pod.Status.Phase = corev1.PodFailed
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: worker.StepModprobe, State: corev1.ContainerState{
			Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Message: ending},
		}}}
	}
}
