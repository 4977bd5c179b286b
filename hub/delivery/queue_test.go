package delivery

import (
	"strings"
	"testing"
)

func TestObjectsTakeTurns(t *testing.T) {
	// Each word pushes a slot, named by object and cluster; a dash pops one.
	for script, want := range map[string]string{
		"a1 a2 a3":             "a1 a2 a3",
		"a1 a2 a3 b1 c1 b2":    "a1 b1 c1 a2 b2 a3",
		"a1 a2 a3 - b1":        "a1 a2 b1 a3",
		"a1 - b1 b2 a2 - - a3": "a1 b1 a2 b2 a3",
	} {
		queue := newTurns()
		var popped []string
		pop := func() {
			key := queue.Pop()
			popped = append(popped, key.Name+key.cluster)
		}
		for word := range strings.FieldsSeq(script) {
			if word == "-" {
				pop()
			} else {
				queue.Push(slotKey{Key{Name: word[:1]}, word[1:]})
			}
		}
		for queue.Len() > 0 {
			pop()
		}
		if got := strings.Join(popped, " "); got != want || len(queue.clusters) > 0 {
			t.Errorf("%s gave %s, want %s; %v is left", script, got, want, queue.clusters)
		}
	}
}
