package chaos_test

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
)

// unit is a set of hub objects that are created, changed, targeted and deleted together.
//
// In its texts, NAME is the unit's name, REV the word for its revision (rev1, rev2, ...), PARITY "odd" or "even" by
// that number, and SELECTOR the label that the clusters which are to have it carry.
type unit struct {
	name    string
	objects []object
	// bundle, if set, is manifests in a hub Secret named NAME-REV.
	bundle string
	// pinned is the one cluster of a unit that does not select by label.
	pinned string
}

// object is a hub object, and what it must make true on a spoke.
type object struct {
	apiVersion, kind, spec string
	// facts map what must exist to the revision that it must show, if it shows one. NODE repeats one for each node.
	facts map[string]string
}

const musterAPI = "hub.muster.dev/v1alpha1"

var units = []unit{
	moduleUnit("chaos-nic"), staged(moduleUnit("chaos-gpu")),
	resourceUnit("chaos-app"), staged(resourceUnit("chaos-db")),
	nodePolicyUnit("chaos-rack"), staged(nodePolicyUnit("chaos-zone")),
	aclUnit("chaos-web"), aclUnit("chaos-ops"),
	{name: "chaos-machine", pinned: "spoke-1", objects: []object{{
		musterAPI, "NodeRegistration", `{cluster: spoke-1, nodeName: node-1, labels: {machine.example.com/id: REV}}`,
		map[string]string{"NodeRegistration NAME": "REV"},
	}}},
}

// staged rolls a unit out one cluster at a time. The faults fail clusters, and no number of those ends the rollout.
func staged(u unit) unit {
	u.objects[0].spec = "{rollout: {maxConcurrency: 1, maxFailures: 100%, minSuccessTime: 1s}, " + u.objects[0].spec[1:]
	return u
}

func moduleUnit(name string) unit {
	return unit{name: name, objects: []object{{
		"hub.kmm.sigs.x-k8s.io/v1beta1", "ManagedClusterModule",
		`{selector: {SELECTOR}, spokeNamespace: drivers, moduleSpec: {selector: {kubernetes.io/os: linux}, moduleLoader: {container: {
			modprobe: {moduleName: NAME}, kernelMappings: [{regexp: "^.+$", containerImage: "registry.example/NAME:REV"}]}}}}`,
		map[string]string{"Module NAME": "REV", "loaded NAME REV on NODE": "", "label NAME on NODE": ""},
	}}}
}

func resourceUnit(name string) unit {
	return unit{
		name:   name,
		bundle: `{apiVersion: v1, kind: Secret, metadata: {name: NAME, namespace: default}, stringData: {REV: hidden}}`,
		objects: []object{{
			musterAPI, "ManagedResource",
			`{clusterSelector: {matchLabels: {SELECTOR}}, secretRefs: [{name: NAME-REV}], manifests: [
				{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME, namespace: default}, data: {value: REV}},
				{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME-PARITY, namespace: default}, data: {value: REV}}]}`,
			map[string]string{"ConfigMap NAME": "REV", "ConfigMap NAME-PARITY": "REV", "Secret NAME": "REV"},
		}},
	}
}

func nodePolicyUnit(name string) unit {
	return unit{name: name, objects: []object{{
		musterAPI, "NodePolicy",
		`{clusterSelector: {matchLabels: {SELECTOR}}, nodeSelector: {}, labels: {example.com/NAME: REV},
			taints: [{key: example.com/NAME-PARITY, value: REV, effect: PreferNoSchedule}]}`,
		map[string]string{"NodePolicy NAME": "REV", "label NAME on NODE": "REV", "taint NAME-PARITY on NODE": "REV"},
	}}}
}

func aclUnit(name string) unit {
	acl := func(kind, spec string, facts map[string]string) object {
		facts[kind+" NAME"] = "REV"
		return object{musterAPI, kind, "{clusterSelector: {matchLabels: {SELECTOR}}, " + spec + "}", facts}
	}
	return unit{name: name, objects: []object{
		acl("AclBinding", `role: NAME, authMethod: NAME, clusterWide: true, subjects: [{kind: ServiceAccount, namespace: default, name: REV}]`,
			map[string]string{"ClusterRoleBinding NAME": "REV", "Consul rule NAME": "REV"}),
		acl("AclRole", `policies: [NAME], consul: {serviceIdentities: [{serviceName: REV}]}`,
			map[string]string{"ClusterRole NAME": "", "Consul role NAME": "REV"}),
		acl("AclPolicy", `kubernetes: {rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}, consul: {rules: 'key "REV" { policy = "read" }'}`,
			map[string]string{"Consul policy NAME": "REV"}),
		acl("AuthMethod", `type: kubernetes, description: REV`,
			map[string]string{"Consul method NAME": "REV", "ClusterRole reviewer-NAME": "", "ClusterRoleBinding reviewer-NAME": ""}),
	}}
}

func (u unit) isModule() bool { return u.objects[0].kind == "ManagedClusterModule" }

func (u unit) label() string { return "example.com/" + u.name }

func (u unit) expand(text string, revision int) string {
	return strings.NewReplacer("NAME", u.name, "REV", "rev"+strconv.Itoa(revision),
		"PARITY", []string{"even", "odd"}[revision%2], "SELECTOR", u.label()+": wanted").Replace(text)
}

func (u unit) manifest(o object, revision int) string {
	return u.expand(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: NAME}, spec: %s}", o.apiVersion, o.kind, o.spec), revision)
}

// sourceLabel marks the hub Secrets that hold bundles.
const sourceLabel = "example.com/bundle"

func (u unit) source(revision int) string {
	return u.expand(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: NAME-REV, namespace: muster-system, labels: {%s: ""}}, data: {bundle: `,
		sourceLabel), revision) + base64.StdEncoding.EncodeToString([]byte(u.expand(u.bundle, revision))) + "}}"
}

// facts returns what one of the unit's objects must make true on a cluster.
func (u unit) facts(o object, revision int, cluster string) map[fact]string {
	facts := map[fact]string{}
	for what, shows := range o.facts {
		for _, node := range nodes {
			facts[fact{cluster, strings.ReplaceAll(u.expand(what, revision), "NODE", node)}] = u.expand(shows, revision)
		}
	}
	facts[fact{cluster, workFact(o.kind, u.name)}] = ""
	return facts
}
