package acl

import (
	"encoding/base64"
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"muster.dev/muster/spoke/acl/consul"
)

func TestJudge(t *testing.T) {
	missing, waiting := newProblem(reasonMissingReference, "no role"), newProblem(reasonAwaiting, "soon")
	rejected := &consul.Error{Reason: consul.ReasonRejected, Message: "bad rules"}
	g := NewWithT(t)
	g.Expect(judge("fine", nil)).To(Equal(verdict{ready: "True", reason: reasonInEffect, message: "fine"}))
	g.Expect(judge("", errors.Join(waiting, waiting))).To(Equal(verdict{ready: "Unknown", reason: reasonAwaiting, message: "soon"}))
	g.Expect(judge("", errors.Join(waiting, errors.Join(missing, missing)))).To(Equal(verdict{ready: "False", reason: reasonMissingReference, message: "no role"}))
	g.Expect(judge("", errors.Join(rejected, missing))).To(Equal(verdict{ready: "False", reason: consul.ReasonRejected, message: "bad rules; no role", retry: true}))

	pending, raced := judge("", consul.ErrPending), judge("", asRace(apierrors.NewNotFound(schema.GroupResource{}, "a")))
	g.Expect([]bool{pending.inconclusive, pending.retry, raced.inconclusive, raced.retry}).To(Equal([]bool{true, false, true, true}))
}

func jwtWith(claims string) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".sig"
}

func TestAReviewerTokenFallsDueAfterAThirdOfItsLife(t *testing.T) {
	jwt := jwtWith(`{"iat": 1000, "exp": 4000, "kubernetes.io": {"serviceaccount": {"uid": "u"}}}`)
	token, _ := parseReviewerToken(jwt)
	NewWithT(t).Expect(token).To(Equal(reviewerToken{jwt: jwt, account: "u", renewAt: time.Unix(2000, 0)}))
}

func FuzzReviewerToken(f *testing.F) {
	for _, jwt := range []string{"", "..", jwtWith(`[]`), jwtWith(`{"iat": 1, "exp": 9223372036854775807}`)} {
		f.Add(jwt)
	}
	f.Fuzz(func(t *testing.T, jwt string) {
		token, lifetime := parseReviewerToken(jwt)
		g := NewWithT(t)
		g.Expect(token.jwt).To(BeElementOf("", jwt))
		g.Expect(lifetime).To(BeNumerically("<=", reviewerTokenLifetime))
	})
}
