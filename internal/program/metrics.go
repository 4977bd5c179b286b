package program

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// The metrics endpoint asks the API server who its caller is and whether it may read.
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

const (
	reviewTimeout = 10 * time.Second
	// A verdict stands this long, so that most scrapes cost the API server nothing.
	verdictLifetime = time.Minute
	cachedVerdicts  = 256
)

// metricsGuard admits the callers whom the API server would let make the same request of itself.
//
// controller-runtime's filter does the same by way of the API server's own code, which links gRPC and with it
// html/template. A template may call any method by name, so the linker would then keep every method in the program.
type metricsGuard struct {
	tokens   authenticationclient.TokenReviewInterface
	access   authorizationclient.SubjectAccessReviewInterface
	verdicts *utilcache.LRUExpireCache
}

func guardMetrics(config *rest.Config, httpClient *http.Client) (metricsserver.Filter, error) {
	authentication, err := authenticationclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	authorization, err := authorizationclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	guard := metricsGuard{authentication.TokenReviews(), authorization.SubjectAccessReviews(), utilcache.NewLRUExpireCache(cachedVerdicts)}
	return guard.filter, nil
}

func (g metricsGuard) filter(log logr.Logger, next http.Handler) (http.Handler, error) {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		code, err := g.verdict(request)
		if err != nil {
			log.Error(err, "Cannot check a request for metrics")
			code = http.StatusInternalServerError
		}
		if code != http.StatusOK {
			http.Error(w, http.StatusText(code), code)
			return
		}
		next.ServeHTTP(w, request)
	}), nil
}

// verdict returns the HTTP status that a request deserves.
func (g metricsGuard) verdict(request *http.Request) (int, error) {
	scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") || token == "" {
		return http.StatusUnauthorized, nil
	}
	action := authorizationv1.NonResourceAttributes{Verb: strings.ToLower(request.Method), Path: request.URL.Path}
	key := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", token, action.Verb, action.Path))
	if code, known := g.verdicts.Get(key); known {
		return code.(int), nil
	}
	code, err := g.review(request.Context(), token, action)
	if err == nil {
		g.verdicts.Add(key, code, verdictLifetime)
	}
	return code, err
}

func (g metricsGuard) review(ctx context.Context, token string, action authorizationv1.NonResourceAttributes) (int, error) {
	// At high verbosity the Kubernetes client logs bodies, and so would log the token.
	ctx, cancel := context.WithTimeout(logr.NewContext(ctx, logr.Discard()), reviewTimeout)
	defer cancel()
	identity, err := g.tokens.Create(ctx, &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
	if err != nil || !identity.Status.Authenticated {
		return http.StatusUnauthorized, err
	}
	user := identity.Status.User
	question := authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{}, NonResourceAttributes: &action,
	}
	for key, values := range user.Extra {
		question.Extra[key] = authorizationv1.ExtraValue(values)
	}
	answer, err := g.access.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: question}, metav1.CreateOptions{})
	if err != nil || !answer.Status.Allowed {
		return http.StatusForbidden, err
	}
	return http.StatusOK, nil
}
