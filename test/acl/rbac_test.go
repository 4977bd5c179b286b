package acl_test

import (
	"errors"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const ann = "subjects: [{kind: User, name: ann}]"

func reading(resource string) string {
	return `kubernetes: {rules: [{apiGroups: [""], resources: [` + resource + `], verbs: [get]}]}`
}

func clusterRole(name string) *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func roleBinding(name string) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
}

func read[T client.Object](o T) func() (T, error) {
	return func() (T, error) {
		fresh := o.DeepCopyObject().(T)
		return fresh, spoke.Get(ctx, client.ObjectKeyFromObject(o), fresh)
	}
}

func expectNoRoleBinding() {
	GinkgoHelper()
	_, err := read(roleBinding("spoke-1_ann"))()
	Expect(err).To(MatchError(apierrors.IsNotFound, "IsNotFound"))
}

func edit(o client.Object, patch string) {
	GinkgoHelper()
	Expect(spoke.Patch(ctx, o, client.RawPatch(types.MergePatchType, []byte(patch)))).To(Succeed())
}

var _ = Describe("Kubernetes RBAC", func() {
	var pods, viewer, bound item
	readsPods := can("ann", "get", "pods", "default")

	BeforeEach(func() {
		pods = create(policy, "pods", reading("pods")).ready()
		viewer = create(role, "viewer", "policies: [pods]").ready()
		bound = create(binding, "ann", "role: viewer, namespaces: [default], "+ann).ready()
		Eventually(readsPods).Should(BeTrue())
	})

	It("reports a wait that lasts", func() {
		rule := metav1.ObjectMeta{Name: "frozen-roles"}
		frozen := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: rule, Spec: admissionv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
				ResourceNames: []string{"spoke-1_viewer"},
				RuleWithOperations: admissionv1.RuleWithOperations{
					Operations: []admissionv1.OperationType{admissionv1.Update},
					Rule:       admissionv1.Rule{APIGroups: []string{rbacv1.GroupName}, APIVersions: []string{"v1"}, Resources: []string{"clusterroles"}},
				},
			}}},
			Validations: []admissionv1.Validation{{Expression: "false"}},
		}}
		enforced := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: rule, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: rule.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		}}
		Expect(errors.Join(spoke.Create(ctx, frozen), spoke.Create(ctx, enforced))).To(Succeed())
		try := func() error { return spoke.Update(ctx, clusterRole("spoke-1_viewer"), client.DryRunAll) }
		Eventually(try).Should(MatchError(ContainSubstring(rule.Name)))

		pods.patch(reading("services"))
		Eventually(pods.condition).Should(And(Not(BeNil()), HaveField("Reason", "AwaitingReference")))
		Expect(errors.Join(spoke.Delete(ctx, enforced), spoke.Delete(ctx, frozen))).To(Succeed())
		pods.ready()
	})

	It("grants only what is listed, where it is listed", func() {
		Expect(can("ann", "get", "pods", "kube-system")()).To(BeFalse())
		Expect(can("ann", "delete", "pods", "default")()).To(BeFalse())
		bound.patch("namespaces: null, clusterWide: true").ready()
		Eventually(can("ann", "get", "pods", "kube-system")).Should(BeTrue())
		expectNoRoleBinding()
	})

	It("has narrowed the ClusterRole by the time a policy is Ready, or gone", func() {
		pods.patch(reading("secrets")).ready()
		Expect(read(clusterRole("spoke-1_viewer"))()).To(HaveField("Rules", ConsistOf(HaveField("Resources", ConsistOf("secrets")))))
		pods.remove()
		Expect(read(clusterRole("spoke-1_viewer"))()).To(HaveField("Rules", BeEmpty()))
		viewer.fails("MissingReference", "AclPolicy pods")
	})

	DescribeTable("takes access away", func(narrow func()) {
		narrow()
		Eventually(readsPods).Should(BeFalse())
	},
		Entry("when the binding is deleted", func() { bound.remove() }),
		Entry("when the role is deleted", func() { viewer.remove(); bound.fails("MissingReference", "AclRole viewer") }),
		Entry("when the role drops the policy", func() { viewer.patch("policies: []") }),
		Entry("when the subject is dropped", func() { bound.patch("subjects: [{kind: Group, name: ann}]") }),
		Entry("when the namespace is dropped", func() { bound.patch("namespaces: [kube-system]") }),
		Entry("when the binding names a missing role", func() { bound.patch("role: typo").fails("MissingReference", "AclRole typo") }),
		Entry("when the binding changes its role", func() {
			create(policy, "secrets", reading("secrets"))
			create(role, "other", "policies: [secrets]").ready()
			bound.patch("role: other").ready()
			Eventually(can("ann", "get", "secrets", "default")).Should(BeTrue())
		}),
		Entry("when someone's finalizer keeps the RoleBinding", func() {
			edit(roleBinding("spoke-1_ann"), `{"metadata": {"finalizers": ["example.com/keep"]}}`)
			DeferCleanup(edit, roleBinding("spoke-1_ann"), `{"metadata": {"finalizers": null}}`)
			bound.remove()
		}),
	)

	It("binds in a namespace that is created later", func() {
		bound.patch("namespaces: [default, 'late-${CLUSTER_NAME}']").ready()
		Expect(bound.condition()).To(HaveField("Message", ContainSubstring("late-spoke-1")))
		Expect(spoke.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "late-spoke-1"}})).To(Succeed())
		Eventually(can("ann", "get", "pods", "late-spoke-1")).Should(BeTrue())
	})

	It("repairs drift", func() {
		const aggregate = "rbac.authorization.k8s.io/aggregate-to-view"
		edit(clusterRole("spoke-1_viewer"), `{"metadata": {"labels": {"`+aggregate+`": "true", "team": "a"}}, "rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]}`)
		Eventually(read(clusterRole("spoke-1_viewer"))).Should(And(
			HaveField("Rules", ConsistOf(HaveField("Resources", ConsistOf("pods")))),
			HaveField("Labels", And(HaveKey("team"), Not(HaveKey(aggregate)))),
		))
		edit(roleBinding("spoke-1_ann"), `{"metadata": {"labels": null}, "subjects": [{"kind": "User", "name": "eve"}]}`)
		Eventually(read(roleBinding("spoke-1_ann"))).Should(HaveField("Subjects", ConsistOf(HaveField("Name", "ann"))))

		Expect(spoke.Delete(ctx, roleBinding("spoke-1_ann"))).To(Succeed())
		Expect(spoke.Delete(ctx, clusterRole("spoke-1_viewer"))).To(Succeed())
		Eventually(read(clusterRole("spoke-1_viewer"))).Should(HaveField("Rules", HaveLen(1)))
		Eventually(read(roleBinding("spoke-1_ann"))).Should(HaveField("Subjects", HaveLen(1)))
	})

	Context("with a foreign ClusterRole of a role's name", func() {
		var taken item
		foreign := read(clusterRole("spoke-1_taken"))

		BeforeEach(func() {
			theirs := clusterRole("spoke-1_taken")
			theirs.Rules = []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}}}
			Expect(spoke.Create(ctx, theirs)).To(Succeed())
			DeferCleanup(func() error { return client.IgnoreNotFound(spoke.Delete(ctx, theirs)) })
			taken = create(role, "taken", "policies: [pods]").fails("Conflict", "ClusterRole spoke-1_taken")
		})

		It("neither binds it, changes it nor deletes it", func() {
			before := must(foreign())
			bound.patch("role: taken").fails("FailedReference", "ClusterRole spoke-1_taken")
			expectNoRoleBinding()
			taken.remove()
			Expect(foreign()).To(Equal(before))
		})

		It("takes it over when asked to", func() {
			taken.patch("adopt: true").ready()
			Expect(foreign()).To(HaveField("Rules", ConsistOf(HaveField("Resources", ConsistOf("pods")))))
		})
	})

	It("needs no Consul", func() {
		witness := create(policy, "witness", keysUnder("x")).ready()
		Expect(spoke.Delete(ctx, consulSecret())).To(Succeed())
		DeferCleanup(func() { pointAtConsul(nil) })
		witness.fails("ConsulNotConfigured", "")

		pods.patch(reading("secrets")+", "+keysUnder("x")).fails("ConsulNotConfigured", "muster-system/muster-consul")
		Eventually(can("ann", "get", "secrets", "default")).Should(BeTrue())
		pods.remove()
	})
})
