// Package consul keeps policies, roles, auth methods and binding rules in Consul as their owners want them.
//
// A Session remembers the version at which each object was last read back as wanted, and makes no request for it
// until the wish or that version changes. Watcher finds changed versions with four list requests a period.
package consul

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
)

// maxNameLength is Consul's limit for a policy or an auth method.
const maxNameLength = 128

// Name is what Consul calls a cluster's object: <cluster>_<name>. Consul allows no dots, so each becomes two
// underscores. Kubernetes names have no underscores and no dot at either end, so no two names meet.
func Name(cluster, name string) string {
	encoded := strings.ReplaceAll(cluster+"_"+name, ".", "__")
	if len(encoded) <= maxNameLength {
		return encoded
	}
	sum := sha256.Sum256([]byte(encoded))
	suffix := "___" + hex.EncodeToString(sum[:16])
	return encoded[:maxNameLength-len(suffix)] + suffix
}

// Key names a spoke object.
type Key struct{ Kind, Name string }

// Owner is the spoke object on whose behalf Consul is changed.
type Owner struct {
	Key
	// ID is that of its object in Consul, if one was recorded. It proves ownership when the marker was edited away.
	ID string
	// Adopt lets it take over a foreign object of its name.
	Adopt bool
}

var marker = regexp.MustCompile(`\[muster\.dev (\w+) ([^ /]+)/([^ /]+)\]$`)

// mark ends a description with the owner marker.
func (s *Session) mark(key Key, description string) string {
	return strings.TrimSpace(fmt.Sprintf("%s [muster.dev %s %s/%s]", description, key.Kind, s.cluster, key.Name))
}

// markedBy returns the object of this cluster that a description's marker names, or the zero Key.
func (s *Session) markedBy(description string) Key {
	if found := marker.FindStringSubmatch(description); found != nil && found[2] == s.cluster {
		return Key{Kind: found[1], Name: found[3]}
	}
	return Key{}
}

func (s *Session) owns(owner Owner, object header) bool {
	return object.id == owner.ID || s.markedBy(object.description) == owner.Key
}
