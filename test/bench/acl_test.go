//go:build bench

package bench_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	consulapi "github.com/hashicorp/consul/api"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/hub/kind"
	"muster.dev/muster/test/bench"
	"muster.dev/muster/test/harness"
)

// The objects are one auth method, and as many policies as roles as bindings, each in both Kubernetes and Consul.
var _ = DescribeTable("ACLs", func(count int, fromHub bool) {
	fleet := harness.Start(harness.Options{Spokes: 1, Consul: true})
	run := &aclRun{Fleet: fleet, count: count, fromHub: fromHub, origin: fleet.Spokes[0], version: spokev1.GroupVersion}
	if fromHub {
		run.origin, run.version = fleet.Hub, hubv1.GroupVersion
	}
	bench.Compare(bench.Contender{Name: "Muster", Run: run.muster}, bench.Contender{Name: "floor", Run: run.floor})
},
	Entry("10 hub objects, created to Ready", 10, true),
	Entry("1,000 hub objects, created to Ready", 1000, true),
	Entry("1,000 spoke objects, created to Ready", 1000, false),
)

var aclKinds = []string{spokev1.AclBindingKind, spokev1.AclRoleKind, spokev1.AclPolicyKind, spokev1.AuthMethodKind}

const aclRules = `key_prefix "a/" { policy = "write" }`

type aclRun struct {
	*harness.Fleet
	count   int
	fromHub bool
	// origin is where the objects are created, and version their API there.
	origin  *harness.Cluster
	version schema.GroupVersion
}

func (r *aclRun) object(i int, version schema.GroupVersion) *unstructured.Unstructured {
	name := fmt.Sprint("acl-", (i+2)/3)
	kind, spec := spokev1.AuthMethodKind, "{type: kubernetes}"
	switch {
	case i%3 == 1:
		kind, spec = spokev1.AclPolicyKind, `{kubernetes: {rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}, consul: {rules: '`+aclRules+`'}}`
	case i%3 == 2:
		kind, spec = spokev1.AclRoleKind, "{policies: ["+name+"]}"
	case i > 0:
		kind, spec = spokev1.AclBindingKind, "{role: "+name+", authMethod: acl-0, namespaces: [default], subjects: [{kind: ServiceAccount, namespace: default, name: "+name+"}]}"
	}
	var fields map[string]any
	Expect(yaml.Unmarshal([]byte(spec), &fields)).To(Succeed())
	if version == hubv1.GroupVersion {
		fields["clusterSelector"] = map[string]any{}
	}
	o := &unstructured.Unstructured{Object: map[string]any{"spec": fields}}
	o.SetGroupVersionKind(version.WithKind(kind))
	o.SetName(name)
	return o
}

// inParallel runs the job for 0 to count-1, 16 at a time.
func (*aclRun) inParallel(count int, job func(i int) error) {
	GinkgoHelper()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error { return job(i) })
	}
	Expect(group.Wait()).To(Succeed())
}

// await does the job, and returns once an event has satisfied done for every object.
func (r *aclRun) await(job func(i int) error, done func(watch.Event) bool) {
	GinkgoHelper()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	finished := make(chan struct{}, r.count)
	for _, kind := range aclKinds {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(r.version.WithKind(kind + "List"))
		Expect(r.origin.List(ctx, list, client.Limit(1))).To(Succeed())
		events, err := r.origin.Watch(ctx, list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}})
		Expect(err).NotTo(HaveOccurred())
		go func() {
			seen := map[string]bool{}
			for event := range events.ResultChan() {
				if o, ok := event.Object.(*unstructured.Unstructured); ok && !seen[o.GetName()] && done(event) {
					seen[o.GetName()] = true
					finished <- struct{}{}
				}
			}
		}()
	}
	r.inParallel(r.count, job)
	Eventually(finished, "10m", "2ms").Should(HaveLen(r.count))
}

func (r *aclRun) createAll() {
	r.await(func(i int) error { return r.origin.Create(context.Background(), r.object(i, r.version)) }, func(event watch.Event) bool {
		o, err := status.GetObjectWithConditions(event.Object.(*unstructured.Unstructured).Object)
		return err == nil && slices.ContainsFunc(o.Status.Conditions, func(c status.BasicCondition) bool { return c.Type == "Ready" && c.Status == "True" })
	})
}

func (r *aclRun) deleteAll() {
	r.await(func(i int) error { return r.origin.Delete(context.Background(), r.object(r.count-1-i, r.version)) },
		func(event watch.Event) bool { return event.Type == watch.Deleted })
}

