package resource

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
)

var filler = make([]byte, maxWorkBytes)

func sized(name, bytes int) *object {
	return &object{identity: identity{name: fmt.Sprint("object-", name)}, json: filler[:bytes]}
}

func TestSplitPlacesEachObjectOnceWithinTheLimits(t *testing.T) {
	g := NewWithT(t)
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		largest := []int{100, 20_000, maxWorkBytes}[seed%3]
		objects := make([]*object, 1+random.IntN(min(2000, MaxBytes/largest)))
		for i := range objects {
			objects[i] = sized(i, 1+random.IntN(largest))
		}
		works := split(objects)
		for _, work := range works {
			bytes := 0
			for _, o := range work {
				bytes += len(o.json)
			}
			g.Expect(bytes).To(BeNumerically("<=", maxWorkBytes), "seed %d", seed)
			g.Expect(len(work)).To(And(BeNumerically(">", 0), BeNumerically("<=", maxWorkObjects)), "seed %d", seed)
		}
		g.Expect(slices.Concat(works...)).To(HaveLen(len(objects)), "seed %d", seed)
		g.Expect(placement(works)).To(HaveLen(len(objects)), "seed %d", seed)

		random.Shuffle(len(objects), func(i, j int) { objects[i], objects[j] = objects[j], objects[i] })
		g.Expect(placement(split(objects))).To(Equal(placement(works)), "seed %d", seed)
	}
}

func TestAGrowingBundleMovesFewObjects(t *testing.T) {
	var objects []*object
	for i := range 1000 {
		objects = append(objects, sized(i, 10_000))
	}
	before := placement(split(objects))
	for i := range 50 { // enough for one more work
		objects = append(objects, sized(-1-i, 10_000))
		after, moved := placement(split(objects)), 0
		for name, work := range before {
			if after[name] != work {
				moved++
			}
		}
		NewWithT(t).Expect(moved).To(BeNumerically("<", 80), "of a thousand, at step %d", i)
		before = after
	}
}

func placement(works [][]*object) map[string]int {
	placed := map[string]int{}
	for i, work := range works {
		for _, o := range work {
			placed[o.identity.name] = i
		}
	}
	return placed
}
