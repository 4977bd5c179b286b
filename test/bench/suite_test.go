//go:build bench

package bench_test

import (
	"testing"

	"muster.dev/muster/test/harness"
)

func TestBench(t *testing.T) { harness.Run(t, "bench") }
