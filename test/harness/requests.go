package harness

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/onsi/ginkgo/v2"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/client-go/discovery"
)

// Request is a kind of request, as the API server's metrics name it: {Verb: "APPLY", Resource: "configmaps"}.
type Request struct {
	Verb, Resource, Subresource string
}

// Writes is true of a request that asks for a change.
func (r Request) Writes() bool {
	return slices.Contains([]string{"POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION"}, r.Verb)
}

// Requests counts requests by kind. A watch counts when it ends.
type Requests map[Request]int

// Requests returns what the cluster's API server has served since it started, to anyone, itself included.
// Requests for no resource, such as discovery and probes, are left out.
func (c *Cluster) Requests() Requests {
	ginkgo.GinkgoHelper()
	server, err := discovery.NewDiscoveryClientForConfig(c.Config)
	check(err)
	text, err := server.RESTClient().Get().AbsPath("/metrics").DoRaw(context.Background())
	check(err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	check(err)
	requests := Requests{}
	for _, metric := range families["apiserver_request_total"].GetMetric() {
		labels := map[string]string{}
		for _, label := range metric.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		if labels["resource"] != "" {
			requests[Request{labels["verb"], labels["resource"], labels["subresource"]}] += int(metric.GetCounter().GetValue())
		}
	}
	return requests
}

// Since returns the requests that came after an earlier reading.
func (r Requests) Since(earlier Requests) Requests {
	difference := Requests{}
	for request, count := range r {
		if count > earlier[request] {
			difference[request] = count - earlier[request]
		}
	}
	return difference
}

// Where returns the requests that keep is true of, such as Request.Writes.
func (r Requests) Where(keep func(Request) bool) Requests {
	kept := maps.Clone(r)
	maps.DeleteFunc(kept, func(request Request, _ int) bool { return !keep(request) })
	return kept
}

// Total adds up the counts.
func (r Requests) Total() (total int) {
	for _, count := range r {
		total += count
	}
	return total
}
