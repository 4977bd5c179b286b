package consul

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// named is a kind of Consul object that has a unique name.
type named[T any] struct {
	noun string
	// refusesDuplicates is set if creating an object fails, rather than overwrites, when its name is taken.
	refusesDuplicates bool

	header func(*T) header
	// content digests all that decides what an object grants, as Consul would store it.
	content func(*T) digest
	list    func(context.Context, *api.ACL) ([]header, error)
	read    func(acl *api.ACL, name string, options *api.QueryOptions) (*T, *api.QueryMeta, error)
	create  func(*api.ACL, *T, *api.WriteOptions) (*T, *api.WriteMeta, error)
	update  func(acl *api.ACL, existing header, want T, options *api.WriteOptions) (*T, *api.WriteMeta, error)
	delete  func(acl *api.ACL, existing header, options *api.WriteOptions) (*api.WriteMeta, error)
}

// ensure makes the owner's object as wanted, and returns its ID.
func (n *named[T]) ensure(ctx context.Context, s *Session, owner Owner, want *T, secrets ...string) (string, error) {
	wish := n.content(want)
	// Consul answers a write with what it then read from its store.
	readBack := func(stored *T, _ *api.WriteMeta, err error) (header, error) {
		if err != nil {
			return header{}, err
		}
		log.FromContext(ctx).V(1).Info("Wrote to Consul", n.noun, n.header(stored).name)
		if n.content(stored) != wish {
			return header{}, failure(ReasonUnsupported, "Consul did not keep the %s as it was written: its version may lack a field", n.noun)
		}
		return n.header(stored), nil
	}
	return s.settle(owner, wish, func(last attempt) (header, error) {
		if last == untried && owner.ID == "" && n.refusesDuplicates {
			created, err := readBack(n.create(s.acl, want, writing(ctx)))
			if !errors.As(err, new(api.StatusError)) {
				return created, err
			}
		}
		existing, object, err := n.find(ctx, s, Name(s.cluster, owner.Name), owner.ID)
		switch {
		case err != nil:
			return header{}, err
		case existing == nil:
			return readBack(n.create(s.acl, want, writing(ctx)))
		case !s.owns(owner, *existing) && !owner.Adopt:
			return header{}, failure(ReasonConflict, "Consul has a %s %s that Muster did not create; set adopt: true to take it over", n.noun, existing.name)
		case object != nil && n.content(object) == wish:
			return *existing, nil
		}
		return readBack(n.update(s.acl, *existing, *want, writing(ctx)))
	}, secrets...)
}

// remove deletes the owner's object, and reports whether its name is now free.
func (n *named[T]) remove(ctx context.Context, s *Session, owner Owner) (bool, error) {
	existing, _, err := n.find(ctx, s, Name(s.cluster, owner.Name), owner.ID)
	if err != nil || existing == nil || !s.owns(owner, *existing) {
		return err == nil && existing == nil, err
	}
	log.FromContext(ctx).V(1).Info("Deleting from Consul", n.noun, existing.name)
	_, err = n.delete(s.acl, *existing, writing(ctx))
	return err == nil, err
}

// find returns the object that has the name, or else only the header of the one that has the ID.
//
// Only a successful list proves absence: Consul answers 403 "ACL not found" both for a missing policy and for an
// expired token.
func (n *named[T]) find(ctx context.Context, s *Session, name, id string) (*header, *T, error) {
	object, _, err := n.read(s.acl, name, reading(ctx))
	if object != nil {
		return new(n.header(object)), object, nil
	}
	var status api.StatusError
	if err != nil && (!errors.As(err, &status) || status.Code != http.StatusForbidden) {
		return nil, nil, err
	}
	listed, err := n.list(ctx, s.acl)
	if err != nil {
		return nil, nil, err
	}
	at := slices.IndexFunc(listed, func(h header) bool { return strings.EqualFold(h.name, name) })
	if at < 0 && n.refusesDuplicates { // the kinds that have real IDs, and can be renamed
		at = slices.IndexFunc(listed, func(h header) bool { return h.id == id })
	}
	if at < 0 {
		return nil, nil, nil
	}
	return &listed[at], nil, nil
}
