package credential

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"muster.dev/muster/api/wire"
)

// token is a ServiceAccount token of a joined cluster's agent. Its claims are read unverified, and decide only
// when to renew and which token to send: verifying them is the hub's job.
type token struct {
	raw             string
	namespace       string
	accountUID      string
	issued, expires time.Time
}

// parseToken refuses whatever is not an expiring token of an agent's ServiceAccount. Its errors never quote the token.
func parseToken(raw string) (*token, error) {
	parts := strings.SplitN(raw, ".", 4)
	if len(parts) != 3 {
		return nil, errors.New("not a JSON web token")
	}
	var claims struct {
		Issued     int64 `json:"iat"`
		Expires    int64 `json:"exp"`
		Kubernetes struct {
			Namespace string `json:"namespace"`
			Account   struct {
				Name string `json:"name"`
				UID  string `json:"uid"`
			} `json:"serviceaccount"`
		} `json:"kubernetes.io"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return nil, errors.New("the token's claims are malformed")
	}
	if claims.Kubernetes.Account.Name != wire.AgentName || claims.Kubernetes.Namespace == "" || claims.Expires <= claims.Issued {
		return nil, errors.New("not an expiring token of an agent's ServiceAccount")
	}
	return &token{
		raw: raw, namespace: claims.Kubernetes.Namespace, accountUID: claims.Kubernetes.Account.UID,
		issued: time.Unix(claims.Issued, 0), expires: time.Unix(claims.Expires, 0),
	}, nil
}

func (t *token) fingerprint() string { return fmt.Sprintf("%x", sha256.Sum256([]byte(t.raw))) }

// renewal is when to replace the token: early, so that nearly its whole life is left for an outage.
func (t *token) renewal() time.Time {
	return t.issued.Add(min(renewAfter, t.expires.Sub(t.issued)/3))
}

// traded is a token that the agent got for itself.
type traded struct {
	*token
	// origin is the fingerprint of the hand-over that began its line.
	origin string
}

// supersedes reports whether to use the traded token rather than a hand-over. A fresh hand-over wins, because it is
// how an operator repairs a credential that the hub no longer takes; one that came too late must not spoil a good one.
func (t *traded) supersedes(handOver *token, now time.Time) bool {
	return t != nil && t.accountUID == handOver.accountUID && (t.origin == handOver.fingerprint() || now.After(handOver.expires))
}
