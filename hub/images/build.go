package images

import (
	"context"
	"fmt"
	"maps"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/kind"
)

// Annotations that say what a Job was made from, each as a hash.
const (
	recipeAnnotation     = "muster.dev/recipe"
	dockerfileAnnotation = "muster.dev/dockerfile"
	// settingsAnnotation covers the hub's options and the versions of the Secrets. They may change under a build
	// that is running, but their change is a reason to try a failed one again.
	settingsAnnotation = "muster.dev/settings"
)

const (
	reasonQueued        = "BuildQueued"
	reasonPodPending    = "BuildPending"
	reasonUnschedulable = "BuildUnschedulable"
	reasonBuilding      = "Building"
	reasonBuildFailed   = "BuildFailed"
)

// currentJob returns the Job that builds the image, or nil. It deletes one that is out of date.
func (a *attempt) currentJob(ctx context.Context) (*batchv1.Job, error) {
	job := &batchv1.Job{}
	if err := a.client.Get(ctx, inSystem(jobName(a.Request)), job); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	made := job.Annotations
	outdated := !a.wanted(made[recipeAnnotation])
	if made[recipeAnnotation] == a.recipe {
		now, err := a.jobAnnotations(ctx)
		if err != nil {
			return nil, err
		}
		outdated = now[dockerfileAnnotation] != made[dockerfileAnnotation] ||
			now[settingsAnnotation] != made[settingsAnnotation] && condition(job, batchv1.JobFailed) != nil
	}
	if outdated {
		return nil, a.remove(ctx, job)
	}
	return job, nil
}

// jobAnnotations fails if an input is missing, for which the pod would wait in silence.
func (a *attempt) jobAnnotations(ctx context.Context) (map[string]string, error) {
	dockerfile, err := a.dockerfile(ctx)
	if err != nil {
		return nil, err
	}
	if a.secrets, err = a.mountedSecrets(ctx); err != nil {
		return nil, err
	}
	settings := []any{a.options.BuilderImage, a.options.BuildTimeout}
	for _, secret := range a.secrets {
		settings = append(settings, secret.ResourceVersion)
	}
	return map[string]string{recipeAnnotation: a.recipe, dockerfileAnnotation: hash(dockerfile), settingsAnnotation: hash(settings)}, nil
}

// startJob returns the problem that the request then waits with.
func (a *attempt) startJob(ctx context.Context, destination string) error {
	annotations, err := a.jobAnnotations(ctx)
	if err != nil {
		return err
	}
	job := &batchv1.Job{ObjectMeta: ownedMeta(jobName(a.Request), a.Request, a.owner), Spec: jobSpec(a.Request, destination, &a.options)}
	job.Annotations = annotations

	// The cache may not show the Job that was started last.
	a.starting.Lock()
	defer a.starting.Unlock()
	if full, err := a.full(ctx, a.client, a.Request); err != nil {
		return err
	} else if full {
		return kind.Waiting(reasonQueued, "%s waits for one of %d running builds to end", a.Image, a.options.MaxConcurrentBuilds)
	}
	if err := a.client.Create(ctx, job); apierrors.IsInvalid(err) {
		return kind.Degraded(reasonInputInvalid, "%v", err)
	} else if err != nil {
		return err
	}
	log.FromContext(ctx).Info("Started a build", "job", job.Name)
	return kind.Waiting(reasonPodPending, "%s", a.describe(job, "is starting"))
}

// full reports whether a request's build must wait. A Job for which there is no node holds up only those that would
// ask for the same nodes.
func (s *Service) full(ctx context.Context, reader client.Reader, r *Request) (bool, error) {
	var jobs batchv1.JobList
	if err := reader.List(ctx, &jobs, client.InNamespace(wire.SystemNamespace), client.HasLabels{imageLabel}); err != nil {
		return false, err
	}
	stuck := sets.New[string]()
	for _, w := range s.wants.where(func(w *want) bool { return w.answer.problem.Reason == reasonUnschedulable }) {
		stuck.Insert(jobName(w.request))
	}
	running := 0
	for i := range jobs.Items {
		job := &jobs.Items[i]
		pod := &job.Spec.Template.Spec
		sameNodes := maps.Equal(pod.NodeSelector, nodeSelector(r)) && equality.Semantic.DeepEqual(pod.Tolerations, r.tolerations)
		if !finished(job) && (sameNodes || !stuck.Has(job.Name)) {
			running++
		}
	}
	return running >= s.options.MaxConcurrentBuilds, nil
}

func (a *attempt) describe(job *batchv1.Job, state string) string {
	return fmt.Sprintf("Job %s/%s for %s %s", job.Namespace, job.Name, a.Image, state)
}

// remove deletes a record, or a Job with its pods, unless another has taken its name.
func (s *Service) remove(ctx context.Context, object client.Object) error {
	uid := object.GetUID()
	err := s.client.Delete(ctx, object, client.PropagationPolicy(metav1.DeletePropagationBackground), client.Preconditions{UID: &uid})
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

func finished(job *batchv1.Job) bool {
	return condition(job, batchv1.JobComplete) != nil || condition(job, batchv1.JobFailed) != nil
}

// condition returns nil unless the condition is true.
func condition(job *batchv1.Job, which batchv1.JobConditionType) *batchv1.JobCondition {
	for i, c := range job.Status.Conditions {
		if c.Type == which && c.Status == "True" {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}