func (r *aclRun) muster() bench.Sample {
	// One object of each kind goes first, so that the time is not that of the programs' start.
	warmUp := *r
	warmUp.count = len(aclKinds)
	warmUp.createAll()
	warmUp.deleteAll()

	spoke := r.Spokes[0]
	agent, before := bench.Watch(r.Fleet, spoke.Name), spoke.Requests()
	return bench.Sample{
		bench.Seconds("time", bench.Time(r.createAll)),
		bench.Count("spoke writes", spoke.Requests().Since(before).Where(harness.Request.Writes).Total()),
		bench.Seconds("agent CPU", agent.CPU()), bench.Bytes("agent peak memory", agent.PeakMemory()),
		bench.Seconds("time to delete", bench.Time(r.deleteAll)),
	}
}

// floor is a plain client that makes each write which any design needs: the objects, one status each, RBAC and Consul.
func (r *aclRun) floor() bench.Sample {
	ctx, spoke := context.Background(), r.Spokes[0]
	consul, err := consulapi.NewClient(&consulapi.Config{Address: r.Sandbox.ConsulAddress, Token: r.Sandbox.ConsulToken})
	Expect(err).NotTo(HaveOccurred())
	for _, name := range []string{"hub", spoke.Name} {
		r.Stop(name)
		defer r.Start(name)
	}
	var undo sync.Map
	create := func(cluster *harness.Cluster, o client.Object, report func()) error {
		err := cluster.Create(ctx, o)
		undo.Store(o, func() error { return cluster.Delete(ctx, o) })
		if err != nil || report == nil {
			return err
		}
		report()
		return cluster.Status().Update(ctx, o)
	}
	deliver := func(i int) (err error) {
		o := r.object(i, spokev1.GroupVersion)
		if r.fromHub {
			onHub := r.object(i, hubv1.GroupVersion)
			work := &workv1.ManifestWork{
				ObjectMeta: metav1.ObjectMeta{Namespace: spoke.Name, Name: fmt.Sprint("floor-", i)},
				Spec:       kind.SpokeObject{Kind: o.GetKind(), Name: o.GetName(), Spec: o.Object["spec"]}.Bundle().Works[0],
			}
			err = errors.Join(
				create(r.Hub, onHub, func() { onHub.Object["status"] = map[string]any{"observedGeneration": int64(1)} }),
				create(r.Hub, work, func() {
					meta.SetStatusCondition(&work.Status.Conditions, metav1.Condition{Type: "Applied", Status: "True", Reason: "Applied"})
				}),
			)
		}
		return errors.Join(err, create(spoke, o, func() { o.Object["status"] = map[string]any{"observedGeneration": int64(1)} }))
	}
	grant := func(name string) error {
		policy, _, err := consul.ACL().PolicyCreate(&consulapi.ACLPolicy{Name: name, Rules: aclRules}, nil)
		if err != nil {
			return err
		}
		role, _, err := consul.ACL().RoleCreate(&consulapi.ACLRole{Name: name, Policies: []*consulapi.ACLLink{{ID: policy.ID}}}, nil)
		if err != nil {
			return err
		}
		undo.Store(name, func() error {
			_, roleErr := consul.ACL().RoleDelete(role.ID, nil)
			_, policyErr := consul.ACL().PolicyDelete(policy.ID, nil)
			return errors.Join(roleErr, policyErr)
		})
		_, _, err = consul.ACL().BindingRuleCreate(&consulapi.ACLBindingRule{AuthMethod: "floor", BindType: "role", BindName: name, Selector: `serviceaccount.name == "a"`}, nil)
		return errors.Join(err,
			create(spoke, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get"}}}}, nil),
			create(spoke, &rbacv1.RoleBinding{
				ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name},
				Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "default", Name: name}},
			}, nil),
		)
	}

	before := spoke.Requests()
	elapsed := bench.Time(func() {
		const anyJWT = "eyJhbGciOiJSUzI1NiJ9.e30.c2ln"
		config := map[string]any{"Host": spoke.Config.Host, "CACert": string(spoke.Config.CAData), "ServiceAccountJWT": anyJWT}
		Expect(consul.ACL().AuthMethodCreate(&consulapi.ACLAuthMethod{Name: "floor", Type: "kubernetes", Config: config}, nil)).Error().To(Succeed())
		r.inParallel(r.count, deliver)
		r.inParallel(r.count/3, func(i int) error { return grant(fmt.Sprint("floor-", i)) })
	})
	sample := bench.Sample{bench.Seconds("time", elapsed), bench.Count("spoke writes", spoke.Requests().Since(before).Where(harness.Request.Writes).Total())}

	var steps []func() error
	for _, step := range undo.Range {
		steps = append(steps, step.(func() error))
	}
	r.inParallel(len(steps), func(i int) error { return steps[i]() })
	Expect(consul.ACL().AuthMethodDelete("floor", nil)).Error().To(Succeed())
	return sample
}
