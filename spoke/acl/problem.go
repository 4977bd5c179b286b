package acl

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/api/grant"
	"muster.dev/muster/spoke/acl/consul"
)

const (
	reasonInEffect         = "InEffect"
	reasonAwaiting         = "AwaitingReference"
	reasonMissingReference = "MissingReference"
	reasonFailedReference  = "FailedReference"
	reasonInvalid          = "InvalidSpec"
	reasonRequestFailed    = "RequestFailed"
)

// inEffect is the message of an object that is Ready.
const inEffect = "in effect"

// problem is why an object is not in effect, when a watch will tell of its end. Any other error is retried.
type problem struct{ reason, message string }

func (p *problem) Error() string { return p.message }

func newProblem(reason, format string, args ...any) error {
	return &problem{reason: reason, message: fmt.Sprintf(format, args...)}
}

// refused makes a problem of an error from package grant.
func refused(err error) error {
	if err == nil {
		return nil
	}
	return &problem{reason: grant.Reason(err), message: err.Error()}
}

// verdict is what a pass over one object comes to.
type verdict struct {
	ready           metav1.ConditionStatus
	reason, message string
	// inconclusive leaves the last report standing: the pass raced with another writer, or with the agent's start.
	inconclusive bool
	retry        bool
}

// judge sums up the joined errors of a pass. A failure outranks a wait.
func judge(note string, err error) verdict {
	if err == nil {
		return verdict{ready: metav1.ConditionTrue, reason: reasonInEffect, message: note}
	}
	var (
		v               verdict
		failures, waits []string
	)
	for _, cause := range causes(err) {
		reason, watched := reasonOf(cause)
		pending := errors.Is(cause, consul.ErrPending)
		v.retry = v.retry || (!watched && !pending)
		switch {
		case pending || apierrors.IsConflict(cause):
			v.inconclusive = true
		case reason == reasonAwaiting:
			waits = append(waits, cause.Error())
		case !slices.Contains(failures, cause.Error()):
			if failures = append(failures, cause.Error()); len(failures) == 1 {
				v.reason = reason
			}
		}
	}
	v.ready, v.message = metav1.ConditionFalse, strings.Join(failures, "; ")
	if len(failures) == 0 {
		v.ready, v.reason, v.message = metav1.ConditionUnknown, reasonAwaiting, strings.Join(slices.Compact(waits), "; ")
	}
	return v
}

func reasonOf(err error) (reason string, watched bool) {
	if known, ok := errors.AsType[*problem](err); ok {
		return known.reason, true
	}
	if failure, ok := errors.AsType[*consul.Error](err); ok {
		return failure.Reason, false
	}
	return reasonRequestFailed, false
}

func causes(err error) []error {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return []error{err}
	}
	var all []error
	for _, cause := range joined.Unwrap() {
		all = append(all, causes(cause)...)
	}
	return all
}
