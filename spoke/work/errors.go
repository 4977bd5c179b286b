package work

import (
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// invalid is a fault of the work itself, which no retry will cure.
type invalid struct{ error }

func (e invalid) Unwrap() error { return e.error }

// conflict says that another work wants other content for the object, and takes precedence.
type conflict struct{ rival string }

func (e conflict) Error() string {
	return fmt.Sprintf("work %s wants different content for it", e.rival)
}

// isDefinite picks the failures that are worth reporting at once, since waiting does not cure them.
func isDefinite(err error) bool {
	return errors.As(err, &invalid{}) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || isFieldConflict(err)
}

// isFieldConflict says that an apply without force met another field manager.
func isFieldConflict(err error) bool {
	return apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
}

// withoutData rewrites the server's refusal of a Secret from its structured parts. Validation, the schema
// check of an apply and admission webhooks are all free to quote what they were sent.
func withoutData(err error) error {
	refusal, is := errors.AsType[*apierrors.StatusError](err)
	if !is || apierrors.IsNotFound(err) && refusal.ErrStatus.Details != nil && refusal.ErrStatus.Details.Kind == "namespaces" {
		return err
	}
	status := metav1.Status{Status: metav1.StatusFailure, Code: refusal.ErrStatus.Code, Reason: refusal.ErrStatus.Reason, Details: &metav1.StatusDetails{}}
	var paths []string
	if details := refusal.ErrStatus.Details; details != nil {
		for _, cause := range details.Causes {
			if cause.Field != "" {
				paths = append(paths, ", at "+cause.Field)
				status.Details.Causes = append(status.Details.Causes, metav1.StatusCause{Type: cause.Type})
			}
		}
	}
	answer := strings.TrimSpace(fmt.Sprint(status.Code, " ", status.Reason))
	status.Message = "the API server answered " + answer + strings.Join(paths, "") + " (its words are withheld, as they may quote the Secret)"
	return &apierrors.StatusError{ErrStatus: status}
}
