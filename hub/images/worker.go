package images

import (
	"context"
	"errors"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/kind"
)

// retried lists the reasons whose end no watch on the hub would show.
var retried = []string{reasonUnauthorized, reasonRegistryError, reasonUnsignedMissing, reasonPodPending, reasonUnschedulable, reasonHubError}

const reasonHubError = "HubError"

// work advances the wants of one image, and reports whether to go on.
func (s *Service) work(ctx context.Context) bool {
	id, stopped := s.queue.Get()
	if stopped {
		return false
	}
	defer s.queue.Done(id)
	retry := false
	for _, w := range s.wants.where(func(w *want) bool { return w.request.id == id && w.answer.image == "" }) {
		logger := log.FromContext(ctx, "module", w.request.module, "image", w.request.Image)
		now, err := s.advance(log.IntoContext(ctx, logger), w)
		if err != nil && ctx.Err() == nil {
			logger.Error(err, "Cannot record what became of an image")
		}
		retry = retry || err != nil || slices.Contains(retried, now.problem.Reason)
	}
	if retry {
		s.queue.AddRateLimited(id)
	} else {
		s.queue.Forget(id)
	}
	return true
}

// advance stores a new answer before it gives it, so a restart never takes one back.
func (s *Service) advance(ctx context.Context, w want) (answer, error) {
	r := w.request
	if recalled := recall(r, s.record); recalled.image != "" {
		return recalled, nil
	}
	if w.answer.problem.Reason == reasonQueued {
		if full, err := s.full(ctx, s.cache, r); full || err != nil {
			return w.answer, err // without troubling the registry
		}
	}
	owner := &metav1.PartialObjectMetadata{}
	owner.SetGroupVersionKind(moduleKind)
	if err := s.client.Get(ctx, client.ObjectKey{Name: r.module}, owner); apierrors.IsNotFound(err) {
		s.wants.forget(func(w *want) bool { return w.request.module == r.module })
		return answer{}, nil
	} else if err != nil {
		return answer{}, err
	}
	attempt := &attempt{Service: s, Request: r, owner: owner}
	now := answerOf(attempt.run(ctx))
	if now == w.answer || ctx.Err() != nil {
		return now, nil
	}
	if now.problem.State != hubv1.StateWaiting {
		if err := s.store(ctx, r, owner, now); err != nil {
			return now, err
		}
	}
	s.wants.settle(r, now)
	s.notify(r.module)
	switch now.problem.Reason {
	case reasonQueued:
		s.queue.Add(r.id) // a Job may have ended before this want showed as queued
	case reasonUnschedulable:
		s.wake(func(w *want) bool { return w.answer.problem.Reason == reasonQueued })
	}
	switch {
	case now.problem.State == hubv1.StateDegraded:
		log.FromContext(ctx).Info("An image cannot be provided", "reason", now.problem.Reason, "message", now.problem.Message)
		s.recorder.Eventf(owner, nil, corev1.EventTypeWarning, now.problem.Reason, "ProvideImage", "%s", now.problem.Message)
		return now, nil
	case now.image != "":
		log.FromContext(ctx).Info("An image is ready", "ships", now.image)
		if attempt.job != nil {
			if err := s.remove(ctx, attempt.job); err != nil {
				return now, err
			}
		}
	}
	if w.answer.problem.State != hubv1.StateDegraded {
		return now, nil
	}
	failure := &corev1.ConfigMap{ObjectMeta: ownedMeta(r.failureRecord(), r, owner)}
	return now, client.IgnoreNotFound(s.client.Delete(ctx, failure))
}

func answerOf(image string, err error) answer {
	if err == nil {
		return answer{image: image}
	}
	problem, ok := errors.AsType[*kind.Problem](err)
	if !ok {
		problem = &kind.Problem{State: hubv1.StateDegraded, Reason: reasonHubError, Message: err.Error()}
	}
	problem.Message = wire.Message(problem.Message)
	return answer{problem: *problem}
}

// wanted reports whether any request still calls for a Job of that recipe.
func (s *Service) wanted(recipe string) bool {
	return len(s.wants.where(func(w *want) bool { return w.request.recipe == recipe })) > 0
}

// abandonAfter is how long a Job or the record of a failure outlasts its last want. After a restart, it is the time
// that modules have to ask again.
const abandonAfter = 2 * time.Minute

// tidy drops what is no longer wanted, until the context ends. It looks only at memory.
func (s *Service) tidy(ctx context.Context) {
	ticker := s.clock.NewTicker(askWithin / 2)
	defer ticker.Stop()
	var unwantedSince map[types.UID]time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C():
		}
		doubted, dropped := s.wants.callRoll()
		for _, r := range slices.Concat(doubted, dropped) {
			s.notify(r.module)
		}
		for _, r := range dropped {
			s.queue.Add(r.id) // another want may have been waiting on its Job
		}
		unwantedSince = s.removeAbandoned(ctx, unwantedSince)
	}
}

// removeAbandoned takes and returns the times since which objects have been unwanted.
func (s *Service) removeAbandoned(ctx context.Context, before map[types.UID]time.Time) map[types.UID]time.Time {
	var (
		jobs    batchv1.JobList
		records corev1.ConfigMapList
	)
	if err := errors.Join(s.cache.List(ctx, &jobs, client.UnsafeDisableDeepCopy), s.cache.List(ctx, &records, client.UnsafeDisableDeepCopy)); err != nil {
		return before
	}
	wanted := map[string]bool{}
	for _, w := range s.wants.where(func(*want) bool { return true }) {
		wanted[jobName(w.request)], wanted[w.request.failureRecord()] = true, true
	}
	since := map[types.UID]time.Time{}
	consider := func(object client.Object) {
		if wanted[object.GetName()] {
			return
		}
		first, known := before[object.GetUID()]
		if !known {
			first = s.clock.Now()
		}
		if since[object.GetUID()] = first; s.clock.Since(first) >= abandonAfter {
			if err := s.remove(ctx, object.DeepCopyObject().(client.Object)); err != nil {
				log.FromContext(ctx).Error(err, "Cannot clean up after a build", "name", object.GetName())
			}
		}
	}
	for i := range jobs.Items {
		consider(&jobs.Items[i])
	}
	for i := range records.Items {
		if records.Items[i].Data[reasonKey] != "" {
			consider(&records.Items[i])
		}
	}
	return since
}
