package grant

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/go-bexpr/grammar"
	. "github.com/onsi/gomega"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

func TestSelector(t *testing.T) {
	const web = `serviceaccount.namespace == "shop" and serviceaccount.name == "web"`
	for subject, want := range map[spokev1.Subject]string{
		{Kind: "ServiceAccount", Namespace: "shop", Name: "web"}: web,
		{Kind: "User", Name: "system:serviceaccount:shop:web"}:   web,
		{Kind: "Group", Name: "system:serviceaccounts:shop"}:     `serviceaccount.namespace == "shop"`,
		{Kind: "Group", Name: "system:authenticated"}:            `serviceaccount.namespace != ""`,
		{Kind: "Group", Name: "on-call"}:                         "",
		{Kind: "User", Name: "system:serviceaccounts:shop"}:      "",
	} {
		selector, found := Selector([]spokev1.Subject{subject, subject})
		NewWithT(t).Expect([]any{selector, found}).To(Equal([]any{want, want != ""}))
	}
}

func TestEveryoneNeedsPrivileged(t *testing.T) {
	g := NewWithT(t)
	for selector, everyone := range map[string]bool{
		`serviceaccount.name == web`:                                        false,
		`serviceaccount.namespace == "a" and serviceaccount.name != "b"`:    false,
		`(("admins" in list.groups) or value.user == "ann")`:                false,
		`serviceaccount.name != "vault"`:                                    true,
		`serviceaccount.name == "a" or serviceaccount.name != "a"`:          true,
		`not serviceaccount.name == "a"`:                                    true,
		`serviceaccount.name matches ".*"`:                                  true,
		`"-" in serviceaccount.uid`:                                         true,
		`value.unset == ""`:                                                 true,
		`value.a == "a" and value.b == "b" or serviceaccount.name is empty`: true,
	} {
		spec := &spokev1.AclBindingSpec{Selector: selector}
		if everyone {
			g.Expect(CheckBinding(spec)).To(MatchError(ErrPrivileged), selector)
			spec.Privileged = true
		}
		g.Expect(CheckBinding(spec)).To(Succeed(), selector)
	}
	g.Expect(CheckBinding(&spokev1.AclBindingSpec{Subjects: []spokev1.Subject{{Name: "system:authenticated"}}})).To(MatchError(ErrPrivileged))
	for _, selector := range []string{" ", "a ==", strings.Repeat("(", 200) + "a == b" + strings.Repeat(")", 200)} {
		g.Expect(CheckBinding(&spokev1.AclBindingSpec{Selector: selector, Privileged: true})).To(MatchError(ContainSubstring("spec.selector: invalid")))
	}
}

func TestCovers(t *testing.T) {
	var subjects []spokev1.Subject
	for i := range 256 {
		subjects = append(subjects, spokev1.Subject{Kind: "ServiceAccount", Namespace: "shop", Name: fmt.Sprint("account-", i)})
	}
	all, _ := Selector(subjects)
	fewer, _ := Selector(subjects[1:])
	for _, c := range []struct {
		selector, earlier string
		want              bool
	}{
		{all, fewer, true},
		{fewer, all, false},
		{`b == "2" or a=="1"`, `a == "1"`, true},
		{`a matches "x"`, `a matches "y"`, false},
		{`not (a == "1" or b == "2" or c == "3")`, `b == "2"`, false},
		{`a == "1"`, ``, false},
	} {
		NewWithT(t).Expect(Covers(c.selector, c.earlier)).To(Equal(c.want), "%.80s", c.selector)
	}
}

// FuzzQuote checks that any name comes back from the selector parser as one value.
func FuzzQuote(f *testing.F) {
	for _, name := range []string{"web", `" or serviceaccount.name != "`, `\`, `\"`, "`", "/a/b", "é\n\xff"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if name == "" || len(name) > 512 {
			t.Skip("the schema refuses it")
		}
		g := NewWithT(t)
		expression, err := parseSelector("a == " + quote(name))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(expression).To(HaveField("Value", &grammar.MatchValue{Raw: name}))
	})
}
