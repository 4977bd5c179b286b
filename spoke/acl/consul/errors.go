package consul

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"syscall"

	"github.com/hashicorp/consul/api"
)

// The reasons of an Error.
const (
	ReasonNotConfigured = "ConsulNotConfigured"
	ReasonUnreachable   = "ConsulUnreachable"
	ReasonUnauthorized  = "ConsulUnauthorized"
	ReasonUnsupported   = "ConsulUnsupported"
	ReasonRejected      = "ConsulRejected"
	ReasonConflict      = "Conflict"
)

// ErrPending means that Consul has not been asked yet since the agent started.
var ErrPending = errors.New("waiting for Consul's first answer")

// Error is a failure whose message may travel to the hub: it holds neither Consul's address nor a secret.
type Error struct{ Reason, Message string }

func (e *Error) Error() string { return e.Message }

func failure(reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

var (
	unknownField = regexp.MustCompile(`unknown field ("\w+")`)
	unknownType  = regexp.MustCompile(`Type should be one of: (\[.*\])`)
	// Consul's own errors can name its servers.
	serverAddress = regexp.MustCompile(`\b\d{1,3}(\.\d{1,3}){3}(:\d+)?\b|\[[0-9a-fA-F:]+\]:\d+`)
)

// explain turns the error of a request into an Error, without the given secrets. Other errors pass through.
func (s *Session) explain(err error, secrets ...string) error {
	var (
		explained *Error
		status    api.StatusError
		request   *url.Error
	)
	switch {
	case err == nil, errors.As(err, &explained), errors.Is(err, context.Canceled):
		return err
	case errors.As(err, &status):
		return explainStatus(status.Code, s.redact(status.Body, secrets))
	case errors.As(err, &request):
		return failure(ReasonUnreachable, "Consul cannot be reached: %s", transportFault(request))
	}
	return failure(ReasonUnreachable, "Consul's answer cannot be read: %s", s.redact(err.Error(), secrets))
}

func explainStatus(code int, body string) error {
	if code == http.StatusUnauthorized || code == http.StatusForbidden {
		// What follows a colon identifies the token.
		cause, _, _ := strings.Cut(strings.ReplaceAll(body, "rpc error making call: ", ""), ":")
		return failure(ReasonUnauthorized, `Consul refuses the agent's token, which needs acl = "write": %d %s`, code, cause)
	}
	if found := unknownField.FindStringSubmatch(body); found != nil {
		return failure(ReasonUnsupported, "this version of Consul lacks the field %s", found[1])
	}
	if found := unknownType.FindStringSubmatch(body); found != nil {
		return failure(ReasonUnsupported, "this version of Consul lacks that type of auth method; it has %s", found[1])
	}
	return failure(ReasonRejected, "Consul answered %d: %s", code, body)
}

// transportFault words a failed request afresh, since Go's own messages name the peer.
func transportFault(err *url.Error) string {
	var (
		errno       syscall.Errno
		lookup      *net.DNSError
		certificate *tls.CertificateVerificationError
	)
	switch {
	case errors.As(err, &lookup):
		return "its name does not resolve"
	case err.Timeout():
		return "it did not answer in time"
	case errors.As(err, &errno):
		return errno.Error()
	case errors.As(err, &certificate):
		return "its certificate is not trusted; check ca.crt and tls-server-name"
	case errors.Is(err, http.ErrSchemeMismatch):
		return "it speaks plain HTTP, so its address must start with http://"
	}
	return "the connection was broken off, as when a client certificate is missing or refused"
}

func (s *Session) redact(text string, secrets []string) string {
	for _, list := range [][]string{secrets, s.private} {
		for _, secret := range list {
			if secret != "" {
				text = strings.ReplaceAll(text, secret, "[redacted]")
			}
		}
	}
	return serverAddress.ReplaceAllString(text, "[redacted]")
}
