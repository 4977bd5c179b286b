package program

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// reviewer stands in for an API server. A token names its user's group, and readers may get /metrics.
func reviewer(reviews *atomic.Int32) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		reviews.Add(1)
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		if strings.HasSuffix(r.URL.Path, "/tokenreviews") {
			var review authenticationv1.TokenReview
			if json.NewDecoder(r.Body).Decode(&review) != nil || review.Spec.Token == "outage" {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			review.Status.Authenticated, review.Status.User.Groups = review.Spec.Token != "expired", []string{review.Spec.Token}
			_ = json.NewEncoder(w).Encode(review)
			return
		}
		var review authorizationv1.SubjectAccessReview
		review.Status.Allowed = json.NewDecoder(r.Body).Decode(&review) == nil && slices.Contains(review.Spec.Groups, "readers") &&
			*review.Spec.NonResourceAttributes == authorizationv1.NonResourceAttributes{Verb: "get", Path: "/metrics"}
		_ = json.NewEncoder(w).Encode(review)
	}
}

func TestMetricsAreServedOnlyOnTheAPIServersWord(t *testing.T) {
	g := NewWithT(t)
	var reviews atomic.Int32
	server := httptest.NewServer(reviewer(&reviews))
	defer server.Close()
	filter, err := guardMetrics(&rest.Config{Host: server.URL, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON}}, server.Client())
	g.Expect(err).NotTo(HaveOccurred())
	guarded, err := filter(logr.Discard(), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }))
	g.Expect(err).NotTo(HaveOccurred())

	for _, step := range []struct {
		authorization, path string
		code                int
		reviews             int32
	}{
		{"", "/metrics", http.StatusUnauthorized, 0},
		{"Basic readers", "/metrics", http.StatusUnauthorized, 0},
		{"Bearer expired", "/metrics", http.StatusUnauthorized, 1},
		{"Bearer others", "/metrics", http.StatusForbidden, 2},
		{"Bearer readers", "/metrics", http.StatusNoContent, 2},
		{"bearer readers", "/metrics", http.StatusNoContent, 0},
		{"Bearer readers", "/other", http.StatusForbidden, 2},
		{"Bearer outage", "/metrics", http.StatusInternalServerError, 1},
		{"Bearer outage", "/metrics", http.StatusInternalServerError, 1},
	} {
		request, response := httptest.NewRequestWithContext(t.Context(), http.MethodGet, step.path, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", step.authorization)
		guarded.ServeHTTP(response, request)
		g.Expect(response.Code).To(Equal(step.code), "%+v", step)
		g.Expect(reviews.Swap(0)).To(Equal(step.reviews), "%+v", step)
	}
}
